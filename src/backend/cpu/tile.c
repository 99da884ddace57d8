/* Covers the result of a contraction with register tiles. */
#include "backend/cpu/tiling.h"

#include "backend/cpu/accumulate.h"
#include "backend/cpu/generate.h"
#include "backend/cpu/repack.h"
#include "support/integer.h"

enum {
    DISTANT_BYTES = 512 << 10,
    /* So many tiles take each part of the weights in turn. Their sums wait on the stack. */
    MOST_TILES_OF_A_RUN = 8
};

/* The row-major number of `at` among the batches, or else among the rows. */
static Index number_among(const Contraction *p, const Index *at, bool batches)
{
    Index number = index_const(0);

    for (int axis = 0; axis < p->value->shape.rank; axis++)
        if (axis != p->column_axis && is_batch_axis(p, axis) == batches)
            number = index_step(at[axis], number, p->value->shape.dim[axis]);
    return number;
}

Position row_position(const Tiling *g, Index across, Index down)
{
    const int *axis = g->p->row_axis;
    Position position = {.axis = g->p->column_axis, .step = 1};

    for (int i = 0; i < g->p->value->shape.rank; i++) {
        position.at[i] = g->corner[i];
        if (i == axis[0] || i == axis[1])
            position.at[i] = index_add(g->corner[i], i == axis[0] ? across : down);
    }
    return position;
}

Position numbered_row(const Tiling *g, int row)
{
    return row_position(g, index_const(row % g->width), index_const(row / g->width));
}

Index packed_column(const Contraction *p, const Index *at)
{
    return index_step(at[p->column_axis], number_among(p, at, true),
                      packed_vectors(p) * p->micro.lanes);
}

bool has_own_bytes(const Tiling *g)
{
    int columns = g->p->tile_vectors * g->p->micro.lanes;

    return !g->k->to->encoding.planes || columns % 8 == 0 ||
           columns >= g->k->to->shape.dim[g->k->to->inner];
}

static bool has_distant_weights(const Tiling *g)
{
    return g->p->packed && region_bytes(g->w_region) > DISTANT_BYTES &&
           !counts_instructions(g->p->target);
}

/* The shares follow the number of rows. With very few, a tile fetches what one prefetch a step
 * covers. */
static void plan_open_prefetch(const Tiling *g, Tile *t, int64_t step_size)
{
    enum { FEWEST_ROWS = 8 };
    const Contraction *p = g->p;
    LoopBuilder *lb = t->lb;
    Node *before = code_number(lb, (Type){I32, 1}, 0);
    Size rows = fixed_size(1);

    for (int axis = 0; axis < p->value->shape.rank; axis++) {
        if (axis != p->column_axis && !is_batch_axis(p, axis)) {
            before = code_multiply_add(lb, before, kernel_size(g->k, size_or_one(p, axis)),
                                       code_index_value(lb, I32, g->corner[axis]));
            rows = size_multiply(rows, size_or_one(p, axis));
        }
    }

    int64_t block = g->packing.steps * step_size;
    Size share = size_divide(fixed_size(block), rows);
    Size pace = size_divide(size_offset(rows, step_size * t->rows - 1),
                            size_greater(rows, fixed_size(FEWEST_ROWS)));

    t->prefetch = index_add(
        index_offset(t->w, block),
        code_atom(lb, code_binary(lb, OP_MUL, before, kernel_size(g->k, share)), 0, block));
    t->prefetch_rate = ceil_div(step_size * t->rows, FEWEST_ROWS);
    t->prefetch_pace = code_cast(lb, kernel_size(g->k, pace), I64);
}

/* While all rows pass over one block of large weights, each fetches its share of the next. */
static void plan_prefetch(const Tiling *g, Tile *t)
{
    const Contraction *p = g->p;
    int64_t step_size = t->vectors * p->micro.weight_type.lanes,
            block = g->packing.steps * step_size;

    if (!has_distant_weights(g) || p->rows == 1)
        return;
    if (is_open(p->value)) {
        plan_open_prefetch(g, t, step_size);
        return;
    }
    t->prefetch =
        index_step(index_offset(t->w, block), number_among(p, g->corner, false), block / p->rows);
    t->prefetch_rate = ceil_div(step_size * t->rows, p->rows);
}

static Region *list_taps(Lowering *l, const Contraction *p)
{
    Tensor *ranges = tensor_new(I32, SHAPE(p->value->shape.dim[clipped_axis(p)], 2));

    for (int64_t i = 0; i < ranges->shape.dim[0]; i++) {
        TapRange taps = taps_inside(p, p->x.access->axis[p->clipped_loop], i);

        tensor_set(ranges, 2 * i, (Scalar){.i = taps.first});
        tensor_set(ranges, 2 * i + 1, (Scalar){.i = taps.count});
    }
    return constant_region(l, "taps", ranges);
}

