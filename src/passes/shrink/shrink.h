/* Shrinking a float network: change its layers, calibrate, tune against the original, measure. */
#ifndef NNC_PASSES_SHRINK_SHRINK_H
#define NNC_PASSES_SHRINK_SHRINK_H

#include "passes/shrink/changes.h"
#include "passes/train/accuracy.h"
#include "passes/train/tune.h"

typedef enum {
    TUNE_NETWORK = 1,
    TUNE_LAYERS = 2,
    TUNE_BOTH = TUNE_LAYERS | TUNE_NETWORK
} TuneScope;

enum { DEFAULT_STEPS = -1 };

typedef struct {
    const Examples *examples; /* or NULL */
    TuneOptions tuning;       /* its steps may be DEFAULT_STEPS */
    TuneScope scope;
    const Graph *original; /* to tune and measure against, if an earlier round has changed it */
} ShrinkOptions;

/* Before and after tuning. */
enum { CALIBRATED, TUNED, STAGE_COUNT };

/* Figures are from the held-out examples. Without examples, `runs` is 0 and errors are NaN. */
typedef struct {
    Graph *graph;
    int64_t steps;   /* taken in all */
    bool has_gained; /* by tuning */
    Quality quality[STAGE_COUNT];
    double (*layer_errors)[STAGE_COUNT]; /* for each change, at its end; for deallocate() */
} Shrunk;

/* There is at least one change. Calibration alters them, and tuning may add some. */
Shrunk shrink(const Graph *graph, Changes *changes, const ShrinkOptions *options);

#endif
