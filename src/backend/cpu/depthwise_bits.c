/* Depthwise layers of planes. Their sums have no channels to count along, so a word of x holds one
 * tap of many channels. Carry-save adders sum its differences from the weights over the taps, into
 * a word for each binary digit. Only then are the channels parted, into bytes. */
#include "backend/cpu/algorithm.h"

#include "backend/cpu/accumulate.h"
#include "backend/cpu/adjustments.h"
#include "backend/cpu/carry_save.h"
#include "backend/cpu/generate.h"
#include "support/integer.h"

enum {
    /* The adders are unrolled over the taps and their planes: up to a ternary 5x5, and with -Os a
     * ternary 3x3. */
    MAX_WORDS = 50,
    MAX_SMALL_WORDS = 18,
    MAX_DIGITS = 6,
    /* Without vectors, eight epilogues of at most so many operations are unrolled. */
    MAX_UNROLLED_OPERATIONS = 16,
    LOW_BITS = 0x01010101 /* of each byte */
};

/* Estimated instructions: to load and add a word, and to widen and correct a vector of counts.
 * Then, with vectors and without: to spread a digit over bytes, and to pack x into a plane. */
enum { WORD_COST = 7, SUM_COST = 3 };
enum {
    VECTOR_DIGIT_COST = 5,
    SCALAR_DIGIT_COST = 3,
    VECTOR_PACKING_COST = 2,
    SCALAR_PACKING_COST = 6
};
/* Fitted so that the estimate is right against that of bytes, on x86 and on NEON. */
#define CYCLES_PER_INSTRUCTION 0.75

typedef struct {
    Kernel *k;
    const Contraction *p;
    Storage x;
    Walk words; /* of a window, with strides as in StepOffsets */
    Packing packing;
    Region *weights; /* [planes][taps][columns] */
    Adjustments adjustments;

    /* Of the window at hand. */
    Position position;
    Index first_adjustment;
} WindowCounter;

/* Words of the same weight that wait for an adder. */
typedef struct {
    Node *word[2];
    int count;
} WaitingWords;

static int64_t window_words(const Contraction *p)
{
    return p->terms * p->micro.x_encoding.planes * p->micro.w_encoding.planes;
}

static int count_digits(const Contraction *p)
{
    int digits = 0;

    while (window_words(p) >> digits)
        digits++;
    return digits;
}

/* How many of the columns from `first` on are counted at once. Their words are a power of two in
 * size, since LLVM takes other vectors apart. */
static int block_columns(const Contraction *p, int64_t first)
{
    int size = p->target->vector_bytes ? 8 * p->target->vector_bytes : p->micro.lanes;

    while (size > round_up(p->columns - first, p->micro.lanes))
        size /= 2;
    return size;
}

/* And those that are parted at once. */
static int byte_lanes(const Contraction *p)
{
    return p->target->vector_bytes ? (int)min_i64(p->target->vector_bytes, p->micro.lanes)
                                   : (int)sizeof(uint32_t);
}

/* Whether each column has one channel of x, and those start at a word. */
static bool has_channel_each(const Contraction *p)
{
    int axis = p->x.access->axis[p->column_axis], sliding, tap;

    return p->packed && p->x_walks_columns && p->batches == 1 && !is_padded(&p->x, axis) &&
           window_loops(p->value, &p->x, axis, &sliding, &tap) && extent_or_one(p, tap) == 1 &&
           p->x.access->start[axis] % plane_unit(p->target) == 0;
}

static bool sums_fit_bytes(const Contraction *p)
{
    Levels x = padded_levels(p), w = p->w_levels;

    return p->terms * max_i64(-x.min, x.max) * max_i64(-w.min, w.max) << p->micro.shift <= INT8_MAX;
}

static double estimate_instructions(const Contraction *p)
{
    int lanes = vector_lanes(p->target, sizeof(int32_t));
    bool has_vectors = p->target->vector_bytes;
    int64_t row = ceil_div(p->columns, lanes) * SUM_COST +
                  ceil_div(p->columns, byte_lanes(p)) * count_digits(p) *
                      (has_vectors ? VECTOR_DIGIT_COST : SCALAR_DIGIT_COST);
    int64_t packing = shape_count(p->x.value->shape) / lanes * p->micro.x_encoding.planes *
                      (has_vectors ? VECTOR_PACKING_COST : SCALAR_PACKING_COST);

    for (int64_t first = 0; first < p->columns; first += block_columns(p, first))
        row += window_words(p) * WORD_COST;
    return (double)(p->rows * row + packing);
}

