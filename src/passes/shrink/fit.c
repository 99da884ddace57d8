#include "passes/shrink/fit.h"

#include "ir/formula.h"
#include "passes/decompose/tt_fit.h"
#include "passes/decompose/tt_svd.h"
#include "passes/quantize/calibrate.h"
#include "passes/shrink/apply.h"
#include "passes/shrink/sweep.h"
#include "passes/train/accuracy.h"
#include "passes/train/sensitivity.h"
#include "passes/train/slopes.h"
#include "support/progress.h"

#include <math.h>

enum { NOISE_RUNS = 36 };
/* A train that is this close already gains no bias that it did not have. */
#define NEGLIGIBLE_ERROR 1e-3
/* Keeps an integer bias exact as a float, with room for its correction and for tuning. */
#define LARGEST_BIAS_CODE 0x1p22

/* What the samples show of one layer. Without `original` they show nothing. */
typedef struct {
    Tensor *original, *changed; /* its input, before any quantizer of its own */
    Tensor *slopes;             /* as in SlopedGraph, or NULL */
    const QuantizedActivations *activations;
    const Tensor *sensitivities; /* or NULL */
    bool is_noise, are_all_fine;
    Executor executor;
} LayerSamples;

static bool has_binary_input(const Change *change)
{
    return change->method == METHOD_BINARY && change->request.precision.activations;
}

static const ActivationQuantizer *input_quantizer(const Change *change,
                                                  const QuantizedActivations *activations)
{
    const Value *source = quantized_source(activations, change->layer.input);

    return source && activations->reads_codes[change->end->id]
               ? &activations->quantizers[source->id]
               : NULL;
}

/* The changed input, quantized or binarized as the layer takes it. */
static Tensor *input_as_taken(const Change *change, const LayerSamples *e)
{
    const ActivationQuantizer *quantizer = input_quantizer(change, e->activations);

    if (!quantizer && !change->binary.bases)
        return tensor_retain(e->changed);

    Student student = {.graph = graph_new()};
    Builder b = {student.graph, change->layer.contract->origin};
    Value *x = build_input(&b, "x", F32, change->layer.input->shape);

    x = quantizer ? build_quantizer(&b, quantizer, x, build_scalar(&b, F32, quantizer->scale))
                  : times(&b, build_input_signs(&b, &student, &change->layer, &change->binary, x),
                          change->binary.height);
    graph_add_output(b.graph, "y", x);

    Graph *graph = student_freeze(&student);
    Tensor *changed = e->changed;
    Dataset taken = dataset_run(graph, &(Dataset){&changed, 1, 1}, e->executor);
    Tensor *result = tensor_retain(taken.at[0]);

    dataset_free(&taken);
    graph_free(graph);
    student_free(&student);
    return result;
}

/* A bound on the weights' error is the user's to keep. A layer whose input is one sign is learnt
 * anew, and does better from its own weights than from those that suit the untuned signs. */
static FitDepth fit_depth(const Change *change, const LayerSamples *e)
{
    bool is_bounded =
        change->method == METHOD_TENSOR_TRAIN && change->request.train.goal == TT_ERROR;

    return e->is_noise || change->is_shared || is_bounded ||
                   (change->binary.bases == 1 && change->will_be_tuned)
               ? FIT_MEANS
           : e->are_all_fine ? FIT_WEIGHTS_HALFWAY
                             : FIT_WEIGHTS;
}

static Regression regress(Change *change, const LayerSamples *e)
{
    const Layer *layer = &change->layer;

    if (!e->original)
        return regression_of_weights(layer_weights(layer));
    if (has_binary_input(change))
        change->binary = binarize_input(e->changed, change->request.precision.activations);

    Tensor *taken = input_as_taken(change, e);
    LayerInput changed = layer_input(layer, taken);

    if (change->binary.bases)
        changed.fill = (float)(padding_signs(layer, &change->binary) * change->binary.height);

    Regression regression = regress_layer(layer, layer_input(layer, e->original), changed,
                                          e->slopes, fit_depth(change, e));

    tensor_release(taken);
    return regression;
}

/* NULL unless the bias is an integer. The caller frees them. */
static float *least_scales(const Change *change, const Regression *r, const LayerSamples *e)
{
    const ActivationQuantizer *input = input_quantizer(change, e->activations);

    if (!has_integer_sums(change, input))
        return NULL;

    float *least = NEW_ARRAY(float, r->outputs);

    for (int64_t o = 0; change->bias && !change->is_shared && o < r->outputs; o++)
        least[o] =
            (float)(fabs(tensor_get_double(change->bias, o)) / input->scale / LARGEST_BIAS_CODE);
    return least;
}

static WeightFormat format_of(const Change *change)
{
    return weight_format(&change->layer, change->method, change->request.precision);
}

