/* Chooses the columns and the algorithm of a contraction by estimated cost. */
#include "backend/cpu/algorithm.h"

#include "analysis/layer.h"
#include "analysis/loop_roles.h"
#include "backend/cpu/generate.h"
#include "backend/cpu/narrow.h"
#include "backend/cpu/pack.h"
#include "support/integer.h"

#include <math.h>

/* Those of two-bit weights and activations. */
enum { MOST_PLANE_PAIRS = 9 };
/* Estimates of unlike kernels may be off by this much. */
#define CLEAR_GAIN 0.7
/* The bytes that narrow weights must save, where size comes first and elsewhere. */
enum { SMALL_SAVING = 128, SAVING = 1024 };

static Planner plan_dot_product;

/* Of rows that cost the same, the first is chosen. */
static const Algorithm algorithms[] = {
    {"lookup", GIVEN_COLUMNS, plan_tiles, generate_tiles, &lookup_arithmetic, 0},
    {"popcount", GIVEN_COLUMNS, plan_tiles, generate_tiles, &popcount_arithmetic, 0},
    {"popcount", GIVEN_COLUMNS, plan_tiles, generate_tiles, &neon_popcount_arithmetic, 0},
    {"dot", GIVEN_COLUMNS, plan_tiles, generate_tiles, &dot_arithmetic, 0},
    {"dot", GIVEN_COLUMNS, plan_tiles, generate_tiles, &lane_dot_arithmetic, 0},
    {"matrix multiply", GIVEN_COLUMNS, plan_tiles, generate_tiles, &matrix_arithmetic, 0},
    {"long multiply", GIVEN_COLUMNS, plan_tiles, generate_tiles, &long_multiply_arithmetic, 0},
    {"narrow dot", GIVEN_COLUMNS, plan_tiles, generate_tiles, &narrow_arithmetic, 0},
    {"dual multiply", GIVEN_COLUMNS, plan_tiles, generate_tiles, &panel_arithmetic, 0},
    {"dot across", GIVEN_COLUMNS, plan_tiles, generate_tiles, &across_arithmetic, 0},
    {"dot across panel", GIVEN_COLUMNS, plan_tiles, generate_tiles, &across_panel_arithmetic, 0},
    {"signs", GIVEN_COLUMNS, plan_tiles, generate_tiles, &sign_arithmetic, 0},
    {"depthwise", GIVEN_COLUMNS, plan_tiles, generate_tiles, &window_arithmetic, 0},
    {"carry-save depthwise", GIVEN_COLUMNS, plan_depthwise_bits, generate_depthwise_bits,
     &depthwise_bits_arithmetic, 0},
    {"multiply", GIVEN_COLUMNS, plan_tiles, generate_tiles, &plain_arithmetic, 0},
    {"multiply", GIVEN_COLUMNS, plan_tiles, generate_tiles, &scalar_arithmetic, 0},
    {"multiply unsigned", GIVEN_COLUMNS, plan_tiles, generate_tiles, &unsigned_arithmetic, 0},
    {"field dot", GIVEN_CODES, plan_tiles, generate_tiles, &field_dot_arithmetic, 0},
    {"masked dot", GIVEN_CODES, plan_tiles, generate_tiles, &masked_dot_arithmetic, 0},
    {"field dual multiply", GIVEN_CODES, plan_tiles, generate_tiles, &field_panel_arithmetic, 0},
    {"field dot across", GIVEN_CODES, plan_tiles, generate_tiles, &across_field_arithmetic, 0},
    {"group dot", GIVEN_CODES, plan_tiles, generate_tiles, &group_dot_arithmetic, 0},
    {"widening depthwise", GIVEN_CODES, plan_tiles, generate_tiles, &widened_window_arithmetic, 0},
    {"widening block", GIVEN_CODES, plan_tiles, generate_tiles, &widened_block_arithmetic, 0},
    {"widening multiply", GIVEN_CODES, plan_tiles, generate_tiles, &widened_arithmetic, 0},
    {"ternary pairs", GIVEN_CODES, plan_tiles, generate_tiles, &ternary_pair_arithmetic, 0},
    {"dot product", GIVEN_VALUE, plan_dot_product, generate_elements, NULL, 0},
    {"carry-save popcount", GIVEN_TILES, plan_carry_save, generate_carry_save, NULL, 0},
    {"carry-save popcount", GIVEN_COLUMNS, plan_scalar_carry_save, generate_scalar_carry_save,
     &popcount_arithmetic, 0},
    /* Like Winograd's method, it improves on "dot", and must not hide that. */
    {"pair dot", GIVEN_TILES, plan_tiles, generate_tiles, &pair_arithmetic, 0},
    {"winograd F(2,3)", GIVEN_TILES, plan_winograd, generate_winograd, NULL, 2},
    {"winograd F(4,3)", GIVEN_TILES, plan_winograd, generate_winograd, NULL, 4},
};

