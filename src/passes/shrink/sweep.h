/* Running a network on many samples one stretch at a time. So each layer can be fitted to what the
 * changed layers before it compute, and no layer runs twice. */
#ifndef NNC_PASSES_SHRINK_SWEEP_H
#define NNC_PASSES_SHRINK_SWEEP_H

#include "passes/shrink/changes.h"
#include "passes/train/examples.h"

/* The tables are by value id. */
typedef struct {
    const Graph *graph;
    const Changes *changes;
    Executor executor;
    int position;  /* the values before it have been computed */
    Tensor **held; /* for all runs */
    int *last_use;
    int *visits; /* that are still to come */
} Sweep;

/* The inputs for a sweep over these layers: as many runs as time and memory allow. */
Dataset sweep_inputs(const Graph *graph, const Layer *layers, int count, const Examples *examples);
/* A change may be fitted until the sweep passes its end. */
Sweep sweep_begin(const Graph *graph, const Changes *changes, const Dataset *inputs,
                  Executor executor);
/* Announces a call of sweep_to(). */
void sweep_expect(Sweep *sweep, const Value *v);
/* The value in all runs. The caller releases it. */
Tensor *sweep_to(Sweep *sweep, const Value *v);
void sweep_end(Sweep *sweep);

/* `sensitivities` is as layer_sensitivities() gives it. */
typedef void LayerVisitor(void *context, int index, const Regression *regression,
                          const double *sensitivities);
/* Shows what the samples say of each layer of an unchanged network. */
void survey_layers(const Graph *graph, const Layer *layers, int count, const Examples *examples,
                   Executor executor, LayerVisitor *visit, void *context);

/* What values of a scan's body hold: [runs * trips, the value's shape...]. */
Dataset probe_loop(const Graph *graph, const Value *scan, Value *const *values, int count,
                   const Examples *examples, Executor executor);

#endif
