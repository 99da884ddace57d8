#include "backend/accel/tetris/unroll.h"

#include "ir/compose.h"
#include "ir/rewrite.h"

/* Every copy of a body becomes code of its own. */
enum { MAX_UNROLLED_VALUES = 50000 };

static bool holds_contraction(const Graph *graph)
{
    FOR_EACH_VALUE (v, graph)
        if (v->prim == PRIM_CONTRACT || (v->prim == PRIM_SCAN && holds_contraction(v->body)))
            return true;
    return false;
}

static Value *stack(Builder *b, Value **parts, int count)
{
    Shape shape = SHAPE(1);

    for (int axis = 0; axis < parts[0]->shape.rank; axis++)
        shape.dim[shape.rank++] = parts[0]->shape.dim[axis];
    for (int i = 0; i < count; i++)
        parts[i] = build_reshape(b, parts[i], shape);
    return build_concat(b, parts, count, 0);
}

/* Returns the scan's results, by position. */
static Value **write_out(Rewriter *rw, const Value *scan, const Graph *body, Arena *arena)
{
    Builder *b = rewrite_at(rw, scan);
    int trips = (int)scan->trips, count = body->outputs.count;
    Value **inputs = ARENA_ARRAY(arena, Value *, 1 + scan->arg_count);
    Value **results = ARENA_ARRAY(arena, Value *, count);
    Value **collected = ARENA_ARRAY(arena, Value *, count * trips);

    for (int i = 0; i < scan->arg_count; i++)
        inputs[1 + i] = rewritten(rw, scan->arg[i]);
    for (int trip = 0; trip < trips; trip++) {
        inputs[0] = build_scalar(b, I64, trip);
        build_inline(b, body, inputs, results);
        for (int i = 0; i < count; i++)
            *(i < scan->state_count ? &inputs[1 + i] : &collected[i * trips + trip]) = results[i];
    }
    for (int i = scan->state_count; i < count; i++)
        results[i] = stack(b, &collected[i * trips], trips);
    return results;
}

/* NULL if the scan stays. */
static Value **unroll(Rewriter *rw, const Value *scan, Arena *arena)
{
    if (scan->trips < 1 || !holds_contraction(scan->body))
        return NULL;

    Graph *body = unroll_recurrences(scan->body);
    int room = MAX_UNROLLED_VALUES - rw->b.graph->values.count;
    Value **results = NULL;

    if (scan->trips <= room / (body->values.count + body->outputs.count))
        results = write_out(rw, scan, body, arena);
    else
        warn(scan->origin, "this recurrence is too long to write out, so it runs on the host and "
                           "is left out of the costs; try a shorter sequence");
    graph_free(body);
    return results;
}

Graph *unroll_recurrences(const Graph *graph)
{
    Rewriter rw = rewrite_begin(graph);
    Arena arena = {0};
    Value ***results = ARENA_ARRAY(&arena, Value **, graph->values.count);

    FOR_EACH_VALUE (v, graph) {
        if (v->prim == PRIM_SCAN)
            results[v->id] = unroll(&rw, v, &arena);
        if (v->prim == PRIM_RESULT && results[v->arg[0]->id])
            rewrite_replace(&rw, v, results[v->arg[0]->id][v->position]);
        else if (!results[v->id])
            rewrite_copy(&rw, v);
    }
    arena_free(&arena);
    return rewrite_end(&rw);
}
