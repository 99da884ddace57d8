#include "analysis/codes.h"

#include "ir/walk.h"
#include "support/integer.h"

#include <math.h>
#include <string.h>

enum {
    /* A smaller group would spend more bits on its scale than it saves. */
    MIN_GROUP = 8,
    SAMPLED_SCALES = 64
};

/* The scale near `guess` that serves the weights, or 0. */
static float refine_scale(const float *weights, int64_t count, double guess)
{
    double scale = guess, sizes = 0, error = 0;

    /* The first round finds the scale, and the second measures its error if that is in doubt. */
    for (int round = 0; round < 2; round++) {
        double codes = 0, inverse = 1 / scale;

        sizes = error = 0;
        for (int64_t i = 0; i < count; i++) {
            double size = fabsf(weights[i]);
            double code = nearest_whole((float)(size * inverse)), off = fabs(size - scale * code);

            if (!(off <= STRAY_TOLERANCE * size))
                return 0;
            sizes += size;
            codes += code;
            error += off;
        }
        scale = (float)(sizes / codes);
        if (2 * error <= WEIGHT_TOLERANCE * sizes)
            break;
    }
    return error <= WEIGHT_TOLERANCE * sizes ? (float)scale : 0;
}

float common_scale(const float *weights, int64_t count)
{
    float low = 0, high = 0, least = INFINITY, scale = 0;

    for (int64_t i = 0; i < count; i++) {
        float w = weights[i], size = w == 0 ? INFINITY : fabsf(w);

        if (!isfinite(w))
            return 0;
        low = w < low ? w : low;
        high = w > high ? w : high;
        least = size < least ? size : least;
    }
    if (isinf(least))
        return 1;

    /* The least size is some whole number of scales. Those must stay far from denormals. */
    for (int parts = 1; scale == 0 && least >= 0x1p-100F &&
                        ((double)high - low) * parts < least * (LARGEST_CODE + 0.5);
         parts++)
        scale = refine_scale(weights, count, (double)least / parts);
    return scale;
}

/* With this one as their offset, no weight is the small difference of two large terms. */
static float nearest_zero(const float *weights, int64_t count)
{
    float nearest = weights[0];

    for (int64_t i = 1; i < count; i++)
        nearest = fabsf(weights[i]) < fabsf(nearest) ? weights[i] : nearest;
    return nearest;
}

/* As common_scale(), for the differences between the weights. */
static float common_step(const float *weights, int64_t count)
{
    double offset = nearest_zero(weights, count), low = offset, high = offset;

    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(weights[i]))
            return 0;
        low = weights[i] < low ? weights[i] : low;
        high = weights[i] > high ? weights[i] : high;
    }
    if (low == high)
        return 1;
    for (int steps = 1; steps <= LARGEST_CODE; steps++) {
        float step = (float)((high - low) / steps);
        int64_t i = 0;

        /* The offset and the step have been rounded as much as the weight. */
        while (i < count && isnormal(step) &&
               fabs(weights[i] - offset -
                    (double)step * nearest_whole((float)((weights[i] - offset) / step))) <=
                   2 * WEIGHT_TOLERANCE * fabsf(weights[i]))
            i++;
        if (i == count)
            return step;
    }
    return 0;
}

typedef float ScaleFinder(const float *weights, int64_t count);

static int bits_for(int64_t count)
{
    int bits = 1;

    while ((count - 1) >> bits)
        bits++;
    return bits;
}

int levels_bits(Levels levels)
{
    return bits_for(levels_count(levels));
}

int64_t scale_position(const Codes *codes, int64_t weight)
{
    int64_t position = 0, stride = 1;

    for (int axis = codes->shape.rank - 1; axis >= 0; axis--) {
        int64_t at = weight % codes->shape.dim[axis], scales = codes->scale_shape.dim[axis];

        if (scales > 1)
            position += stride * (codes->group && axis == codes->axis ? at / codes->group : at);
        stride *= scales;
        weight /= codes->shape.dim[axis];
    }
    return position;
}

/* The weights of one scale after another. */
typedef struct {
    const float *data;
    Codes codes;
    int64_t *offsets; /* of those that share a scale, from the first */
    int64_t size;
    /* The current ones: */
    int64_t first, count;
    float *weights;
} Sets;

