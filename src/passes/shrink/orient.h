/* The passes take a dense layer as x W, with its channels last. W x is one too, and so is an Einsum
 * with its axes in another order. */
#ifndef NNC_PASSES_SHRINK_ORIENT_H
#define NNC_PASSES_SHRINK_ORIENT_H

#include "passes/shrink/requests.h"

/* Writes each such product that a request names as x W between transposes. */
Graph *put_weights_last(const Graph *graph, Requests requests);

#endif
