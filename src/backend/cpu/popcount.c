/* Products of planes as counts of differing bits. Each lane holds a word of one column's weights,
 * and meets the same word of x, so no sum ever has to cross lanes. */
#include "backend/cpu/arithmetic.h"

#include "support/integer.h"

#include <string.h>

/* Beyond this many pairs of planes, even one multiplication for each byte is faster. */
enum { MAX_PLANE_PAIRS = 16 };
/* A byte gains at most 8 a step, and 31 * 8 < 256. */
enum { STEPS_IN_A_BYTE = 31 };

/* NEON adds pairs of byte counts into halfwords in one instruction. */
int plane_unit(const Target *target)
{
    return is_neon(target) ? 16 : 32;
}

/* A padded element that is no level is stored as the lowest, and made good by a table that has an
 * entry for each way in which a window can overlap the border. */
static bool padding_is_correctable(const Contraction *p, const MicroKernel *m)
{
    for (int axis = 0; axis < p->x.value->shape.rank; axis++) {
        int sliding, tap;

        if (is_padded(&p->x, axis) && p->x.value->shape.open[axis] &&
            !encoding_holds(&m->x_encoding, (double)p->x.fill.i))
            return false;
        if (is_padded(&p->x, axis) &&
            (!window_loops(p->value, &p->x, axis, &sliding, &tap) || sliding == p->column_axis))
            return false;
    }
    return true;
}

/* With s = 1 for a set bit and -1 for a clear one, x = (min + max + step * the sum of its s) / 2.
 * The weights are given levels around zero, so w = step * the sum of its s / 2. And the product of
 * two s is 1 - 2 * (whether they differ). */
bool configure_plane_sums(const Contraction *p, MicroKernel *m)
{
    int unit = plane_unit(p->target);
    Levels x = p->x_levels, w = p->w_levels;

    if (p->value->dtype != I32 || levels_count(x) > MAX_PLANE_PAIRS + 1 ||
        levels_count(w) > MAX_PLANE_PAIRS + 1 || x.min < INT8_MIN || x.max > UINT8_MAX ||
        w.min < INT8_MIN || w.max > INT8_MAX || x.min == x.max || (w.min == 0 && w.max == 0))
        return false;

    int64_t reach = max_i64(-w.min, w.max);
    w = (Levels){-reach, reach,
                 gcd_i64(w.min == w.max ? 0 : w.step, gcd_i64(w.min + reach, 2 * reach))};
    m->x_encoding = plane_encoding(x, unit);
    m->w_encoding = plane_encoding(w, unit);

    int64_t pairs = m->x_encoding.planes * m->w_encoding.planes, steps = x.step * w.step;

    if (pairs > MAX_PLANE_PAIRS || p->terms * reach > INT32_MAX / 4 / (UINT8_MAX + 1))
        return false;
    /* Twice the sum, since half of these need not be whole. */
    m->shift = 1;
    m->factor = -steps;
    m->constant = steps * pairs * p->terms / 2;
    m->per_weight = x.min + x.max;
    if (m->factor % 2 == 0 && m->constant % 2 == 0 && m->per_weight % 2 == 0) {
        m->shift = 0;
        m->factor /= 2;
        m->constant /= 2;
        m->per_weight /= 2;
    }
    return padding_is_correctable(p, m);
}

bool configure_planes(const Contraction *p, MicroKernel *m)
{
    return has_depth(p, plane_unit(p->target)) && configure_plane_sums(p, m);
}

uint32_t plane_bits(const MicroKernel *m, const WeightBlock *block, int lane)
{
    int32_t level = (int32_t)(m->w_encoding.levels.min + block->plane * m->w_encoding.levels.step);
    const int32_t *weights = block->at + lane * m->depth;
    uint32_t bits = 0;

    for (int i = 0; i < block->channels; i++)
        bits |= (uint32_t)(weights[i] > level) << i;
    return bits;
}

static bool configure(const Contraction *p, MicroKernel *m)
{
    const Target *target = p->target;
    int bytes = plane_unit(target) / 8;

    m->lanes = vector_lanes(target, bytes);
    m->depth = 8 * bytes;
    m->weight_type = (Type){dtype_of(KIND_UNSIGNED, bytes), m->lanes};
    m->accumulator_type = (Type){U32, m->lanes};
    m->spare_registers = 3;
    m->cycles = 0.9;
    m->instruction = "popcount";
    if (is_scalar_microcontroller(target)) {
        m->cycles = target->word_popcount ? 3 : 13;
        m->row_cycles = 1;
    } else if (m->lanes == 1) {
        m->spare_registers = 6;
        m->cycles = 2;
    } else if (!target->word_popcount) {
        m->partial_type = (Type){U8, target->vector_bytes};
        m->flush_interval = STEPS_IN_A_BYTE;
        m->spare_registers = 6;
        m->cycles = 2.2;
    }
    return !is_neon(target) && configure_planes(p, m);
}

void pack_plane_words(const MicroKernel *m, const WeightBlock *block, void *vector)
{
    size_t bytes = (size_t)m->depth / 8;

    for (int lane = 0; lane < m->lanes; lane++) {
        uint32_t bits = plane_bits(m, block, lane);

        memcpy((char *)vector + lane * bytes, &bits, bytes);
    }
}

static void count_differences(const Tile *t, Node *acc, Node *x, Node *w)
{
    const MicroKernel *m = &t->p->micro;
    LoopBuilder *lb = t->lb;

    if (m->flush_interval) {
        x = code_bitcast(lb, x, U8);
        w = code_bitcast(lb, w, U8);
    }
    Node *differences = code_machine(lb, MACHINE_XOR_BITS, x->type, x, w, NULL);
    Node *counts = code_machine(lb, MACHINE_POPCOUNT, x->type, differences, NULL, NULL);

    code_update(lb, OP_ADD, acc, counts);
    if (m->lanes > 1)
        code_fence(lb, &acc, 1);
}

static Node *load_x(const Tile *t, Index bit)
{
    Type type = t->p->micro.weight_type;
    Node *word = code_load(t->lb, (Type){type.dtype, 1}, t->x_buffer, code_div(t->lb, bit, 8));

    return code_repeat(t->lb, word, type.lanes);
}

/* Each word's halves of `bits` bits, added. `mask` selects the lower ones. */
static Node *add_halves(LoopBuilder *lb, Node *words, int bits, double mask)
{
    Node *upper = code_with_number(lb, OP_SHR, words, bits);

    return code_binary(lb, OP_ADD, code_with_number(lb, OP_AND, words, mask),
                       code_with_number(lb, OP_AND, upper, mask));
}

static void flush(Tile *t, int row, int vector)
{
    LoopBuilder *lb = t->lb;
    Node *counts = code_bitcast(lb, code_get(lb, t->partial[row][vector]), U32);

    code_update(lb, OP_ADD, t->acc[row][vector],
                add_halves(lb, add_halves(lb, counts, 8, 0x00ff00ff), 16, 0xffff));
}

const Arithmetic popcount_arithmetic = {.configure = configure,
                                        .pack = pack_plane_words,
                                        .load_x = load_x,
                                        .update = count_differences,
                                        .flush = flush};