static Sets sets_begin(const Tensor *weights, ScaleSharing sharing, int64_t group)
{
    Shape shape = weights->shape;
    Sets s = {weights->data, {shape, shape, sharing.grouped, .group = group}, .size = 1};
    Walk walk = {0};

    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = group ? group : shape.dim[axis];

        if (group ? axis != sharing.grouped : !(sharing.axes >> axis & 1))
            continue;
        walk.outer[walk.depth++] = (WalkLoop){size, {shape_span(shape, axis + 1, shape.rank)}};
        s.codes.scale_shape.dim[axis] = ceil_div(shape.dim[axis], size);
        s.size *= size;
    }
    s.offsets = NEW_ARRAY(int64_t, s.size);
    s.weights = NEW_ARRAY(float, s.size);
    for (int64_t i = 0; i < s.size; i++, walk_next(&walk))
        s.offsets[i] = walk.at[0];
    return s;
}

static void sets_end(Sets *s)
{
    deallocate(s->offsets);
    deallocate(s->weights);
}

static void read_set(Sets *s, int64_t number)
{
    const Codes *c = &s->codes;

    s->first = 0;
    s->count = s->size;
    for (int64_t axis = c->shape.rank - 1, stride = 1; axis >= 0; stride *= c->shape.dim[axis--]) {
        int64_t at = number % c->scale_shape.dim[axis];

        if (c->group && axis == c->axis) {
            at *= c->group;
            s->count = min_i64(c->group, c->shape.dim[axis] - at);
        }
        s->first += at * stride;
        number /= c->scale_shape.dim[axis];
    }
    for (int64_t i = 0; i < s->count; i++)
        s->weights[i] = s->data[s->first + s->offsets[i]];
}

/* The scales of the first `count` sets, or NULL. `suspect` is a weight whose set is tried first,
 * and becomes one of a set that has no scale. So a wrong group size fails at once. */
static float *find_scales(Sets *s, ScaleFinder *find, int64_t count, int64_t *suspect)
{
    read_set(s, scale_position(&s->codes, *suspect));
    if (find(s->weights, s->count) == 0)
        return NULL;

    float *scales = NEW_ARRAY(float, count);
    for (int64_t number = 0; number < count; number++) {
        read_set(s, number);
        scales[number] = find(s->weights, s->count);
        if (scales[number] == 0) {
            *suspect = s->first;
            deallocate(scales);
            return NULL;
        }
    }
    return scales;
}

/* The largest sets of which the first `most` have scales. The caller ends them if there are. */
static float *search_sets(Sets *s, const Tensor *weights, ScaleSharing sharing, ScaleFinder *find,
                          int64_t most)
{
    int64_t suspect = 0, group = 0;
    int64_t next = sharing.grouped < 0 ? 0 : weights->shape.dim[sharing.grouped];

    if (weights->dtype != F32 || tensor_count(weights) == 0)
        return NULL;
    for (next = min_i64(next, MAX_GROUP);; group = next--) {
        *s = sets_begin(weights, sharing, group);

        float *scales =
            find_scales(s, find, min_i64(most, shape_count(s->codes.scale_shape)), &suspect);
        if (scales)
            return scales;
        sets_end(s);
        if (next < MIN_GROUP)
            return NULL;
    }
}

int64_t sampled_group(const Tensor *weights, ScaleSharing sharing)
{
    Sets s;
    float *scales = search_sets(&s, weights, sharing, common_scale, SAMPLED_SCALES);

    if (!scales)
        return NO_CODES;
    deallocate(scales);
    sets_end(&s);
    return s.codes.group;
}

OffsetWeights split_offsets(const Tensor *weights, ScaleSharing sharing)
{
    Sets s;
    float *steps = search_sets(&s, weights, sharing, common_step, INT64_MAX);

    if (!steps)
        return (OffsetWeights){0};

    OffsetWeights split = {tensor_new(F32, weights->shape), tensor_new(F32, s.codes.scale_shape),
                           s.codes.group};
    float *multiples = split.multiples->data, *offsets = split.offsets->data;

    for (int64_t number = 0; number < tensor_count(split.offsets); number++) {
        read_set(&s, number);
        offsets[number] = nearest_zero(s.weights, s.count);
        for (int64_t i = 0; i < s.count; i++)
            multiples[s.first + s.offsets[i]] =
                steps[number] * nearest_whole((s.weights[i] - offsets[number]) / steps[number]);
    }
    deallocate(steps);
    sets_end(&s);
    return split;
}

/* The multiples of its scale that a set has, and zero. */
typedef struct {
    int16_t low, high;
} Multiples;

typedef enum { SIGNED_CODES, ODD_CODES, SHIFTED_CODES, CODE_FORMS } CodeForm;

static int signed_bits(int low, int high)
{
    return bits_for(2 * max_i64(-low, high + 1));
}

