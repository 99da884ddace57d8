#include "backend/cpu/narrow.h"

#include "backend/cpu/math.h"
#include "support/integer.h"

#include <math.h>
#include <string.h>

/* This takes the least float16 to the least normal one. */
#define DENORMAL_FACTOR 0x1p10

bool sharing_of_sums(const Value *contract, int side, int depth_loop, ScaleSharing *sharing)
{
    const Access *w = &contract->nest->access[side];
    unsigned kept = 0;
    int loops[MAX_LOOPS];

    *sharing = (ScaleSharing){0, NO_AXIS};
    for (int loop = 0; loop < loop_count(contract); loop++)
        if (w->step[loop])
            *(loop < contract->shape.rank ? &kept : &sharing->axes) |= 1U << w->axis[loop];
    if (depth_loop != NO_AXIS && w->step[depth_loop] == 1 && w->start[w->axis[depth_loop]] == 0 &&
        loops_on_axis(contract, w, w->axis[depth_loop], loops) == 1)
        sharing->grouped = w->axis[depth_loop];
    return sharing->axes && !(sharing->axes & kept);
}

const Codes *find_layer_codes(Arena *arena, const Contraction *p)
{
    ScaleSharing sharing;

    return sharing_of_sums(p->value, 1 - p->x_position, p->depth_loop, &sharing)
               ? find_codes(arena, p->w.value->tensor, sharing)
               : NULL;
}

bool choose_fields(const Contraction *p, bool is_signed, bool any_width, NarrowFormat *format)
{
    Levels levels =
        p->value->dtype == F32 ? p->codes ? p->codes->levels : (Levels){0} : p->w_levels;

    if (!levels.step || !levels_within(levels, INT16_MIN, INT16_MAX))
        return false;
    /* Only the odd numbers are common enough to be worth a step. */
    levels.step = levels.step == 2 && levels.min % 2 ? 2 : 1;

    int bits = levels_bits(levels);
    while (bits < 8 && bits & (bits - 1) && (!any_width || bits == 7))
        bits++;
    *format = (NarrowFormat){NARROW_FIELDS, .bits = bits, .is_signed = is_signed,
                             .step = (int)levels.step, .offset = (int)levels.min};
    if (bits > 8)
        return false;

    /* Signed fields mostly need no offset, or only the 1 of an odd number. */
    int half = format->step << (bits - 1);
    if (is_signed)
        format->offset =
            levels_within(levels, -half, half - 1) ? format->step - 1 : format->offset + half;
    return true;
}

NarrowKind choose_short_floats(const Contraction *p)
{
    const Tensor *w = p->w.value->tensor;

    if (fits_bfloat16(w))
        return NARROW_BFLOAT16;
    if (!fits_float16(w))
        return NOT_NARROW;
    if (lead_of(p->target)->converts_halves)
        return NARROW_FLOAT16;
    for (int64_t i = tensor_count(w); i-- > 0;)
        if (fabsf(((const float *)w->data)[i]) * DENORMAL_FACTOR >= 0x1p16)
            return NARROW_FLOAT16;
    return NARROW_NORMAL_FLOAT16;
}

bool choose_top_fields(const Contraction *p, DType dtype, NarrowFormat *format)
{
    if (!choose_fields(p, true, false, format) || format->bits > 4 ||
        format->offset != format->step - 1)
        return false;
    format->word = dtype;
    format->gain_exponent = dtype_bits(dtype) - format->bits - format->offset;
    return true;
}

int fields_per_word(const NarrowFormat *format)
{
    return dtype_bits(format->word) / format->bits;
}

static int64_t scales_offset(const NarrowFormat *format, int lanes, int depth)
{
    return ceil_div(depth, fields_per_word(format)) * lanes * dtype_size(format->word);
}

int64_t record_bytes(const NarrowFormat *format, int lanes, int depth)
{
    int64_t own = format->has_scales * (int64_t)sizeof(float) + format->has_zero_points;

    return round_up(scales_offset(format, lanes, depth) + own * lanes, dtype_size(format->word));
}

