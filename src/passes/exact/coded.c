#include "passes/exact/coded.h"

#include "ir/compose.h"
#include "passes/exact/passes.h"
#include "support/integer.h"

#include <math.h>

/* Entry i is start + rise * (i - first), with i clamped to [first, last]. */
typedef struct {
    int first, last;
    double start, rise;
    double tolerance;
} Ramp;

static int table_size(const Coded *coded)
{
    return (int)levels_count(coded->levels);
}

static double entry(const Coded *coded, int i)
{
    return scalar_to_double(coded->dtype, coded->table[i]);
}

static int64_t level(Levels levels, int i)
{
    return levels.min + i * levels.step;
}

Coded coded_source(Arena *arena, Value *source, Levels levels)
{
    Coded coded = {source, levels, source->dtype, ARENA_ARRAY(arena, Scalar, levels_count(levels)),
                   !dtype_is_float(source->dtype) || is_map(source, OP_SIGN)};

    for (int i = 0; i < table_size(&coded); i++)
        coded.table[i] = scalar_from_double(coded.dtype, (double)level(levels, i));
    return coded;
}

/* Through the table's ends, whatever lies between. */
static Ramp outline(const Coded *coded)
{
    Ramp ramp = {0, table_size(coded) - 1, entry(coded, 0), 0, 0};
    double end = entry(coded, ramp.last), size = fmax(fabs(ramp.start), fabs(end));

    while (ramp.first + 1 < ramp.last && entry(coded, ramp.first + 1) == ramp.start)
        ramp.first++;
    while (ramp.first + 1 < ramp.last && entry(coded, ramp.last - 1) == end)
        ramp.last--;
    ramp.rise = (end - ramp.start) / (ramp.last - ramp.first);
    /* A float entry and the ends that it is compared with have each been rounded. */
    ramp.tolerance = coded->dtype == F32 ? size * 0x1p-22 : 0;
    return ramp;
}

bool is_ramp(const Coded *coded)
{
    if (!coded->source)
        return false;

    Ramp ramp = outline(coded);
    /* Entries must stand apart by much more than their rounding, and integers must fit in int32. */
    double size = fabs(ramp.start) + fabs(ramp.rise) * MAX_TABLE;

    if (!(size < (dtype_is_float(coded->dtype) ? fabs(ramp.rise) * 0x1p12 : INT32_MAX)) ||
        ramp.rise == 0)
        return false;
    for (int i = ramp.first; i <= ramp.last; i++)
        if (!(fabs(entry(coded, i) - (ramp.start + ramp.rise * (i - ramp.first))) <=
              ramp.tolerance))
            return false;
    return true;
}

bool never_decreases(const Coded *coded)
{
    for (int i = 1; i < table_size(coded); i++)
        if (!(entry(coded, i - 1) <= entry(coded, i)))
            return false;
    return true;
}

static Value *build_step(Builder *b, const Coded *coded, Ramp ramp, int64_t low, int64_t high,
                         DType dtype)
{
    Value *x = coded->source;

    if (x->dtype != BOOL)
        x = build_binary(b, OP_LE,
                         build_scalar(b, x->dtype, (double)level(coded->levels, ramp.last)), x);
    return build_select(b, x, build_scalar(b, dtype, (double)high),
                        build_scalar(b, dtype, (double)low));
}

/* base + stride * (i - first), with i as in a Ramp. */
static Value *build_ramp(Graph *graph, const Coded *coded, Ramp ramp, int64_t base, int64_t stride,
                         DType dtype)
{
    /* A code belongs to the node that quantizes, whichever node asks for it. */
    Builder *b = &(Builder){graph, coded->source->origin};
    Levels levels = coded->levels;
    Value *x = coded->source;
    int64_t low = level(levels, ramp.first), high = level(levels, ramp.last);
    bool clamped = low > levels.min || high < levels.max;

    if (ramp.last == ramp.first + 1 && (x->dtype == BOOL || clamped || stride % levels.step != 0))
        return build_step(b, coded, ramp, base, base + stride, dtype);
    if (low > levels.min)
        x = build_with_number(b, OP_MAX, x, (double)low);
    if (high < levels.max)
        x = build_with_number(b, OP_MIN, x, (double)high);
    if (stride == levels.step && base == low)
        return build_cast(b, x, dtype);
    x = build_cast(b, x, I32);
    if (stride % levels.step != 0) {
        x = build_with_number(b, OP_SUB, x, (double)low);
        x = build_with_number(b, OP_DIV, x, (double)levels.step);
        x = build_clamp(b, x, 0, ramp.last - ramp.first); /* only to keep the levels known */
        low = 0;
        levels.step = 1;
    }

    int64_t factor = stride / levels.step;

    if (factor != 1)
        x = build_with_number(b, OP_MUL, x, (double)factor);
    if (base != factor * low)
        x = build_with_number(b, OP_ADD, x, (double)(base - factor * low));
    return build_cast(b, x, dtype);
}

