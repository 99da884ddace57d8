#include "backend/cpu/accumulate.h"

#include "support/integer.h"

#include <math.h>

enum {
    /* Independent accumulators that keep two multiply-add units of four cycles busy. */
    BUSY_ACCUMULATORS = 8,
    MAX_CHAINS = 4,
    /* Updates of an accumulator in one trip of the inner loop: enough to hide the loop's own
     * instructions, and the most for which a short loop is left out altogether. */
    UPDATES_PER_TRIP = 16,
    MAX_UNROLLED_UPDATES = 84,
    /* On a microcontroller, where a trip costs about six instructions more: how many it should
     * have, for speed and for size. */
    FAST_TRIP_INSTRUCTIONS = 200,
    SMALL_TRIP_INSTRUCTIONS = 48
};

int tile_lanes(const Tile *t, int vector)
{
    const Contraction *p = t->p;
    int lanes = p->micro.accumulator_type.lanes, columns = t->columns - vector * lanes;

    if (columns >= lanes || !p->micro.narrowable)
        return lanes;
    if (!p->packed || p->x_walks_columns)
        return columns;
    /* Beside whole vectors, a narrow one saves x86 nothing, and makes LLVM spill. */
    if (vector > 0 && p->target->isa == ISA_X86)
        return lanes;
    while (lanes / 2 >= columns && lanes > 4)
        lanes /= 2;
    return lanes;
}

void fence_on_x86(const Tile *t, Node *const *variables, int count)
{
    if (t->p->target->isa == ISA_X86 && t->p->target->byte_shuffle)
        code_fence_always(t->lb, variables, count);
}

Node *tile_x(const Tile *t, Index at, int vector)
{
    Type type = {t->x_buffer->dtype, t->p->x_walks_columns ? tile_lanes(t, vector) : 1};

    return code_load(t->lb, type, t->x_buffer, index_offset(at, vector * t->p->micro.lanes));
}

static Index weights_index(const Tile *t, const StepOffsets *step, int vector)
{
    const Contraction *p = t->p;
    Type type = p->micro.weight_type;
    int block = p->shared_vectors ? p->shared_vectors : t->vectors, within = vector % block;
    int64_t steps = plane_steps(p) * plane_passes(&p->micro, &p->micro.w_encoding);
    Index at = index_step(t->w, step->w, p->packed ? block * type.lanes : 1);

    return index_offset(at, ((vector - within) * steps + within) * type.lanes);
}

Node *tile_weights(const Tile *t, const StepOffsets *step, int vector)
{
    Type type = t->p->micro.weight_type;

    type.lanes = type.lanes / t->p->micro.lanes * tile_lanes(t, vector);
    return code_load(t->lb, type, t->w_buffer, weights_index(t, step, vector));
}

Node *tile_weight_pair(const Tile *t, const StepOffsets *step, int first)
{
    Type type = t->p->micro.weight_type;

    type.lanes *= 2;
    return code_load(t->lb, type, t->w_buffer, weights_index(t, step, first));
}

int64_t storage_step(const NestOperand *operand, const Storage *storage, int loop)
{
    return loop == NO_AXIS
               ? 0
               : operand->access->step[loop] * storage->stride[operand->access->axis[loop]];
}

Index operand_index(const Contraction *p, const NestOperand *operand, const Storage *storage,
                    const Index *at)
{
    Position first = follow_access(operand->access, at, p->value->shape.rank, 0, 1);

    return storage_index(storage, first.at);
}

/* Whether the rows of a tile read the same elements in different trips of this loop. Were it
 * unrolled, LLVM would load each once and keep it, and spill accumulators to make room. */
static bool rereads(const Contraction *p, int loop)
{
    int axis = p->x.access->axis[loop];
    /* Levels must order their weights alike, whatever their tiles. */
    int64_t rows = p->target->lead ? p->rows : p->tile_rows[0];

    return rows > 1 && !p->micro.whole_window && !counts_instructions(p->target) &&
           p->x.access->step[loop] && operand_step(&p->x, p->row_axis[0], axis);
}

/* By this the loops are sorted, from the outermost. */
static int64_t loop_rank(const Contraction *p, const Storage *x, int loop)
{
    return loop == p->clipped_loop ? INT64_MAX : llabs(storage_step(&p->x, x, loop));
}