bool configure_records(const Contraction *p, MicroKernel *m, int depth)
{
    DType unit = m->narrow.margin ? U8 : m->narrow.word;

    m->narrow.lanes = p->target->lead ? SHARED_VECTOR_BYTES / (int)sizeof(int32_t) : m->lanes;
    m->depth = depth;
    m->weight_type =
        (Type){unit, (int)record_bytes(&m->narrow, m->lanes, depth) / dtype_size(unit)};
    if (depth == 1)
        return true;
    if (!has_depth(p, depth))
        return false;
    if (p->x.value->shape.dim[p->depth_axis] % depth != 0)
        m->x_encoding.unit = depth;
    return true;
}

/* How far a word's field lies from its lowest bit. */
static int field_shift(const NarrowFormat *format, int field)
{
    if (format->is_interleaved)
        return field % 4 * 8 + field / 4 * format->bits;
    return dtype_bits(format->word) - (field + 1) * format->bits;
}

static uint32_t encode(const NarrowFormat *format, int32_t weight)
{
    float real;

    memcpy(&real, &weight, sizeof real);
    if (format->kind == NARROW_BFLOAT16)
        return (uint32_t)weight >> 16;
    if (format->kind != NARROW_FIELDS)
        return half_from_double(format->kind == NARROW_FLOAT16 ? real : real * DENORMAL_FACTOR);
    return (uint32_t)((weight - format->offset) / format->step) & ((1U << format->bits) - 1);
}

uint32_t top_field_bits(const NarrowFormat *format, int32_t weight, int field)
{
    return encode(format, weight) << field_shift(format, field);
}

/* The same bits in each element of a lane. */
static Node *in_each_element(LoopBuilder *lb, const NarrowFormat *format, Type type, uint32_t bits)
{
    int width = dtype_bits(format->word), unused = 64 - dtype_bits(type.dtype);
    uint64_t all = bits * (UINT64_MAX / ((UINT64_C(1) << width) - 1));

    return code_const(lb, type, (Scalar){.i = (int64_t)all >> unused});
}

Node *top_fields(LoopBuilder *lb, const NarrowFormat *format, Node *words, int field)
{
    Node *mask = in_each_element(lb, format, words->type,
                                 top_field_bits(format, format->offset - format->step, 0));
    Node *fields =
        code_binary(lb, OP_AND, code_with_number(lb, OP_SHL, words, field * format->bits), mask);

    if (!format->offset)
        return fields;
    return code_binary(lb, OP_OR, fields,
                       in_each_element(lb, format, words->type, 1U << format->gain_exponent));
}

float stored_scale(const NarrowFormat *format, int64_t weight)
{
    return ldexpf(format->codes->scales[scale_position(format->codes, weight)],
                  -format->gain_exponent);
}

/* A pair of ternary weights is stored as a factor and a pick. The weights are that factor times
 * (1, pick), or with this pick times (0, 1). */
enum { SECOND_ALONE = -2 };

static int32_t paired_code(const int32_t *weights, int i)
{
    int32_t first = weights[i - i % 2], second = weights[i | 1];

    if (i % 2 == 0)
        return first ? first : second;
    return first ? first * second : SECOND_ALONE;
}

void pack_record(const MicroKernel *m, const WeightBlock *block, void *record)
{
    const NarrowFormat *format = &m->narrow;
    int fields = fields_per_word(format), size = dtype_size(format->word), shifts[32];
    int channels = block->channels + (format->is_paired && block->channels % 2);
    int64_t earlier = block->vector % (format->lanes / m->lanes);
    char *words = (char *)record + format->margin - earlier * type_bytes(m->weight_type);
    char *scales = words + scales_offset(format, format->lanes, m->depth);

    for (int i = 0; i < fields; i++)
        shifts[i] = field_shift(format, i);
    for (int column = 0; column < block->columns; column++) {
        const int32_t *weights = block->at + column * m->depth;
        int64_t lane = earlier * m->lanes + column;

        for (int first = 0, number = 0; first < block->channels; first += fields, number++) {
            uint32_t word = 0;

            for (int i = 0; i < fields && first + i < channels; i++)
                word |= encode(format, format->is_paired ? paired_code(weights, first + i)
                                                         : weights[first + i])
                        << shifts[i];
            memcpy(words + (number * format->lanes + lane) * size, &word, (size_t)size);
        }
        if (!format->has_scales)
            continue;

        int64_t weight = block->first + column * block->column_stride;
        float scale = stored_scale(format, weight);
        memcpy(scales + lane * sizeof scale, &scale, sizeof scale);
        if (format->has_zero_points)
            scales[format->lanes * sizeof scale + lane] =
                format->codes->zero_points[scale_position(format->codes, weight)];
    }
}

