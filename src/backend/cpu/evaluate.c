#include "backend/cpu/evaluate.h"

#include "backend/cpu/elementary.h"
#include "backend/cpu/fixed_point.h"
#include "backend/cpu/math.h"
#include "backend/cpu/sizes.h"
#include "backend/cpu/tables.h"
#include "ir/compose.h"
#include "support/integer.h"

#include <assert.h>

enum { MAX_UNROLLED_STEPS = 16 };

/* The values that maps lead to share one position, and so can share results. */
typedef struct {
    Kernel *k;
    const Position *position;
    int64_t id;
} Frame;

static Node *evaluate_in(const Frame *f, const Value *v);

static Frame new_frame(Kernel *k, const Position *position)
{
    return (Frame){k, position, ++k->lowering->frame_count};
}

Node *evaluate(Kernel *k, const Value *v, const Position *position)
{
    Frame f = new_frame(k, position);

    return evaluate_in(&f, v);
}

Node *literal(Kernel *k, DType dtype, Scalar value)
{
    if (dtype == F16)
        value = (Scalar){.i = half_from_double(value.f)};
    return code_const(k->lb, (Type){held_dtype(dtype), 1}, value);
}

Node *apply(Kernel *k, ScalarOp op, DType dtype, Node *const *args)
{
    int arity = scalar_op_info(op)->arity, lanes = 1;
    bool widened = dtype == F16 && op != OP_SELECT;
    Node *operands[3] = {0};

    for (int i = 0; i < arity; i++)
        lanes = (int)max_i64(lanes, args[i]->type.lanes);
    for (int i = 0; i < arity; i++) {
        operands[i] = widened ? code_convert(k->lb, k->target, args[i], F16, F32) : args[i];
        operands[i] = code_repeat(k->lb, operands[i], lanes);
    }
    Node *result = code_math(k->lb, k->target, op, operands);
    return widened && !scalar_op_compares(op) ? code_convert(k->lb, k->target, result, F32, F16)
                                              : result;
}

Index checked_index(Kernel *k, Node *scalar, Size size)
{
    LoopBuilder *lb = k->lb;
    /* As unsigned, a negative index is too large. */
    Node *index = code_cast(lb, code_cast(lb, scalar, I64), U64);

    code_if(lb, code_binary(lb, OP_LE,
                            size.open ? code_cast(lb, kernel_size(k, size), U64)
                                      : code_number(lb, index->type, (double)size.max),
                            index));
    code_fail(lb);
    code_close(lb);
    return code_atom(lb, code_cast(lb, scalar, I32), 0, max_i64(size.max - 1, 0));
}

static Tensor *with_axis_last(Tensor *tensor, int inner)
{
    Builder b = {.graph = graph_new()};
    int order[MAX_RANK];

    for (int axis = 0; axis < tensor->shape.rank; axis++)
        order[axis] = axis == tensor->shape.rank - 1 ? inner : axis + (axis >= inner);

    Tensor *moved =
        tensor_retain(build_transpose(&b, build_const(&b, tensor_retain(tensor)), order)->tensor);
    graph_free(b.graph);
    return moved;
}

const Storage *storage_of(Lowering *l, const Value *v, int inner)
{
    ValuePlan *p = &l->plan.of[v->id];

    if (!is_const(v))
        return p->storage;

    Format format = row_major_format(v);
    bool moved = inner >= 0 && inner < format.inner && v->shape.dim[inner] > 1;
    if (moved)
        format.inner = inner;
    if (!p->storage || (inner >= 0 && p->storage->inner != format.inner)) {
        Tensor *data = moved ? with_axis_last(v->tensor, inner) : tensor_retain(v->tensor);

        p->storage = storage_new(&l->plan.arena, v, &format, constant_region(l, "constant", data));
    }
    return p->storage;
}

static bool is_loaded(const Kernel *k, const Value *v)
{
    return is_const(v) || (v != k->root && k->lowering->plan.of[v->id].stored);
}

