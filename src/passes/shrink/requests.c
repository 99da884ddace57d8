#include "passes/shrink/requests.h"

#include "support/spelling.h"
#include "support/text.h"

#include <fnmatch.h>
#include <string.h>

enum { MAX_LISTED_LAYERS = 8 };

const char *method_option(ShrinkMethod method)
{
    static const char *const names[] = {[METHOD_TENSOR_TRAIN] = "--tt",
                                        [METHOD_BINARY] = "--binarize",
                                        [METHOD_INTEGER] = "--quantize"};

    return names[method];
}

static const char *node_name(const Value *v)
{
    return v->origin->node ? v->origin->node : "";
}

const char *name_of_layer(const Layer *layer)
{
    return node_name(layer->contract);
}

bool match_float_layer(Value *v, Layer *layer)
{
    return v->dtype == F32 && (match_layer(v, layer) || match_embedding(v, layer)) &&
           !is_const(layer->input) && layer_weight_count(layer) > 0;
}

static Specificity specificity_of(const Request *request, const Value *v)
{
    if (strcmp(request->layers, "all") == 0)
        return MATCH_ALL;
    if (strcmp(request->layers, node_name(v)) == 0)
        return MATCH_NAME;
    return fnmatch(request->layers, node_name(v), 0) == 0 ? MATCH_GLOB : NO_MATCH;
}

bool is_requested(Requests requests, const Value *v)
{
    for (int i = 0; i < requests.count; i++)
        if (specificity_of(&requests.at[i], v))
            return true;
    return false;
}

/* An embedding has no input to binarize, and no sums to make fixed point. */
static bool takes(const Request *request, const Layer *layer)
{
    return !is_embedding(layer) ||
           (request->method != METHOD_BINARY && !request->precision.has_point);
}

Match find_request(Requests requests, ShrinkMethod method, const Layer *layer)
{
    Match best = {0};

    for (const Request *r = requests.at; r < requests.at + requests.count; r++) {
        Specificity specificity = specificity_of(r, layer->contract);

        if (r->method == method && takes(r, layer) && specificity &&
            specificity >= best.specificity)
            best = (Match){r, specificity};
    }
    return best;
}

typedef struct {
    LIST(const char *) names; /* of the layers that the method takes */
    bool has_match;
    const Value *other; /* a node of that name which is no such layer */
} Search;

static void search_layers(const Graph *graph, const Request *request, bool enters_loops, Search *s)
{
    Layer layer;

    FOR_EACH_VALUE (v, graph) {
        if (match_float_layer(v, &layer) && takes(request, &layer)) {
            LIST_PUSH(s->names, node_name(v));
            s->has_match |= specificity_of(request, v) != NO_MATCH;
        } else if (specificity_of(request, v) == MATCH_NAME && !is_const(v) && !s->other) {
            s->other = v;
        }
        if (v->prim == PRIM_SCAN && enters_loops)
            search_layers(v->body, request, false, s);
    }
}

static _Noreturn void reject_unmatched(const Request *request, Search *s, const Origin *model)
{
    const char *option = method_option(request->method);
    int count = s->names.count;
    Text list = {0};

    if (s->other)
        reject(s->other->origin,
               "%s takes dense layers%s and convolutions with constant float32 weights, "
               "and this node is none; 'nnc info' lists the layers",
               option, request->method == METHOD_BINARY ? "" : ", embeddings");
    if (!count)
        reject(model, "%s=%s: the model has no dense layer or convolution with float32 weights",
               option, request->layers);
    for (int i = 0; i < count && i < MAX_LISTED_LAYERS; i++)
        text_print(&list, "%s%s", i ? ", " : "", s->names.at[i]);
    LIST_PUSH(s->names, NULL);
    reject(model, "%s: no layer is named '%s'; did you mean '%s'? The layers are %s%s", option,
           request->layers, nearest_word(request->layers, s->names.at), list.bytes,
           count > MAX_LISTED_LAYERS ? " and more, which 'nnc info' lists" : "");
}

void require_matches(const Graph *graph, Requests requests, const Origin *model)
{
    for (int i = 0; i < requests.count; i++) {
        Search search = {0};

        search_layers(graph, &requests.at[i], true, &search);
        if (!search.has_match)
            reject_unmatched(&requests.at[i], &search, model);
        deallocate(search.names.at);
    }
}