/* In elements of the weights' buffer. */
static int64_t in_elements(const MicroKernel *m, int64_t bytes)
{
    return bytes / dtype_size(m->weight_type.dtype);
}

static Node *load_from_record(const Tile *t, const StepOffsets *step, int vector, DType dtype,
                              Index offset)
{
    const MicroKernel *m = &t->p->micro;
    int size = m->weight_type.lanes, shared = m->narrow.lanes / m->lanes, within = vector % shared;
    int block = t->p->shared_vectors ? shared : t->vectors;
    int64_t before = t->p->shared_vectors ? (vector - within) * plane_steps(t->p) : vector;
    Index at = index_step(index_add(t->w, offset), step->w, block * size);

    /* t->w counts the earlier vectors of a shared record whole, but they lie side by side. */
    if (shared > 1) {
        Index earlier = code_mod(t->lb, code_div(t->lb, t->w, size), shared);
        int64_t width = in_elements(m, m->lanes * dtype_size(dtype));

        at = index_offset(index_step(at, earlier, width - size), within * width);
    }
    return code_load(t->lb, (Type){dtype, tile_lanes(t, vector)}, t->w_buffer,
                     index_offset(at, before * size + m->narrow.margin));
}

/* From one vector of a record's words to the next. */
static int64_t words_apart(const MicroKernel *m)
{
    return in_elements(m, m->narrow.lanes * dtype_size(m->narrow.word));
}

Node *shifted_record_words(const Tile *t, const StepOffsets *step, int vector, Index number,
                           int bytes)
{
    const MicroKernel *m = &t->p->micro;

    return load_from_record(t, step, vector, m->narrow.word,
                            index_offset(index_scale(number, words_apart(m)), -bytes));
}

Node *record_words(const Tile *t, const StepOffsets *step, int vector, Index number)
{
    return shifted_record_words(t, step, vector, number, 0);
}

/* The zero points follow one vector of scales. */
static int64_t after_scales(const MicroKernel *m, int vectors)
{
    return in_elements(m, scales_offset(&m->narrow, m->narrow.lanes, m->depth) +
                              vectors * m->narrow.lanes * (int64_t)sizeof(float));
}

Node *record_scales(const Tile *t, const StepOffsets *step, int vector)
{
    return load_from_record(t, step, vector, F32, index_const(after_scales(&t->p->micro, 0)));
}

Node *record_zero_points(const Tile *t, const StepOffsets *step, int vector)
{
    const MicroKernel *m = &t->p->micro;

    if (!m->narrow.has_zero_points)
        return NULL;
    return code_cast(t->lb, load_from_record(t, step, vector, I8, index_const(after_scales(m, 1))),
                     I32);
}

Node *widen_short_float(LoopBuilder *lb, const Contraction *p, Node *word)
{
    if (p->micro.narrow.kind == NARROW_FLOAT16)
        return code_convert(lb, p->target, word, F16, F32);
    if (p->micro.narrow.kind == NARROW_BFLOAT16)
        return code_bitcast(lb, code_with_number(lb, OP_SHL, code_cast(lb, word, U32), 16), F32);

    /* With its fields where a float has them, a float16 is 2^112 times too small. */
    Node *bits = code_cast(lb, code_cast(lb, code_bitcast(lb, word, I16), I32), U32);
    bits = code_with_number(lb, OP_AND, code_with_number(lb, OP_SHL, bits, 13), 0x8fffe000);
    return code_with_number(lb, OP_MUL, code_bitcast(lb, bits, F32), 0x1p112 / DENORMAL_FACTOR);
}

