/* From the records of narrow weights to vectors that have one weight in each lane. */
#ifndef NNC_BACKEND_CPU_UNPACK_H
#define NNC_BACKEND_CPU_UNPACK_H

#include "backend/cpu/narrow.h"

/* Of the shifts. NEON multiplies 16-bit integers into 32-bit sums at once. */
DType shifted_type(const Contraction *p);
/* The format's gain_exponent, given all else of it. */
int choose_gain(const Contraction *p, const MicroKernel *m);
/* As the top bits of a float, the fields of 1, 0 and -1 are 2, 0 and -2. */
bool reads_as_floats(const NarrowFormat *format);
/* Whether fields are masked four at a time, and then shuffled to the top. */
bool shuffles_bytes(const Contraction *p, const MicroKernel *m);
/* Whether each byte is instead loaded to the top of a word. One row leaves loads to spare. */
bool reloads_bytes(const Contraction *p, const NarrowFormat *format);

/* Gets one channel's weights, without their scales, for each vector of the tile. */
typedef void WeightUser(const Tile *t, void *context, Index channel, Node *const *w);
/* Goes through the channels of one step, in any order. */
void widen_records(const Tile *t, const StepOffsets *step, WeightUser *use, void *context);
/* One field of a record's words of that number, in a format whose bytes are reloaded. */
Node *widen_reloaded(const Tile *t, const StepOffsets *step, int vector, Index number, int field);
/* Of a word that is one weight. */
Node *widen_element(const Tile *t, Node *word);

#endif