/* Fills in the ranges, and the codes modulo 256. Sets the bits that each form needs. */
static void measure_sets(Sets *s, Multiples *ranges, int bits[CODE_FORMS])
{
    Codes *c = &s->codes;

    for (int64_t number = 0, count = shape_count(c->scale_shape); number < count; number++) {
        float inverse = 1 / c->scales[number];
        int low = 0, high = 0, odd = 1;

        read_set(s, number);
        for (int64_t i = 0; i < s->count; i++) {
            int code = (int)nearest_whole(s->weights[i] * inverse);

            low = code < low ? code : low;
            high = code > high ? code : high;
            odd &= code;
            c->codes[s->first + s->offsets[i]] = (int8_t)code;
        }
        ranges[number] = (Multiples){(int16_t)low, (int16_t)high};

        int largest = (int)max_i64(-low, high);
        int needed[CODE_FORMS] = {
            [SIGNED_CODES] = (int)min_i64(signed_bits(low, high), signed_bits(-high, -low)),
            [ODD_CODES] =
                (odd && largest <= INT8_MAX) || !largest ? bits_for(largest + 1) : INT8_MAX,
            [SHIFTED_CODES] = bits_for(high - low + 1)};
        for (int form = 0; form < CODE_FORMS; form++)
            bits[form] = (int)max_i64(bits[form], needed[form]);
    }
}

/* Brings a set's codes into the range of `bits`, by the sign of its scale or by a zero point. */
static void fit_set(Sets *s, int64_t number, Multiples range, CodeForm form, int bits)
{
    Codes *c = &s->codes;
    int half = 1 << (bits - 1), factor = 1, term = 0;

    if (form == SHIFTED_CODES) {
        term = -half - range.low;
        c->zero_points[number] = (int8_t)term;
    } else if (form == SIGNED_CODES && range.high >= half) {
        factor = -1;
        c->scales[number] = -c->scales[number];
    } else if (form == ODD_CODES && range.low == range.high) {
        term = 1;
        c->scales[number] = 0;
    } else {
        return;
    }
    read_set(s, number);
    for (int64_t i = 0; i < s->count; i++) {
        int8_t *code = &c->codes[s->first + s->offsets[i]];

        *code = (int8_t)(*code * factor + term);
    }
}

const Codes *find_codes(Arena *arena, const Tensor *weights, ScaleSharing sharing)
{
    Sets s;
    float *scales = search_sets(&s, weights, sharing, common_scale, INT64_MAX);

    if (!scales)
        return NULL;

    Codes *c = &s.codes;
    int64_t count = shape_count(c->scale_shape);
    Multiples *ranges = NEW_ARRAY(Multiples, count);
    int bits[CODE_FORMS] = {0};
    CodeForm best = SIGNED_CODES;

    c->scales = arena_copy(arena, scales, (size_t)count, sizeof *scales);
    c->codes = ARENA_ARRAY(arena, int8_t, tensor_count(weights));
    measure_sets(&s, ranges, bits);
    for (CodeForm form = 0; form < CODE_FORMS; form++)
        best = bits[form] < bits[best] ? form : best;
    if (best == SHIFTED_CODES)
        c->zero_points = ARENA_ARRAY(arena, int8_t, count);
    for (int64_t number = 0; number < count; number++)
        fit_set(&s, number, ranges[number], best, bits[best]);
    c->levels = tensor_levels(&(Tensor){I8, c->shape, .data = c->codes});
    if (c->zero_points)
        c->levels = levels_hull(
            c->levels, tensor_levels(&(Tensor){I8, c->scale_shape, .data = c->zero_points}));
    deallocate(ranges);
    deallocate(scales);
    sets_end(&s);
    return arena_copy(arena, c, 1, sizeof *c);
}

static uint32_t float_bits(float x)
{
    uint32_t bits;

    memcpy(&bits, &x, sizeof bits);
    return bits;
}

bool fits_float16(const Tensor *tensor)
{
    const float *x = tensor->data;

    for (int64_t i = tensor->dtype == F32 ? tensor_count(tensor) : 0; i-- > 0;) {
        float size = fabsf(x[i]), units = size * 0x1p24F;

        /* It has 10 bits after the point, and none below 2^-24. */
        if (!(size < 0x1p16F) || float_bits(size) % (1 << 13) ||
            (size < 0x1p-14F && units != nearest_whole(units)))
            return false;
    }
    return tensor->dtype == F32;
}

bool fits_bfloat16(const Tensor *tensor)
{
    const float *x = tensor->data;

    for (int64_t i = tensor->dtype == F32 ? tensor_count(tensor) : 0; i-- > 0;)
        if (!isfinite(x[i]) || float_bits(x[i]) % (1 << 16))
            return false;
    return tensor->dtype == F32;
}
