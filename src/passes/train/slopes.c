#include "passes/train/slopes.h"

#include "analysis/epilogue.h"
#include "ir/formula.h"
#include "ir/rewrite.h"
#include "passes/train/derive.h"

static bool keeps_elements(const Value *v, const Value *sum)
{
    return (v->prim == PRIM_MAP || v->prim == PRIM_RESHAPE) &&
           shape_count(v->shape) == shape_count(sum->shape);
}

/* The last elementwise function of `sum` through which alone it reaches the rest of the graph; or
 * NULL if that is linear. Other values may join on the way, as in a residual sum. */
static const Value *activation_of(const Graph *graph, const int *uses, const Value *sum)
{
    bool *follows = NEW_ARRAY(bool, graph->values.count), bends = false;
    const Value *last = NULL;
    int open_uses = uses[sum->id];

    follows[sum->id] = true;
    for (int id = sum->id + 1; id < graph->values.count && open_uses; id++) {
        const Value *v = graph_value(graph, id);
        int operands = 0;

        for (int i = 0; i < v->arg_count; i++)
            operands += follows[v->arg[i]->id];
        if (!operands)
            continue;
        if (!keeps_elements(v, sum))
            break;
        follows[id] = true;
        bends |= v->prim == PRIM_MAP && v->op != OP_ADD && v->op != OP_SUB &&
                 !(variable_operand(v) >= 0 && is_affine_in(v, variable_operand(v)));
        open_uses -= operands;
        last = !open_uses && bends && v->dtype == F32 ? v : last;
        open_uses += uses[id];
    }
    deallocate(follows);
    return last;
}

static Value *build_slope(Builder *b, Value *sum, Value *activation)
{
    Value *slope;

    build_gradients(b, activation, &sum, 1, &slope);
    return build_cast(
        b, times(b, build_with_number(b, OP_MIN, multiply(b, slope, slope), 1), FULL_SLOPE), U8);
}

SlopedGraph graph_with_slopes(const Graph *graph, const Layer *layers, int count)
{
    Rewriter rw = rewrite_begin(graph);
    Graph *copy = rw.b.graph;
    SlopedGraph result = {copy, ARENA_ARRAY(&copy->arena, Value *, count),
                          ARENA_ARRAY(&copy->arena, Value *, count)};
    const Value **activations = NEW_ARRAY(const Value *, count);
    int *uses = graph_use_counts(graph);

    for (int i = 0; i < count; i++)
        if (!is_embedding(&layers[i]) && layers[i].contract->dtype == F32)
            activations[i] = activation_of(graph, uses, layers[i].contract);
    FOR_EACH_VALUE (v, graph) {
        Value *image = rewrite_copy(&rw, v);

        for (int i = 0; i < count; i++)
            if (activations[i] == v)
                result.slopes[i] = build_slope(&rw.b, rewritten(&rw, layers[i].contract), image);
    }
    for (int i = 0; i < count; i++) {
        result.inputs[i] = rewritten(&rw, layers[i].input);
        graph_add_output(copy, "input", result.inputs[i]);
        if (result.slopes[i] && is_const(result.slopes[i]))
            result.slopes[i] = NULL;
        if (result.slopes[i])
            graph_add_output(copy, "slope", result.slopes[i]);
    }
    rewrite_end(&rw);
    deallocate(activations);
    deallocate(uses);
    return result;
}