bool plan_depthwise_bits(Plan *plan, Contraction *p)
{
    MicroKernel *m = &p->micro;
    int unit = plane_unit(p->target);

    *m = (MicroKernel){
        .lanes = unit, .depth = 1, .weight_type = {U8, unit / 8}, .instruction = "full adder"};
    /* Helium's masks are too narrow to part the channels faster than it multiplies their bytes. */
    if (p->target->isa == ISA_HELIUM || !has_channel_each(p) || !configure_plane_sums(p, m) ||
        !sums_fit_bytes(p) ||
        window_words(p) > (p->options->prefer_small ? MAX_SMALL_WORDS : MAX_WORDS))
        return false;
    p->arithmetic = p->algorithm->arithmetic;
    p->vectors = ceil_div(p->columns, unit);
    p->tile_vectors = (int)p->vectors;
    p->x_format = (Format){.inner = p->x.access->axis[p->column_axis], .encoding = m->x_encoding};
    p->operations = p->rows * p->columns * window_words(p);
    p->cycles =
        estimate_instructions(p) * (counts_instructions(p->target) ? 1 : CYCLES_PER_INSTRUCTION);
    add_layout_cycles(plan, p);
    return true;
}

static void pack(const MicroKernel *m, const WeightBlock *block, void *vector)
{
    for (int lane = 0; lane < m->lanes; lane++)
        ((uint8_t *)vector)[lane / 8] |= plane_bits(m, block, lane) << lane % 8;
}

const Arithmetic depthwise_bits_arithmetic = {.pack = pack};

/* A third word makes a full adder, whose carry goes to the next digit. */
static void add_word(LoopBuilder *lb, WaitingWords *digit, Node *word)
{
    if (digit->count < 2) {
        digit->word[digit->count++] = word;
        return;
    }

    Node *sum = code_variable(lb, word);
    Node *carry = add_to_digit(lb, sum, digit->word[0], digit->word[1]);

    *digit = (WaitingWords){{code_get(lb, sum)}, 1};
    add_word(lb, digit + 1, carry);
}

/* LLVM is slow with vectors that are shorter than a scalar. */
static Type block_type(const Contraction *p, int columns)
{
    int bytes = (int)round_up(columns, p->micro.lanes) / 8;

    return bytes <= max_i64(p->target->word_bytes, sizeof(uint32_t))
               ? (Type){dtype_of(KIND_UNSIGNED, bytes), 1}
               : (Type){U8, bytes};
}

/* Sets the digits of how many bits differ in each column of a block. */
static void count_block(const WindowCounter *g, const Strip *block, Node **digits)
{
    const Contraction *p = g->p;
    LoopBuilder *lb = g->k->lb;
    Type type = block_type(p, block->size);
    WaitingWords waiting[MAX_DIGITS + 1] = {0};
    Position first = g->position;
    Walk words = g->words;

    first.at[first.axis] = block->first;

    Index x_start = operand_index(p, &p->x, &g->x, first.at);
    do {
        Index x_bit = index_offset(x_start, words.at[0]);
        Index w_bit = index_offset(block->first, words.at[1] * p->vectors * p->micro.lanes);
        Node *x = kernel_load(g->k, type, g->x.region, code_div(lb, x_bit, 8));
        Node *w = kernel_load(g->k, type, g->weights, code_div(lb, w_bit, 8));

        add_word(lb, waiting, code_machine(lb, MACHINE_XOR_BITS, type, x, w, NULL));
    } while (walk_next(&words));

    for (int d = 0; d < count_digits(p); d++) {
        Node *const *left = waiting[d].word;

        digits[d] = left[0];
        if (waiting[d].count == 2) {
            digits[d] = code_binary(lb, OP_XOR, left[0], left[1]);
            add_word(lb, &waiting[d + 1], code_binary(lb, OP_AND, left[0], left[1]));
        }
    }
}

/* The true sums of these columns, from their counts times the factor. Bytes may wrap on the way. */
static Node *true_sums(const WindowCounter *g, Index column, Node *products)
{
    const MicroKernel *m = &g->p->micro;
    LoopBuilder *lb = g->k->lb;
    Node *sums = g->adjustments.table ? kernel_load(g->k, products->type, g->adjustments.table,
                                                    index_add(g->first_adjustment, column))
                                      : code_number(lb, products->type, (uint8_t)m->constant);

    sums = code_binary(lb, OP_ADD, sums, products);
    return code_with_number(lb, OP_SHR, code_cast(lb, sums, I8), m->shift);
}

static void finish_columns(const WindowCounter *g, Index column, Node *sums)
{
    Position position = g->position;

    position.at[position.axis] = column;
    position.lanes = sums->type.lanes;
    apply_epilogue(g->k, &position, code_cast(g->k->lb, sums, I32));
}

