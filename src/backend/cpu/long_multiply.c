/* Bytes on NEON without a dot product. One instruction multiplies eight pairs of bytes into
 * halfwords, a second adds eight more products, and a third adds neighbouring halfwords to the
 * sums. That is three for each vector of weights, and nothing is widened beforehand. */
#include "backend/cpu/arithmetic.h"

#include "support/integer.h"

enum {
    PAIRS_PER_STEP = 2,
    /* Those between two fences, which LLVM gives a register each. */
    PRODUCTS_AT_ONCE = 4,
    /* With no more, weights are stored in fields, or in planes of bits. */
    MOST_NARROW_LEVELS = 16
};

/* Only two products of -128 and -128 would not fit in a halfword. */
static bool adds_two_products(const Contraction *p)
{
    return p->w_levels.min > INT8_MIN;
}

static bool configure(const Contraction *p, MicroKernel *m)
{
    if (!is_neon(p->target) || p->target->dot != DOT_NONE || p->value->dtype != I32 ||
        !levels_within(p->w_levels, INT8_MIN, INT8_MAX) ||
        levels_count(p->w_levels) <= MOST_NARROW_LEVELS ||
        !dot_encoding(p, DOT_I8_I8, &m->x_encoding))
        return false;
    m->held_steps = p->target->isa == ISA_AARCH64 ? PAIRS_PER_STEP : 1;
    m->unroll = p->options->prefer_small ? 1 : 2;
    m->spare_registers = PRODUCTS_AT_ONCE + 2;
    m->cycles = adds_two_products(p) ? 1.5 : 2;
    m->instruction = "long multiply";
    return configure_words(p, m, I8);
}

static void add_pairs(LoopBuilder *lb, Node *sum, Node *products)
{
    code_set(lb, sum,
             code_machine(lb, MACHINE_ADD_PAIRS, sum->type, code_get(lb, sum), products, NULL));
}

/* Each half of w has one pair of channels, of all columns. */
static void update(const Tile *t, Node *sum, Node *const *pairs, Node *w)
{
    LoopBuilder *lb = t->lb;
    int half = w->type.lanes / 2;
    Node *products[PAIRS_PER_STEP];

    for (int i = 0; i < PAIRS_PER_STEP; i++) {
        products[i] = code_binary(lb, OP_MUL, code_cast(lb, pairs[i], I16),
                                  code_cast(lb, code_lanes(lb, w, i * half, half), I16));
    }
    if (adds_two_products(t->p)) {
        add_pairs(lb, sum, code_binary(lb, OP_ADD, products[0], products[1]));
        return;
    }
    for (int i = 0; i < PAIRS_PER_STEP; i++)
        add_pairs(lb, sum, products[i]);
}

/* Each pair of x, for all columns. AArch64 multiplies the upper half of w with an upper half. */
static void load_pairs(const Tile *t, Index at, Node **pairs)
{
    LoopBuilder *lb = t->lb;
    int lanes = t->p->micro.lanes;
    bool is_aarch64 = t->p->target->isa == ISA_AARCH64;

    if (is_aarch64)
        halfwords_in_all_lanes(t, at, PAIRS_PER_STEP, pairs);
    for (int i = 0; i < PAIRS_PER_STEP; i++) {
        if (is_aarch64) {
            pairs[i] = code_lanes(lb, code_bitcast(lb, pairs[i], I8), 2 * i * lanes, 2 * lanes);
        } else {
            Node *pair = code_load(lb, (Type){U16, 1}, t->x_buffer, index_offset(at, 2 * i));

            pairs[i] = code_bitcast(lb, code_repeat(lb, pair, lanes), I8);
        }
    }
}

static void multiply_step(const Tile *t, const StepOffsets *step)
{
    Node *x[MAX_TILE_ROWS][PAIRS_PER_STEP], *sums[MAX_TILE_ROWS * MAX_TILE_VECTORS];
    int count = 0;

    for (int row = 0; row < t->rows; row++)
        load_pairs(t, index_add(t->x[row], step->x), x[row]);
    for (int j = 0; j < t->vectors; j++) {
        Node *w = tile_weights(t, step, j);

        for (int row = 0; row < t->rows; row++) {
            sums[count++] = t->acc[row][j];
            update(t, t->acc[row][j], x[row], w);
        }
        if (count + t->rows > PRODUCTS_AT_ONCE || j == t->vectors - 1) {
            code_fence_always(t->lb, sums, count);
            count = 0;
        }
    }
}

static void multiply(Tile *t, const StepOffsets *steps, int count)
{
    for (int i = 0; i < count; i++)
        multiply_step(t, &steps[i]);
}

const Arithmetic long_multiply_arithmetic = {
    .configure = configure, .pack = pack_byte_pairs, .multiply = multiply};
