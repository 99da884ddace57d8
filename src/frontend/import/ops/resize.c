/* Resize, one axis at a time: each output is a weighted sum of a few inputs. */
#include "frontend/import/formula.h"
#include "frontend/import/table.h"

#include <math.h>

typedef enum { NEAREST, LINEAR, CUBIC, BILINEAR } Interpolation;
typedef enum { PREFER_FLOOR, PREFER_CEIL, FLOOR, CEIL } NearestMode;
typedef enum {
    HALF_PIXEL,
    HALF_PIXEL_SYMMETRIC,
    PYTORCH_HALF_PIXEL,
    ALIGN_CORNERS,
    ASYMMETRIC,
    TF_HALF_PIXEL,
    CROP_AND_RESIZE
} Mapping;

typedef struct {
    int axis;
    int64_t from, to;
    double scale;
    double extent;     /* `to`, before it was rounded down */
    double start, end; /* of the region, as shares of the axis */
} AxisResize;

typedef struct {
    Call *c;
    Interpolation interpolation;
    NearestMode nearest;
    Mapping mapping;
    int count;
    AxisResize axes[MAX_RANK];
} Resize;

/* Where output i lies in the input. Ties decide which neighbour is nearest, so the arithmetic is in
 * float, as it is in the runtimes that models are checked against. */
static float source_position(Mapping mapping, const AxisResize *a, int64_t output)
{
    float i = (float)output, scale = (float)a->scale, last = (float)(a->from - 1);
    float start = (float)a->start, end = (float)a->end, steps = (float)a->extent - 1;

    switch (mapping) {
    case HALF_PIXEL:
        break;
    case HALF_PIXEL_SYMMETRIC:
        return (float)a->from / 2 * (1 - (float)a->to / (scale * (float)a->from)) +
               (i + 0.5F) / scale - 0.5F;
    case PYTORCH_HALF_PIXEL:
        if (a->to == 1)
            return 0;
        break;
    case ALIGN_CORNERS:
        return a->to == 1 ? 0 : i * last / steps;
    case ASYMMETRIC:
        return i / scale;
    case TF_HALF_PIXEL:
        return (i + 0.5F) / scale;
    case CROP_AND_RESIZE:
        return a->to == 1 ? (start + end) / 2 * last
                          : start * last + i * (end - start) * last / steps;
    }
    return (i + 0.5F) / scale - 0.5F;
}

static double nearest_position(const Resize *r, const AxisResize *a, double at)
{
    if (r->c->opset < 11)
        return a->scale < 1 ? ceil(at) : floor(at);
    switch (r->nearest) {
    case PREFER_FLOOR:
        return ceil(at - 0.5);
    case PREFER_CEIL:
        return floor(at + 0.5);
    case FLOOR:
        return floor(at);
    case CEIL:
        break;
    }
    return ceil(at);
}

static double within_axis(const AxisResize *a, double at)
{
    return fmin(fmax(at, 0), (double)a->from - 1);
}

static Value *resize_nearest(const Resize *r, const AxisResize *a, Value *x)
{
    Tensor *sources = tensor_new(I32, SHAPE(a->to));

    for (int64_t i = 0; i < a->to; i++) {
        double at = nearest_position(r, a, source_position(r->mapping, a, i));

        tensor_set_double(sources, i, within_axis(a, at));
    }
    return take(r->c->b, x, build_const(r->c->b, sources), a->axis);
}

