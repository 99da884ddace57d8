/* Fitting a layer to its outputs. Earlier changes have altered the layer's input, and linear
 * regression finds the float weights that best give the original outputs from it. The inputs'
 * covariance then tells what any departure from those weights costs. */
#ifndef NNC_PASSES_TRAIN_REGRESSION_H
#define NNC_PASSES_TRAIN_REGRESSION_H

#include "analysis/layer.h"
#include "passes/train/covariance.h"

typedef struct {
    Tensor *weights;                 /* [outputs, inputs...] */
    int64_t groups, outputs, inputs; /* the outputs of all groups; the inputs of each output */
    Covariance *covariances;         /* for each group */
    /* NULL without samples. Each output has its own means, over the rows in which it counts. */
    float *input_means;   /* in the shape of the weights */
    double *output_means; /* of the original layer, without its bias */
} Regression;

/* What a layer reads: [runs, its input's shape...], and what it pads that with. */
typedef struct {
    const Tensor *elements;
    float fill;
} LayerInput;

/* With the layer's own padding. */
LayerInput layer_input(const Layer *layer, const Tensor *elements);

typedef enum {
    FIT_MEANS, /* the weights stay, and the inputs count alike */
    /* Makes up for half of the input's change. Where that is mostly noise, the best weights damp
     * whatever the samples show little of, and other inputs may have more of it. */
    FIT_WEIGHTS_HALFWAY,
    FIT_WEIGHTS
} FitDepth;

/* Without samples. Takes over the tensor. */
Regression regression_of_weights(Tensor *weights);
/* `slopes` is NULL, or tells how much each output counts in each row; see slopes.h. Rejects samples
 * that make the layer compute a NaN or an infinity. */
Regression regress_layer(const Layer *layer, LayerInput original, LayerInput changed,
                         const Tensor *slopes, FitDepth depth);
void regression_free(Regression *regression);

/* Adds to each output's bias what keeps its mean, with other weights. */
void correct_bias(const Regression *regression, const Tensor *weights, float *bias);
/* The variance of the error that other weights give each output. */
void weight_errors(const Regression *regression, const Tensor *weights, double *variances);

#endif