LoopOrder order_loops(const Contraction *p, const Storage *x)
{
    bool deep = p->micro.depth > 1 && !p->micro.has_panel;
    LoopOrder order = {0};

    for (int loop = p->value->shape.rank; loop < loop_count(p->value); loop++) {
        int i = order.count;

        if (loop_extent(p->value, loop) == 1 || loop_size(p->value, loop).open ||
            (deep && loop == p->depth_loop))
            continue;
        for (; i > 0 && loop_rank(p, x, order.loop[i - 1]) < loop_rank(p, x, loop); i--)
            order.loop[i] = order.loop[i - 1];
        order.loop[i] = loop;
        order.count++;
    }
    if (!deep && order.count > 1 && order.loop[order.count - 2] != p->clipped_loop &&
        rereads(p, order.loop[order.count - 1])) {
        int *last = &order.loop[order.count - 1], tap = *last;

        *last = last[-1];
        last[-1] = tap;
    }
    if (deep || order.count == 0)
        order.loop[order.count++] = deep ? p->depth_loop : NO_AXIS;
    return order;
}

Walk merge_loops(const Contraction *p, const LoopOrder *order, const Storage *x, const Storage *w)
{
    const MicroKernel *m = &p->micro;
    int64_t steps = plane_steps(p);
    Walk loops = WALK_ONCE;

    if (m->has_panel)
        return (Walk){.row = {steps, {0, 1}}, .depth = 1, .outer = {{steps, {0, 1}}}};
    walk_add(&loops, (WalkLoop){plane_passes(m, &m->w_encoding), {0, steps}});
    if (!p->has_rare_zeros)
        walk_add(&loops, (WalkLoop){plane_passes(m, &m->x_encoding), {x->plane_stride, 0}});
    for (int i = 0; i < order->count; i++) {
        int loop = order->loop[i], depth = i == order->count - 1 ? m->depth : 1;
        int64_t extent = ceil_div(extent_or_one(p, loop), depth);
        int64_t x_stride = storage_step(&p->x, x, loop) * depth;

        steps /= extent;
        if (loop == NO_AXIS || loop != p->clipped_loop)
            walk_add(&loops,
                     (WalkLoop){extent, {x_stride, w ? storage_step(&p->w, w, loop) : steps}});
    }
    loops.outer[loops.depth++] = loops.row;
    return loops;
}

static StepOffsets advance(const Tile *t, int level, const StepOffsets *from, Index trips)
{
    const int64_t *stride = t->loops->outer[level].stride;

    return (StepOffsets){index_step(from->x, trips, stride[0]),
                         index_step(from->w, trips, stride[1])};
}

static int64_t steps_inside(const Tile *t, int level)
{
    int64_t steps = 1;

    while (++level < t->loops->depth)
        steps *= t->loops->outer[level].extent;
    return steps;
}

static int most_steps_in_order(const Tile *t)
{
    if (t->p->options->least_code)
        return 1;

    int most = t->p->options->prefer_small ? SMALL_TRIP_INSTRUCTIONS : FAST_TRIP_INSTRUCTIONS;

    return (int)fmax(fmin(most / step_instructions(t->p, t->rows, t->vectors), MAX_UNROLL), 1);
}

static bool unrolls(const Tile *t, int64_t steps)
{
    if (counts_instructions(t->p->target))
        return steps <= most_steps_in_order(t);

    const MicroKernel *m = &t->p->micro;
    double updates = (double)(steps * t->rows * t->vectors) * m->cycles * 2 / m->rows_at_once;

    /* For ARMv7, LLVM interleaves unrolled steps until their values no longer fit the registers. */
    int most = t->p->target->isa == ISA_ARMV7 ? BUSY_ACCUMULATORS : MAX_UNROLLED_UPDATES;

    return updates <= most && !t->p->options->prefer_small && m->lanes > 1 &&
           !is_fallback_level(t->p->target);
}

static void prefetch_weights(const Tile *t, const StepOffsets *first, int64_t steps)
{
    Index start = index_step(t->prefetch, first->w, t->prefetch_rate);
    int line = CACHE_LINE_BYTES / dtype_size(t->w_buffer->dtype);

    if (t->prefetch_pace) {
        Node *ahead =
            code_binary(t->lb, OP_MUL, code_index_value(t->lb, I64, first->w), t->prefetch_pace);

        start = index_add(t->prefetch,
                          code_atom(t->lb, ahead, 0, index_max(&first->w) * t->prefetch_rate));
    }
    for (int64_t offset = 0; offset < steps * t->prefetch_rate; offset += line)
        code_prefetch(t->lb, t->w_buffer, index_offset(start, offset));
}

