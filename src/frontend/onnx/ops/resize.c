/* Resize, one axis at a time: each output is a weighted sum of a few inputs. */
#include "frontend/import/scope.h"
#include "frontend/import/sizes.h"
#include "frontend/import/table.h"
#include "frontend/onnx/ops/filter.h"
#include "ir/formula.h"

#include <math.h>

typedef enum { NEAREST, LINEAR, CUBIC, BILINEAR } ResizeMode;
typedef enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL } NearestMode;
typedef enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    CROP_AND_RESIZE
} CoordinateTransform;

typedef struct {
    int axis;
    Size from, to;
    double scale;       /* NaN if it is to / from, and changes with an open size */
    Value *start, *end; /* of the region, as shares of the axis; NULL for all of it */
} AxisResize;

typedef struct {
    Call *c;
    ResizeMode interpolation;
    NearestMode nearest;
    CoordinateTransform transform;
    int count;
    AxisResize axes[MAX_RANK];
} Resize;

static Value *over(Builder *b, Value *x, double divisor)
{
    return build_with_number(b, OP_DIV, x, divisor);
}

static Value *over_scale(Builder *b, const AxisResize *a, Value *x)
{
    if (!isnan(a->scale))
        return over(b, x, a->scale);
    return divide(b, x, with_size(b, OP_DIV, build_size(b, F32, a->to), a->from));
}

static Value *region_positions(Builder *b, const AxisResize *a, Value *i)
{
    double last = (double)a->from.max - 1;

    if (a->to.max == 1)
        return add(b, i, times(b, add(b, a->start, a->end), last / 2));
    i = over(b, times(b, multiply(b, i, subtract(b, a->end, a->start)), last),
             (double)a->to.max - 1);
    return add(b, i, times(b, a->start, last));
}

/* Where each output lies in the input. Ties decide which neighbour is nearest, so the arithmetic is
 * in float, as it is in the runtimes that models are checked against. All of it folds, unless the
 * region is an input of the model. */
static Value *source_positions(const Resize *r, const AxisResize *a)
{
    Builder *b = r->c->b;
    Value *i = build_iota_sized(b, F32, a->to), *centre = over_scale(b, a, plus(b, i, 0.5));
    Size last = size_offset(a->to, -1);

    switch (r->transform) {
    case HALF_PIXEL:
        break;
    case HALF_PIXEL_SYMMETRIC:
        centre = plus(b, centre, ((double)a->from.max - (double)a->to.max / a->scale) / 2);
        break;
    case PYTORCH_HALF_PIXEL:
        if (size_min(last) < 1)
            return build_select(b, build_size(b, BOOL, last), plus(b, centre, -0.5), i);
        break;
    case ALIGN_CORNERS:
        return with_size(b, OP_DIV, with_size(b, OP_MUL, i, size_offset(a->from, -1)),
                         size_greater(last, fixed_size(1)));
    case ASYMMETRIC:
        return over_scale(b, a, i);
    case TF_HALF_PIXEL:
        return centre;
    case CROP_AND_RESIZE:
        return region_positions(b, a, i);
    }
    return plus(b, centre, -0.5);
}

static Value *as_indices(Builder *b, const AxisResize *a, Value *pixels)
{
    return with_size(b, OP_MIN, build_with_number(b, OP_MAX, build_cast(b, pixels, I32), 0),
                     size_offset(a->from, -1));
}

/* A position this close to a half is a tie that rounding has moved. */
#define TIE_MARGIN 1e-6

static Value *nearest_pixels(const Resize *r, const AxisResize *a)
{
    static const struct {
        ScalarOp op;
        double shift;
    } roundings[] = {[PREFER_FLOOR] = {OP_CEIL, -0.5 - TIE_MARGIN},
                     [PREFER_CEIL] = {OP_FLOOR, 0.5 + TIE_MARGIN},
                     [FLOOR] = {OP_FLOOR, 0},
                     [CEIL] = {OP_CEIL, 0}};
    Builder *b = r->c->b;
    NearestMode mode = r->c->opset < 11 && a->scale < 1 ? CEIL : r->nearest;
    Value *at = plus(b, build_cast(b, source_positions(r, a), F64), roundings[mode].shift);

    return build_unary(b, roundings[mode].op, at);
}

