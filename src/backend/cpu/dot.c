/* The arithmetics in which each lane takes a word of small integers at a step. */
#include "backend/cpu/arithmetic.h"

#include "support/integer.h"

/* With fewer steps between flushes, 16-bit sums gain too little. */
enum { MIN_FLUSH_INTERVAL = 8 };

Levels padded_levels(const Contraction *p)
{
    Levels levels = p->x_levels;

    if (p->x.padding) {
        levels.min = min_i64(levels.min, p->x.fill.i);
        levels.max = max_i64(levels.max, p->x.fill.i);
    }
    return levels;
}

bool dot_encoding(const Contraction *p, DotProduct dot, Encoding *encoding)
{
    DType dtype = dot == DOT_I16 ? I16 : dot == DOT_U8_I8 ? U8 : I8;
    int64_t low = dtype_lowest(dtype).i, high = dtype_highest(dtype).i;
    Levels levels = padded_levels(p);

    *encoding = plain_encoding(dtype);
    if (levels_within(levels, low, high))
        return true;
    encoding->bias = dtype == U8 ? 128 : -128;
    return levels_within(levels, low - encoding->bias, high - encoding->bias);
}

bool configure_words(const Contraction *p, MicroKernel *m, DType weights)
{
    m->depth = (int)sizeof(int32_t) / dtype_size(m->x_encoding.dtype);
    m->weight_type = (Type){weights, m->lanes * m->depth};
    m->accumulator_type = (Type){I32, m->lanes};
    m->per_weight = -m->x_encoding.bias;
    if (!has_depth(p, m->depth))
        return false;
    if (p->x.value->shape.dim[p->depth_axis] % m->depth != 0)
        m->x_encoding.unit = m->depth;
    return true;
}

Node *word_in_all_lanes(const Tile *t, Index at)
{
    const MicroKernel *m = &t->p->micro;
    Node *word = code_load(t->lb, (Type){I32, 1}, t->x_buffer, at);

    return code_bitcast(t->lb, code_repeat(t->lb, word, m->lanes), m->x_encoding.dtype);
}

static bool configure_dot(const Contraction *p, MicroKernel *m)
{
    bool small_weights = levels_within(p->w_levels, INT8_MIN, INT8_MAX);
    DotProduct dot = p->target->dot;

    if (dot == DOT_NONE || p->value->dtype != I32 ||
        !levels_within(p->w_levels, INT16_MIN, INT16_MAX))
        return false;
    if (!small_weights || !dot_encoding(p, dot, &m->x_encoding)) {
        dot = DOT_I16;
        if (p->target->isa != ISA_X86 || !dot_encoding(p, dot, &m->x_encoding))
            return false;
    }
    m->chainable = dot != DOT_I16;
    m->spare_registers = dot == DOT_I16 ? 2 : 1;
    m->cycles = 0.5;
    m->instruction = "dot";
    if (dot == DOT_U8_I8 && lead_of(p->target)->dot == DOT_I16)
        m->run_lanes = m->lanes;
    return configure_words(p, m, small_weights ? I8 : I16);
}

/* A level with VNNI shares the weights of levels that take two channels a step. So its vector has
 * the first two of every column, and then the last two. This is where weight i lies there. */
static int place_in_pairs(int lanes, int i)
{
    return i / 2 % 2 * 2 * lanes + i / 4 * 2 + i % 2;
}

void pack_byte_pairs(const MicroKernel *m, const WeightBlock *block, void *vector)
{
    for (int i = 0; i < 4 * m->lanes; i++)
        ((int8_t *)vector)[place_in_pairs(m->lanes, i)] = (int8_t)block->at[i];
}

static void pack_dot(const MicroKernel *m, const WeightBlock *block, void *vector)
{
    (m->run_lanes ? pack_byte_pairs : pack_elements)(m, block, vector);
}

static Node *widen(const Tile *t, Node *w)
{
    int lanes = t->p->micro.run_lanes, picks[MAX_LANES];

    for (int pair = 0; pair < 2 * lanes; pair++)
        picks[pair] = place_in_pairs(lanes, 2 * pair) / 2;
    if (lanes)
        w = code_bitcast(
            t->lb, code_shuffle(t->lb, code_bitcast(t->lb, w, I16), NULL, picks, 2 * lanes), I8);
    return code_cast(t->lb, w, t->p->micro.x_encoding.dtype == I16 ? I16 : I8);
}

static void update_dot(const Tile *t, Node *acc, Node *x, Node *w)
{
    code_set(t->lb, acc, code_machine(t->lb, MACHINE_DOT, acc->type, code_get(t->lb, acc), x, w));
}

const Arithmetic dot_arithmetic = {.configure = configure_dot,
                                   .pack = pack_dot,
                                   .widen = widen,
                                   .load_x = word_in_all_lanes,
                                   .update = update_dot};

