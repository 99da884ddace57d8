/* The accelerator runs a fixed list of layers, so recurrent ones are written out trip by trip. */
#ifndef NNC_BACKEND_ACCEL_TETRIS_UNROLL_H
#define NNC_BACKEND_ACCEL_TETRIS_UNROLL_H

#include "ir/graph.h"

/* Leaves no scan that holds a contraction, but for those too long to write out: it warns of them.
 */
Graph *unroll_recurrences(const Graph *graph);

#endif