static Node *load(Kernel *k, const Value *v, const Position *position)
{
    if (is_const(v) && tensor_count(v->tensor) == 1)
        return literal(k, v->dtype, tensor_get(v->tensor, 0));

    int inner = position->lanes > 1 ? position->axis : -1;
    return load_elements(k, storage_of(k->lowering, v, inner), position);
}

static Node *evaluate_by_lane(Kernel *k, const Value *v, const Position *position)
{
    Node *lanes[MAX_LANES];

    for (int lane = 0; lane < position->lanes; lane++) {
        Position one = lane_of(position, lane);

        lanes[lane] = evaluate(k, v, &one);
    }
    return code_join(k->lb, lanes, position->lanes);
}

/* Whether v is x less a maximum over whole axes of x, as in a softmax. */
static bool is_below_maximum(const Value *v)
{
    if (!is_map(v, OP_SUB))
        return false;

    const Value *x = v->arg[0], *top = v->arg[1];
    if (top->prim != PRIM_REDUCE || top->reduction != REDUCE_MAX || top->arg[0] != x)
        return false;
    for (int loop = 0; loop < loop_count(top); loop++) {
        int axis = top->nest->access->axis[loop];

        if (loop_extent(top, loop) > 1 &&
            (loop_extent(top, loop) != x->shape.dim[axis] || top->nest->access->step[loop] != 1 ||
             (loop < top->shape.rank && axis != loop)))
            return false;
    }
    return shape_count(top->shape) * shape_count(top->nest->reduced) == shape_count(x->shape);
}

static Node *evaluate_map(const Frame *f, const Value *v)
{
    Kernel *k = f->k;
    DType operands = v->arg[v->arg_count - 1]->dtype;
    Node *args[3] = {0};

    for (int i = 0; i < v->arg_count; i++)
        args[i] = evaluate_in(f, v->arg[i]);
    if (v->op == OP_CAST)
        return code_convert(k->lb, k->target, args[0], operands, v->dtype);
    if (v->op == OP_BITCAST)
        return code_bitcast(k->lb, args[0], held_dtype(v->dtype));
    if (v->op == OP_EXP && operands == F32 && is_below_maximum(v->arg[0]))
        return code_exp_of_nonpositive(k->lb, args[0]);

    Node *cheaper = code_bounded_operation(k, v, args);
    return cheaper ? cheaper : apply(k, v->op, operands, args);
}

static Node *reaches_step(const Frame *f, const Value *threshold, Node *x, Index step)
{
    const Value *steps = threshold->arg[1];
    Position p = *f->position;

    p.lanes = lanes_vary(threshold->shape, &p) ? p.lanes : 1;
    p.at[threshold->shape.rank] = step;

    Node *bound = evaluate(f->k, steps, &p);
    /* Sums that a kernel has worked out in 16 bits take half as many vectors to compare. */
    if (x->kind == NODE_OP && x->op == OP_CAST && x->type.dtype == I32 &&
        x->arg[0]->type.dtype == I16 &&
        levels_within(f->k->lowering->plan.levels[steps->id], INT16_MIN, INT16_MAX))
        return apply(f->k, OP_LE, I16, (Node *[]){code_cast(f->k->lb, bound, I16), x->arg[0]});
    return apply(f->k, OP_LE, steps->dtype, (Node *[]){bound, x});
}

static Node *evaluate_threshold(const Frame *f, const Value *v)
{
    LoopBuilder *lb = f->k->lb;
    int64_t steps = v->arg[1]->shape.dim[v->shape.rank];
    Type type = {I32, lanes_vary(v->shape, f->position) ? f->position->lanes : 1};
    Node *x = evaluate_in(f, v->arg[0]), *count = code_accumulator(lb, type);

    FOR_EACH_STRIP (strip, lb, steps, steps <= MAX_UNROLLED_STEPS ? (int)steps : 1)
        for (int i = 0; i < strip.size; i++)
            code_update(lb, OP_ADD, count,
                        code_cast(lb, reaches_step(f, v, x, index_offset(strip.first, i)), I32));
    return code_get(lb, count);
}