Value *build_entries(Builder *b, const Coded *coded)
{
    Ramp ramp = outline(coded);

    return build_ramp(b->graph, coded, ramp, (int64_t)ramp.start, (int64_t)ramp.rise, coded->dtype);
}

/* Codes whose zero is 0, if the ramp passes through 0 at a step or halfway between two. */
static Code centred_code(const Coded *coded, Ramp ramp)
{
    int steps = ramp.last - ramp.first;
    double halves = rint(2 * ramp.start / ramp.rise);

    if (fabs(ramp.start - halves * ramp.rise / 2) > ramp.tolerance)
        return (Code){NULL, {0, steps, 1}, ramp.rise, -ramp.start / ramp.rise};

    int64_t stride = fmod(halves, 2) == 0 ? 1 : 2, base = (int64_t)halves * stride / 2;
    Code code = {NULL, {base, base + steps * stride, stride}, ramp.rise / (double)stride, 0};

    /* The entry for 1 is the scale before any rounding. */
    for (int i = 0; i <= steps; i++)
        if (llabs(level(code.levels, i)) == 1)
            code.scale = entry(coded, ramp.first + i) * (double)level(code.levels, i);
    return code;
}

/* The same numbers from codes that start at `base` and count in ones. */
static Code rebase(Code code, int64_t base)
{
    double stride = (double)code.levels.step;

    return (Code){NULL,
                  {base, base + levels_count(code.levels) - 1, 1},
                  code.scale * stride,
                  (double)base + (code.zero - (double)code.levels.min) / stride};
}

static bool fits_in(Levels levels, DType dtype)
{
    return levels.min >= dtype_lowest(dtype).i && levels.max <= dtype_highest(dtype).i;
}

Code build_code(Builder *b, const Coded *coded)
{
    Ramp ramp = outline(coded);
    Code code = centred_code(coded, ramp);
    DType dtype = coded->source->dtype;

    /* Bytes with a zero point are used as they are. */
    if (dtype_size(dtype) == 1 && table_size(coded) > FEW_LEVELS && coded->levels.step == 1) {
        code = rebase(code, level(coded->levels, ramp.first));
    } else {
        if (!fits_in(code.levels, I8) && !fits_in(code.levels, U8))
            code = rebase(code, 0);
        dtype = fits_in(code.levels, I8) ? I8 : U8;
    }
    code.value = build_ramp(b->graph, coded, ramp, code.levels.min, code.levels.step, dtype);
    return code;
}

static Levels levels_hull(Levels a, Levels b)
{
    int64_t step = gcd_i64(a.min < a.max ? a.step : 0, b.min < b.max ? b.step : 0);

    return (Levels){min_i64(a.min, b.min), max_i64(a.max, b.max), gcd_i64(step, a.min - b.min)};
}

/* Copies a part's entries to their places under the joined code. */
static bool enter_part(Coded *joined, bool *entered, const Coded *part, Code code)
{
    int first = table_size(part) > 1 ? outline(part).first : 0;

    for (int i = 0; i < levels_count(code.levels); i++) {
        int64_t at = (level(code.levels, i) - joined->levels.min) / joined->levels.step;

        if (entered[at] && entry(joined, (int)at) != entry(part, first + i))
            return false;
        joined->table[at] = part->table[first + i];
        entered[at] = true;
    }
    return true;
}

Coded join_codes(Arena *arena, Value *joined, const Coded *parts, const Code *codes, int count)
{
    Levels levels = codes[0].levels;
    bool entered[MAX_TABLE] = {0};

    for (int i = 1; i < count; i++)
        levels = levels_hull(levels, codes[i].levels);

    Coded coded = coded_source(arena, joined, levels);

    coded.dtype = parts[0].dtype;
    /* Codes that no part has never occur; these entries only keep the table a ramp. */
    for (int i = 0; i < table_size(&coded); i++)
        coded.table[i] = scalar_from_double(
            coded.dtype, codes[0].scale * ((double)level(levels, i) - codes[0].zero));
    for (int i = 0; i < count; i++) {
        coded.faithful &= parts[i].faithful;
        if (!enter_part(&coded, entered, &parts[i], codes[i]))
            return (Coded){0};
    }
    return coded;
}