/* A multiple of `unit` up to `most`, for which a loop and its remainder take the least code. */
static int even_strip(int64_t extent, int most, int unit)
{
    int best = most - most % unit;

    for (int size = best; 2 * size > most; size -= unit)
        if (extent % size < extent % best)
            best = size;
    return best;
}

/* For ARMv7, LLVM overlaps the steps of a trip, which takes registers for each row. */
static bool spills_if_unrolled(const Tile *t)
{
    return t->p->target->isa == ISA_ARMV7 && !t->p->micro.held_steps && t->rows > 2 &&
           t->rows * t->vectors > BUSY_ACCUMULATORS;
}

static int steps_per_trip(const Tile *t, int64_t extent)
{
    int steps = (int)max_i64(spills_if_unrolled(t) ? 1 : t->p->micro.unroll, t->chains);

    if (extent <= MAX_UNROLL && unrolls(t, extent))
        return (int)extent;
    if (counts_instructions(t->p->target))
        return even_strip(extent, (int)max_i64(most_steps_in_order(t), steps), steps);
    while (steps * t->rows * t->vectors < UPDATES_PER_TRIP && 2 * steps <= MAX_UNROLL &&
           unrolls(t, 2 * steps))
        steps *= 2;
    return steps;
}

static void outer_product(const Tile *t, const StepOffsets *step, int chain)
{
    const Arithmetic *a = t->p->arithmetic;
    Node *w[MAX_TILE_VECTORS] = {0}, *x = NULL;

    for (int j = 0; j < t->vectors; j++)
        w[j] = a->widen ? a->widen(t, tile_weights(t, step, j)) : tile_weights(t, step, j);
    for (int row = 0; row < t->rows; row++) {
        Index at = index_add(t->x[row], step->x);

        for (int j = 0; j < t->vectors; j++) {
            if (j == 0 || t->p->x_walks_columns)
                x = a->load_x ? a->load_x(t, at) : tile_x(t, at, j);
            a->update(t,
                      (t->p->micro.flush_interval ? t->partial : t->acc)[chain * t->rows + row][j],
                      x, w[j]);
        }
    }
}

static void innermost_loop(Tile *t, int level, const StepOffsets *origin, int64_t extent)
{
    const Arithmetic *a = t->p->arithmetic;
    StepOffsets steps[MAX_UNROLL];

    FOR_EACH_STRIP (trip, t->lb, extent, steps_per_trip(t, extent)) {
        for (int i = 0; i < trip.size; i++)
            steps[i] = advance(t, level, origin, index_offset(trip.first, i));
        if (t->prefetch_rate)
            prefetch_weights(t, &steps[0], trip.size);
        if (a->multiply)
            a->multiply(t, steps, trip.size);
        for (int i = 0; a->update && i < trip.size; i++)
            outer_product(t, &steps[i], i % t->chains);
    }
}

/* The first `extent` trips of a loop and all inside them, without a flush. */
static void accumulate(Tile *t, int level, StepOffsets origin, int64_t extent)
{
    if (level == t->loops->depth - 1) {
        innermost_loop(t, level, &origin, extent);
        return;
    }
    int64_t inner = t->loops->outer[level + 1].extent;
    int unrolled = unrolls(t, extent * steps_inside(t, level)) ? (int)extent : 1;

    FOR_EACH_STRIP (trip, t->lb, extent, unrolled)
        for (int i = 0; i < trip.size; i++)
            accumulate(t, level + 1, advance(t, level, &origin, index_offset(trip.first, i)),
                       inner);
}

static int accumulator_rows(const Tile *t)
{
    return (int)round_up(t->rows, t->p->micro.rows_at_once) * t->chains;
}

static void begin_partial_sums(Tile *t)
{
    for (int row = 0; row < accumulator_rows(t); row++)
        for (int j = 0; j < t->sums; j++)
            t->partial[row][j] = code_accumulator(t->lb, t->p->micro.partial_type);
}

static void flush_partial_sums(Tile *t)
{
    for (int row = 0; row < t->rows; row += t->p->micro.rows_at_once)
        for (int j = 0; j < t->vectors; j++)
            t->p->arithmetic->flush(t, row, j);
}