static double filter_weight(Interpolation interpolation, double a, double distance)
{
    double d = fabs(distance);

    if (interpolation != CUBIC)
        return fmax(1 - d, 0);
    if (d <= 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? ((a * d - 5 * a) * d + 8 * a) * d - 4 * a : 0;
}

/* Both are [taps, outputs]. */
typedef struct {
    Tensor *sources, *weights;
} Filter;

/* Antialiasing widens the filter as much as the axis shrinks. */
static Filter design_filter(const Resize *r, const AxisResize *a, DType dtype)
{
    const Call *c = r->c;
    double squeeze = attr_flag(c, "antialias", false) ? fmin(a->scale, 1) : 1;
    double cubic = attr_float(c, "cubic_coeff_a", -0.75);
    bool excludes = attr_flag(c, "exclude_outside", false);
    int64_t reach = (int64_t)ceil((r->interpolation == CUBIC ? 2 : 1) / squeeze);
    Shape shape = SHAPE(2 * reach, a->to);

    checked_size(c, "the size of the filter table", shape_count(SHAPE(2 * reach, a->to, 8)), 0);
    Filter f = {tensor_new(I32, shape), tensor_new(dtype, shape)};
    for (int64_t i = 0; i < a->to; i++) {
        double at = source_position(r->mapping, a, i), total = 0;

        for (int64_t tap = 0; tap < 2 * reach; tap++) {
            double source = floor(at) + (double)(tap + 1 - reach);
            double weight = filter_weight(r->interpolation, cubic, (source - at) * squeeze);

            if (excludes && source != within_axis(a, source))
                weight = 0;
            /* A tap without weight reads the centre, so that it brings in no other infinity. */
            tensor_set_double(f.sources, tap * a->to + i,
                              within_axis(a, weight != 0 ? source : at));
            tensor_set_double(f.weights, tap * a->to + i, weight);
            total += weight;
        }
        for (int64_t k = i; total != 0 && k < shape_count(shape); k += a->to)
            tensor_set_double(f.weights, k, tensor_get_double(f.weights, k) / total);
    }
    return f;
}

static Value *resize_filtered(const Resize *r, const AxisResize *a, Value *x)
{
    enum { MOST_UNROLLED_TAPS = 4 };
    Builder *b = r->c->b;
    Filter f = design_filter(r, a, x->dtype);
    Value *sources = build_const(b, f.sources), *weights = build_const(b, f.weights), *sum = NULL;

    for (int i = a->axis + 1; i < x->shape.rank; i++)
        weights = unsqueezed(b, weights, 2);
    if (sources->shape.dim[0] > MOST_UNROLLED_TAPS)
        return sum_over(b, multiply(b, take(b, x, sources, a->axis), weights), 1U << a->axis,
                        false);
    for (int64_t tap = 0; tap < sources->shape.dim[0]; tap++) {
        Value *term = take(b, x, element_at(b, sources, 0, tap), a->axis);

        term = multiply(b, term, element_at(b, weights, 0, tap));
        sum = sum ? add(b, sum, term) : term;
    }
    return sum;
}

static Value *extrapolate(const Resize *r, const AxisResize *a, Value *y)
{
    Builder *b = r->c->b;
    Tensor *is_inside = tensor_new(BOOL, SHAPE(a->to));

    for (int64_t i = 0; i < a->to; i++) {
        double at = source_position(r->mapping, a, i);

        tensor_set_double(is_inside, i, at == within_axis(a, at));
    }
    return masked(b, build_along_axis(b, build_const(b, is_inside), a->axis, y->shape.rank), y,
                  attr_float(r->c, "extrapolation_value", 0));
}

static void size_by_scales(Resize *r, Floats scales)
{
    check_count(r->c, "scales", scales.count, r->count);
    for (int i = 0; i < r->count; i++) {
        AxisResize *a = &r->axes[i];

        a->scale = scales.at[i];
        a->extent = (float)(a->scale * (double)a->from);
        if (!(a->scale > 0 && a->extent < 0x1p28))
            refuse(r->c, "the scale %g is out of range", a->scale);
        a->to = (int64_t)a->extent;
    }
}

static void size_by_sizes(Resize *r, Ints sizes)
{
    enum { STRETCH, NOT_LARGER, NOT_SMALLER };
    int policy = attr_choice(r->c, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    double common = policy == NOT_LARGER ? INFINITY : 0;

    check_count(r->c, "sizes", sizes.count, r->count);
    for (int i = 0; i < r->count; i++) {
        AxisResize *a = &r->axes[i];

        a->to = checked_size(r->c, "a size", sizes.at[i], a->from > 0);
        if (a->to && !a->from)
            refuse(r->c, "axis %d is empty, so it cannot grow", a->axis);
        a->scale = a->from ? (double)a->to / (double)a->from : 1;
        common = policy == NOT_LARGER ? fmin(common, a->scale) : fmax(common, a->scale);
    }
    for (int i = 0; i < r->count; i++) {
        AxisResize *a = &r->axes[i];

        if (policy != STRETCH) {
            a->scale = common;
            a->to = checked_size(r->c, "a size", llround(common * (double)a->from), 0);
        }
        a->extent = (double)a->to;
    }
}

static void choose_axes(Resize *r)
{
    Shape shape = input(r->c, 0)->shape;
    Ints axes = checked_axes(r->c, attr_ints(r->c, "axes"), shape.rank, shape.rank);
    Floats region = r->mapping == CROP_AND_RESIZE ? known_floats(r->c, 1) : (Floats){0};

    r->interpolation = (Interpolation)attr_choice(r->c, "mode", "nearest linear cubic bilinear");
    r->count = axes.count;
    if (region.count)
        check_count(r->c, "roi", region.count, 2 * axes.count);
    for (int i = 0; i < axes.count; i++)
        r->axes[i] = (AxisResize){.axis = (int)axes.at[i],
                                  .from = shape.dim[axes.at[i]],
                                  .start = region.count ? region.at[i] : 0,
                                  .end = region.count ? region.at[axes.count + i] : 1};
}

static bool is_unchanged(const AxisResize *a)
{
    return a->scale == 1 && a->start == 0 && a->end == 1;
}

/* Interpolated integers are truncated, except after a cubic or antialiasing filter. */
static Value *resize_axes(const Resize *r)
{
    Builder *b = r->c->b;
    Value *x = input(r->c, 0);
    DType dtype = x->dtype;
    Shape shape = x->shape;

    for (int i = 0; i < r->count; i++)
        shape.dim[r->axes[i].axis] = r->axes[i].to;
    /* This refuses a result that is too large before any table is made for it. */
    Value *blank = build_full(b, dtype, shape, 0);
    if (!shape_count(shape))
        return blank;

    if (r->interpolation != NEAREST && !dtype_is_float(dtype))
        x = build_cast(b, x, F32);
    for (int i = r->count - 1; i >= 0; i--)
        if (!is_unchanged(&r->axes[i]))
            x = (r->interpolation == NEAREST ? resize_nearest : resize_filtered)(r, &r->axes[i], x);
    for (int i = 0; i < r->count && r->mapping == CROP_AND_RESIZE; i++)
        x = extrapolate(r, &r->axes[i], x);
    if (x->dtype != dtype && (r->interpolation == CUBIC || attr_flag(r->c, "antialias", false)))
        x = build_unary(b, OP_ROUND, x);
    return build_cast(b, x, dtype);
}

static Value *upsample(Call *c)
{
    Resize r = {.c = c, .nearest = FLOOR, .mapping = ASYMMETRIC};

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
    r.mapping = (Mapping)attr_choice(c, "coordinate_transformation_mode",
                                     "half_pixel half_pixel_symmetric pytorch_half_pixel "
                                     "align_corners asymmetric tf_half_pixel_for_nn "
                                     "tf_crop_and_resize");
    choose_axes(&r);

    Floats scales = known_floats(c, 2);
    Ints sizes = known_ints(c, 3);
    if (!scales.count == !sizes.count)
        refuse(c, "it needs either 'scales' (input 3) or 'sizes' (input 4)");
    if (scales.count)
        size_by_scales(&r, scales);
    else
        size_by_sizes(&r, sizes);
    return resize_axes(&r);
}

static const Operator rows[] = {
    {"Resize", 10, "Nhhi", 1, resize,
     .attributes = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
                   "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
     .limits = "Constant region, scales and sizes"},
    {"Upsample", 7, "Nh", 1, upsample, .attributes = "mode scales", .limits = "Constant scales"},
};

const OperatorTable resize_operators = OPERATOR_TABLE("Resizing", ONNX_DOMAIN, rows);