/* Whether each element of an open axis just stands `scale` times in a row. The positions then do
 * not depend on the size, so those at its bound show it. */
static bool only_repeats(const Resize *r, AxisResize a)
{
    if (!a.from.open || a.scale != floor(a.scale) || r->transform == ALIGN_CORNERS)
        return false;
    a.from = fixed_size(a.from.max);
    a.to = fixed_size(a.to.max);

    const Value *pixels = nearest_pixels(r, &a);
    for (int64_t i = 0; is_const(pixels) && i < a.to.max; i++)
        if (tensor_get_double(pixels->tensor, i) != floor((double)i / a.scale))
            return false;
    return is_const(pixels);
}

static Value *resize_nearest(const Resize *r, const AxisResize *a, Value *x)
{
    Builder *b = r->c->b;

    if (only_repeats(r, *a))
        return repeated(b, x, a->axis, (int64_t)a->scale);
    return take(b, x, as_indices(b, a, nearest_pixels(r, a)), a->axis);
}

/* Both are [taps, outputs]. */
typedef struct {
    Value *sources, *weights;
} Filter;

/* Antialiasing widens the filter as much as the axis shrinks. */
static Filter design_filter(const Resize *r, const AxisResize *a, DType dtype)
{
    const Call *c = r->c;
    Builder *b = c->b;
    double squeeze = attr_flag(c, "antialias", false) ? fmin(a->scale, 1) : 1;
    double reach = ceil((r->interpolation == CUBIC ? 2 : 1) / squeeze);
    Value *at = build_cast(b, source_positions(r, a), F64);
    Value *taps = plus(b, positions(b, F64, 2 * (int64_t)reach, 0, 2), 1 - reach);
    Value *pixels = add(b, taps, build_unary(b, OP_FLOOR, at));
    Value *distance = times(b, subtract(b, pixels, at), squeeze);
    Value *weights =
        r->interpolation == CUBIC
            ? cubic_weight(b, distance, attr_float(c, "cubic_coeff_a", DEFAULT_CUBIC_COEFFICIENT))
            : linear_weight(b, distance);

    if (attr_flag(c, "exclude_outside", false))
        weights = masked(b, is_within_sized(b, pixels, a->from), weights, 0);

    Value *total = sum_over(b, weights, 1, true);
    weights = divide(b, weights, masked(b, build_cast(b, total, BOOL), total, 1));
    pixels = as_indices(b, a, pixels);
    return (Filter){pixels, build_cast(b, weights, dtype)};
}

static Value *resize_filtered(const Resize *r, const AxisResize *a, Value *x)
{
    enum { MOST_UNROLLED_TAPS = 4 };
    Builder *b = r->c->b;
    Filter f = design_filter(r, a, x->dtype);
    int64_t taps = f.sources->shape.dim[0];
    Value *sum = NULL;

    for (int i = a->axis + 1; i < x->shape.rank; i++)
        f.weights = build_unsqueeze(b, f.weights, 2);
    if (taps > MOST_UNROLLED_TAPS)
        return sum_over(b, multiply(b, take(b, x, f.sources, a->axis), f.weights), 1U << a->axis,
                        false);
    for (int64_t tap = 0; tap < taps; tap++) {
        Value *term = take(b, x, element_at(b, f.sources, 0, tap), a->axis);

        term = multiply(b, term, element_at(b, f.weights, 0, tap));
        sum = biased(b, term, sum);
    }
    return sum;
}

static Value *extrapolate(const Resize *r, const AxisResize *a, Value *y)
{
    Builder *b = r->c->b;
    Value *at = source_positions(r, a);
    Value *is_inside = equal(b, at, build_clamp(b, at, 0, (double)a->from.max - 1));

    return masked(b, build_along_axis(b, is_inside, a->axis, y->shape.rank), y,
                  attr_float(r->c, "extrapolation_value", 0));
}

static bool is_model_input(const Call *c, int position)
{
    const Definition *d = plan_find(&c->scope->plan, input_name(c, position));

    return c->scope->importer->depth == 1 && d && d->input && !d->initializer;
}

