#include "passes/shrink/changes.h"

#include "analysis/levels.h"
#include "passes/exact/passes.h"
#include "passes/train/dataset.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Of the layers that are tuned without being changed, together. */
enum { MAX_FLOAT_WEIGHTS = 4 << 20 };
/* Tuning the layers before a change makes a step three times as long, which a small network can
 * afford. */
enum { MAX_WHOLLY_TUNED_MULTIPLIES = 4 << 20 };

typedef struct {
    Requests requests;
    ChoiceContext context;
    Value **sole_user;
    const Graph *graph;
    Graph *integers; /* the graph with its integer layers found, once that is needed */
    Changes changes;
} Chooser;

/* By the id of a value, its only user, or NULL. The caller frees it. */
static Value **find_sole_users(const Graph *graph)
{
    int *uses = graph_use_counts(graph);
    Value **user = NEW_ARRAY(Value *, graph->values.count);

    FOR_EACH_VALUE (v, graph)
        for (int i = 0; i < v->arg_count; i++)
            if (uses[v->arg[i]->id] == 1)
                user[v->arg[i]->id] = v;
    deallocate(uses);
    return user;
}

static bool is_channel_bias(const Value *bias, const Layer *layer, Shape sum)
{
    int axis = layer->window.rank ? 1 : sum.rank - 1;

    return is_const(bias) && bias->shape.rank && shape_count(bias->shape) == layer->outputs &&
           (shape_equal(sum, layer->contract->shape)
                ? shape_equal(bias->shape, layer_channel_shape(layer))
                : bias->shape.dim[axis] == layer->outputs && sum.dim[axis] == layer->outputs &&
                      (!layer->window.rank || sum.dim[0] == layer->rows));
}

/* A grouped convolution is reshaped before its bias. */
static Change change_of(const Layer *layer, Value *const *sole_user, Request request)
{
    Value *sum = layer->contract, *user = sole_user[sum->id];
    Change change = {*layer, sum, .method = request.method, .request = request};

    if (user && user->prim == PRIM_RESHAPE) {
        sum = user;
        user = sole_user[sum->id];
    }
    if (!user || !is_map(user, OP_ADD) || !shape_equal(user->shape, sum->shape))
        return change;

    Value *bias = user->arg[user->arg[0] == sum];

    if (is_channel_bias(bias, layer, sum->shape)) {
        change.end = user;
        change.bias = tensor_alias(bias->tensor, 0, layer_channel_shape(layer));
    }
    return change;
}

/* What stands in the way is an error for a layer that is named, and else leaves the layer alone. */
static bool decompose(const Layer *layer, const TrainRequest *request, Specificity match,
                      Train *train)
{
    const Origin *origin = layer->contract->origin;
    int64_t weights = layer_weight_count(layer);
    const char *obstacle = tt_obstacle(layer);
    char text[128];

    if (!obstacle && request->is_share && request->value <= 1) {
        obstacle = "other layers give up their weights for less error";
    } else if (!obstacle && !find_train(layer, request, train)) {
        (void)snprintf(text, sizeof text, "its %" PRId64 " weights shrink at most %.3g times%s",
                       weights, (double)weights / (double)train_parameters(&train->shape),
                       match == MATCH_NAME ? "; ask for a lower ratio" : "");
        obstacle = text;
    } else if (!obstacle && match == MATCH_ALL &&
               ((train->slower && !request->is_share) ||
                train_parameters(&train->shape) >= weights)) {
        obstacle = train->slower ? "it would get slower" : "it would not get smaller";
        train_free(train);
    }
    if (obstacle && match == MATCH_NAME)
        reject(origin, "--tt cannot take this layer: %s", obstacle);
    if (obstacle)
        note(origin, "--tt leaves this layer alone: %s", obstacle);
    return !obstacle;
}

static void require_finite_weights(const Layer *layer)
{
    if (!isfinite(root_mean_square(layer->weights->tensor)))
        reject(layer->contract->origin, "the weights hold a NaN or an infinity; mend the model");
}

static bool was_decomposed(const Changes *earlier, const Layer *layer)
{
    for (int i = 0; earlier && i < earlier->count; i++)
        if (earlier->at[i].method == METHOD_TENSOR_TRAIN &&
            earlier->at[i].layer.contract->origin == layer->contract->origin)
            return true;
    for (int i = 0; earlier && i < earlier->loops.count; i++)
        if (was_decomposed(&earlier->loops.at[i].body, layer))
            return true;
    return false;
}

/* Whether the model itself has made the layer an integer one, with weights of at most these bits.
 */
static bool is_integer_already(Chooser *c, const Layer *layer, int bits)
{
    if (!c->integers)
        c->integers = integerize(c->graph);
    FOR_EACH_VALUE (v, c->integers)
        if (v->prim == PRIM_CONTRACT && v->origin == layer->contract->origin && v->dtype == I32 &&
            is_const(v->arg[1]) && levels_count(tensor_levels(v->arg[1]->tensor)) <= 1 << bits)
            return true;
    return false;
}