/* Arm's dot product can take x from any lane of a register, so one load serves four steps. */
static bool configure_lane_dot(const Contraction *p, MicroKernel *m)
{
    if (p->target->isa != ISA_AARCH64 || p->rows == 1 || p->options->prefer_small ||
        p->channels < p->target->vector_bytes || !configure_dot(p, m))
        return false;
    m->chainable = false;
    m->unroll = m->lanes;
    m->held_steps = 1;
    m->cycles = 0.45; /* less than a dot product's, for the loads that are saved */
    return true;
}

/* Two vectors of weights load together. The fence keeps LLVM from loading all of them at once. */
static void step_by_lane(const Tile *t, const StepOffsets *step, Node *const *words, int lane)
{
    LoopBuilder *lb = t->lb;

    for (int first = 0; first < t->vectors; first += 2) {
        Node *sums[2 * MAX_TILE_ROWS];
        int count = 0;

        for (int j = first; j < min_i64(first + 2, t->vectors); j++) {
            Node *w = tile_weights(t, step, j);

            for (int row = 0; row < t->rows; row++) {
                Node *x = code_repeat(lb, code_lanes(lb, words[row], lane, 1), t->p->micro.lanes);

                sums[count++] = t->acc[row][j];
                update_dot(t, t->acc[row][j], code_bitcast(lb, x, I8), w);
            }
        }
        code_fence_always(lb, sums, count);
    }
}

static void multiply_by_lanes(Tile *t, const StepOffsets *steps, int count)
{
    const MicroKernel *m = &t->p->micro;
    bool adjacent = t->loops->row.stride[0] == m->depth;
    Node *words[MAX_TILE_ROWS];

    for (int first = 0; first < count;) {
        int length = adjacent && count - first >= m->lanes ? m->lanes : 1;

        for (int row = 0; row < t->rows; row++)
            words[row] = code_load(t->lb, (Type){I32, length}, t->x_buffer,
                                   index_add(t->x[row], steps[first].x));
        for (int lane = 0; lane < length; lane++)
            step_by_lane(t, &steps[first++], words, lane);
    }
}

const Arithmetic lane_dot_arithmetic = {
    .configure = configure_lane_dot, .pack = pack_elements, .multiply = multiply_by_lanes};

/* Without VNNI, x86 multiplies bytes only into 16 bits. That is twice as fast as widening them, and
 * exact for as many steps as the operands' levels allow. */
static bool configure_narrow(const Contraction *p, MicroKernel *m)
{
    Levels x = padded_levels(p), w = p->w_levels;

    if (p->target->isa != ISA_X86 || p->target->dot != DOT_I16 ||
        !lead_of(p->target)->byte_shuffle || p->value->dtype != I32 ||
        !levels_within(w, INT8_MIN, INT8_MAX) ||
        !(levels_within(x, 0, UINT8_MAX) || levels_within(x, INT8_MIN, INT8_MAX)))
        return false;
    m->x_encoding = plain_encoding(U8);
    m->x_encoding.bias = (int)max_i64(-x.min, 0);

    int64_t largest_step = 2 * (x.max + m->x_encoding.bias) * max_i64(-w.min, w.max);
    m->flush_interval = (int)(INT16_MAX / max_i64(largest_step, 1));
    if (m->flush_interval < MIN_FLUSH_INTERVAL)
        return false;
    m->partial_type = (Type){I16, 2 * m->lanes};
    m->spare_registers = 2;
    m->cycles = 0.5 + 1.5 / m->flush_interval;
    m->instruction = "narrow dot";
    return configure_words(p, m, I8);
}

static void multiply_narrow(Tile *t, const StepOffsets *steps, int count)
{
    Type type = t->p->micro.partial_type;

    for (int i = 0; i < count; i++) {
        for (int row = 0; row < t->rows; row++) {
            Node *x = word_in_all_lanes(t, index_add(t->x[row], steps[i].x));

            for (int j = 0; j < t->vectors; j++)
                code_update(t->lb, OP_ADD, t->partial[row][j],
                            code_machine(t->lb, MACHINE_MULTIPLY_PAIRS, type, x,
                                         tile_weights(t, &steps[i], j), NULL));
        }
    }
}

static void flush_narrow(Tile *t, int row, int vector)
{
    LoopBuilder *lb = t->lb;
    Node *acc = t->acc[row][vector], *partial = t->partial[row][vector];

    code_set(lb, acc,
             code_machine(lb, MACHINE_DOT, acc->type, code_get(lb, acc), code_get(lb, partial),
                          code_number(lb, partial->type, 1)));
}

const Arithmetic narrow_arithmetic = {.configure = configure_narrow,
                                      .pack = pack_elements,
                                      .multiply = multiply_narrow,
                                      .flush = flush_narrow};
