/* A circuit as graphs of primitives. */
#ifndef NNC_PASSES_CORES_GRAPHS_H
#define NNC_PASSES_CORES_GRAPHS_H

#include "passes/cores/circuit.h"

/* The host encodes x, and decodes a sum of codes x, as (x + addend) * factor, in floats. No product
 * feeds a sum, so a compiler that fuses those changes nothing. The caller releases the tensors. */
typedef struct {
    Tensor *addends, *factors;
} HostScaling;

/* Addends are [channels, copies] and factors [channels, 1]. */
HostScaling encoder_scaling(const Circuit *circuit, int subgraph);
/* Both are [channels]. */
HostScaling decoder_scaling(const Circuit *circuit, int subgraph);

/* The host's work. The first graph takes the model's inputs, and gives the codes of each input
 * subgraph. The second takes those of each output subgraph, and gives the model's outputs. */
Graph *encoder_graph(const Circuit *circuit);
Graph *decoder_graph(const Circuit *circuit);
/* Those two with the chip between them: what the simulator must match to the bit. */
Graph *circuit_graph(const Circuit *circuit);

#endif
