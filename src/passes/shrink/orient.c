#include "passes/shrink/orient.h"

#include "analysis/layer.h"
#include "analysis/loop_roles.h"
#include "ir/formula.h"
#include "ir/rewrite.h"

/* The result's only axis that the weights walk, or -1 if v is no product to turn. */
static int output_axis(Value *v)
{
    int axis = -1;
    Layer layer;

    if (v->prim != PRIM_CONTRACT || v->dtype != F32 || weights_side(v) == NO_WEIGHTS ||
        v->nest->reduced.rank != 1 || match_layer(v, &layer))
        return -1;
    for (int l = 0; l < v->shape.rank; l++) {
        LoopRole role = loop_role(v, weights_side(v), l);

        if (role == LOOP_BATCH || (role == LOOP_COLUMN && axis >= 0))
            return -1;
        axis = role == LOOP_COLUMN ? l : axis;
    }
    return axis;
}

/* An argument, with an axis for each of these loops. */
static Value *build_operand(Rewriter *rw, const Value *v, int arg, const int *loops, int count)
{
    const Access *given = &v->nest->access[arg];
    Access access = *given;
    Shape shape = {.rank = count};

    for (int l = 0; l < loop_count(v); l++)
        access_set(&access, l, 0, 0);
    for (int i = 0; i < count; i++) {
        access_set(&access, i, given->axis[loops[i]], given->step[loops[i]]);
        shape.dim[i] = loop_extent(v, loops[i]);
    }
    return build_view(&rw->b, rewritten(rw, v->arg[arg]), shape, &access);
}

static Value *build_turned(Rewriter *rw, const Value *v, int axis)
{
    Builder *b = rewrite_at(rw, v);
    int rank = v->shape.rank, side = weights_side(v), loops[MAX_LOOPS];

    for (int l = 0; l < rank; l++)
        loops[l] = l + (l >= axis);

    Value *input = build_operand(rw, v, !side, loops, rank);
    Value *weights = build_operand(rw, v, side, (int[]){rank, axis}, 2);

    return move_axis(b, build_matmul(b, input, weights), rank - 1, axis);
}

Graph *put_weights_last(const Graph *graph, Requests requests)
{
    Rewriter rw = rewrite_begin(graph);

    FOR_EACH_VALUE (v, graph) {
        int axis = output_axis(v);

        if (axis >= 0 && is_requested(requests, v))
            rewrite_replace(&rw, v, build_turned(&rw, v, axis));
        else
            rewrite_copy(&rw, v);
    }
    return rewrite_end(&rw);
}
