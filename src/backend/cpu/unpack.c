/* The fields of a word go from the top down. So a shift to the right takes one out with its sign,
 * and a shift to the left brings up the next. Vectors of floats leave the field at the top and mask
 * the rest, since more units do that than shift; the scale makes up for this gain. */
#include "backend/cpu/unpack.h"

#include "support/integer.h"

#include <math.h>

/* A smaller one would become denormal. */
#define LEAST_SCALE_WITH_GAIN 0x1p-90F

enum { UPDATES_PER_TRIP = 96, SMALL_UPDATES_PER_TRIP = 8 };

bool reads_as_floats(const NarrowFormat *format)
{
    return format->gain_exponent == 1;
}

/* Whether a word's bytes are brought to its top other than by shifts, which few units do. */
static bool moves_bytes(const Contraction *p, const NarrowFormat *format)
{
    const Target *target = lead_of(p->target);

    return format->codes && 8 % format->bits == 0 && target->isa == ISA_X86 &&
           target->byte_shuffle && !p->options->prefer_small;
}

bool reloads_bytes(const Contraction *p, const NarrowFormat *format)
{
    return moves_bytes(p, format) && p->rows == 1 && !format->has_zero_points &&
           !format->codes->group;
}

bool shuffles_bytes(const Contraction *p, const MicroKernel *m)
{
    const NarrowFormat *format = &m->narrow;

    return moves_bytes(p, format) && !format->margin &&
           (!reads_as_floats(format) || p->rows == 1) && format->word == I32 &&
           m->depth % fields_per_word(format) == 0;
}

/* Zero points are then subtracted from the bytes, which takes a bit more. */
static bool centres_bytes(const Contraction *p, const MicroKernel *m)
{
    return shuffles_bytes(p, m) && m->narrow.has_zero_points && !m->narrow.offset;
}

int choose_gain(const Contraction *p, const MicroKernel *m)
{
    const NarrowFormat *format = &m->narrow;
    const Codes *codes = format->codes;

    if (!codes || !p->target->vector_bytes || format->word != I32)
        return 0;
    for (int64_t i = shape_count(codes->scale_shape); i-- > 0;)
        if (codes->scales[i] != 0 && fabsf(codes->scales[i]) < LEAST_SCALE_WITH_GAIN)
            return 0;
    if (format->bits == 2 && !format->has_zero_points && levels_are_signs(codes->levels))
        return 1;
    return 32 - format->bits - (format->step == 2 || centres_bytes(p, m));
}

DType shifted_type(const Contraction *p)
{
    return p->value->dtype == I32 && is_neon(p->target) ? I16 : I32;
}

/* A word in the working type, with its first field at the top. */
static Node *aligned_word(const Tile *t, Node *word)
{
    DType dtype = shifted_type(t->p);

    return code_with_number(t->lb, OP_SHL, code_cast(t->lb, word, dtype),
                            dtype_bits(dtype) - dtype_bits(word->type.dtype));
}

/* What is subtracted from each field of a record, in the type in which that happens; or NULL. */
static Node *field_origin(const Tile *t, const StepOffsets *step, int vector)
{
    const NarrowFormat *format = &t->p->micro.narrow;
    LoopBuilder *lb = t->lb;
    Node *origin = record_zero_points(t, step, vector);

    if (!format->gain_exponent || (!origin && !format->offset))
        return origin;
    if (centres_bytes(t->p, &t->p->micro)) {
        origin = code_with_number(lb, OP_ADD, origin, 1 << (format->bits - 1));
        return code_bitcast(
            lb, code_with_number(lb, OP_MUL, origin, 0x01010101 << (7 - format->bits)), U8);
    }
    origin = origin ? origin : code_number(lb, (Type){I32, 1}, 0);
    origin = code_cast(lb, code_with_number(lb, OP_SUB, origin, format->offset), F32);
    return code_with_number(lb, OP_MUL, origin, ldexp(1, format->gain_exponent));
}

