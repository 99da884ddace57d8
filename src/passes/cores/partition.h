/* Cutting a graph into subgraphs that cores can compute. */
#ifndef NNC_PASSES_CORES_PARTITION_H
#define NNC_PASSES_CORES_PARTITION_H

#include "passes/cores/network.h"

/* Rejects, by name, a node that cores cannot compute. The network refers to the graph. */
Network partition_graph(const Graph *graph);

#endif
