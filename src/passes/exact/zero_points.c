/* Dynamic quantization finds a zero point at run time. Bytes less that zero point need 9 bits,
 * which no dot product takes. So the sum of (x - zero) w becomes the sum of x w, less zero times
 * the sum of w. Integers wrap, so that is exact. */
#include "analysis/loop_roles.h"
#include "ir/formula.h"
#include "ir/rewrite.h"
#include "passes/exact/passes.h"

/* The byte that v widens, or NULL. */
static Value *widened_byte(const Value *v)
{
    while (is_rearrangement(v) && shape_count(v->shape) == 1)
        v = v->arg[0];
    return is_map(v, OP_CAST) && dtype_kind(v->dtype) == KIND_SIGNED && dtype_size(v->dtype) > 1 &&
                   (v->arg[0]->dtype == U8 || v->arg[0]->dtype == I8)
               ? v->arg[0]
               : NULL;
}

static Value *move_zero_point(Rewriter *rw, const Value *v)
{
    if (v->prim != PRIM_CONTRACT || v->dtype != I32 || !is_const(v->arg[1]) ||
        !is_map(v->arg[0], OP_SUB))
        return NULL;

    const Value *x = v->arg[0]->arg[0], *zero = v->arg[0]->arg[1];
    if (is_const(zero) || shape_count(zero->shape) != 1 || shape_count(x->shape) <= 1 ||
        !widened_byte(x) || !widened_byte(zero))
        return NULL;

    Builder *b = rewrite_at(rw, v);
    Value *w = rewritten(rw, v->arg[1]);
    Nest of_weights = {v->nest->reduced, {v->nest->access[1]}};
    Value *sums =
        build_reduce(b, REDUCE_SUM, build_cast(b, w, I32), channel_shape(v, 1), &of_weights);
    Value *offset = build_cast(b, build_reshape(b, rewritten(rw, zero), SCALAR_SHAPE), I32);

    return subtract(b, build_contract(b, rewritten(rw, widened_byte(x)), w, I32, v->shape, v->nest),
                    multiply(b, offset, sums));
}

Graph *move_zero_points(const Graph *graph)
{
    return rewrite_values(graph, move_zero_point);
}