static OpenLoop clipped_taps(const Tiling *g)
{
    const Contraction *p = g->p;
    int64_t extent = loop_extent(p->value, p->clipped_loop);
    int64_t w_stride =
        p->packed ? plane_steps(p) / extent : storage_step(&p->w, &g->w, p->clipped_loop);
    Index range = index_scale(g->corner[clipped_axis(p)], 2);
    Node *first = kernel_load(g->k, (Type){I32, 1}, g->taps, range);

    return (OpenLoop){first,
                      kernel_load(g->k, first->type, g->taps, index_offset(range, 1)),
                      {extent, {storage_step(&p->x, &g->x, p->clipped_loop), w_stride}}};
}

/* The clipped loop comes last. */
static void list_open_loops(const Tiling *g, Tile *t)
{
    const Contraction *p = g->p;

    if (g->planes)
        t->open[t->open_count++] = (OpenLoop){.count = g->planes, .loop = {2, {g->x.plane_stride}}};
    for (int loop = p->value->shape.rank; loop < loop_count(p->value); loop++) {
        Size size = loop_size(p->value, loop);

        if (size.open)
            t->open[t->open_count++] = (OpenLoop){
                .count = kernel_size(g->k, size),
                .loop = {size.max,
                         {storage_step(&p->x, &g->x, loop), storage_step(&p->w, &g->w, loop)}}};
    }
    if (p->clipped_loop != NO_AXIS)
        t->open[t->open_count++] = clipped_taps(g);
}

/* All but the columns. */
static Tile tile_of_rows(Tiling *g)
{
    Kernel *k = g->k;
    Tile t = {.lb = k->lb,
              .p = g->p,
              .loops = &g->loops,
              .rows = g->width * g->height,
              .x_buffer = kernel_buffer(k, g->x_region),
              .w_buffer = kernel_buffer(k, g->w_region),
              .table = g->table ? kernel_buffer(k, g->table) : NULL,
              .panel = g->panel ? kernel_buffer(k, g->panel) : NULL,
              .planes = g->planes,
              .term_offsets = g->term_offsets,
              .block = g->block,
              .start = g->start};

    for (int row = 0; row < t.rows; row++) {
        Position position = numbered_row(g, row);

        t.x[row] = operand_index(g->p, &g->p->x, &g->x, position.at);
    }
    return t;
}

/* Where the packed weights of the current columns start. */
static Index packed_start(const Tiling *g)
{
    const Contraction *p = g->p;
    LoopBuilder *lb = g->k->lb;
    Index vector = code_div(lb, packed_column(p, g->corner), p->micro.lanes);
    int unit = p->shared_vectors ? p->shared_vectors : 1;
    Index slot =
        index_step(code_mod(lb, vector, unit), code_div(lb, vector, unit), unit * g->packing.steps);

    return index_scale(slot, p->micro.weight_type.lanes);
}

static void begin_columns(const Tiling *g)
{
    const Contraction *p = g->p;

    if_any_for_this_thread(g->k, fixed_size(p->rows * g->columns));
    p->arithmetic->begin_columns(&(Tile){.lb = g->k->lb,
                                         .p = p,
                                         .rows = 1,
                                         .vectors = (int)ceil_div(g->columns, p->micro.lanes),
                                         .columns = g->columns,
                                         .w_buffer = kernel_buffer(g->k, g->w_region),
                                         .w = packed_start(g),
                                         .block = g->block});
}

static Tile current_tile(Tiling *g)
{
    const Contraction *p = g->p;
    const MicroKernel *m = &p->micro;
    Tile t = tile_of_rows(g);

    t.columns = g->columns;
    t.vectors = (int)ceil_div(g->columns, m->lanes);
    t.sums = t.vectors * m->lanes / m->accumulator_type.lanes;
    if (p->packed) {
        t.w = packed_start(g);
        plan_prefetch(g, &t);
    } else {
        t.w = p->repacked ? repacked_index(t.lb, p, &g->w, g->corner)
                          : operand_index(p, &p->w, &g->w, g->corner);
    }
    list_open_loops(g, &t);
    return t;
}

static void make_tile(Tiling *g)
{
    if_this_thread(g->k, g->width * g->height * g->columns);

    Tile t = current_tile(g);
    accumulate_tile(&t);
    finish_tile(&t);
    tile_epilogue(g, &t);
    code_close(t.lb);
}

/* Neighbouring tiles of one row of the result. */
typedef struct {
    Index first;
    Buffer *sums; /* [row][sum], of the accumulator's type */
} TileRun;

