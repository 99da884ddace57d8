/* Data for a graph's inputs: single tensors, and sets of samples with their labels. */
#ifndef NNC_FRONTEND_SAMPLES_SAMPLES_H
#define NNC_FRONTEND_SAMPLES_SAMPLES_H

#include "ir/executor.h"

/* One number for all elements, or one for each channel of a picture. */
enum { MAX_SCALED_CHANNELS = 4 };
typedef struct {
    int count;
    double at[MAX_SCALED_CHANNELS];
} ChannelNumbers;

/* An element x becomes x * scale + offset. */
typedef struct {
    ChannelNumbers scale, offset;
} Scaling;
#define UNSCALED ((Scaling){{1, {1}}, {1, {0}}})

/* `tensor`, from the file `path`, in an input's type and shape. It may have more or fewer axes of
 * size 1, or be flat. Another shape, or a number that the type cannot hold, is rejected. */
Tensor *fit_to_input(Tensor *tensor, const char *path, Port input, Scaling scaling);

typedef struct {
    LIST(const char *) files; /* each is FILE or INPUT=FILE; the last for an input counts */
    const char *data;         /* the last of them, for messages; NULL without any */
    const char *labels;       /* a file, or NULL */
    Scaling scaling;
    int64_t limit;      /* of the number of samples, or 0 */
    int64_t most_bytes; /* or 0; of more samples, only evenly spaced ones are read */
    bool allows_nan;    /* for a missing value */
} SampleSource;

typedef struct {
    int64_t count;   /* at least 1 */
    int64_t batch;   /* the samples that the graph takes at once */
    int64_t calls;   /* above 0 if each sample is a sequence of so many, with an axis for them */
    bool is_thinned; /* some were left out, to keep within `most_bytes` */
    /* For each input: [count, one sample's axes...] in its type; finite, unless NaN is allowed. */
    LIST(Tensor *) inputs;
    Tensor *labels; /* int64 [count], or NULL */
} Samples;

Samples load_samples(const SampleSource *source, const Graph *graph);
void samples_free(Samples *samples);

/* Runs `code`, which is `graph` compiled, on every sample. Gives each output as [count, one
 * sample's axes...]. A state lasts from sample to sample, unless each is a sequence: that starts
 * afresh, and gives the outputs of its last call. */
void run_samples(Executable *code, const Graph *graph, const Samples *samples, Tensor **outputs);

#endif
