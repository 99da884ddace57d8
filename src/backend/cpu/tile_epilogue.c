/* From a tile's accumulators to its part of the kernel's result. */
#include "backend/cpu/tiling.h"

#include "backend/cpu/generate.h"
#include "backend/cpu/transpose.h"
#include "support/integer.h"

/* An epilogue that would take more operations for a whole tile is a loop over its rows. */
enum { MAX_UNROLLED_EPILOGUE = 320 };

static Node *true_sum(const Tiling *g, Node *sum, Index adjustments)
{
    const MicroKernel *m = &g->p->micro;
    LoopBuilder *lb = g->k->lb;
    Node *adjustment = NULL;

    sum = code_cast(lb, sum, sum_dtype(g->p));
    if (g->adjustments.table)
        adjustment = kernel_load(g->k, sum->type, g->adjustments.table, adjustments);
    if (sum->type.dtype == F32)
        return adjustment ? code_binary(lb, OP_MUL, sum, adjustment) : sum;
    if (!adjustment)
        adjustment = code_number(lb, sum->type, (double)m->constant);
    sum = code_binary(lb, OP_ADD, adjustment, code_with_number(lb, OP_MUL, sum, (double)m->factor));
    return code_cast(lb, m->shift ? code_with_number(lb, OP_SHR, sum, m->shift) : sum, I32);
}

/* Planes are cheapest written two bytes at a time, so narrow vectors are joined for them. */
static int vectors_per_store(const Tiling *g)
{
    int lanes = g->p->micro.accumulator_type.lanes;

    return g->k->to->encoding.planes && lanes > 1 && joins_masks(g->p->target) && has_own_bytes(g)
               ? (int)ceil_div(16, lanes)
               : 1;
}

static int sums_in_use(const Tiling *g)
{
    return (int)ceil_div(g->columns, g->p->micro.accumulator_type.lanes);
}

static Index row_adjustments(const Tiling *g, const Position *row)
{
    return index_add(packed_column(g->p, row->at),
                     find_adjustments(g->k, &g->adjustments, row->at));
}

/* For a row's accumulators from `first` to before `end`. */
static void row_epilogue(const Tiling *g, const Position *row, Node *const *sums, int first,
                         int end)
{
    Kernel *k = g->k;
    int lanes = g->p->micro.accumulator_type.lanes, together = vectors_per_store(g);
    Index adjustments = row_adjustments(g, row);

    for (int j = first; j < end; j += together) {
        Node *joined = code_join(k->lb, sums + j, (int)min_i64(together, end - j));
        Position position = *row;

        position.at[row->axis] = index_offset(row->at[row->axis], j * lanes);
        position.lanes = (int)min_i64(together * lanes, g->columns - j * lanes);
        joined = code_lanes(k->lb, joined, 0, position.lanes);
        apply_epilogue(k, &position, true_sum(g, joined, index_offset(adjustments, j * lanes)));
    }
}

/* With few registers, or sums that take several, it goes column by column, so that each constant is
 * soon done with. */
static void unrolled_epilogue(const Tiling *g, const Tile *t)
{
    const Contraction *p = g->p;
    bool by_column = counts_instructions(p->target) ||
                     p->micro.accumulator_type.lanes > vector_lanes(p->target, sizeof(int32_t));
    int count = sums_in_use(g), at_once = by_column && vectors_per_store(g) == 1 ? 1 : count;

    for (int first = 0; first < count; first += at_once) {
        for (int row = 0; row < t->rows; row++) {
            Position position = numbered_row(g, row);
            Node *sums[MAX_TILE_VECTORS];

            for (int j = first; j < first + at_once; j++)
                sums[j] = code_get(t->lb, t->acc[row][j]);
            row_epilogue(g, &position, sums, first, first + at_once);
        }
        code_fence(t->lb, NULL, 0);
    }
}

/* Whether the result lies along the tile's rows, and they are enough for vectors. */
static bool stores_along_rows(const Tiling *g)
{
    const Contraction *p = g->p;
    const Storage *to = g->k->to;

    return favours_speed(p->options) && g->width >= 4 && to->stride[p->row_axis[0]] == 1 &&
           to->stride[p->column_axis] != 1 && !to->encoding.planes && to->dtype != BOOL &&
           p->micro.lanes <= MAX_SIDE;
}

