/* Where a layer's errors count. An activation function hides those at which it is flat. */
#ifndef NNC_PASSES_TRAIN_SLOPES_H
#define NNC_PASSES_TRAIN_SLOPES_H

#include "analysis/layer.h"

enum { FULL_SLOPE = UINT8_MAX };

/* A copy of a graph that also computes, for each element of a layer's sums, the squared slope of
 * the elementwise steps that follow. It is a byte, with FULL_SLOPE for 1 and more. The tables are
 * by layer. */
typedef struct {
    Graph *graph;
    Value **inputs;
    Value **slopes; /* NULL where the slope is the same everywhere */
} SlopedGraph;

SlopedGraph graph_with_slopes(const Graph *graph, const Layer *layers, int count);

#endif
