/* What --tt, --binarize and --quantize ask for, and the layers that they name. */
#ifndef NNC_PASSES_SHRINK_REQUESTS_H
#define NNC_PASSES_SHRINK_REQUESTS_H

#include "passes/decompose/tt_search.h"

typedef enum {
    METHOD_TENSOR_TRAIN,
    METHOD_BINARY,
    METHOD_INTEGER,
    METHOD_FLOAT /* the layer keeps its form, and is only fitted and tuned */
} ShrinkMethod;

typedef struct {
    int weights, activations; /* bits, or binary bases; with 0 the input stays float */
    int64_t group;            /* the input channels that share a scale; 0 for all */
    bool has_point;           /* the weights' one scale is a power of two */
} Precision;

typedef struct {
    const char *layers; /* "all", a node's name or a glob */
    ShrinkMethod method;
    TrainRequest train;
    Precision precision;
} Request;

typedef struct {
    const Request *at;
    int count;
} Requests;

typedef enum { NO_MATCH, MATCH_ALL, MATCH_GLOB, MATCH_NAME } Specificity;

typedef struct {
    const Request *request; /* NULL if none matches */
    Specificity specificity;
} Match;

const char *method_option(ShrinkMethod method);
const char *name_of_layer(const Layer *layer);
/* A dense layer, a convolution or an embedding with constant float32 weights. */
bool match_float_layer(Value *v, Layer *layer);
/* Whether any request matches the node that v comes from. */
bool is_requested(Requests requests, const Value *v);
/* The most specific request of that method, and the last among equals. */
Match find_request(Requests requests, ShrinkMethod method, const Layer *layer);
/* Rejects a request that fits no layer, in the graph or in its loops. `model` is for messages. */
void require_matches(const Graph *graph, Requests requests, const Origin *model);

#endif
