/* Decides where Winograd's method is possible, and pays. */
#include "backend/cpu/winograd.h"

#include "backend/cpu/pack.h"
#include "backend/cpu/toom_cook.h"
#include "support/integer.h"

#include <math.h>

/* In the cycles of contraction.c. Weights this large come from main memory. */
#define CYCLES_PER_PRODUCT 0.55
#define CYCLES_PER_WEIGHT_BYTE (1.0 / 10)
/* Networks are quantized to be small, so there a byte counts for more than its time. */
#define INTEGER_SIZE_PENALTY 3

int three_taps(const Contraction *p, int row_axis)
{
    int axis = row_axis == NO_AXIS ? 0 : p->x.access->axis[row_axis], sliding, tap;

    if (row_axis == NO_AXIS || !window_loops(p, axis, &sliding, &tap) || sliding != row_axis ||
        extent_or_one(p, tap) != FILTER_TAPS || p->x.access->step[sliding] != 1 ||
        p->x.access->step[tap] != 1)
        return NO_AXIS;
    return tap;
}

/* Such weights give exact sums of exact inputs, which the transforms would round. */
static bool weights_are_whole(const Tensor *weights)
{
    const float *w = weights->data;

    for (int64_t i = tensor_count(weights) - 1; i >= 0; i--)
        if (w[i] != rintf(w[i]))
            return false;
    return true;
}

static bool suits_floats(const Contraction *p)
{
    return has_depth(p, 1) && !p->w_is_signs && isfinite(p->x.fill.f) &&
           !weights_are_whole(p->w.value->tensor);
}

/* Transformed bytes need 16 bits. That costs nothing where they would be widened anyway. */
static bool suits_integers(const Contraction *p)
{
    Levels x = padded_levels(p);

    return p->arithmetic == &dot_arithmetic && p->method.x_encoding.dtype == I16 &&
           p->method.x_encoding.unit == 1 && p->method.weight_type.dtype == I8 &&
           extent_or_one(p, p->depth_loop) % p->method.depth == 0 && x.min >= -UINT8_MAX &&
           x.max <= UINT8_MAX;
}

static bool applies(const Contraction *p)
{
    const LowerOptions *options = p->options;

    if (options->no_winograd || options->prefer_small || !options->target->vector_bytes ||
        p->depth_loop == NO_AXIS || three_taps(p, p->row_axis[0]) == NO_AXIS ||
        three_taps(p, p->row_axis[1]) == NO_AXIS)
        return false;
    return p->rows * p->value->shape.dim[p->column_axis] == shape_count(p->value->shape) &&
           shape_count(p->value->nest->reduced) ==
               extent_or_one(p, p->depth_loop) * FILTER_TAPS * FILTER_TAPS &&
           (p->value->dtype == F32 ? suits_floats(p) : suits_integers(p));
}

/* Of the size of any sum of integers, from the weights of each column. */
static int64_t largest_sum(const Contraction *p)
{
    const Shape shape = p->w.value->shape;
    Levels x = padded_levels(p);
    int64_t across = access_stride(p->w.access, three_taps(p, p->row_axis[0]), shape);
    int64_t down = access_stride(p->w.access, three_taps(p, p->row_axis[1]), shape);
    int64_t channel_stride = access_stride(p->w.access, p->depth_loop, shape);
    int64_t channels = extent_or_one(p, p->depth_loop), largest = 0;

    for (int64_t column = 0; column < p->value->shape.dim[p->column_axis]; column++) {
        int64_t first =
            first_weight(p) + column * access_stride(p->w.access, p->column_axis, shape);
        int64_t low = 0, high = 0;

        for (int64_t i = 0; i < channels * FILTER_TAPS * FILTER_TAPS; i++) {
            int64_t row = i / FILTER_TAPS;
            int64_t w = tensor_get_int(p->w.value->tensor,
                                       first + row / FILTER_TAPS * channel_stride +
                                           row % FILTER_TAPS * down + i % FILTER_TAPS * across);

            low += min_i64(w * x.min, w * x.max);
            high += max_i64(w * x.min, w * x.max);
        }
        largest = max_i64(largest, max_i64(-low, high));
    }
    return largest;
}

Shape patch_grid(const Contraction *p, int outputs)
{
    Shape grid = p->value->shape;

    grid.dim[p->column_axis] = 1;
    for (int i = 0; i < 2; i++)
        grid.dim[p->row_axis[i]] = ceil_div(grid.dim[p->row_axis[i]], outputs);
    return grid;
}

/* For 1 output, of the direct convolution. */
static double estimated_cycles(const Contraction *p, int outputs)
{
    int64_t channels = extent_or_one(p, p->depth_loop), lanes = p->method.lanes;
    int64_t columns = p->value->shape.dim[p->column_axis], side = outputs + FILTER_TAPS - 1;
    double points = (double)(shape_count(patch_grid(p, outputs)) * side * side);
    int64_t steps = channels / p->method.depth;
    int weight_bytes = dtype_size(outputs > 1 ? p->method.x_encoding.dtype : p->w.value->dtype);
    double transformed = (double)(ceil_div(steps, lanes) + ceil_div(columns, lanes));

    return points * (double)(steps * ceil_div(columns, lanes)) * CYCLES_PER_PRODUCT +
           (outputs > 1 ? points * transformed * CYCLES_PER_TRANSFORMED_VECTOR : 0) +
           (double)(side * side * channels * columns * weight_bytes) * CYCLES_PER_WEIGHT_BYTE *
               (p->value->dtype == F32 ? 1 : INTEGER_SIZE_PENALTY);
}

void consider_winograd(Plan *plan, Contraction *p)
{
    if (!applies(p))
        return;

    /* A small gain is not worth larger weights and rounding errors. */
    double best = 0.85 * estimated_cycles(p, 1);
    int64_t largest = p->value->dtype == F32 ? 0 : largest_sum(p);
    for (int outputs = 2; outputs <= 4; outputs += 2) {
        ToomCook whole = toom_cook(outputs, true);

        if (estimated_cycles(p, outputs) < best && largest <= largest_exact_output(&whole)) {
            best = estimated_cycles(p, outputs);
            p->winograd = outputs;
        }
    }
    if (!p->winograd)
        return;

    /* The last patches reach beyond the image. */
    Padding *padding = ARENA_NEW(&plan->arena, Padding);
    if (p->x.padding)
        *padding = *p->x.padding;
    for (int i = 0; i < 2; i++) {
        int64_t size = p->value->shape.dim[p->row_axis[i]];

        padding->after[p->x.access->axis[p->row_axis[i]]] += round_up(size, p->winograd) - size;
    }
    p->x.padding = padding;
    p->x_format.inner = p->depth_axis;
}