int64_t packed_vectors(const Contraction *p)
{
    return p->shared_vectors ? round_up(p->vectors, p->shared_vectors) : p->vectors;
}

int64_t plane_steps(const Contraction *p)
{
    if (p->micro.has_panel)
        return ceil_div(p->terms, p->micro.depth);
    return p->terms / p->channels * ceil_div(p->channels, p->micro.depth);
}

DType sum_dtype(const Contraction *p)
{
    if (p->micro.accumulator_type.dtype != U16)
        return p->value->dtype;

    Levels x = padded_levels(p), w = p->w_levels;
    int64_t most = p->terms * max_i64(-x.min, x.max) * max_i64(-w.min, w.max);
    return most << p->micro.shift <= INT16_MAX ? I16 : I32;
}

int plane_passes(const MicroKernel *m, const Encoding *encoding)
{
    return encoding->planes && !m->merges_planes ? encoding->planes : 1;
}

int64_t extent_or_one(const Contraction *p, int loop)
{
    return loop == NO_AXIS ? 1 : loop_extent(p->value, loop);
}

Size size_or_one(const Contraction *p, int loop)
{
    return loop == NO_AXIS ? fixed_size(1) : loop_size(p->value, loop);
}

static bool is_row_axis(const Contraction *p, int axis)
{
    return loop_role(p->value, 1 - p->x_position, axis) == LOOP_ROW;
}

bool is_batch_axis(const Contraction *p, int axis)
{
    return axis != p->column_axis && !is_row_axis(p, axis);
}

bool has_depth(const Contraction *p, int depth)
{
    if (!p->packed || p->x_walks_columns || p->depth_axis == NO_AXIS ||
        p->x.value->shape.open[p->depth_axis] || p->x.access->start[p->depth_axis] % depth != 0)
        return false;
    for (int axis = 0; axis < p->value->shape.rank; axis++)
        if (operand_step(&p->x, axis, p->depth_axis) % depth != 0)
            return false;

    /* A last, partly filled step must meet the zeros that fill up the axis. */
    return p->channels % depth == 0 || p->channels == p->x.value->shape.dim[p->depth_axis];
}

static void find_rows(Contraction *p)
{
    int found = 0;

    p->rows = 1;
    p->row_axis[0] = p->row_axis[1] = NO_AXIS;
    for (int axis = p->value->shape.rank - 1; axis >= 0; axis--) {
        if (!is_row_axis(p, axis) || p->value->shape.dim[axis] == 1)
            continue;
        p->rows *= p->value->shape.dim[axis];
        if (found < 2)
            p->row_axis[found++] = axis;
    }
}

/* Prefers the axis that x has innermost anyway, then the longest. One channel needs no loop. */
static void find_depth(const Plan *plan, Contraction *p)
{
    const Shape *shape = &p->x.value->shape;
    int inner = plan->of[p->x.value->id].format.inner;
    int64_t best = 0;

    p->depth_loop = p->depth_axis = NO_AXIS;
    for (int axis = 0; axis < shape->rank; axis++) {
        int sliding, tap;

        if (is_padded(&p->x, axis) || !window_loops(p->value, &p->x, axis, &sliding, &tap) ||
            (sliding != NO_AXIS && !is_batch_axis(p, sliding)) ||
            (tap == NO_AXIS ? shape->dim[axis] != 1 : operand_step(&p->x, tap, axis) != 1))
            continue;

        int64_t merit = extent_or_one(p, tap) * (axis == inner ? 8 : 1);
        if (merit >= best) {
            best = merit;
            p->depth_loop = tap;
            p->depth_axis = axis;
        }
    }
}

/* False if lanes cannot run along that axis. */
static bool orient(const Plan *plan, Contraction *p, int x_position, int axis)
{
    const Value *v = p->value;

    p->x_position = x_position;
    p->x = operand_of(v, x_position);
    p->w = operand_of(v, 1 - x_position);
    p->x_levels = plan->levels[p->x.value->id];
    p->w_levels = plan->levels[p->w.value->id];
    p->packed = is_const(p->w.value) && !p->w.padding && !has_open_weights(v, 1 - x_position);
    p->first_weight = access_first(p->w.access, p->w.value->shape);
    p->column_axis = axis;
    p->x_walks_columns = p->x.access->step[axis] != 0;
    if (p->packed ? is_row_axis(p, axis) && v->shape.dim[axis] > 1 : p->w.access->step[axis] != 1)
        return false;
    if (p->x_walks_columns && (p->x.access->step[axis] != 1 || is_const(p->x.value)))
        return false;
    find_rows(p);
    find_depth(plan, p);
    p->columns = v->shape.dim[axis];
    p->batches = shape_count(v->shape) / p->columns / p->rows;
    p->channels = extent_or_one(p, p->depth_loop);
    p->w_is_signs = p->packed && v->dtype == F32 && weights_are_signs(p);
    return true;
}

