#include "passes/quantize/rescale.h"

#include "analysis/epilogue.h"
#include "ir/formula.h"
#include "ir/rewrite.h"

#include <math.h>

enum { CHANNEL_AXIS = 1 };

/* What a value does with the factors of its arguments. */
typedef enum {
    SCALING_BARRED,   /* it cannot have any */
    SCALING_ABSORBED, /* into a layer's weights */
    SCALING_SHARED,   /* it has the same */
    SCALING_PASSED,   /* those of one argument come through, and are then exchanged for its own */
    SCALING_UNDONE    /* they are taken off, and its own are put on the result */
} ScalingRule;

static bool ignores_scale(const Value *constant)
{
    double number;

    return is_uniform(constant, &number) && (number == 0 || isinf(number));
}

static bool is_gate(const Value *v, const Value *arg)
{
    return !is_const(arg) && !shape_equal(arg->shape, v->shape);
}

static ScalingRule map_scaling(const Value *v)
{
    int operand = variable_operand(v), gates = 0;

    for (int i = 0; i < v->arg_count; i++)
        gates += is_gate(v, v->arg[i]);
    if (gates)
        return v->op == OP_MUL && gates == 1 && !is_const(v->arg[0]) && !is_const(v->arg[1])
                   ? SCALING_PASSED
                   : SCALING_BARRED;
    if (v->op == OP_ADD || v->op == OP_SUB || (operand >= 0 && is_affine_in(v, operand)))
        return SCALING_SHARED;
    return operand >= 0 && (v->op == OP_MIN || v->op == OP_MAX) && ignores_scale(v->arg[!operand])
               ? SCALING_SHARED
               : SCALING_UNDONE;
}

/* A grouped convolution's sums have an axis for the groups. */
static bool joins_groups(const Rescaling *r, const Value *v)
{
    const Layer *layer = v->prim == PRIM_RESHAPE ? r->layers[v->arg[0]->id] : NULL;

    return layer && layer->window.rank && v->shape.rank == layer->input->shape.rank &&
           v->shape.dim[0] == layer->rows && v->shape.dim[CHANNEL_AXIS] == layer->outputs;
}

static bool keeps_channels(const Value *v)
{
    Shape from = v->arg[0]->shape, to = v->shape;

    return from.rank > CHANNEL_AXIS && to.rank > CHANNEL_AXIS && from.dim[0] == to.dim[0] &&
           from.dim[CHANNEL_AXIS] == to.dim[CHANNEL_AXIS];
}

static ScalingRule scaling_of(const Rescaling *r, Value *v)
{
    Pool pool;

    if (r->layers[v->id])
        return SCALING_ABSORBED;
    if (v->prim == PRIM_MAP)
        return v->dtype == F32 ? map_scaling(v) : SCALING_UNDONE;
    if (joins_groups(r, v) || (v->prim == PRIM_RESHAPE && keeps_channels(v)) ||
        (is_border_pad(v) && keeps_channels(v) && !pads_axis(v->padding, CHANNEL_AXIS) &&
         ignores_scale(v->arg[1])))
        return SCALING_SHARED;
    if (!match_pool(v, &pool))
        return SCALING_BARRED;
    return v->reduction == REDUCE_MAX   ? SCALING_SHARED
           : v->reduction == REDUCE_SUM ? SCALING_PASSED
                                        : SCALING_BARRED;
}

static int representative(const Rescaling *r, int id)
{
    while (r->parent[id] != id)
        id = r->parent[id] = r->parent[r->parent[id]];
    return id;
}

ScaledSet *scaled_set_of(const Rescaling *r, const Value *v)
{
    return &r->sets[representative(r, v->id)];
}

bool can_be_scaled(const ScaledSet *set)
{
    return !set->is_fixed && set->channels > 1;
}

static void require_axis(Rescaling *r, const Value *v, int axis, int64_t channels)
{
    ScaledSet *set = scaled_set_of(r, v);

    set->is_fixed |=
        axis < 0 || (set->channels && (set->axis != axis || set->channels != channels));
    set->axis = axis;
    set->channels = channels;
}

static void require_layer_axes(Rescaling *r, const Layer *layer)
{
    bool is_dense = !layer->window.rank;

    require_axis(r, layer->input, is_dense ? layer->input->shape.rank - 1 : CHANNEL_AXIS,
                 layer->inputs);
    require_axis(r, layer->contract, is_dense ? layer->contract->shape.rank - 1 : CHANNEL_AXIS,
                 layer->outputs);
}

static bool has_split_groups(const Rescaling *r, const Value *v)
{
    const Layer *layer = r->layers[v->id];

    return layer && layer->window.rank && v->shape.rank != layer->input->shape.rank;
}

static void constrain(Rescaling *r, Value *v)
{
    ScalingRule scaling = scaling_of(r, v);

    scaled_set_of(r, v)->is_fixed |= scaling == SCALING_BARRED || v->dtype != F32;
    if (scaling == SCALING_ABSORBED) {
        require_layer_axes(r, r->layers[v->id]);
        return;
    }
    for (int i = 0; i < v->arg_count; i++)
        scaled_set_of(r, v->arg[i])->is_fixed |=
            scaling == SCALING_BARRED || (v->prim == PRIM_MAP && is_gate(v, v->arg[i])) ||
            (has_split_groups(r, v->arg[i]) && !joins_groups(r, v));
    if (scaling != SCALING_BARRED && v->prim != PRIM_MAP) {
        require_axis(r, v, CHANNEL_AXIS, v->shape.dim[CHANNEL_AXIS]);
        require_axis(r, v->arg[0], CHANNEL_AXIS, v->shape.dim[CHANNEL_AXIS]);
    }
}