/* Of a word that has nothing but a field at its top. */
static Node *widen_top(const Tile *t, Node *top, Node *origin)
{
    if (reads_as_floats(&t->p->micro.narrow))
        return code_bitcast(t->lb, top, F32);
    top = code_cast(t->lb, top, F32);
    return origin ? code_binary(t->lb, OP_SUB, top, origin) : top;
}

/* The weight in the top field of a word. */
static Node *widen_field(const Tile *t, Node *word, Node *origin)
{
    const NarrowFormat *format = &t->p->micro.narrow;
    LoopBuilder *lb = t->lb;
    int below = dtype_bits(word->type.dtype) - format->bits;
    Node *code;

    if (format->gain_exponent)
        return widen_top(t, code_with_number(lb, OP_AND, word, -ldexp(1, below)), origin);
    if (format->step == 2 && format->offset == 1) {
        code = code_with_number(lb, OP_OR, code_with_number(lb, OP_SHR, word, below - 1), 1);
    } else {
        code =
            code_with_number(lb, OP_MUL, code_with_number(lb, OP_SHR, word, below), format->step);
        code = code_with_number(lb, OP_ADD, code, format->offset);
    }
    if (origin)
        code = code_binary(lb, OP_SUB, code, origin);
    return t->p->value->dtype == F32 ? code_cast(lb, code, F32) : code;
}

Node *widen_element(const Tile *t, Node *word)
{
    if (t->p->micro.narrow.kind != NARROW_FIELDS)
        return widen_short_float(t->lb, t->p, word);
    return widen_field(t, aligned_word(t, word), NULL);
}

typedef struct {
    const Tile *t;
    const StepOffsets *step;
    WeightUser *use;
    void *context;
    Node *origins[MAX_TILE_VECTORS];
} Widening;

static int channels_per_trip(const Tile *t)
{
    bool is_small = t->p->options->prefer_small || t->p->target->isa == ISA_ARMV7 ||
                    is_fallback_level(t->p->target);
    int most = (is_small ? SMALL_UPDATES_PER_TRIP : UPDATES_PER_TRIP) / (t->rows * t->vectors);
    int channels = 1;

    while (2 * channels <= most)
        channels *= 2;
    return channels;
}

/* The first `count` fields of the record's words of that number. */
static void widen_words(const Widening *s, Index number, int count)
{
    const Tile *t = s->t;
    const NarrowFormat *format = &t->p->micro.narrow;
    LoopBuilder *lb = t->lb;
    Node *words[MAX_TILE_VECTORS] = {0}, *w[MAX_TILE_VECTORS];

    for (int j = 0; j < t->vectors; j++)
        words[j] = code_variable(lb, aligned_word(t, record_words(t, s->step, j, number)));
    FOR_EACH_STRIP (trip, lb, count, channels_per_trip(t)) {
        for (int i = 0; i < trip.size; i++) {
            for (int j = 0; j < t->vectors; j++) {
                Node *word = code_get(lb, words[j]);

                w[j] = widen_field(t, word, s->origins[j]);
                code_set(lb, words[j], code_with_number(lb, OP_SHL, word, format->bits));
            }
            s->use(t, s->context,
                   index_step(index_offset(trip.first, i), number, fields_per_word(format)), w);
        }
    }
}

static Node *byte_at_top(LoopBuilder *lb, Node *bytes, int byte)
{
    int lanes = bytes->type.lanes, picks[MAX_LANES];

    for (int i = 0; i < lanes; i++)
        picks[i] = i % 4 == 3 ? i - 3 + byte : lanes;
    return code_bitcast(lb, code_shuffle(lb, bytes, code_number(lb, bytes->type, 0), picks, lanes),
                        I32);
}

