/* Maxima on cores, exactly. Each copy of a signal rises with it, so each is pooled by itself. */
#ifndef NNC_PASSES_CORES_MAXIMA_H
#define NNC_PASSES_CORES_MAXIMA_H

#include "passes/cores/circuit.h"

/* Adds the subgraph's stages, and gives it the encodings of its sources. */
void map_maximum(Circuit *circuit, int subgraph);

#endif