/* Returns the weights that the changed layer amounts to. */
static Tensor *fit_weights(Change *change, const Regression *r, const LayerSamples *e)
{
    if (change->method == METHOD_FLOAT)
        return tensor_retain(change->floats = tensor_retain(r->weights));
    if (change->method == METHOD_TENSOR_TRAIN) {
        if (fit_depth(change, e) == FIT_WEIGHTS)
            fit_train(&change->layer, &change->request.train, r,
                      e->sensitivities ? e->sensitivities->data : NULL, &change->train);
        return train_weights(&change->train.shape, change->train.cores, r->weights->shape);
    }

    float *least = least_scales(change, r, e);

    change->quantized = quantize_weights(r, format_of(change), least, NULL);
    deallocate(least);
    return dequantize_weights(&change->quantized);
}

/* Each row has its own scales, and is used whole. */
static void quantize_table(Change *change)
{
    Regression rows = regression_of_weights(tensor_retain(change->layer.weights->tensor));

    change->quantized = quantize_weights(&rows, format_of(change), NULL, NULL);

    Tensor *weights = dequantize_weights(&change->quantized);

    change->weight_error = relative_error(weights, rows.weights);
    tensor_release(weights);
    regression_free(&rows);
}

static bool stays_as_it_is(const Change *change, const LayerSamples *e)
{
    if (change->method == METHOD_FLOAT)
        return !change->bias || !e->original || tensor_identical(e->original, e->changed);
    return change->method == METHOD_TENSOR_TRAIN &&
           (!e->original || change->train.error <= NEGLIGIBLE_ERROR);
}

static void fit_change(Change *change, LayerSamples e)
{
    if (e.is_noise && !has_binary_input(change))
        e.original = NULL;
    if (stays_as_it_is(change, &e))
        return;
    if (change->method == METHOD_INTEGER && is_embedding(&change->layer)) {
        quantize_table(change);
        return;
    }

    Regression regression = regress(change, &e);
    Tensor *weights = fit_weights(change, &regression, &e),
           *original = layer_weights(&change->layer);

    change->weight_error = relative_error(weights, original);
    if (regression.output_means) {
        Shape shape = layer_channel_shape(&change->layer);
        Tensor *bias = change->bias ? tensor_from_bytes(F32, shape, change->bias->data)
                                    : tensor_new(F32, shape);

        correct_bias(&regression, weights, bias->data);
        tensor_release(change->bias);
        change->bias = bias;
    }
    tensor_release(weights);
    tensor_release(original);
    regression_free(&regression);
}

/* Only the original's values are known for every trip, so these layers make up for no others. */
static void fit_loop(const Graph *graph, struct LoopChanges *loop, const Examples *examples,
                     LayerSamples e)
{
    Changes *body = &loop->body;
    ActivationQuantizer *quantizers = body->activations.quantizers;
    ValueList values = {0};

    for (int i = 0; i < body->count; i++)
        LIST_PUSH(values, body->at[i].layer.input);
    FOR_EACH_VALUE (v, loop->scan->body)
        if (quantizers && quantizers[v->id].bits)
            LIST_PUSH(values, quantizers[v->id].observed);

    Dataset seen = examples && values.count ? probe_loop(graph, loop->scan, values.at, values.count,
                                                         examples, e.executor)
                                            : (Dataset){0};

    for (int id = 0, next = body->count; quantizers && seen.at && next < seen.count; id++) {
        if (!quantizers[id].bits)
            continue;

        Histogram *histogram = NEW(Histogram);

        histogram_add(histogram, seen.at[next]->data, tensor_count(seen.at[next]));
        quantizers[id] = quantizer_for(histogram, quantizers[id].bits);
        deallocate(histogram);
        next++;
    }
    e.activations = &body->activations;
    for (int i = 0; i < body->count; i++) {
        e.original = e.changed = seen.at ? seen.at[i] : NULL;
        fit_change(&body->at[i], e);
    }
    dataset_free(&seen);
    deallocate(values.at);
}

/* Whether `test` holds for a change, in the graph or in its loops. */
static bool any_change(const Changes *changes, bool (*test)(const Change *))
{
    for (int i = 0; i < changes->count; i++)
        if (test(&changes->at[i]))
            return true;
    for (int i = 0; i < changes->loops.count; i++)
        if (any_change(&changes->loops.at[i].body, test))
            return true;
    return false;
}

/* Of the methods, only a train can trade the error of one channel for that of another. */
static bool weighs_channels(const Change *change)
{
    return change->method == METHOD_TENSOR_TRAIN && change->request.train.goal != TT_ERROR;
}