static Size scaled_size(const Call *c, const AxisResize *a)
{
    enum { DENOMINATOR = 64 };
    double numerator = a->scale * DENOMINATOR;

    if (numerator == floor(numerator) && numerator * (double)a->from.max <= 0x1p24)
        return size_divide(size_scale(a->from, (int64_t)numerator), fixed_size(DENOMINATOR));
    return element_size(
        c, build_cast(c->b, times(c->b, build_size(c->b, F32, a->from), a->scale), I64), 0,
        NO_BOUND);
}

static double scale_between(Size from, Size to)
{
    if (!from.open && !to.open)
        return from.max ? (double)to.max / (double)from.max : 1;

    int64_t factor = to.max / max_i64(from.max, 1);
    return size_equal(size_scale(from, factor), to) ? (double)factor : NAN;
}

static void size_by_scales(Resize *r, FloatList scales)
{
    check_count(r->c, "scales", scales.count, r->count);
    for (int i = 0; i < r->count; i++) {
        AxisResize *a = &r->axes[i];
        float extent = (float)(scales.at[i] * (double)a->from.max);

        if (!(scales.at[i] > 0 && extent < 0x1p28))
            refuse(r->c, "the scale %g is out of range", scales.at[i]);
        a->scale = scales.at[i];
        a->to = a->from.open ? scaled_size(r->c, a) : fixed_size((int64_t)extent);
        /* ONNX's reference puts the far corner at the fraction. PyTorch, TensorFlow and the
         * runtimes put it at the last pixel, so scales that an exporter stored mean that. */
        if (r->transform == ALIGN_CORNERS && a->scale < 1 && a->to.max > 1 &&
            extent != (float)a->to.max && is_model_input(r->c, 2))
            refuse(r->c,
                   "runtimes disagree on align_corners when an axis shrinks to a fractional "
                   "size, here %g; give the model 'sizes' instead of 'scales' as its input",
                   extent);
    }
}

