/* Scaling the channels of a network's inner values, without changing its outputs.
 *
 * A layer takes the factors of its input and of its output into its weights. They pass through a
 * relu, a sum or a max pool, whose values therefore share them. Any other elementwise function gets
 * a product on each side. */
#ifndef NNC_PASSES_QUANTIZE_RESCALE_H
#define NNC_PASSES_QUANTIZE_RESCALE_H

#include "analysis/layer.h"

/* Values that share their factors. */
typedef struct {
    bool is_fixed; /* something needs them as they are */
    int axis;
    int64_t channels; /* 0 until a layer or a pool has told the axis */
    float *factors;   /* positive, or NULL for 1; rescaling_free() frees them */
} ScaledSet;

/* The tables are by value id. */
typedef struct {
    const Graph *graph;
    const Layer **layers;
    int *parent; /* towards the value that stands for the set */
    ScaledSet *sets;
} Rescaling;

/* Only the weights of these layers may change. */
Rescaling find_scaled_sets(const Graph *graph, const Layer *layers, int count);
ScaledSet *scaled_set_of(const Rescaling *rescaling, const Value *v);
bool can_be_scaled(const ScaledSet *set);
Graph *rescaled_graph(const Rescaling *rescaling);
void rescaling_free(Rescaling *rescaling);

#endif
