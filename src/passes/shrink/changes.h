/* Which layers the user's requests change, and into what. */
#ifndef NNC_PASSES_SHRINK_CHANGES_H
#define NNC_PASSES_SHRINK_CHANGES_H

#include "passes/decompose/tt_search.h"
#include "passes/quantize/activations.h"
#include "passes/quantize/binarize.h"
#include "passes/quantize/weights.h"
#include "passes/shrink/requests.h"

typedef struct {
    Layer layer;
    Value *end;   /* the contraction, or its sum with a bias */
    Tensor *bias; /* in layer_channel_shape() */
    ShrinkMethod method;
    Request request;
    bool is_shared; /* another change has the same weights, and they must stay the same */
    bool will_be_tuned;

    /* What the method has made of the layer. All but the train await fit_changes(). */
    Train train;
    QuantizedWeights quantized;
    BinaryInput binary;
    Tensor *floats;      /* NULL while they are the layer's own */
    double weight_error; /* relative */
} Change;

typedef struct {
    Change *at; /* in the order of their ends */
    int count, capacity;
    QuantizedActivations activations;
    LIST(struct LoopChanges) loops;
} Changes;

struct LoopChanges {
    const Value *scan;
    Changes body;
};

/* What choose_changes() knows besides the requests. It starts as {0}. */
typedef struct {
    /* By the id of a layer: its share of a request's total ratio, as a ratio; else 0. */
    const double *ratios;
    /* Of an earlier round, whose tensor trains are now to be quantized. No train is made. */
    const Changes *decomposed;
    bool is_quiet; /* no note tells of layers that are integer already */
} ChoiceContext;

/* The most specific request applies: a name, then a glob, then `all`. Among equals the later wins,
 * but a tensor train is tried first. */
Changes choose_changes(const Graph *graph, Requests requests, ChoiceContext context);
/* If the requests would also quantize the cores of a train, that takes a second round. Then this
 * leaves only the trains, and returns true. */
bool defer_quantization(Changes *changes);
/* Adds the float layers that follow a changed one, and in a small network those before it too, so
 * that they can make up for the change. */
void add_float_layers(const Graph *graph, Changes *changes);
/* Whether no change rounds to fewer than eight bits, or does more than round. */
bool are_all_fine(const Changes *changes);
bool is_unchanged(const Changes *changes);
void changes_free(Changes *changes);

WeightFormat weight_format(const Layer *layer, ShrinkMethod method, Precision precision);

#endif
