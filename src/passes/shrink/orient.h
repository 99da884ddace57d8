/* A product W x is a dense layer too, but the passes take layers as x W. */
#ifndef NNC_PASSES_SHRINK_ORIENT_H
#define NNC_PASSES_SHRINK_ORIENT_H

#include "passes/shrink/requests.h"

/* Turns each W x that a request names into the transpose of x' W'. */
Graph *put_weights_last(const Graph *graph, Requests requests);

#endif
