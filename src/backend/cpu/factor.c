/* Narrow kernels take whole zero points, and a scale for each output or for each group of its
 * inputs. Weights that were quantized in another way become such weights here. What does not fit
 * goes into a factor of the input, or into a second, small product. */
#include "backend/cpu/plan.h"

#include "analysis/loop_roles.h"
#include "backend/cpu/narrow.h"
#include "ir/formula.h"
#include "ir/rewrite.h"

enum {
    /* Smaller weights would save less than the extra code takes. */
    MIN_WEIGHT_BYTES = 4096,
    /* With fewer, the scales and zero points take the room that the codes save. */
    MIN_WEIGHTS_PER_SCALE = 8
};

/* A contraction with constant weights. */
typedef struct {
    Value *x;
    const Tensor *w;
    Shape shape;
    Nest nest; /* reads x, then w */
} WeightedSum;

static Value *build_product(Builder *b, const WeightedSum *p, Tensor *w)
{
    return build_contract(b, p->x, build_const(b, w), F32, p->shape, &p->nest);
}

static Size size_of_loop(const WeightedSum *p, int loop)
{
    return loop < p->shape.rank ? shape_size(&p->shape, loop)
                                : shape_size(&p->nest.reduced, loop - p->shape.rank);
}

static int all_loops(const WeightedSum *p)
{
    return p->shape.rank + p->nest.reduced.rank;
}

/* Whether the loop has a whole axis of an operand to itself. */
static bool owns_axis(const WeightedSum *p, int loop, int side)
{
    const Access *access = &p->nest.access[side];
    const Shape *shape = side ? &p->w->shape : &p->x->shape;
    int axis = access->axis[loop];

    for (int other = 0; other < all_loops(p); other++)
        if (other != loop && access->step[other] && access->axis[other] == axis)
            return false;
    return access->step[loop] == 1 && !shape->open[axis] &&
           size_is(size_of_loop(p, loop), shape->dim[axis]);
}

/* The longest reduced loop over the channels of both operands, or NO_AXIS. */
static int channel_loop(const WeightedSum *p)
{
    int best = NO_AXIS;

    for (int loop = p->shape.rank; loop < all_loops(p); loop++)
        if (owns_axis(p, loop, 0) && owns_axis(p, loop, 1) &&
            (best == NO_AXIS || size_of_loop(p, loop).max >= size_of_loop(p, best).max))
            best = loop;
    return best;
}

/* Leaves a padding with zeros where the layer finds it. */
static Value *scaled_input(Builder *b, Value *x, Value *factors)
{
    double fill;
    bool passes = x->prim == PRIM_PAD && is_uniform(x->arg[1], &fill) && fill == 0;

    for (int axis = 0; passes && axis < x->shape.rank; axis++)
        passes = factors->shape.dim[axis] == 1 || !pads_axis(x->padding, axis);
    return passes ? build_pad(b, multiply(b, x->arg[0], factors), x->padding, x->arg[1])
                  : multiply(b, x, factors);
}

static Tensor *as_floats(Shape shape, const int8_t *numbers)
{
    Tensor *floats = tensor_new(F32, shape);

    for (int64_t i = tensor_count(floats); i-- > 0;)
        ((float *)floats->data)[i] = numbers[i];
    return floats;
}

/* The sums of the inputs that meet each output, with size 1 on the axes where all are alike. */
static Value *input_sums(Builder *b, WeightedSum p)
{
    for (int axis = 0; axis < p.shape.rank; axis++)
        if (!p.nest.access[0].step[axis])
            shape_set(&p.shape, axis, fixed_size(1));
    return build_reduce(b, REDUCE_SUM, p.x, p.shape, &p.nest);
}

/* x . ((c - z) s) is (x s) . c - (x s) . z, if the scales vary only along axes that x has too. */
static Value *with_scaled_input(Builder *b, WeightedSum p)
{
    ScaleSharing sharing = {axis_range(0, p.w->shape.rank), NO_AXIS};
    Shape shape = p.x->shape;
    Access access = {0};

    for (int axis = 0; axis < shape.rank; axis++)
        shape_set(&shape, axis, fixed_size(1));
    for (int loop = 0; loop < all_loops(&p); loop++) {
        int of_x = p.nest.access[0].axis[loop], of_w = p.nest.access[1].axis[loop];

        if (owns_axis(&p, loop, 0) && owns_axis(&p, loop, 1)) {
            sharing.axes &= ~(1U << of_w);
            shape.dim[of_x] = p.x->shape.dim[of_x];
            access_set(&access, of_x, of_w, 1);
        }
    }
    if (shape_count(shape) * MIN_WEIGHTS_PER_SCALE > tensor_count(p.w))
        return NULL;

    Arena arena = {0};
    const Codes *codes = find_codes(&arena, p.w, sharing);
    Value *y = NULL;

    if (codes) {
        Value *scales = build_const(b, tensor_from_bytes(F32, codes->scale_shape, codes->scales));

        p.x = scaled_input(b, p.x, build_view(b, scales, shape, &access));
        y = build_product(b, &p, as_floats(codes->shape, codes->codes));
    }
    if (codes && codes->zero_points) {
        Value *zeros = build_const(b, as_floats(codes->scale_shape, codes->zero_points));

        p.x = scaled_input(b, p.x, build_view(b, zeros, shape, &access));
        y = subtract(b, y, input_sums(b, p));
    }
    arena_free(&arena);
    return y;
}