Rescaling find_scaled_sets(const Graph *graph, const Layer *layers, int count)
{
    int n = graph->values.count;
    Rescaling r = {graph, NEW_ARRAY(const Layer *, n), NEW_ARRAY(int, n), NEW_ARRAY(ScaledSet, n)};

    for (int i = 0; i < count; i++)
        r.layers[layers[i].contract->id] = &layers[i];
    FOR_EACH_VALUE (v, graph) {
        r.parent[v->id] = v->id;
        for (int i = 0; i < v->arg_count; i++)
            if (!is_const(v->arg[i]) && scaling_of(&r, v) == SCALING_SHARED)
                r.parent[representative(&r, v->arg[i]->id)] = v->id;
    }
    FOR_EACH_VALUE (v, graph)
        constrain(&r, v);
    for (int i = 0; i < graph->outputs.count; i++)
        scaled_set_of(&r, graph->outputs.at[i].value)->is_fixed = true;
    return r;
}

void rescaling_free(Rescaling *r)
{
    FOR_EACH_VALUE (v, r->graph)
        deallocate(r->sets[v->id].factors);
    deallocate(r->layers);
    deallocate(r->parent);
    deallocate(r->sets);
}

/* x times the set's factors to that power. */
static Value *build_scaled(Builder *b, Value *x, const ScaledSet *set, float power)
{
    if (!set->factors)
        return x;

    Tensor *factors = tensor_new(F32, SHAPE(set->channels));

    for (int64_t c = 0; c < set->channels; c++)
        ((float *)factors->data)[c] = powf(set->factors[c], power);
    return multiply(b, x, build_along_axis(b, build_const(b, factors), set->axis, x->shape.rank));
}

static Value *build_scaled_layer(Rewriter *rw, const Rescaling *r, const Layer *layer)
{
    const float *in = scaled_set_of(r, layer->input)->factors;
    const float *out = scaled_set_of(r, layer->contract)->factors;

    if (!in && !out)
        return rewrite_copy(rw, layer->contract);

    Tensor *given = layer_weights(layer), *scaled = tensor_new(F32, given->shape);
    int64_t inputs = layer->inputs / layer->groups, outputs = layer->outputs / layer->groups;
    int64_t count = tensor_count(given), taps = count / layer->outputs / inputs;
    Builder *b = rewrite_at(rw, layer->contract);

    for (int64_t i = 0; i < count; i++) {
        int64_t output = i / taps / inputs, input = output / outputs * inputs + i / taps % inputs;

        ((float *)scaled->data)[i] =
            ((const float *)given->data)[i] * (out ? out[output] : 1) / (in ? in[input] : 1);
    }
    tensor_release(given);
    return build_layer(b, layer, rewritten(rw, layer->input), build_const(b, scaled));
}

/* `unscaled` remembers, by old id, the values with their factors taken off. */
static Value *build_rescaled(Rewriter *rw, const Rescaling *r, Value *v, Value **unscaled)
{
    ScalingRule scaling = scaling_of(r, v);

    if (scaling == SCALING_ABSORBED)
        return build_scaled_layer(rw, r, r->layers[v->id]);
    if (scaling == SCALING_BARRED)
        return rewrite_copy(rw, v);

    Builder *b = rewrite_at(rw, v);
    const ScaledSet *own = scaled_set_of(r, v);
    Value **args = ARENA_ARRAY(&b->graph->arena, Value *, v->arg_count);

    for (int i = 0; i < v->arg_count; i++) {
        const Value *arg = v->arg[i];

        args[i] = rewritten(rw, arg);
        if (scaling == SCALING_UNDONE && !unscaled[arg->id])
            unscaled[arg->id] = build_scaled(b, args[i], scaled_set_of(r, arg), -1);
        if (scaling == SCALING_UNDONE)
            args[i] = unscaled[arg->id];
        else if (is_const(arg) && (is_map(v, OP_ADD) || is_map(v, OP_SUB)))
            args[i] = build_scaled(b, args[i], own, 1);
    }

    Value *result = build_like(b, v, args);

    if (scaling == SCALING_PASSED) {
        const Value *source = v->arg[v->prim == PRIM_MAP && is_gate(v, v->arg[0])];

        result = build_scaled(b, result, scaled_set_of(r, source), -1);
    }
    return scaling == SCALING_SHARED ? result : build_scaled(b, result, own, 1);
}

Graph *rescaled_graph(const Rescaling *r)
{
    Rewriter rw = rewrite_begin(r->graph);
    Value **unscaled = NEW_ARRAY(Value *, r->graph->values.count);

    FOR_EACH_VALUE (v, r->graph)
        rewrite_replace(&rw, v, build_rescaled(&rw, r, v, unscaled));
    deallocate(unscaled);
    return rewrite_end(&rw);
}