/* Each word of a digit becomes a mask of bytes. */
static void finish_vectors(const WindowCounter *g, const Strip *block, Node *const *digits)
{
    Kernel *k = g->k;
    LoopBuilder *lb = k->lb;
    int count = count_digits(g->p), bytes = type_bytes(digits[0]->type), lanes = byte_lanes(g->p);
    int at_once = kernel_lanes(k->lowering, k->root, k->to);
    Buffer *stored = code_local(lb, "digits", U8, count * bytes);
    Type word = {dtype_of(KIND_UNSIGNED, lanes / 8), 1};

    for (int d = 0; d < count; d++)
        code_store(lb, stored, index_const(d * bytes), digits[d]);
    FOR_EACH_STRIP (strip, lb, block->size, lanes) {
        Node *zero = code_number(lb, (Type){U8, lanes}, 0), *products = zero;

        for (int d = 0; d < count; d++) {
            Node *bits =
                code_load(lb, word, stored, index_offset(code_div(lb, strip.first, 8), d * bytes));
            Node *set =
                code_machine(lb, MACHINE_UNPACK_MASK, (Type){BOOL, lanes}, bits, NULL, NULL);
            Node *worth = code_number(lb, zero->type, (uint8_t)(g->p->micro.factor * (1 << d)));

            products = code_binary(lb, OP_ADD, products, code_select(lb, set, worth, zero));
        }

        Index column = index_add(block->first, strip.first);
        Node *sums = true_sums(g, column, products);
        for (int i = 0; i < strip.size; i += at_once)
            finish_columns(g, index_offset(column, i),
                           code_lanes(lb, sums, i, (int)min_i64(at_once, strip.size - i)));
    }
}

/* The same bit of each byte of the digits gives a word of four counts, for columns 8 apart. */
static void finish_scalars(const WindowCounter *g, const Strip *block, Node *const *digits)
{
    Kernel *k = g->k;
    LoopBuilder *lb = k->lb;
    int bytes = byte_lanes(g->p);
    Buffer *counts = code_local(lb, "counts", U8, 8 * bytes);

    for (int bit = 0; bit < min_i64(8, block->size); bit++) {
        Node *four = code_number(lb, digits[0]->type, 0);

        for (int d = 0; d < count_digits(g->p); d++) {
            Node *moved = code_with_number(lb, bit > d ? OP_SHR : OP_SHL, digits[d], abs(bit - d));

            four = code_binary(lb, OP_OR, four, code_with_number(lb, OP_AND, moved, LOW_BITS << d));
        }
        code_store(lb, counts, index_const(bit * bytes), four);
    }

    bool unrolls = !g->p->options->prefer_small &&
                   k->lowering->plan.of[k->root->id].operations <= MAX_UNROLLED_OPERATIONS;
    FOR_EACH_STRIP (byte, lb, block->size, 8) {
        FOR_EACH_STRIP (strip, lb, byte.size, unrolls ? 8 : 1) {
            for (int i = 0; i < strip.size; i++) {
                Index bit = index_offset(strip.first, i);
                Index column = index_add(block->first, index_add(byte.first, bit));
                Node *count = code_load(lb, (Type){U8, 1}, counts,
                                        index_step(code_div(lb, byte.first, 8), bit, bytes));

                count = code_with_number(lb, OP_MUL, count, (uint8_t)g->p->micro.factor);
                finish_columns(g, column, true_sums(g, column, count));
            }
        }
    }
}

static void gather_weights(Lowering *l, WindowCounter *g)
{
    LoopOrder order = order_loops(g->p, &g->x);

    /* The last loop would be packed as channels, which are never padding. */
    order.loop[order.count++] = NO_AXIS;
    g->words = merge_loops(g->p, &order, &g->x, NULL);
    g->packing = pack_weights(g->p, &order);
    g->weights = constant_region(l, "weights", g->packing.weights);
    if (g->packing.adjustments) {
        Tensor *words = g->packing.adjustments;

        g->packing.adjustments = tensor_cast(words, U8);
        tensor_release(words);
    }
    g->adjustments = keep_adjustments(l, &g->packing);
}

void generate_depthwise_bits(Lowering *l, const Value *v, const Storage *to)
{
    const Contraction *p = l->plan.of[l->plan.of[v->id].anchor->id].contraction;
    Kernel k = kernel_begin(l, current_step(l)->kind);
    WindowCounter g = {&k, p, stage_operand(l, p->value, p->x_position),
                       .position = {.axis = p->column_axis, .step = 1}};

    gather_weights(l, &g);
    kernel_set_root(&k, v, to);
    kernel_parallelize(&k, p->rows, p->cycles);
    for (int axis = 0; axis < p->value->shape.rank; axis++)
        if (axis != p->column_axis)
            g.position.at[axis] = code_for(k.lb, p->value->shape.dim[axis]);
    if_this_thread(&k, 1);
    g.first_adjustment = find_adjustments(&k, &g.adjustments, g.position.at);
    for (int64_t first = 0; first < p->columns;) {
        int size = block_columns(p, first);
        int64_t count =
            min_i64(round_up(p->columns - first, p->micro.lanes) / size * size, p->columns - first);

        FOR_EACH_STRIP (strip, k.lb, count, size) {
            Strip block = {.first = index_offset(strip.first, first), .size = strip.size};
            Node *digits[MAX_DIGITS];

            count_block(&g, &block, digits);
            (p->target->vector_bytes ? finish_vectors : finish_scalars)(&g, &block, digits);
        }
        first += count;
    }
    kernel_end(&k);
    packing_free(&g.packing);
}