/* Not so with one filter a channel, where a weight would have a whole vector to itself. */
static bool packs_weights_into_bits(const Contraction *p)
{
    const MicroKernel *m = &p->micro;

    if (p->columns == 1 && p->channels == 1)
        return false;
    /* A depthwise layer has so few weights that only its time counts. */
    if (p->arithmetic == &depthwise_bits_arithmetic)
        return false;
    /* A microcontroller is short of flash before it is short of time. */
    if (counts_instructions(p->target) && m->x_encoding.planes)
        return m->x_encoding.planes * m->w_encoding.planes <= MOST_PLANE_PAIRS;
    return (m->scaled && !m->narrow.kind) ||
           (m->x_encoding.planes && m->w_encoding.planes == 1 && m->x_encoding.planes <= 2);
}

/* Users of binary networks expect the size of packed weights even where bytes would be as fast. */
static bool is_better(const Contraction *a, const Contraction *b)
{
    bool a_packs = packs_weights_into_bits(a), b_packs = packs_weights_into_bits(b);

    return a_packs != b_packs ? a_packs : a->cycles < b->cycles;
}

/* Too few to fill a vector of columns. */
static bool is_few_filters(const Contraction *p, const Value *weights)
{
    return weights->dtype == F32 && favours_speed(p->options) &&
           shape_count(weights->shape) < p->terms * vector_lanes(p->target, sizeof(float));
}

/* Reduces along the lanes, which suits a long dot product of two variables. It takes any other
 * contraction too, as the last resort. */
static bool plan_dot_product(Plan *plan, Contraction *p)
{
    const Value *v = p->value;
    int64_t lanes = vector_lanes(p->target, sizeof(float));

    p->micro.instruction = dtype_is_float(v->dtype) ? "multiply-add" : "integer multiply-add";
    p->operations = contract_multiplies(v);
    /* One long run against constants, which are near, takes a cycle a vector. */
    int vector_cycles = v->nest->reduced.rank == 1 && is_const(v->arg[1]) ? 1 : 2;

    p->cycles =
        (double)shape_count(v->shape) * (double)(ceil_div(p->terms, lanes) * vector_cycles + 6);
    for (int side = 0; side < 2; side++) {
        NestOperand operand = operand_of(v, side);
        int inner = plan->of[operand.value->id].format.inner;
        bool contiguous = false;

        for (int loop = v->shape.rank; loop < loop_count(v); loop++)
            contiguous |= operand_step(&operand, loop, inner) == 1 && loop_extent(v, loop) >= lanes;
        /* A constant is laid out as it is read. */
        if (!(is_const(operand.value) ? is_few_filters(p, operand.value) : contiguous) ||
            is_scalar_microcontroller(p->target))
            p->cycles = INFINITY;
    }
    return true;
}

/* Tiles take open rows, unless x is prepared for them whole. With plain elements that are not
 * packed, any of their loops may be open. */
static bool takes_its_sizes(const Algorithm *algorithm, const Contraction *p)
{
    const Value *v = p->value;

    if ((!is_open(v) && !is_open(v->arg[0]) && !is_open(v->arg[1])) ||
        algorithm->generate == generate_elements)
        return true;
    return algorithm->generate == generate_tiles &&
           (!algorithm->arithmetic->prepare || algorithm->arithmetic->prepares_open_rows) &&
           (algorithm->arithmetic == &plain_arithmetic || !has_open_weights(v, 1 - p->x_position));
}

static void try_algorithms(Plan *plan, PlannerInput input, Contraction given, Contraction *best)
{
    for (int i = 0; i < COUNT_OF(algorithms); i++) {
        Contraction candidate = given;

        candidate.algorithm = &algorithms[i];
        if (algorithms[i].input == input && takes_its_sizes(&algorithms[i], &given) &&
            algorithms[i].plan(plan, &candidate) &&
            (!best->algorithm || is_better(&candidate, best)))
            *best = candidate;
    }
}

static int64_t packed_bytes_of(const Contraction *p)
{
    const MicroKernel *m = &p->micro;
    int64_t steps = plane_steps(p) * plane_passes(m, &m->w_encoding);

    return p->batches * p->vectors *
           (steps * type_bytes(m->weight_type) + m->scaled * type_bytes(m->accumulator_type));
}

