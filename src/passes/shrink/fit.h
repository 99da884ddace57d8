/* Fitting the changed layers, one after another, to what the original network computes. */
#ifndef NNC_PASSES_SHRINK_FIT_H
#define NNC_PASSES_SHRINK_FIT_H

#include "passes/quantize/equalise.h"
#include "passes/shrink/changes.h"
#include "passes/train/examples.h"

/* The graph, equalised for the requests that quantize activations. */
Equalised equalise_for(const Graph *graph, Requests requests, const Examples *examples,
                       Executor executor);

/* Sets the activations' ranges, the weights, and biases that keep each output's mean. Each layer
 * makes up for the errors of those before it.
 *
 * Without examples, weights are fitted to the original weights. Only layers with binary activations
 * are then calibrated, on noise, and no activation may be quantized. */
void fit_changes(const Graph *graph, Changes *changes, const Examples *examples, Executor executor);
/* Only calibrates the activations and rounds the weights. That is enough to tell what the code will
 * need, and takes far less time. */
void draft_changes(const Graph *graph, Changes *changes, const Examples *examples,
                   Executor executor);

#endif