static void fit_in_turn(const Graph *graph, Changes *changes, const Examples *examples,
                        LayerSamples e)
{
    int count = changes->count;
    Layer *layers = NEW_ARRAY(Layer, count);

    for (int i = 0; i < count; i++)
        layers[i] = changes->at[i].layer;

    Dataset inputs = sweep_inputs(graph, layers, count, examples), sensitivities = {0};
    Progress progress = progress_begin("fitting layers", count);

    if (changes->activations.quantizers)
        calibrate_quantizers(graph, &changes->activations, &inputs, e.executor);
    if (!e.is_noise && any_change(changes, weighs_channels))
        sensitivities = layer_sensitivities(graph, layers, count, &inputs, e.executor);

    SlopedGraph sloped = graph_with_slopes(graph, layers, count);
    Sweep original = sweep_begin(sloped.graph, NULL, &inputs, e.executor);
    Sweep changed = sweep_begin(graph, changes, &inputs, e.executor);

    for (int i = 0; i < count; i++) {
        sweep_expect(&original, sloped.inputs[i]);
        sweep_expect(&changed, layers[i].input);
        if (sloped.slopes[i])
            sweep_expect(&original, sloped.slopes[i]);
    }
    for (int i = 0; i < count; i++) {
        progress_show(&progress, i, "%s", name_of_layer(&layers[i]));
        e.changed = sweep_to(&changed, layers[i].input);
        e.original = sweep_to(&original, sloped.inputs[i]);
        e.slopes = sloped.slopes[i] ? sweep_to(&original, sloped.slopes[i]) : NULL;
        e.sensitivities = sensitivities.count ? sensitivities.at[i] : NULL;
        fit_change(&changes->at[i], e);
        tensor_release(e.changed);
        tensor_release(e.original);
        tensor_release(e.slopes);
    }
    progress_end(&progress);
    sweep_end(&original);
    sweep_end(&changed);
    graph_free(sloped.graph);
    dataset_free(&sensitivities);
    dataset_free(&inputs);
    deallocate(layers);
}

Equalised equalise_for(const Graph *graph, Requests requests, const Examples *examples,
                       Executor executor)
{
    LIST(Request) integer = {0};
    LIST(Layer) layers = {0};

    for (int i = 0; i < requests.count; i++)
        if (requests.at[i].method == METHOD_INTEGER)
            LIST_PUSH(integer, requests.at[i]);

    Changes changes = choose_changes(graph, (Requests){integer.at, integer.count},
                                     (ChoiceContext){.is_quiet = true});

    for (const Change *c = changes.at; c < changes.at + changes.count; c++)
        if (!c->is_shared && !is_embedding(&c->layer))
            LIST_PUSH(layers, c->layer);

    Dataset inputs = sweep_inputs(graph, layers.at, layers.count, examples);
    Equalised result =
        equalise(graph, layers.at, layers.count, &changes.activations, &inputs, executor);

    dataset_free(&inputs);
    changes_free(&changes);
    deallocate(layers.at);
    deallocate(integer.at);
    return result;
}

void fit_changes(const Graph *graph, Changes *changes, const Examples *examples, Executor executor)
{
    LayerSamples e = {.activations = &changes->activations,
                      .executor = executor,
                      .are_all_fine = are_all_fine(changes),
                      .is_noise = !examples && any_change(changes, has_binary_input)};
    Examples noise = e.is_noise ? examples_of_noise(graph, NOISE_RUNS, 0) : (Examples){0};

    examples = e.is_noise ? &noise : examples;
    for (int i = 0; i < changes->loops.count; i++)
        fit_loop(graph, &changes->loops.at[i], examples, e);
    if (examples && changes->count)
        fit_in_turn(graph, changes, examples, e);
    for (int i = 0; !examples && i < changes->count; i++)
        fit_change(&changes->at[i], e);
    examples_free(&noise);
}

/* Fitting would give each layer a bias, and only its size counts here. */
static void draft_change(Change *change, LayerSamples e)
{
    fit_change(change, e);
    if (change->bias || is_embedding(&change->layer))
        return;
    change->bias = tensor_new(F32, layer_channel_shape(&change->layer));
    for (int64_t o = 0; o < change->layer.outputs; o++)
        tensor_set_double(change->bias, o, sin((double)o + 1));
}

void draft_changes(const Graph *graph, Changes *changes, const Examples *examples,
                   Executor executor)
{
    LayerSamples e = {.activations = &changes->activations, .executor = executor};

    for (int i = 0; i < changes->loops.count; i++)
        fit_loop(graph, &changes->loops.at[i], examples, e);
    if (changes->activations.quantizers)
        calibrate_quantizers(graph, &changes->activations, &examples->inputs, executor);
    for (int i = 0; i < changes->count; i++)
        draft_change(&changes->at[i], e);
}
