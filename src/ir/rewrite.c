#include "ir/rewrite.h"

#include <assert.h>

Rewriter rewrite_begin(const Graph *in)
{
    Rewriter rw = {in, {graph_new(), NULL}, NEW_ARRAY(Value *, in->values.count)};

    for (int i = 0; i < in->inputs.count; i++) {
        const Value *v = in->inputs.at[i].value;

        rw.image[v->id] =
            build_input(rewrite_at(&rw, v), in->inputs.at[i].name, v->dtype, v->shape);
    }
    return rw;
}

Builder *rewrite_at(Rewriter *rw, const Value *v)
{
    rw->b.origin = v->origin;
    return &rw->b;
}

Value *rewritten(const Rewriter *rw, const Value *v)
{
    assert(graph_value(rw->in, v->id) == v && rw->image[v->id]);
    return rw->image[v->id];
}

void rewrite_replace(Rewriter *rw, const Value *v, Value *image)
{
    assert(!image || !is_open(v) || shape_equal(v->shape, image->shape));
    rw->image[v->id] = image;
}

Value *rewrite_copy(Rewriter *rw, const Value *v)
{
    if (v->prim == PRIM_INPUT)
        return rewritten(rw, v);

    Value **args = ARENA_ARRAY(&rw->b.graph->arena, Value *, v->arg_count);
    int64_t allowance = rw->b.graph->fold_allowance;
    bool left_unfolded = true;

    for (int i = 0; i < v->arg_count; i++) {
        args[i] = rewritten(rw, v->arg[i]);
        left_unfolded &= is_const(v->arg[i]);
    }
    if (left_unfolded)
        rw->b.graph->fold_allowance = 0;
    rw->image[v->id] = build_like(rewrite_at(rw, v), v, args);
    rw->b.graph->fold_allowance = allowance;
    return rw->image[v->id];
}

Graph *rewrite_end(Rewriter *rw)
{
    Graph *out = rw->b.graph;

    if (out->outputs.count == 0) {
        for (int i = 0; i < rw->in->outputs.count; i++)
            graph_add_output(out, rw->in->outputs.at[i].name,
                             rewritten(rw, rw->in->outputs.at[i].value));
        graph_copy_states(out, rw->in);
        graph_copy_port_details(out, rw->in);
    }
    deallocate(rw->image);
    rw->image = NULL;
    graph_prune(out);
    return out;
}

void graph_prune(Graph *graph)
{
    bool *needed = NEW_ARRAY(bool, graph->values.count);
    int kept = 0;

    for (int i = 0; i < graph->outputs.count; i++)
        needed[graph->outputs.at[i].value->id] = true;
    FOR_EACH_VALUE_REVERSED (v, graph) {
        needed[v->id] |= v->prim == PRIM_MEASURE;
        for (int i = 0; needed[v->id] && i < v->arg_count; i++)
            needed[v->arg[i]->id] = true;
    }
    for (int id = 0; id < graph->values.count; id++) {
        Value *v = graph->values.at[id];

        if (needed[id] || v->prim == PRIM_INPUT) {
            v->id = kept;
            graph->values.at[kept++] = v;
        } else {
            value_release(v);
        }
    }
    graph->values.count = kept;
    deallocate(needed);
}

Graph *rewrite_values(const Graph *graph, Value *(*rule)(Rewriter *rw, const Value *v))
{
    Rewriter rw = rewrite_begin(graph);

    FOR_EACH_VALUE (v, graph) {
        Value *image = rule(&rw, v);

        if (image)
            rewrite_replace(&rw, v, image);
        else
            rewrite_copy(&rw, v);
    }
    return rewrite_end(&rw);
}

Graph *graph_copy(const Graph *graph)
{
    Rewriter rw = rewrite_begin(graph);

    FOR_EACH_VALUE (v, graph)
        rewrite_copy(&rw, v);
    return rewrite_end(&rw);
}

void build_inline(Builder *b, const Graph *graph, Value *const *inputs, Value **outputs)
{
    Rewriter rw = {graph, *b, NEW_ARRAY(Value *, graph->values.count)};

    for (int i = 0; i < graph->inputs.count; i++)
        rewrite_replace(&rw, graph->inputs.at[i].value, inputs[i]);
    FOR_EACH_VALUE (v, graph)
        rewrite_copy(&rw, v);
    for (int i = 0; i < graph->outputs.count; i++)
        outputs[i] = rewritten(&rw, graph->outputs.at[i].value);
    deallocate(rw.image);
}
