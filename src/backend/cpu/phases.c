/* A transposed convolution is a plain one whose columns take its phases in turn. Where the stride
 * does not divide the kernel, the later phases' first tap is zero. They get a shorter product. */
#include "backend/cpu/plan.h"

#include "analysis/weights.h"
#include "ir/compose.h"
#include "ir/walk.h"

/* In each period of columns, those from `longer` on have nothing at the first tap. */
typedef struct {
    int column_axis, tap_axis; /* of the weights */
    int64_t period, longer;
} Phases;

static bool has_first_tap(const Weights *weights, const Phases *phases, int64_t column)
{
    Shape shape = weights->tensor->shape;
    int64_t stride[MAX_RANK];
    Walk walk = {0};

    shape_strides(shape, stride);
    for (int axis = 0; axis < shape.rank; axis++)
        if (axis != phases->column_axis && axis != phases->tap_axis)
            walk.outer[walk.depth++] = (WalkLoop){shape.dim[axis], {stride[axis]}};
    walk.at[0] = column * stride[phases->column_axis];
    do {
        if (tensor_get_double(weights->tensor, walk.at[0]) != 0)
            return true;
    } while (walk_next(&walk));
    return false;
}

static bool find_period(const Weights *weights, Phases *phases)
{
    int64_t columns = weights->tensor->shape.dim[phases->column_axis];

    if (weights->tensor->shape.dim[phases->tap_axis] < 2 ||
        has_first_tap(weights, phases, columns - 1))
        return false;
    for (phases->longer = 0; has_first_tap(weights, phases, phases->longer);)
        phases->longer++;
    for (phases->period = phases->longer;
         phases->period < columns && !has_first_tap(weights, phases, phases->period);)
        phases->period++;
    /* A pruned layer may have such zeros once, but has no period. */
    if (!phases->longer || phases->period == columns || columns % phases->period)
        return false;
    for (int64_t column = phases->period; column < columns; column++)
        if (column % phases->period >= phases->longer && has_first_tap(weights, phases, column))
            return false;
    return true;
}

/* The longer phases or the shorter, with an axis of their own after the columns'. */
static Value *multiply_phases(Builder *b, const Weights *weights, const Phases *phases,
                              bool shorter)
{
    const Value *v = weights->contract;
    int axis = phases->column_axis, column = weights->loop[axis],
        tap = weights->loop[phases->tap_axis];
    int64_t periods = v->shape.dim[column] / phases->period;
    int64_t count = shorter ? phases->period - phases->longer : phases->longer;
    Value *w = build_const(b, tensor_retain(weights->tensor));
    Nest nest = weights->nest;
    Shape shape = v->shape;

    if (shorter) {
        nest.access[0].start[nest.access[0].axis[tap]] += nest.access[0].step[tap];
        w = build_slice(b, w, phases->tap_axis, 1, --nest.reduced.dim[tap - shape.rank], 1);
    }

    Shape kept = w->shape;
    kept.dim[axis] = shape.dim[column] = periods * count;
    w = build_reshape(b, w, shape_spliced(b, w->shape, axis, 1, SHAPE(periods, phases->period)));
    w = build_reshape(b, build_slice(b, w, axis + 1, shorter * phases->longer, count, 1), kept);

    Value *y = separate_phases(b, build_contract(b, weights->input, w, F32, shape, &nest));
    return build_reshape(b, y, shape_spliced(b, shape, column, 1, SHAPE(periods, count)));
}

Value *separate_phases(Builder *b, Value *v)
{
    Weights weights;

    if (v->prim != PRIM_CONTRACT || v->dtype != F32 || v->arg[0]->prim != PRIM_PAD || is_open(v) ||
        v->shape.rank + v->nest->reduced.rank >= MAX_RANK || !match_weights(v, &weights))
        return v;

    Phases phases = {.column_axis = -1};
    Value *joined = NULL;
    int rank = weights.tensor->shape.rank;

    for (int axis = 0; axis < rank; axis++)
        if (weights.loop[axis] < v->shape.rank && !weights.nest.access[0].step[weights.loop[axis]])
            phases.column_axis = axis;
    for (; phases.column_axis >= 0 && phases.tap_axis < rank && !joined; phases.tap_axis++) {
        if (weights.loop[phases.tap_axis] < v->shape.rank || !find_period(&weights, &phases))
            continue;

        Value *parts[2] = {multiply_phases(b, &weights, &phases, false)};
        parts[1] = multiply_phases(b, &weights, &phases, true);
        joined = build_concat(b, parts, COUNT_OF(parts), weights.loop[phases.column_axis] + 1);
    }
    tensor_release(weights.tensor);
    return joined ? build_reshape(b, joined, v->shape) : v;
}