static Tile tile_of_run(Tiling *g, const TileRun *run, const Strip *strip)
{
    g->corner[g->p->row_axis[0]] = index_add(run->first, strip->first);
    g->width = strip->size;
    return current_tile(g);
}

static Index waiting_sum(const Tile *t, const Strip *strip, int row, int sum)
{
    Index number = index_step(index_const(sum), index_offset(strip->first, row), t->sums);

    return index_scale(number, t->p->micro.accumulator_type.lanes);
}

static void add_tap(Tiling *g, const TileRun *run, const Strip *strip, StepOffsets tap)
{
    Tile t = tile_of_run(g, run, strip);

    t.open_count--;
    t.origin = tap;
    accumulate_tile(&t);
    for (int row = 0; row < t.rows; row++) {
        for (int j = 0; j < t.sums; j++) {
            Index at = waiting_sum(&t, strip, row, j);
            Node *sum = code_get(t.lb, t.acc[row][j]);

            code_store(t.lb, run->sums, at,
                       code_binary(t.lb, OP_ADD, code_load(t.lb, sum->type, run->sums, at), sum));
        }
    }
}

static void finish_from_run(Tiling *g, const TileRun *run, const Strip *strip)
{
    Tile t = tile_of_run(g, run, strip);
    Type type = g->p->micro.accumulator_type;

    for (int row = 0; row < t.rows; row++)
        for (int j = 0; j < t.sums; j++)
            t.acc[row][j] = code_variable(
                t.lb, code_load(t.lb, type, run->sums, waiting_sum(&t, strip, row, j)));
    finish_tile(&t);
    tile_epilogue(g, &t);
}

/* All tiles of a run take one trip of the clipped loop before any takes the next. */
static void cover_row_by_taps(Tiling *g)
{
    const Contraction *p = g->p;
    LoopBuilder *lb = g->k->lb;
    Type type = p->micro.accumulator_type;
    int width = p->tile_rows[0], columns = (int)round_up(g->columns, p->micro.lanes);
    int64_t length = extent_or_one(p, p->row_axis[0]), tiles = ceil_div(length, width);

    FOR_EACH_STRIP (part, lb, length,
                    width * (int)ceil_div(tiles, ceil_div(tiles, MOST_TILES_OF_A_RUN))) {
        TileRun run = {part.first, code_local(lb, "sums", type.dtype, part.size * columns)};

        if_this_thread(g->k, part.size * g->columns);
        code_store(lb, run.sums,
                   index_scale(code_for(lb, run.sums->count / type.lanes), type.lanes),
                   code_number(lb, type, 0));
        code_close(lb);

        StepOffsets tap =
            enter_open_loops(&(Tile){.lb = lb, .open = {clipped_taps(g)}, .open_count = 1});
        FOR_EACH_STRIP (strip, lb, part.size, width)
            add_tap(g, &run, &strip, tap);
        code_close(lb);
        FOR_EACH_STRIP (strip, lb, part.size, width)
            finish_from_run(g, &run, &strip);
    }
}

static void cover_rows(Tiling *g, bool outermost);

static void cover_columns(Tiling *g, bool outermost)
{
    const Contraction *p = g->p;

    FOR_EACH_SIZED_STRIP (strip, g->k, size_or_one(p, p->column_axis),
                          p->tile_vectors * p->micro.lanes) {
        g->corner[p->column_axis] = strip.first;
        g->columns = strip.size;
        if (g->block.buffer)
            begin_columns(g);
        if (outermost)
            cover_rows(g, false);
        else
            make_tile(g);
    }
}

static void cover_rows(Tiling *g, bool outermost)
{
    const Contraction *p = g->p;
    LoopBuilder *lb = g->k->lb;
    int depth = code_depth(lb);

    for (int axis = 0; axis < p->value->shape.rank; axis++) {
        int step = axis == p->row_axis[1] ? g->height : 1;

        if (axis != p->column_axis && axis != p->row_axis[0] && !is_batch_axis(p, axis))
            g->corner[axis] = index_scale(
                kernel_for(g->k, size_divide(size_or_one(p, axis), fixed_size(step))), step);
    }
    if_any_for_this_thread(
        g->k, size_multiply(size_scale(size_or_one(p, p->row_axis[0]), g->height),
                            outermost ? size_or_one(p, p->column_axis) : fixed_size(g->columns)));

    if (p->takes_taps_in_turn) {
        cover_row_by_taps(g);
        code_close_to(lb, depth);
        return;
    }

    Strip strip = kernel_strips(g->k, size_or_one(p, p->row_axis[0]), p->tile_rows[0]);

    /* Each tile is one more pass over large weights, however few its rows. */
    strip.is_exact = has_distant_weights(g) && p->row_axis[1] == NO_AXIS;
    while (code_next_strip(lb, &strip)) {
        if (p->row_axis[0] != NO_AXIS)
            g->corner[p->row_axis[0]] = strip.first;
        g->width = strip.size;
        if (p->arithmetic->begin_rows) {
            Tile rows = tile_of_rows(g);

            p->arithmetic->begin_rows(&rows);
        }
        if (outermost) {
            if_any_for_this_thread(
                g->k, size_scale(size_or_one(p, p->column_axis), g->height * g->width));
            cover_columns(g, false);
        } else {
            make_tile(g);
        }
    }
    code_close_to(lb, depth);
}

