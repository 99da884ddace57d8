/* The host's work, cut into the stretches that run between the accelerator's calls. */
#ifndef NNC_BACKEND_ACCEL_TETRIS_STRETCH_H
#define NNC_BACKEND_ACCEL_TETRIS_STRETCH_H

#include "backend/accel/tetris/offload.h"

/* Stretch k runs before call k. The last one follows every call, and gives the model's outputs. */
typedef struct {
    Graph *graph;
    /* The values of the host's graph that its inputs stand for and, but in the last, its outputs.
     */
    LIST(const Value *) reads, writes;
} Stretch;

/* One more than there are calls. Constants are copied into each stretch that needs them. */
Stretch *cut_stretches(const Offload *offload);
void stretches_free(Stretch *stretches, const Offload *offload);

#endif