/* Element `lane` of the vector at the index `first`, whose elements may be of any size. */
static Node *load_lane(LoopBuilder *lb, Buffer *weights, DType dtype, Node *first, Node *lane)
{
    int size = dtype_size(dtype), word = dtype_size(weights->dtype);
    Node *byte = code_with_number(lb, OP_MUL, lane, size);
    Node *at = code_binary(lb, OP_ADD, first, code_with_number(lb, OP_DIV, byte, word));
    Index index = code_atom(lb, at, 0, weights->count - ceil_div(size, word));

    if (size >= word)
        return code_load(lb, (Type){dtype, 1}, weights, index);

    Node *shift = code_with_number(lb, OP_MUL, code_with_number(lb, OP_REM, byte, word), 8);
    Node *whole = code_cast(lb, code_load(lb, (Type){weights->dtype, 1}, weights, index), I32);
    return code_cast(lb, code_binary(lb, OP_SHR, whole, shift), dtype);
}

/* The code of a field whose number is known only at run time. */
static Node *pick_field(LoopBuilder *lb, const NarrowFormat *format, Node *word, Node *field)
{
    int first = field_shift(format, 0), near = field_shift(format, 1) - first;
    int far = field_shift(format, 4) - first, unused = 32 - format->bits;
    Node *shift = code_binary(
        lb, OP_ADD, code_with_number(lb, OP_MUL, code_with_number(lb, OP_REM, field, 4), near),
        code_with_number(lb, OP_MUL, code_with_number(lb, OP_DIV, field, 4), far));
    Node *left = code_binary(lb, OP_SUB, code_number(lb, shift->type, unused - first), shift);
    Node *top = code_binary(lb, OP_SHL, code_cast(lb, word, I32), left);
    Node *bits =
        code_with_number(lb, OP_SHR, code_cast(lb, top, format->is_signed ? I32 : U32), unused);

    return code_with_number(lb, OP_ADD,
                            code_with_number(lb, OP_MUL, code_cast(lb, bits, I32), format->step),
                            format->offset);
}

static Node *pick_of_pair(LoopBuilder *lb, const NarrowFormat *format, Node *word, Node *field)
{
    Node *factor = pick_field(lb, format, word, code_with_number(lb, OP_AND, field, ~1));
    Node *pick = pick_field(lb, format, word, code_with_number(lb, OP_OR, field, 1));
    Node *is_second = code_with_number(lb, OP_AND, field, 1);
    Node *beside =
        code_select(lb, code_cast(lb, is_second, BOOL), pick, code_number(lb, pick->type, 1));

    return code_binary(
        lb, OP_MUL, factor,
        code_select(lb, code_with_number(lb, OP_EQ, pick, SECOND_ALONE), is_second, beside));
}

Node *read_weight(LoopBuilder *lb, const Contraction *p, Buffer *weights, Node *record, Node *lane,
                  Node *channel)
{
    const MicroKernel *m = &p->micro;
    const NarrowFormat *format = &m->narrow;

    if (!format->kind)
        return load_lane(lb, weights, weights->dtype, code_binary(lb, OP_ADD, record, channel),
                         code_with_number(lb, OP_MUL, lane, m->depth));

    record = code_with_number(lb, OP_ADD, record, format->margin);

    int fields = fields_per_word(format);
    Node *words = code_with_number(lb, OP_MUL, code_with_number(lb, OP_DIV, channel, fields),
                                   (double)words_apart(m));
    Node *word = load_lane(lb, weights, format->word, code_binary(lb, OP_ADD, record, words), lane);
    if (format->kind != NARROW_FIELDS)
        return widen_short_float(lb, p, word);

    Node *code = (format->is_paired ? pick_of_pair : pick_field)(
        lb, format, word, code_with_number(lb, OP_REM, channel, fields));
    if (format->has_zero_points) {
        Node *zeros = code_with_number(lb, OP_ADD, record, (double)after_scales(m, 1));

        code = code_binary(lb, OP_SUB, code,
                           code_cast(lb, load_lane(lb, weights, I8, zeros, lane), I32));
    }
    if (!format->codes)
        return code;
    code = code_with_number(lb, OP_MUL, code_cast(lb, code, F32), ldexp(1, format->gain_exponent));
    if (!format->has_scales)
        return code;

    Node *scales = code_with_number(lb, OP_ADD, record, (double)after_scales(m, 0));
    return code_binary(lb, OP_MUL, code, load_lane(lb, weights, F32, scales, lane));
}