static void size_by_sizes(Resize *r, SizeList sizes)
{
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    int policy = attr_choice(r->c, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    double common = policy == NOT_LARGER ? INFINITY : 0;

    check_count(r->c, "sizes", sizes.count, r->count);
    for (int i = 0; i < r->count; i++) {
        AxisResize *a = &r->axes[i];

        checked_size(r->c, "a size", sizes.at[i].max, a->from.max > 0);
        a->to = nonnegative(r->c, "a size", sizes.at[i]);
        if (policy != STRETCH && (a->from.open || a->to.open))
            refuse(r->c, "keep_aspect_ratio_policy needs fixed sizes; fix them with --dim=NAME=N");
        if (a->to.max && !a->from.max)
            refuse(r->c, "axis %d is empty, so it cannot grow", a->axis);
        a->scale = scale_between(a->from, a->to);
        common = policy == NOT_LARGER ? fmin(common, a->scale) : fmax(common, a->scale);
    }
    for (int i = 0; i < r->count && policy != STRETCH; i++) {
        AxisResize *a = &r->axes[i];

        a->scale = common;
        a->to = fixed_size(checked_size(r->c, "a size", llround(common * (double)a->from.max), 0));
    }
}

static void choose_axes(Resize *r)
{
    Call *c = r->c;
    Shape shape = input(c, 0)->shape;
    IntList axes = checked_axes(c, attr_ints(c, "axes"), shape.rank, shape.rank);

    r->interpolation = (ResizeMode)attr_choice(c, "mode", "nearest linear cubic bilinear");
    r->count = axes.count;
    for (int i = 0; i < axes.count; i++)
        r->axes[i] =
            (AxisResize){.axis = (int)axes.at[i], .from = shape_size(&shape, (int)axes.at[i])};
    if (r->transform != CROP_AND_RESIZE)
        return;
    if (!input(c, 1))
        refuse(c, "tf_crop_and_resize needs a region as input 2");

    Value *region = build_cast(c->b, input_of_shape(c, 1, SHAPE(2 * axes.count)), F32);
    for (int i = 0; i < axes.count; i++) {
        r->axes[i].start = element_at(c->b, region, 0, i);
        r->axes[i].end = element_at(c->b, region, 0, axes.count + i);
    }
}

static bool is_unchanged(const AxisResize *a)
{
    double start = 0, end = 1;

    if (a->start && !(is_uniform(a->start, &start) && is_uniform(a->end, &end)))
        return false;
    return a->scale == 1 && start == 0 && end == 1;
}

/* An output's two neighbours on one axis, and the weight of each. */
typedef struct {
    Value *index[2], *weight[2];
} Neighbours;

/* Positions are rounded down to multiples of 1 / `steps`, unless that is 0. */
static Neighbours find_neighbours(const Resize *r, const AxisResize *a, double steps)
{
    Builder *b = r->c->b;
    Value *at = a->scale == 1 ? build_iota_sized(b, F32, a->to) : source_positions(r, a);
    Neighbours n;

    at = with_size(b, OP_MIN, build_with_number(b, OP_MAX, at, 0), size_offset(a->from, -1));
    n.index[0] = as_indices(b, a, at);
    n.index[1] = as_indices(b, a, plus(b, n.index[0], 1));
    if (steps)
        at = over(b, build_unary(b, OP_FLOOR, times(b, at, steps)), steps);
    for (int k = 0; k < 2; k++) {
        Value *distance = build_unary(b, OP_ABS, subtract(b, at, build_cast(b, n.index[!k], F32)));

        distance = masked(b, less(b, n.index[0], n.index[1]), distance, 0.5);
        n.weight[k] = build_along_axis(b, distance, a->axis, input(r->c, 0)->shape.rank);
    }
    return n;
}

/* The sum is truncated, so its last bit can be a whole level. So this adds onnxruntime's products
 * in its order: each corner times all of its weights, and for channels-last bytes with positions
 * of 10 fractional bits. NULL for axes that onnxruntime does not resize. */
static Value *resize_integers_linearly(const Resize *r, Value *x)
{
    Builder *b = r->c->b;
    int rank = x->shape.rank, count = rank == 3 || rank == 5 ? 3 : 2;
    AxisResize axes[MAX_RANK];
    Neighbours neighbours[3];
    Value *sum = NULL;

    if (rank < 2 || rank > 5)
        return NULL;
    for (int i = 0; i < rank; i++)
        axes[i] = (AxisResize){i, shape_size(&x->shape, i), shape_size(&x->shape, i), .scale = 1};
    for (int i = 0; i < r->count; i++)
        axes[r->axes[i].axis] = r->axes[i];

    bool is_channels_last = rank == 4 && axes[1].scale != 1;
    bool is_fixed_point = is_channels_last && dtype_size(x->dtype) == 1;
    int last = rank - 1 - is_channels_last;
    for (int i = 0; i < rank; i++)
        if ((i > last || i <= last - count) && axes[i].scale != 1)
            return NULL;
    for (int i = 0; i < count; i++)
        neighbours[i] = find_neighbours(r, &axes[last - i], is_fixed_point ? 1024 : 0);
    for (int corner = 0; corner < 1 << count; corner++) {
        Value *pixels = x, *weight = NULL;

        for (int i = 0; i < count; i++) {
            Value *factor = neighbours[i].weight[corner >> i & 1];

            pixels = take(b, pixels, neighbours[i].index[corner >> i & 1], last - i);
            weight = weight ? multiply(b, weight, factor) : factor;
        }
        weight = is_fixed_point ? build_cast(b, times(b, weight, 1 << 20), I32) : weight;
        sum = biased(b, multiply(b, weight, build_cast(b, pixels, weight->dtype)), sum);
    }
    return build_cast(b, is_fixed_point ? over(b, sum, 1 << 20) : sum, x->dtype);
}

/* Interpolated integers are truncated, except after a cubic or antialiasing filter. */
static Value *resize_axes(const Resize *r)
{
    Builder *b = r->c->b;
    Value *x = input(r->c, 0);
    DType dtype = x->dtype;
    Shape shape = x->shape;

    for (const AxisResize *a = r->axes; a < r->axes + r->count; a++) {
        if ((a->from.open || a->to.open) && !is_unchanged(a) &&
            (r->transform == CROP_AND_RESIZE || r->transform == HALF_PIXEL_SYMMETRIC ||
             (isnan(a->scale) && attr_flag(r->c, "antialias", false))))
            refuse(r->c,
                   "this kind of resizing needs a fixed size on axis %d; fix it with "
                   "--dim=NAME=N",
                   a->axis);
        shape_set(&shape, a->axis, a->to);
    }
    /* This refuses a result that is too large before any table is made for it. */
    Value *blank = build_full(b, dtype, shape, 0);
    if (!shape_count(shape))
        return blank;

    bool is_plain_linear = (r->interpolation == LINEAR || r->interpolation == BILINEAR) &&
                           r->transform != CROP_AND_RESIZE && !attr_flag(r->c, "antialias", false);
    Value *exact =
        is_plain_linear && !dtype_is_float(dtype) ? resize_integers_linearly(r, x) : NULL;
    if (exact)
        return exact;
    if (r->interpolation != NEAREST && !dtype_is_float(dtype))
        x = build_cast(b, x, F32);

    /* The last axis is resized lane by lane, so it goes when the others are shortest. Integers keep
     * the order in which their runtimes round. */
    bool shrinks = shape_count(shape) < shape_count(x->shape) && dtype_is_float(dtype);
    for (int i = 0; i < r->count; i++) {
        const AxisResize *a = &r->axes[shrinks ? i : r->count - 1 - i];

        if (!is_unchanged(a))
            x = (r->interpolation == NEAREST ? resize_nearest : resize_filtered)(r, a, x);
    }
    for (int i = 0; i < r->count && r->transform == CROP_AND_RESIZE; i++)
        if (!r->axes[i].from.open)
            x = extrapolate(r, &r->axes[i], x);
    if (x->dtype != dtype && (r->interpolation == CUBIC || attr_flag(r->c, "antialias", false)))
        x = build_unary(b, OP_ROUND, x);
    return build_cast(b, x, dtype);
}

static Value *upsample(Call *c)
{
    Resize r = {.c = c, .nearest = FLOOR, .transform = ASYMMETRIC};

    choose_axes(&r);
    size_by_scales(&r, input(c, 1) ? known_floats(c, 1) : attr_floats(c, "scales"));
    return resize_axes(&r);
}

static Value *resize(Call *c)
{
    if (c->opset < 11 && (c->input_count != 2 || c->attribute_count > !!find_attribute(c, "mode")))
        refuse(c, "at opset %d it takes two inputs and only the attribute 'mode'", c->opset);
    if (c->opset < 11)
        return upsample(c);

    Resize r = {.c = c};
    r.nearest = (NearestMode)attr_choice(c, "nearest_mode",
                                         "round_prefer_floor round_prefer_ceil floor ceil");
    r.transform =
        (CoordinateTransform)attr_choice(c, "coordinate_transformation_mode",
                                         "half_pixel half_pixel_symmetric pytorch_half_pixel "
                                         "align_corners asymmetric tf_half_pixel_for_nn "
                                         "tf_crop_and_resize");
    choose_axes(&r);

    FloatList scales = known_floats(c, 2);
    SizeList sizes = input_sizes(c, NULL, 3, false);
    if (!scales.count == !sizes.count)
        refuse(c, "it needs either 'scales' (input 3) or 'sizes' (input 4)");
    if (scales.count)
        size_by_scales(&r, scales);
    else
        size_by_sizes(&r, sizes);
    return resize_axes(&r);
}

static const Operator rows[] = {
    {"Resize", 10, "Nhkk", 1, resize,
     .attributes = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
                   "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     .limits = "Constant scales; sizes from constants and sizes; with align_corners, a scale that "
               "shrinks to a fraction "
               "must be stored in the model"},
    {"Upsample", 7, "Nk", 1, upsample, .attributes = "mode scales", .limits = "Constant scales"},
};

const OperatorTable resize_operators =
    OPEN_OPERATOR_TABLE("Resizing", ONNX_DOMAIN, rows, "Resize Upsample");
