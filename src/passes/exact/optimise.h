/* The passes that keep a graph's results, up to float rounding. Each returns a new graph. */
#ifndef NNC_PASSES_EXACT_OPTIMISE_H
#define NNC_PASSES_EXACT_OPTIMISE_H

#include "ir/graph.h"

typedef struct {
    const char *name;
    Graph *(*run)(const Graph *graph);
} Pass;

/* In the order in which optimise() runs them. Each is also correct alone. */
extern const Pass exact_passes[];
extern const int exact_pass_count;

/* Runs the passes on the graph and on the bodies of its scans. Bit i of `skipped` leaves pass i
 * out. */
Graph *optimise(const Graph *graph, unsigned skipped);

#endif
