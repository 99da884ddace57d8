/* The lossy steps of the pipeline. Each reports what it changed, and the error that it caused. */
#ifndef NNC_DRIVER_TRANSFORMS_TRANSFORMS_H
#define NNC_DRIVER_TRANSFORMS_TRANSFORMS_H

#include "driver/pipeline.h"
#include "passes/quantize/equalise.h"

/* --tt, --binarize and --quantize. */
void shrink_layers(Compilation *c);
/* --engine-rounding and --hls-arch=engine. Also sets c->bnn. */
void round_for_engine(Compilation *c);
/* --fixed. */
void round_to_fixed_point(Compilation *c);
/* --accel with a chip of crossbar cores. The graph becomes the chip's integer arithmetic and the
 * host's share. Also sets c->chip. */
void map_to_cores(Compilation *c);

/* What they share. */

/* A copy with the same outputs, in the form that suits the requests. `examples` may be NULL. */
Equalised graph_for_requests(const Graph *graph, Requests requests, const Examples *examples);
/* What shrink_layers() would make of such a graph, in size and speed but not in accuracy. */
Graph *draft_shrunk(const Graph *graph, Requests requests, const Examples *examples);
/* --data and --labels, which must be given, shuffled by --seed. The caller frees them. */
Examples given_examples(Compilation *c);
/* From --tune, --tune-rate and --seed. The steps may be DEFAULT_STEPS. */
TuneOptions given_tuning(const Options *options);
/* Remarks on the held-out samples, and replaces the report's facts on them. `stage` says when:
 * "calibrated", ... */
void report_quality(Report *report, const char *stage, const Quality *quality);

#endif