/* One field of each byte, at its top. */
static Node *masked_bytes(const Tile *t, Node *words, int field, Node *origin)
{
    LoopBuilder *lb = t->lb;
    int bits = t->p->micro.narrow.bits, mask = 256 - (256 >> bits);

    if (!centres_bytes(t->p, &t->p->micro))
        return code_with_number(
            lb, OP_AND, code_bitcast(lb, code_with_number(lb, OP_SHL, words, field * bits), U8),
            mask);

    /* One bit lower, and unsigned by a change of its top bit. */
    words = field ? code_with_number(lb, OP_SHL, words, field * bits - 1)
                  : code_with_number(lb, OP_SHR, words, 1);
    Node *bytes = code_with_number(lb, OP_AND, code_bitcast(lb, words, U8), mask >> 1);
    return code_binary(lb, OP_SUB, code_with_number(lb, OP_XOR, bytes, 0x40), origin);
}

static void widen_shuffled_words(const Widening *s, Index number)
{
    const Tile *t = s->t;
    bool is_centred = centres_bytes(t->p, &t->p->micro);
    int fields = 8 / t->p->micro.narrow.bits;
    Node *bytes[MAX_TILE_VECTORS] = {0}, *w[MAX_TILE_VECTORS];

    for (int field = 0; field < fields; field++) {
        for (int j = 0; j < t->vectors; j++)
            bytes[j] = masked_bytes(t, record_words(t, s->step, j, number), field, s->origins[j]);
        for (int i = 0; i < 4; i++) {
            for (int j = 0; j < t->vectors; j++)
                w[j] = widen_top(t, byte_at_top(t->lb, bytes[j], 3 - i),
                                 is_centred ? NULL : s->origins[j]);
            s->use(t, s->context, index_step(index_const(i * fields + field), number, 4 * fields),
                   w);
        }
    }
}

Node *widen_reloaded(const Tile *t, const StepOffsets *step, int vector, Index number, int field)
{
    int bit = field * t->p->micro.narrow.bits;
    Node *words = shifted_record_words(t, step, vector, number, bit / 8);

    return widen_field(t, code_with_number(t->lb, OP_SHL, words, bit % 8),
                       field_origin(t, step, vector));
}

static void widen_reloaded_words(const Widening *s, Index number)
{
    const Tile *t = s->t;
    int fields = fields_per_word(&t->p->micro.narrow);
    Node *w[MAX_TILE_VECTORS];

    for (int i = 0; i < fields; i++) {
        for (int j = 0; j < t->vectors; j++)
            w[j] = widen_reloaded(t, s->step, j, number, i);
        s->use(t, s->context, index_step(index_const(i), number, fields), w);
    }
}

static void widen_fields(const Widening *s)
{
    const Tile *t = s->t;
    int depth = t->p->micro.depth, fields = fields_per_word(&t->p->micro.narrow);
    bool shuffles = t->p->micro.narrow.gain_exponent && shuffles_bytes(t->p, &t->p->micro);

    FOR_EACH_STRIP (trip, t->lb, depth / fields, (int)ceil_div(channels_per_trip(t), fields)) {
        for (int i = 0; i < trip.size; i++) {
            if (t->p->micro.narrow.margin)
                widen_reloaded_words(s, index_offset(trip.first, i));
            else if (shuffles)
                widen_shuffled_words(s, index_offset(trip.first, i));
            else
                widen_words(s, index_offset(trip.first, i), fields);
        }
    }
    if (depth % fields)
        widen_words(s, index_const(depth / fields), depth % fields);
}

void widen_records(const Tile *t, const StepOffsets *step, WeightUser *use, void *context)
{
    Widening s = {t, step, use, .context = context};
    Node *w[MAX_TILE_VECTORS];

    if (t->p->micro.depth > 1) {
        for (int j = 0; j < t->vectors; j++)
            s.origins[j] = field_origin(t, step, j);
        widen_fields(&s);
        return;
    }
    for (int j = 0; j < t->vectors; j++)
        w[j] = widen_element(t, record_words(t, step, j, index_const(0)));
    use(t, context, index_const(0), w);
}
