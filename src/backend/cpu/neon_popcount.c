/* popcount.c's products for NEON, which counts the bits of bytes and adds pairs of those counts
 * into halfwords. That takes three instructions for each vector, so what is left to save is loads.
 * A tile holds the words of its rows in registers, and the weights pass by two vectors at a time.
 */
#include "backend/cpu/arithmetic.h"

#include "support/integer.h"

enum {
    STEPS_IN_A_HALFWORD = 4095, /* it gains at most 16 a step, and 4095 * 16 < 65536 */
    /* With more, LLVM interleaves the steps until ARMv7's registers spill. */
    STEPS_PER_TRIP = 4,
    /* AArch64 loads so many words at once, each into all lanes of its own register. */
    LONGEST_RUN = 4,
    /* Those between two fences, which LLVM gives a register each. */
    COUNTS_AT_ONCE = 8,
    /* The fewest with which the steps of a trip were measured not to spill. */
    ARMV7_SPARE_REGISTERS = 6
};

static bool configure(const Contraction *p, MicroKernel *m)
{
    if (!is_neon(p->target))
        return false;

    bool is_aarch64 = p->target->isa == ISA_AARCH64;

    m->lanes = vector_lanes(p->target, sizeof(uint16_t));
    m->depth = plane_unit(p->target);
    m->weight_type = m->partial_type = (Type){U16, m->lanes};
    m->accumulator_type = (Type){U32, m->lanes};
    m->flush_interval = STEPS_IN_A_HALFWORD;
    m->unroll = p->options->prefer_small ? 1 : STEPS_PER_TRIP;
    m->held_steps = is_aarch64 ? LONGEST_RUN : 1;
    m->spare_registers = is_aarch64 ? COUNTS_AT_ONCE : ARMV7_SPARE_REGISTERS;
    m->cycles = 1.5;
    m->instruction = "popcount";
    return configure_planes(p, m);
}

void halfwords_in_all_lanes(const Tile *t, Index byte, int count, Node **x)
{
    int lanes = vector_lanes(t->p->target, sizeof(uint16_t)), picks[MAX_LANES];
    Node *words = code_load(t->lb, (Type){U16, count}, t->x_buffer, byte);

    for (int i = 0; i < count * lanes; i++)
        picks[i] = i / lanes;
    words = code_shuffle(t->lb, words, NULL, picks, count * lanes);
    for (int i = 0; i < count; i++)
        x[i] = code_lanes(t->lb, words, i * lanes, lanes);
}

static void count_differences(LoopBuilder *lb, Node *sum, Node *x, Node *w)
{
    x = code_bitcast(lb, x, U8);

    Node *differences =
        code_machine(lb, MACHINE_XOR_BITS, x->type, x, code_bitcast(lb, w, U8), NULL);
    Node *counts = code_machine(lb, MACHINE_POPCOUNT, x->type, differences, NULL, NULL);

    code_set(lb, sum,
             code_machine(lb, MACHINE_ADD_PAIRS, sum->type, code_get(lb, sum), counts, NULL));
}

/* `x` has LONGEST_RUN places for each row. Without the fences, LLVM starts all of AArch64's steps
 * at once and spills them. It makes its own pairs of loads there. */
static void count_step(const Tile *t, const StepOffsets *step, Node *const *x)
{
    bool is_aarch64 = t->p->target->isa == ISA_AARCH64;
    bool in_pairs = !is_aarch64 && t->vectors % 2 == 0;
    int lanes = t->p->micro.lanes, count = 0;
    Node *sums[MAX_TILE_ROWS * MAX_TILE_VECTORS], *pair = NULL;

    for (int j = 0; j < t->vectors; j++) {
        if (in_pairs && j % 2 == 0)
            pair = tile_weight_pair(t, step, j);

        Node *w = pair ? code_lanes(t->lb, pair, j % 2 * lanes, lanes) : tile_weights(t, step, j);

        for (int row = 0; row < t->rows; row++) {
            sums[count++] = t->partial[row][j];
            count_differences(t->lb, t->partial[row][j], x[row * LONGEST_RUN], w);
        }
        if (is_aarch64 && (count + t->rows > COUNTS_AT_ONCE || j == t->vectors - 1)) {
            code_fence_always(t->lb, sums, count);
            count = 0;
        }
    }
}

static void multiply(Tile *t, const StepOffsets *steps, int count)
{
    const MicroKernel *m = &t->p->micro;
    int longest = t->loops->row.stride[0] == m->depth ? m->held_steps : 1;
    Node *x[MAX_TILE_ROWS * LONGEST_RUN];

    for (int first = 0; first < count; first += longest) {
        int length = (int)min_i64(longest, count - first);

        for (int row = 0; row < t->rows; row++)
            halfwords_in_all_lanes(t, code_div(t->lb, index_add(t->x[row], steps[first].x), 8),
                                   length, x + row * LONGEST_RUN);
        for (int i = 0; i < length; i++)
            count_step(t, &steps[first + i], x + i);
    }
}

static void flush(Tile *t, int row, int vector)
{
    code_update(t->lb, OP_ADD, t->acc[row][vector],
                code_cast(t->lb, code_get(t->lb, t->partial[row][vector]), U32));
}

const Arithmetic neon_popcount_arithmetic = {
    .configure = configure, .pack = pack_plane_words, .multiply = multiply, .flush = flush};