/* A dense layer with scales for blocks of outputs is one with scales for its inputs in each block.
 * Each block scales its own copy of x, so those must take less room than the weights save. */
static Value *with_scaled_blocks(Builder *b, WeightedSum p)
{
    int last = p.shape.rank - 1, depth = last + 1;

    if (last < 0 || p.w->shape.rank != 2 || p.nest.reduced.rank != 1 || p.shape.rank == MAX_RANK ||
        p.x->shape.rank == MAX_RANK || !owns_axis(&p, last, 1) || p.nest.access[0].step[last])
        return NULL;

    int axis = p.nest.access[1].axis[last];
    int64_t block = sampled_group(p.w, (ScaleSharing){1U << axis, axis});
    int64_t blocks = block > 0 ? p.shape.dim[last] / block : 0;

    if (!blocks || p.shape.dim[last] % block ||
        2 * blocks * shape_count(p.x->shape) > tensor_count(p.w))
        return NULL;

    /* The blocks are a new first axis of x, and the last but one of the result. */
    Tensor w = *p.w;
    WeightedSum split = {build_broadcast(b, p.x, shape_with_axis(b, p.x->shape, 0, blocks)),
                         &w,
                         shape_spliced(b, p.shape, last, 1, SHAPE(blocks, block)),
                         {.reduced = p.nest.reduced}};
    Access *of_x = &split.nest.access[0], *of_w = &split.nest.access[1];

    w.shape = shape_spliced(b, w.shape, axis, 1, SHAPE(blocks, block));
    for (int i = 0; i < p.x->shape.rank; i++)
        of_x->start[i + 1] = p.nest.access[0].start[i];
    for (int loop = 0; loop <= depth; loop++)
        access_set(of_x, loop + (loop == depth), p.nest.access[0].axis[loop] + 1,
                   p.nest.access[0].step[loop]);
    access_set(of_x, last, 0, 1);
    access_set(of_w, last, axis, 1);
    access_set(of_w, last + 1, axis + 1, 1);
    access_set(of_w, depth + 1, axis ? 0 : 2, 1);

    Value *y = with_scaled_input(b, split);
    return y ? build_reshape(b, y, p.shape) : NULL;
}

/* x . (m + o) is x . m, plus each group's offset times the sum of its inputs. */
static Value *with_separate_offsets(Builder *b, WeightedSum p, int loop)
{
    int of_x = p.nest.access[0].axis[loop], of_w = p.nest.access[1].axis[loop];
    int64_t channels = p.w->shape.dim[of_w];

    if (channels < MIN_WEIGHTS_PER_SCALE || p.x->shape.rank == MAX_RANK)
        return NULL;

    OffsetWeights split = split_offsets(p.w, (ScaleSharing){1U << of_w, of_w});
    if (!split.multiples)
        return NULL;

    Value *y = build_product(b, &p, split.multiples);
    int64_t groups = split.offsets->shape.dim[of_w], group = split.group ? split.group : channels;
    Value *x = window_of(b, p.x, of_x, 0, groups * group, number(b, p.x, 0));

    x = build_reshape(b, x, shape_spliced(b, x->shape, of_x, 1, SHAPE(groups, group)));
    p.x = sum_over(b, x, 1U << (of_x + 1), false);
    p.nest.reduced.dim[loop - p.shape.rank] = groups;
    return add(b, y, build_product(b, &p, split.offsets));
}

/* NULL if v is best as it is. */
static Value *factored(Rewriter *rw, const Value *v)
{
    int side = v->prim == PRIM_CONTRACT && v->dtype == F32 ? weights_side(v) : NO_WEIGHTS;

    if (side == NO_WEIGHTS || tensor_bytes(v->arg[side]->tensor) < MIN_WEIGHT_BYTES)
        return NULL;

    WeightedSum p = {rewritten(rw, v->arg[1 - side]),
                     v->arg[side]->tensor,
                     v->shape,
                     {v->nest->reduced, {v->nest->access[1 - side], v->nest->access[side]}}};
    int loop = channel_loop(&p);
    ScaleSharing sharing;

    if (loop == NO_AXIS || !sharing_of_sums(v, side, loop, &sharing) ||
        sampled_group(p.w, sharing) != NO_CODES)
        return NULL;

    Builder *b = rewrite_at(rw, v);
    Value *y = with_scaled_input(b, p);

    if (!y)
        y = with_scaled_blocks(b, p);
    return y ? y : with_separate_offsets(b, p, loop);
}

Graph *factor_weights(const Graph *graph)
{
    return rewrite_values(graph, factored);
}