static void transposed_epilogue(const Tiling *g, const Tile *t)
{
    const Contraction *p = g->p;
    Kernel *k = g->k;
    Node *lines[MAX_TILE_ROWS];

    for (int j = 0; j < t->vectors; j++) {
        int first = j * p->micro.lanes, lanes = (int)min_i64(p->micro.lanes, g->columns - first);
        Rectangle square = {.axis = {p->column_axis, p->row_axis[0]}, .size = {lanes, 0}};

        for (int row = 0; row < t->rows; row++) {
            Position position = numbered_row(g, row);
            Node *sum = code_lanes(t->lb, code_get(t->lb, t->acc[row][j]), 0, lanes);

            position.at[position.axis] = index_offset(position.at[position.axis], first);
            position.lanes = lanes;
            if (square.size[1] == 0)
                square.corner = position;
            k->anchor_result = true_sum(g, sum,
                                        index_add(find_adjustments(k, &g->adjustments, position.at),
                                                  packed_column(p, position.at)));
            lines[square.size[1]++] = evaluate(k, k->root, &position);
            if (square.size[1] == p->micro.lanes || (row + 1) % g->width == 0) {
                store_transposed(k, k->to, &square, lines);
                square.size[1] = 0;
            }
        }
    }
}

/* The accumulators on the stack, row after row. */
static Buffer *spill_sums(const Tiling *g, const Tile *t)
{
    Type type = g->p->micro.accumulator_type;
    int count = sums_in_use(g);
    Buffer *spill = code_local(t->lb, "sums", type.dtype, t->rows * count * type.lanes);

    for (int row = 0; row < t->rows; row++)
        for (int j = 0; j < count; j++)
            code_store(t->lb, spill, index_const((row * count + j) * type.lanes),
                       code_get(t->lb, t->acc[row][j]));
    return spill;
}

/* For an epilogue with elements too wide for the target's vectors. */
static void scalar_epilogue(const Tiling *g, const Tile *t)
{
    Buffer *spill = spill_sums(g, t);
    Index column = code_for(t->lb, t->columns);

    for (int row = 0; row < t->rows; row++) {
        Position position = numbered_row(g, row);
        Node *sum = code_load(t->lb, (Type){spill->dtype, 1}, spill,
                              index_offset(column, row * spill->count / t->rows));

        position.at[position.axis] = index_add(position.at[position.axis], column);
        position.lanes = 1;
        apply_epilogue(g->k, &position, true_sum(g, sum, row_adjustments(g, &position)));
    }
    code_close(t->lb);
}

static void looped_epilogue(const Tiling *g, const Tile *t)
{
    LoopBuilder *lb = t->lb;
    Type type = g->p->micro.accumulator_type;
    int count = sums_in_use(g), row_size = count * type.lanes;
    Buffer *spill = spill_sums(g, t);
    Node *sums[MAX_TILE_VECTORS];
    Index down = code_for(lb, g->height), across = code_for(lb, g->width);
    Index first = index_scale(index_step(across, down, g->width), row_size);
    Position position = row_position(g, across, down);

    for (int j = 0; j < count; j++)
        sums[j] = code_load(lb, (Type){type.dtype, tile_lanes(t, j)}, spill,
                            index_offset(first, j * type.lanes));
    row_epilogue(g, &position, sums, 0, count);
    code_close(lb);
    code_close(lb);
}

void tile_epilogue(const Tiling *g, const Tile *t)
{
    const Contraction *p = g->p;
    const MicroKernel *m = &p->micro;
    Kernel *k = g->k;
    int operations = k->lowering->plan.of[k->root->id].operations;
    bool transposes =
        stores_along_rows(g) && operations * t->rows * t->vectors <= MAX_UNROLLED_EPILOGUE;

    if (k->to->stride[p->column_axis] != 1)
        operations += 2 * m->accumulator_type.lanes;

    if (m->accumulator_type.lanes > 1 && kernel_lanes(k->lowering, k->root, k->to) == 1)
        scalar_epilogue(g, t);
    else if (transposes)
        transposed_epilogue(g, t);
    else if (operations * t->rows * t->sums > MAX_UNROLLED_EPILOGUE || p->options->prefer_small)
        looped_epilogue(g, t);
    else
        unrolled_epilogue(g, t);
}