/* Models are quantized to be small, so narrow weights come before speed. Bit planes are narrow
 * enough at twice the size. */
static bool prefers_narrow(const Contraction *narrow, const Contraction *other)
{
    bool is_small = narrow->options->prefer_small || is_microcontroller(narrow->target);
    int64_t bytes = packed_bytes_of(narrow);
    int64_t other_bytes =
        other->packed ? packed_bytes_of(other) : (int64_t)tensor_bytes(narrow->w.value->tensor);

    if (packs_weights_into_bits(other))
        return false;
    if (other->micro.w_encoding.planes && !is_small && other_bytes <= 2 * bytes)
        return narrow->cycles < CLEAR_GAIN * other->cycles;
    return other_bytes - bytes >= (is_small ? SMALL_SAVING : SAVING);
}

static void try_narrow(Plan *plan, Contraction p, Contraction *best)
{
    Contraction narrow = {0};

    for (int x_position = 0; x_position < 2; x_position++) {
        const Value *w = p.value->arg[1 - x_position];
        int coded_loop = MAX_LOOPS;

        if (!is_const(w) || tensor_bytes(w->tensor) <= SMALL_SAVING)
            continue;
        for (int axis = p.value->shape.rank - 1; axis >= 0; axis--) {
            if (!orient(plan, &p, x_position, axis))
                continue;
            if (p.depth_loop != coded_loop)
                p.codes = find_layer_codes(&plan->arena, &p);
            coded_loop = p.depth_loop;
            try_algorithms(plan, GIVEN_CODES, p, &narrow);
        }
    }
    if (narrow.algorithm && prefers_narrow(&narrow, best))
        *best = narrow;
}

static Contraction cheapest(Plan *plan, Contraction problem)
{
    const Value *v = problem.value;
    Contraction best = {0}, oriented = problem;
    bool has_tiles = (v->dtype == F32 || v->dtype == I32) && contract_multiplies(v) > 0;

    for (int x_position = 0; has_tiles && x_position < 2; x_position++) {
        for (int axis = v->shape.rank - 1; axis >= 0; axis--) {
            Contraction tiles = {0};

            if (orient(plan, &oriented, x_position, axis))
                try_algorithms(plan, GIVEN_COLUMNS, oriented, &tiles);
            if (!tiles.algorithm)
                continue;
            if (!best.algorithm || is_better(&tiles, &best))
                best = tiles;
            try_algorithms(plan, GIVEN_TILES, tiles, &best);
        }
    }
    try_algorithms(plan, GIVEN_VALUE, problem, &best);
    if (has_tiles)
        try_narrow(plan, problem, &best);
    return best;
}

/* Plans p with the algorithm and the columns of `lead`. False if its target cannot. */
static bool follow(Plan *plan, const Contraction *lead, Contraction *p)
{
    if (lead->algorithm->input != GIVEN_VALUE)
        orient(plan, p, lead->x_position, lead->column_axis);
    p->codes = lead->codes;
    p->clipped_loop = lead->clipped_loop;
    p->follows_lead = true;
    if (lead->algorithm->input == GIVEN_TILES) {
        p->algorithm = algorithms;
        while (p->algorithm->arithmetic != lead->arithmetic)
            p->algorithm++;
        if (!p->algorithm->plan(plan, p))
            return false;
    }
    p->algorithm = lead->algorithm;
    return p->algorithm->plan(plan, p);
}

/* A level that cannot follow its lead gets weights of its own. */
static Contraction plan_for_level(Plan *plan, Contraction problem)
{
    Contraction lead = problem, own = problem;
    Target *plainer = arena_copy(&plan->arena, problem.target, 1, sizeof *plainer);

    lead.target = problem.target->lead;
    lead = cheapest(plan, lead);
    if (follow(plan, &lead, &own))
        return own;

    /* Some algorithms are offered only where bytes have no dot product. */
    plainer->dot = lead.target->dot;
    own = problem;
    own.target = plainer;
    return follow(plan, &lead, &own) ? own : cheapest(plan, problem);
}

Contraction *plan_contraction(Plan *plan, const Value *v)
{
    Contraction p = {.value = v,
                     .options = plan->options,
                     .target = plan->options->target,
                     .column_axis = NO_AXIS,
                     .clipped_loop = NO_AXIS,
                     .terms = shape_count(v->nest->reduced)};

    p = p.target->lead ? plan_for_level(plan, p) : cheapest(plan, p);
    return arena_copy(&plan->arena, &p, 1, sizeof p);
}
