#include "ir/rewrite.h"
#include "passes/exact/passes.h"

static Value *read_through_views(Builder *b, const Value *v)
{
    Value direct = *v, *args[2];
    Nest nest = *v->nest;

    for (int i = 0; i < v->arg_count; i++) {
        args[i] = v->arg[i];
        if (args[i]->prim == PRIM_VIEW) {
            nest.access[i] = access_through_view(args[i], &nest.access[i], loop_count(v));
            args[i] = args[i]->arg[0];
        }
    }
    direct.nest = &nest;
    return build_like(b, &direct, args);
}

Graph *fold_views(const Graph *graph)
{
    Rewriter rw = rewrite_begin(graph);

    FOR_EACH_VALUE (v, graph) {
        Value *copy = rewrite_copy(&rw, v);

        if (copy->prim == v->prim && (v->prim == PRIM_REDUCE || v->prim == PRIM_CONTRACT))
            rewrite_replace(&rw, v, read_through_views(&rw.b, copy));
    }
    return rewrite_end(&rw);
}
