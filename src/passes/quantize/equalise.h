/* Equalisation. The channels of a quantized value share one step, which is too coarse for a narrow
 * channel that matters much. Networks with depthwise layers often have those. Such a channel is
 * scaled up before the quantizer, and down after it. */
#ifndef NNC_PASSES_QUANTIZE_EQUALISE_H
#define NNC_PASSES_QUANTIZE_EQUALISE_H

#include "passes/quantize/activations.h"

typedef struct {
    Graph *graph; /* it has the same outputs, up to float rounding */
    double noise; /* the estimated square of the error that the quantizers cause; 0 if unknown */
} Equalised;

/* Only the weights of `layers` change. The quantizers need no ranges. */
Equalised equalise(const Graph *graph, const Layer *layers, int count,
                   const QuantizedActivations *activations, const Dataset *inputs,
                   Executor executor);

#endif
