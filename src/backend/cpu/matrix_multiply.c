/* Bytes by Arm's i8mm extension. One instruction multiplies eight channels of two rows with those
 * of two columns, which is twice the work of a dot product. */
#include "backend/cpu/arithmetic.h"

#include "support/integer.h"

enum {
    DEPTH = 8,
    REGISTER_BYTES = 2 * DEPTH,
    /* One load of a row serves two steps. */
    LONGEST_RUN = 2,
    STEPS_PER_TRIP = 4
};

static bool configure(const Contraction *p, MicroKernel *m)
{
    if (!p->target->matrix_multiply || p->value->dtype != I32 || p->rows == 1 ||
        !levels_within(p->w_levels, INT8_MIN, INT8_MAX) ||
        !dot_encoding(p, DOT_I8_I8, &m->x_encoding) || !has_depth(p, DEPTH))
        return false;
    m->depth = DEPTH;
    if (p->x.value->shape.dim[p->depth_axis] % DEPTH != 0)
        m->x_encoding.unit = DEPTH;
    m->weight_type = (Type){I8, m->lanes * DEPTH};
    m->per_weight = -m->x_encoding.bias;
    /* The partial sums are as wide as the accumulators, and only differ in their order. */
    m->accumulator_type = m->partial_type = (Type){I32, m->lanes};
    m->flush_interval = INT32_MAX;
    m->rows_at_once = 2;
    m->unroll = p->options->prefer_small ? 1 : STEPS_PER_TRIP;
    m->held_steps = 1; /* two steps of two rows take two registers */
    m->spare_registers = 4;
    m->cycles = 1;
    m->widening_cycles = 0.2; /* a vector of weights is two registers */
    m->instruction = "matrix multiply";
    return true;
}

/* The lower or the upper halves of two vectors, side by side. */
static Node *join_halves(LoopBuilder *lb, Node *x, Node *y, int half)
{
    DType dtype = x->type.dtype;

    x = code_bitcast(lb, x, U64);
    y = code_bitcast(lb, y, U64);
    return code_bitcast(lb, code_shuffle(lb, x, y, (int[]){half, x->type.lanes + half}, 2), dtype);
}

/* Sets x[i] to step i of that row and the next. A last, odd row is taken twice. */
static void load_rows(const Tile *t, int row, const StepOffsets *first, int count, Node **x)
{
    Node *rows[2];

    for (int i = 0; i < 2; i++)
        rows[i] = code_load(t->lb, (Type){I8, count * DEPTH}, t->x_buffer,
                            index_add(t->x[min_i64(row + i, t->rows - 1)], first->x));
    for (int i = 0; i < count; i++)
        x[i] = join_halves(t->lb, rows[0], rows[1], i);
}

/* The even row's partial sum has the first two columns of both rows, and the odd row's the others.
 * The fence keeps LLVM from loading all weights at once. */
static void multiply_vector(const Tile *t, Node *const *x, Node *w, int vector)
{
    LoopBuilder *lb = t->lb;
    Node *sums[MAX_TILE_ROWS];
    int count = (int)round_up(t->rows, 2);

    for (int i = 0; i < count; i++) {
        sums[i] = t->partial[i][vector];
        code_set(lb, sums[i],
                 code_machine(lb, MACHINE_MATRIX_MULTIPLY, sums[i]->type, code_get(lb, sums[i]),
                              x[i / 2 * LONGEST_RUN],
                              code_lanes(lb, w, i % 2 * REGISTER_BYTES, REGISTER_BYTES)));
    }
    code_fence_always(lb, sums, count);
}

static void multiply(Tile *t, const StepOffsets *steps, int count)
{
    int longest = t->loops->row.stride[0] == DEPTH ? LONGEST_RUN : 1;
    Node *x[MAX_TILE_ROWS / 2 * LONGEST_RUN];

    for (int first = 0; first < count; first += longest) {
        int length = (int)min_i64(longest, count - first);

        for (int row = 0; row < t->rows; row += 2)
            load_rows(t, row, &steps[first], length, x + row / 2 * LONGEST_RUN);
        for (int i = 0; i < length; i++)
            for (int j = 0; j < t->vectors; j++)
                multiply_vector(t, x + i, tile_weights(t, &steps[first + i], j), j);
    }
}

static void flush(Tile *t, int row, int vector)
{
    LoopBuilder *lb = t->lb;
    Node *left = code_get(lb, t->partial[row][vector]);
    Node *right = code_get(lb, t->partial[row + 1][vector]);

    for (int i = 0; i < 2; i++)
        code_update(lb, OP_ADD, t->acc[row + i][vector], join_halves(lb, left, right, i));
}

const Arithmetic matrix_arithmetic = {
    .configure = configure, .pack = pack_elements, .multiply = multiply, .flush = flush};