/* Of --binarize and --quantize. */
static Match rounding_request(const Chooser *c, const Layer *layer)
{
    Match binary = find_request(c->requests, METHOD_BINARY, layer);
    Match integer = find_request(c->requests, METHOD_INTEGER, layer);

    if (binary.specificity == MATCH_NAME && integer.specificity == MATCH_NAME)
        reject(layer->contract->origin,
               "both --binarize and --quantize name this layer; choose one");
    if (!binary.request || was_decomposed(c->context.decomposed, layer))
        return integer;
    if (binary.specificity != integer.specificity)
        return binary.specificity > integer.specificity ? binary : integer;
    return binary.request > integer.request ? binary : integer;
}

static bool choose_train(Chooser *c, const Layer *layer, Match match)
{
    Request request = *match.request;
    Train train;

    if (c->context.ratios && c->context.ratios[layer->contract->id] > 0) {
        request.train.value = c->context.ratios[layer->contract->id];
        request.train.is_share = true;
    }
    request.train.has_plain_cores = find_request(c->requests, METHOD_INTEGER, layer).request;
    if (!decompose(layer, &request.train, match.specificity, &train))
        return false;

    Change change = change_of(layer, c->sole_user, request);

    change.train = train;
    change.weight_error = train.error;
    LIST_PUSH(c->changes, change);
    return true;
}

static void choose_change(Chooser *c, const Layer *layer)
{
    Match train = find_request(c->requests, METHOD_TENSOR_TRAIN, layer);
    Match rounding = rounding_request(c, layer);
    bool binarizes = rounding.request && rounding.request->method == METHOD_BINARY;

    if (binarizes && train.specificity == MATCH_NAME && rounding.specificity == MATCH_NAME)
        reject(layer->contract->origin, "both --tt and --binarize name this layer; choose one");
    if (train.request || rounding.request)
        require_finite_weights(layer);
    if (train.request && !c->context.decomposed &&
        (!binarizes || train.specificity >= rounding.specificity) && choose_train(c, layer, train))
        return;
    if (!rounding.request)
        return;
    if (binarizes || !is_integer_already(c, layer, rounding.request->precision.weights))
        LIST_PUSH(c->changes, change_of(layer, c->sole_user, *rounding.request));
    else if (!c->context.is_quiet)
        note(layer->contract->origin, "--quantize leaves this layer alone: it is integer already");
}

static int compare_ends(const void *a, const void *b)
{
    return ((const Change *)a)->end->id - ((const Change *)b)->end->id;
}

static void sort_changes(Changes *changes)
{
    if (changes->count)
        qsort(changes->at, (size_t)changes->count, sizeof *changes->at, compare_ends);
}

static void find_shared(Changes *changes)
{
    for (Change *a = changes->at; a < changes->at + changes->count; a++)
        for (Change *b = changes->at; b < a; b++)
            if (tensor_identical(a->layer.weights->tensor, b->layer.weights->tensor))
                a->is_shared = b->is_shared = true;
}

static void place_activations(const Graph *graph, Changes *changes)
{
    LIST(QuantizedLayer) layers = {0};

    for (const Change *c = changes->at; c < changes->at + changes->count; c++)
        if (c->method == METHOD_INTEGER && c->request.precision.activations &&
            !is_embedding(&c->layer))
            LIST_PUSH(layers,
                      (QuantizedLayer){&c->layer, c->end, c->request.precision.activations});
    if (layers.count)
        changes->activations = place_quantizers(graph, layers.at, layers.count);
    deallocate(layers.at);
}

static Changes choose_in_graph(const Graph *graph, Requests requests, ChoiceContext context)
{
    Chooser c = {requests, context, find_sole_users(graph), .graph = graph};
    Layer layer;

    FOR_EACH_VALUE (v, graph)
        if (match_float_layer(v, &layer))
            choose_change(&c, &layer);
    sort_changes(&c.changes);
    find_shared(&c.changes);
    place_activations(graph, &c.changes);
    if (c.integers)
        graph_free(c.integers);
    deallocate(c.sole_user);
    return c.changes;
}

Changes choose_changes(const Graph *graph, Requests requests, ChoiceContext context)
{
    Changes changes = choose_in_graph(graph, requests, context);

    context.ratios = NULL;
    FOR_EACH_VALUE (v, graph) {
        Changes body = v->prim == PRIM_SCAN && v->trips
                           ? choose_in_graph(v->body, requests, context)
                           : (Changes){0};

        if (body.count)
            LIST_PUSH(changes.loops, (struct LoopChanges){v, body});
    }
    return changes;
}