/* Cuts the outermost loop that allows it into even strips, each followed by a flush. */
static void accumulate_and_flush(Tile *t, int level, StepOffsets origin)
{
    const MicroKernel *m = &t->p->micro;
    int64_t extent = t->loops->outer[level].extent, length = extent;
    int64_t most = m->flush_interval / steps_inside(t, level);
    int64_t unit = level == t->loops->depth - 1 ? min_i64(steps_per_trip(t, INT32_MAX), most) : 1;

    if (most == 0) {
        accumulate_and_flush(t, level + 1, advance(t, level, &origin, code_for(t->lb, extent)));
        code_close(t->lb);
        return;
    }
    if (extent > most)
        length = round_up(ceil_div(extent, ceil_div(extent, most - most % unit)), unit);
    FOR_EACH_STRIP (strip, t->lb, extent, (int)length) {
        begin_partial_sums(t);
        accumulate(t, level, advance(t, level, &origin, strip.first), strip.size);
        flush_partial_sums(t);
    }
}

static void accumulate_at_once(Tile *t)
{
    StepOffsets steps[MAX_UNROLL];
    Walk loops = *t->loops;
    int count = 0;

    do {
        steps[count++] = (StepOffsets){index_const(loops.at[0]), index_const(loops.at[1])};
    } while (walk_next(&loops));
    t->p->arithmetic->multiply(t, steps, count);
}

StepOffsets enter_open_loops(const Tile *t)
{
    StepOffsets origin = t->origin;

    for (const OpenLoop *open = t->open; open < t->open + t->open_count; open++) {
        Index trip = code_for_count(t->lb, open->count, open->loop.extent);

        if (open->first)
            trip = code_atom(
                t->lb, code_binary(t->lb, OP_ADD, open->first, code_index_value(t->lb, I32, trip)),
                0, open->loop.extent - 1);
        origin.x = index_step(origin.x, trip, open->loop.stride[0]);
        origin.w = index_step(origin.w, trip, open->loop.stride[1]);
    }
    return origin;
}

static int64_t most_steps(const Tile *t)
{
    int64_t steps = steps_inside(t, -1);

    for (int i = 0; i < t->open_count; i++)
        steps *= t->open[i].loop.extent;
    return steps;
}

void accumulate_steps(Tile *t)
{
    int depth = code_depth(t->lb);

    accumulate(t, 0, enter_open_loops(t), t->loops->outer[0].extent);
    code_close_to(t->lb, depth);
}

static void accumulate_partial_sums(Tile *t)
{
    int depth = code_depth(t->lb);

    if (most_steps(t) <= t->p->micro.flush_interval) {
        begin_partial_sums(t);
        accumulate_steps(t);
        flush_partial_sums(t);
        return;
    }
    accumulate_and_flush(t, 0, enter_open_loops(t));
    code_close_to(t->lb, depth);
}

/* One plane stands for two that are equal. */
static void double_single_plane(Tile *t)
{
    LoopBuilder *lb = t->lb;
    Node *doublings = code_binary(lb, OP_SUB, code_number(lb, t->planes->type, 2), t->planes);

    for (int row = 0; row < t->rows; row++)
        for (int j = 0; j < t->sums; j++)
            code_update(lb, OP_SHL, t->acc[row][j],
                        code_cast(lb, doublings, t->acc[row][j]->type.dtype));
}

void accumulate_tile(Tile *t)
{
    const MicroKernel *m = &t->p->micro;
    LoopBuilder *lb = t->lb;

    t->chains = 1;
    if (m->chainable && m->lanes > 1 && t->loops->row.extent >= 4 * MAX_CHAINS)
        t->chains =
            (int)min_i64(MAX_CHAINS, max_i64(BUSY_ACCUMULATORS / (t->rows * t->vectors), 1));
    for (int row = 0; row < accumulator_rows(t); row++)
        for (int j = 0; j < t->sums; j++)
            t->acc[row][j] =
                row < t->rows && t->start[row]
                    ? code_variable(lb, t->start[row])
                    : code_accumulator(lb, (Type){m->accumulator_type.dtype, tile_lanes(t, j)});
    if (m->whole_window)
        accumulate_at_once(t);
    else if (m->flush_interval)
        accumulate_partial_sums(t);
    else
        (t->p->arithmetic->accumulate ? t->p->arithmetic->accumulate : accumulate_steps)(t);
    for (int row = t->rows; row < t->rows * t->chains; row++)
        for (int j = 0; j < t->vectors; j++)
            code_update(lb, OP_ADD, t->acc[row % t->rows][j], code_get(lb, t->acc[row][j]));
}

void finish_tile(Tile *t)
{
    if (t->p->arithmetic->finish)
        t->p->arithmetic->finish(t);
    if (t->planes)
        double_single_plane(t);
}