/* Whatever is passed over again and again should be the one that fits a cache. */
static bool has_columns_outermost(const Tiling *g)
{
    int64_t w_bytes = region_bytes(g->w_region);
    int64_t row_bytes = region_bytes(g->x_region) + region_bytes(g->k->to->region);

    if (g->block.buffer || g->p->takes_taps_in_turn)
        return true;
    if (is_scalar_microcontroller(g->p->target))
        return false;
    /* The pointers to the epilogue's constants then rest. */
    if (g->p->target->isa == ISA_HELIUM)
        return !g->panel;
    return w_bytes > CACHED_BYTES ||
           (w_bytes / g->p->batches > NEAR_BYTES && row_bytes / g->p->batches <= CACHED_BYTES);
}

static void gather_weights(Lowering *l, Tiling *g, const LoopOrder *order)
{
    const Contraction *p = g->p;

    if (!p->packed) {
        g->w = p->repacked ? repack_operand(l, p) : stage_operand(l, p->value, 1 - p->x_position);
        g->w_region = g->w.region;
        return;
    }
    g->packing = pack_weights(p, order);
    g->w_region = constant_region(l, "weights", g->packing.weights);
    g->adjustments = keep_adjustments(l, &g->packing);
}

static void make_panel(Lowering *l, Tiling *g, const LoopOrder *order)
{
    const Contraction *p = g->p;
    int64_t strides[MAX_RANK + 1];

    for (int i = 0; i < order->count; i++)
        strides[i] = storage_step(&p->x, &g->x, order->loop[i]);
    g->term_offsets = panel_offsets(p, order, strides);
    g->panel = new_region(l, REGION_WORKSPACE, "panel", p->micro.panel_type.dtype,
                          p->scratch_bytes / dtype_size(p->micro.panel_type.dtype));
}

/* Each part of the kernel has its own. */
static void make_block(Lowering *l, Tiling *g)
{
    int64_t count = g->p->scratch_bytes / dtype_size(F32), parts = index_max(&g->k->part) + 1;

    g->block =
        (Address){kernel_buffer(g->k, new_region(l, REGION_WORKSPACE, "block", F32, parts * count)),
                  index_scale(g->k->part, count)};
}

void generate_tiles(Lowering *l, const Value *v, const Storage *to)
{
    const Contraction *p = l->plan.of[l->plan.of[v->id].anchor->id].contraction;
    Kernel k = kernel_begin(l, current_step(l)->kind);
    Tiling g = {.k = &k, .p = p, .adjustments.packing = &g.packing, .height = p->tile_rows[1]};

    g.x = stage_operand(l, p->value, p->x_position);
    g.x_region = p->arithmetic->prepare ? p->arithmetic->prepare(l, p, &g.x, &g.table) : g.x.region;

    LoopOrder order = order_loops(p, &g.x);
    gather_weights(l, &g, &order);
    g.loops = merge_loops(p, &order, &g.x, p->packed ? NULL : &g.w);
    if (p->micro.has_panel)
        make_panel(l, &g, &order);

    if (p->clipped_loop != NO_AXIS)
        g.taps = list_taps(l, p);
    if (p->has_rare_zeros)
        g.planes = kernel_load(&k, (Type){I32, 1}, count_distinct_planes(l, &g.x), index_const(0));
    kernel_set_root(&k, v, to);
    if (is_scalar_microcontroller(p->target))
        g.constants = tabulate_columns(l, p, v);
    if (has_own_bytes(&g) && !g.panel)
        kernel_parallelize_sized(&k, shape_total(&v->shape, 0, v->shape.rank), p->cycles);
    if (p->arithmetic->begin_columns)
        make_block(l, &g);
    for (int axis = 0; axis < p->value->shape.rank; axis++)
        if (is_batch_axis(p, axis))
            g.corner[axis] = kernel_for(&k, size_or_one(p, axis));
    (has_columns_outermost(&g) ? cover_columns : cover_rows)(&g, true);
    kernel_end(&k);
    forget_columns(l, &g.constants);
    packing_free(&g.packing);
    deallocate(g.term_offsets);
}