static void change_free(Change *change)
{
    tensor_release(change->bias);
    tensor_release(change->floats);
    train_free(&change->train);
    quantized_weights_free(&change->quantized);
}

static bool quantizes_cores(const Changes *changes)
{
    for (int i = 0; i < changes->count; i++)
        if (changes->at[i].request.train.has_plain_cores)
            return true;
    for (int i = 0; i < changes->loops.count; i++)
        if (quantizes_cores(&changes->loops.at[i].body))
            return true;
    return false;
}

static void keep_trains(Changes *changes)
{
    int kept = 0;

    for (int i = 0; i < changes->count; i++) {
        if (changes->at[i].method == METHOD_TENSOR_TRAIN)
            changes->at[kept++] = changes->at[i];
        else
            change_free(&changes->at[i]);
    }
    changes->count = kept;
    activations_free(&changes->activations);
    changes->activations = (QuantizedActivations){0};
    for (int i = 0; i < changes->loops.count; i++)
        keep_trains(&changes->loops.at[i].body);
}

bool defer_quantization(Changes *changes)
{
    if (!quantizes_cores(changes))
        return false;
    keep_trains(changes);
    return true;
}

static int compare_floats(const void *a, const void *b)
{
    float x = *(const float *)a, y = *(const float *)b;

    return (x > y) - (x < y);
}

/* Quantised and pruned weights repeat within an output, and tuning would undo that. */
static bool has_free_weights(const Layer *layer)
{
    Tensor *weights = layer_weights(layer);
    int64_t length = tensor_count(weights) / layer->outputs, repeats = 0;
    float *row = NEW_ARRAY(float, length);

    for (int64_t output = 0; output < layer->outputs; output++) {
        memcpy(row, (float *)weights->data + output * length, (size_t)length * sizeof *row);
        qsort(row, (size_t)length, sizeof *row, compare_floats);
        for (int64_t i = 1; i < length; i++)
            repeats += row[i] == row[i - 1];
    }

    bool few_repeats = repeats * 16 <= tensor_count(weights);
    deallocate(row);
    tensor_release(weights);
    return few_repeats;
}

void add_float_layers(const Graph *graph, Changes *changes)
{
    Value **sole_user = find_sole_users(graph);
    bool *is_changed = NEW_ARRAY(bool, graph->values.count);
    bool *follows = NEW_ARRAY(bool, graph->values.count);
    int64_t room = MAX_FLOAT_WEIGHTS;
    bool is_small = graph_size(graph).multiplies <= MAX_WHOLLY_TUNED_MULTIPLIES;
    Layer layer;

    for (int i = 0; i < changes->count; i++)
        is_changed[changes->at[i].layer.contract->id] = true;
    for (int i = 0; i < changes->loops.count; i++)
        is_changed[changes->loops.at[i].scan->id] = true;
    FOR_EACH_VALUE (v, graph) {
        follows[v->id] = is_changed[v->id];
        for (int i = 0; i < v->arg_count; i++)
            follows[v->id] |= follows[v->arg[i]->id];
        if (!is_changed[v->id] && (is_small || follows[v->id]) && match_float_layer(v, &layer) &&
            !is_embedding(&layer) && sole_user[layer.weights->id] &&
            shape_count(layer.weights->shape) <= room && has_free_weights(&layer)) {
            room -= shape_count(layer.weights->shape);
            LIST_PUSH(*changes, change_of(&layer, sole_user, (Request){.method = METHOD_FLOAT}));
        }
    }
    sort_changes(changes);
    deallocate(is_changed);
    deallocate(follows);
    deallocate(sole_user);
}

bool are_all_fine(const Changes *changes)
{
    for (const Change *c = changes->at; c < changes->at + changes->count; c++) {
        Precision precision = c->request.precision;

        if (c->method != METHOD_FLOAT && (c->method != METHOD_INTEGER || precision.weights < 8 ||
                                          (precision.activations && precision.activations < 8)))
            return false;
    }
    return true;
}

bool is_unchanged(const Changes *changes)
{
    return !changes->count && !changes->loops.count;
}

void changes_free(Changes *changes)
{
    for (int i = 0; i < changes->count; i++)
        change_free(&changes->at[i]);
    for (int i = 0; i < changes->loops.count; i++)
        changes_free(&changes->loops.at[i].body);
    activations_free(&changes->activations);
    deallocate(changes->loops.at);
    deallocate(changes->at);
}

WeightFormat weight_format(const Layer *layer, ShrinkMethod method, Precision precision)
{
    int64_t largest = (1 << (precision.weights - 1)) - 1;

    if (precision.has_point)
        return (WeightFormat){{-largest, largest, 1}, .has_point = true};
    return (WeightFormat){
        (method == METHOD_BINARY ? basis_levels : integer_levels)(precision.weights),
        precision.group * layer_taps(layer), precision.has_point};
}