/* False if the lanes do not stay on one axis of the argument. */
static bool undo_reshape(LoopBuilder *lb, const Value *v, const Position *p, Position *source)
{
    Shape shape = v->arg[0]->shape;
    int64_t outer_stride[MAX_RANK], stride[MAX_RANK];
    Index flat = index_const(0);

    shape_strides(v->shape, outer_stride);
    shape_strides(shape, stride);
    for (int axis = 0; axis < v->shape.rank; axis++)
        if (v->shape.dim[axis] > 1)
            flat = index_step(flat, p->at[axis], outer_stride[axis]);
    *source = (Position){.lanes = 1};
    for (int axis = 0; axis < shape.rank; axis++)
        source->at[axis] = code_mod(lb, code_div(lb, flat, stride[axis]), shape.dim[axis]);
    if (!lanes_vary(v->shape, p))
        return true;

    int64_t distance = p->step * outer_stride[p->axis];
    int axis = 0;
    while (axis < shape.rank - 1 && stride[axis] > distance)
        axis++;
    if (distance < 0 || distance % stride[axis] != 0)
        return false;
    source->axis = axis;
    source->lanes = p->lanes;
    source->step = distance / stride[axis];
    if (index_max(&source->at[axis]) + (p->lanes - 1) * source->step < shape.dim[axis])
        return true;

    Index along = code_div(lb, flat, stride[axis]);
    if (source->step != 1 || shape.dim[axis] % p->lanes != 0 || !is_multiple(&along, p->lanes))
        return false;
    along = code_mod(lb, code_div(lb, along, p->lanes), shape.dim[axis] / p->lanes);
    source->at[axis] = index_scale(along, p->lanes);
    return true;
}

static Node *evaluate_reshape(Kernel *k, const Value *v, const Position *position)
{
    Storage reshaped;
    Position source;

    if (is_loaded(k, v->arg[0]) &&
        storage_reshape(storage_of(k->lowering, v->arg[0], -1), v->shape, &reshaped))
        return load_elements(k, &reshaped, position);
    if (undo_reshape(k->lb, v, position, &source))
        return evaluate(k, v->arg[0], &source);
    return evaluate_by_lane(k, v, position);
}

static Node *evaluate_gather(Kernel *k, const Value *v, const Position *p)
{
    const Value *x = v->arg[0], *indices = v->arg[1];
    int first = v->axis, end = first + indices->shape.rank;
    Position chooser = {.lanes = 1}, source = *p;

    if (lanes_vary(v->shape, p) && p->axis >= first && p->axis < end)
        return evaluate_by_lane(k, v, p);
    for (int axis = first; axis < end; axis++)
        chooser.at[axis - first] = p->at[axis];
    source.at[first] =
        checked_index(k, evaluate(k, indices, &chooser), shape_size(&x->shape, first));
    if (x->shape.dim[first] == 0)
        return literal(k, v->dtype, (Scalar){0});
    for (int axis = end; axis < v->shape.rank; axis++)
        source.at[axis - end + first + 1] = p->at[axis];
    source.lanes = lanes_vary(v->shape, p) ? p->lanes : 1;
    source.axis = p->axis < end ? p->axis : p->axis - end + first + 1;
    return evaluate(k, x, &source);
}

static Node *compute(const Frame *f, const Value *v)
{
    const Position *p = f->position;

    if (f->k->lowering->plan.of[v->id].tied)
        return p->lanes > 1 ? evaluate_by_lane(f->k, v, p) : load_tied(f->k, v, p);
    if (is_loaded(f->k, v))
        return load(f->k, v, p);
    if (v == f->k->anchor)
        return f->k->anchor_result;
    if (v->prim == PRIM_SIZES)
        return code_cast(f->k->lb, kernel_size(f->k, v->sizes[0]), v->dtype);
    if (v->prim == PRIM_MAP)
        return evaluate_map(f, v);
    if (v->prim == PRIM_THRESHOLD)
        return evaluate_threshold(f, v);
    if (v->prim == PRIM_RESHAPE)
        return evaluate_reshape(f->k, v, p);
    if (v->prim == PRIM_GATHER)
        return evaluate_gather(f->k, v, p);

    assert(v->prim == PRIM_VIEW);
    Position source = follow_access(v->nest->access, p->at, v->shape.rank, p->axis, p->lanes);
    source.step *= p->step;
    return evaluate(f->k, v->arg[0], &source);
}

