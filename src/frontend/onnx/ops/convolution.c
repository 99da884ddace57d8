/* Convolutions, plain and transposed. */
#include "frontend/import/sizes.h"
#include "frontend/import/table.h"
#include "frontend/onnx/ops/window.h"
#include "ir/formula.h"

static Value *conv(Call *c)
{
    Value *x = image_input(c, 0);

    return with_channel_bias(c, convolve(c, x, image_input(c, 1)), 2);
}

/* The part of the full result that the attributes ask for on one axis. */
typedef struct {
    Size start, count;
} Crop;

static Crop output_crop(const Call *c, const Window *w, int axis, Size size)
{
    AutoPad mode = read_auto_pad(c);
    IntList asked = attr_ints(c, "output_shape");
    Size full =
        size_offset(size_scale(size_offset(size, -1), w->stride[axis]), window_span(w, axis));
    Crop crop = {.start = fixed_size(w->before[axis])};

    full = size_offset(full, attr_entry(c, "output_padding", w->rank, axis, 0));
    if (asked.count && asked.count != w->rank + 2)
        check_count(c, "output_shape", asked.count, w->rank);

    bool is_same = mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER;
    if (asked.count)
        crop.count = fixed_size(asked.at[asked.count - w->rank + axis]);
    else
        crop.count = is_same ? size_lesser(size_scale(size, w->stride[axis]), full)
                             : size_offset(full, -w->before[axis] - w->after[axis]);
    checked_size(c, "the output's size", crop.count.max, 1);
    crop.count = nonnegative(c, "the output's size", crop.count);

    Size cut = size_subtract(full, crop.count);
    if (asked.count || is_same)
        crop.start = size_divide(
            size_offset(size_greater(cut, fixed_size(0)), mode != PAD_SAME_UPPER), fixed_size(2));
    if (is_same)
        check_pads_agree(c, w, axis, crop.start.max, cut.max - crop.start.max);
    return crop;
}

static Value *conv_transpose(Call *c)
{
    Builder *b = c->b;
    Value *x = image_input(c, 0), *w = input_of_rank(c, 1, x->shape.rank, x->shape.rank);
    int64_t groups = checked_size(c, "group", attr_int(c, "group", 1), 1);
    Window given = given_window(c, spatial_sizes(w)), plain = {.rank = given.rank};

    if (w->shape.dim[0] != x->shape.dim[1] || w->shape.dim[0] % groups)
        refuse(c, "weights of shape %s in %" PRId64 " groups do not fit an input of shape %s",
               shape_text(w->shape).chars, groups, shape_text(x->shape).chars);

    Value *phases = phase_weights(b, w, groups, &given, &plain);
    Value *y = interleave_phases(b, build_conv(b, x, phases, groups, &plain),
                                 groups * w->shape.dim[1], &given);
    for (int i = 0; i < given.rank; i++) {
        Crop crop = output_crop(c, &given, i, shape_size(&x->shape, 2 + i));

        y = window_of_sized(b, y, 2 + i, crop.start, crop.count, number(b, y, 0));
    }
    return with_channel_bias(c, y, 2);
}

/* From [outer, window, middle, places, inner] to [outer, middle, pixels, inner]. Pixel
 * stride * q + r is the sum over j of the element stride * j + r of the window at q - j. */
static Value *overlap_add(Builder *b, Value *x, const Window *window, int axis)
{
    enum { OUTER, MIDDLE, PLACE, PHASE, INNER, TAP, LOOPS };
    int64_t stride = window->stride[axis], taps = ceil_div(window_span(window, axis), stride);
    int64_t places = x->shape.dim[3], reach = places + taps - 1, step[MAX_RANK];
    Padding padding = {.between = {[1] = window->dilation[axis] - 1},
                       .after = {[1] = taps * stride - window_span(window, axis)}};

    x = build_pad(b, x, &padding, number(b, x, 0));
    shape_strides(x->shape, step);

    Shape shape = SHAPE(x->shape.dim[0], x->shape.dim[2], reach, stride, x->shape.dim[4], taps);
    Access diagonal = {.step = {step[0], step[2], step[3], step[1], 1, stride * step[1] - step[3]}};
    Value *place = subtract(b, build_along_axis(b, build_iota(b, I32, reach), PLACE, LOOPS),
                            build_along_axis(b, build_iota(b, I32, taps), TAP, LOOPS));
    Value *terms =
        masked(b, is_within(b, place, places), build_view(b, flattened(b, x), shape, &diagonal), 0);

    return build_reshape(
        b, sum_over(b, terms, 1U << TAP, false),
        SHAPE(shape.dim[OUTER], shape.dim[MIDDLE], reach * stride, shape.dim[INNER]));
}

/* Each column's elements are added to the pixels that a convolution would have read them from. */
static Value *col2im(Call *c)
{
    Builder *b = c->b;
    Value *x = input_of_rank(c, 0, 3, 3);
    Shape image = known_shape(c, 1), block = image, places = image;
    Window window =
        fitted_window(c, shape_joined(b, SHAPE(1, 1), image, 0, image.rank), known_ints(c, 2));

    checked_size(c, "the image's size", shape_count(image), 1);
    for (int i = 0; i < image.rank; i++) {
        block.dim[i] = window.size[i];
        places.dim[i] = window_places(c, &window, i, image.dim[i]);
    }

    Shape planes = SHAPE(x->shape.dim[0], x->shape.dim[1] / shape_count(block));
    Shape result = shape_joined(b, planes, image, 0, image.rank);
    input_of_shape(c, 0,
                   SHAPE(planes.dim[0], planes.dim[1] * shape_count(block), shape_count(places)));
    if (!shape_count(planes))
        return build_full(b, x->dtype, result, 0);
    for (int i = 0; i < image.rank; i++) {
        x = build_reshape(b, x,
                          SHAPE(shape_count(planes), block.dim[i],
                                shape_span(block, i + 1, block.rank) * shape_span(image, 0, i),
                                places.dim[i], shape_span(places, i + 1, places.rank)));
        x = window_of(b, overlap_add(b, x, &window, i), 2, window.before[i], image.dim[i],
                      number(b, x, 0));
    }
    return build_reshape(b, x, result);
}

static const Operator rows[] = {
    {"Col2Im", 18, "NKK", 1, col2im, .attributes = "dilations pads strides",
     .limits = WINDOW_LIMITS "; constant shapes"},
    {"Conv", 1, "FFf", 1, conv, .attributes = WINDOW_ATTRIBUTES " group", .limits = WINDOW_LIMITS},
    {"ConvTranspose", 1, "FFf", 1, conv_transpose,
     .attributes = WINDOW_ATTRIBUTES " group output_padding output_shape", .limits = WINDOW_LIMITS},
};

const OperatorTable convolution_operators =
    OPEN_OPERATOR_TABLE("Convolutions", ONNX_DOMAIN, rows, "Conv ConvTranspose");
