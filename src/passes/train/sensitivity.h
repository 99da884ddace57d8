/* How much the network's outputs suffer from an error in each channel of a layer. */
#ifndef NNC_PASSES_TRAIN_SENSITIVITY_H
#define NNC_PASSES_TRAIN_SENSITIVITY_H

#include "analysis/layer.h"
#include "passes/train/dataset.h"

typedef struct {
    Value *value;
    Shape shape; /* the value's, with 1 on the axes that do not tell its channels apart */
} ChannelsOf;

/* Those axes, as bits. */
unsigned position_axes(const ChannelsOf *channels);

/* For each value, a double for each channel. Times the variance of an error in that channel,
 * it estimates the square of the network's relative error. */
Dataset channel_sensitivities(const Graph *graph, const ChannelsOf *values, int count,
                              const Dataset *inputs, Executor executor);
/* The same for the sums of layers. */
Dataset layer_sensitivities(const Graph *graph, const Layer *layers, int count,
                            const Dataset *inputs, Executor executor);

#endif