static Node *evaluate_in(const Frame *f, const Value *v)
{
    Memo *memo = &f->k->lowering->memos[v->id];

    if (memo->frame != f->id) {
        Node *node = compute(f, v);

        *memo = (Memo){f->id, node};
    }
    return memo->node;
}

static bool has_rising_steps(const Value *threshold)
{
    const Value *steps = threshold->arg[1];
    int64_t count = steps->shape.dim[threshold->shape.rank];

    if (!is_const(steps))
        return false;
    for (int64_t i = 1; count > 1 && i < tensor_count(steps->tensor); i++)
        if (i % count &&
            !(tensor_get_double(steps->tensor, i - 1) <= tensor_get_double(steps->tensor, i)))
            return false;
    return true;
}

static Node *at_least(const Frame *f, const Value *v, int64_t bound);

/* Tests the argument of a rising function instead of its result. NULL if v is no such thing. */
static Node *argument_at_least(const Frame *f, const Value *v, int64_t bound)
{
    const Levels *levels = f->k->lowering->plan.levels;
    const Value *x = v->arg[0];
    Levels in = levels[x->id], out = levels[v->id];
    double number = 0;

    if (v->prim == PRIM_THRESHOLD && has_rising_steps(v))
        return reaches_step(f, v, evaluate_in(f, x), index_const(bound - 1));
    if (v->prim != PRIM_MAP || !dtype_is_integer(x->dtype) || levels_count(in) > UINT8_MAX ||
        llabs(in.min) > INT32_MAX)
        return NULL;

    /* The bounds moving just as the numbers do shows that nothing wraps. */
    if (v->op == OP_CAST && in.min == out.min && in.max == out.max)
        return at_least(f, x, bound);
    if (v->arg_count != 2 || !is_uniform(v->arg[1], &number) || number < INT16_MIN ||
        number > INT16_MAX)
        return NULL;

    int64_t n = v->op == OP_SUB ? -(int64_t)number : (int64_t)number;
    if ((v->op == OP_ADD || v->op == OP_SUB) && in.min + n == out.min && in.max + n == out.max)
        return at_least(f, x, bound - n);
    if (v->op == OP_MUL && n > 0 && in.min * n == out.min && in.max * n == out.max)
        return at_least(f, x, ceil_div(bound, n));
    return NULL;
}

/* v >= bound, for an integer of few levels, without forming the integer where that is possible. */
static Node *at_least(const Frame *f, const Value *v, int64_t bound)
{
    Kernel *k = f->k;
    Levels levels = k->lowering->plan.levels[v->id];

    if (bound <= levels.min || bound > levels.max)
        return literal(k, BOOL, (Scalar){.i = bound <= levels.min});
    if (!is_loaded(k, v) && v != k->anchor) {
        Node *shortcut = argument_at_least(f, v, bound);

        if (shortcut)
            return shortcut;
    }
    return code_binary(k->lb, OP_LE, literal(k, v->dtype, (Scalar){.i = bound}), evaluate_in(f, v));
}

void evaluate_into(Kernel *k, const Value *v, const Position *position, const Storage *to)
{
    Frame f = new_frame(k, position);
    Levels levels = to->encoding.levels;

    if (!to->encoding.planes)
        store_elements(k, to, position, evaluate_in(&f, v));
    for (int plane = 0; plane < to->encoding.planes; plane++)
        store_plane(k, to, position, plane,
                    at_least(&f, v, levels.min + (plane + 1) * levels.step));
}

void apply_epilogue(Kernel *k, const Position *position, Node *result)
{
    k->anchor_result = result;
    evaluate_into(k, k->root, position, k->to);
}
