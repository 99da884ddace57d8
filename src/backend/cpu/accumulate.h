/* The reduced loops of one register tile. */
#ifndef NNC_BACKEND_CPU_ACCUMULATE_H
#define NNC_BACKEND_CPU_ACCUMULATE_H

#include "backend/cpu/pack.h"

/* The order that walks x most nearly as it lies in memory. */
LoopOrder order_loops(const Contraction *p, const Storage *x);
/* Those loops and the ones over planes, merged where they continue each other, all in `outer`. `w`
 * is NULL for packed weights. */
Walk merge_loops(const Contraction *p, const LoopOrder *order, const Storage *x, const Storage *w);
/* These two leave the tile's products in the accumulators acc[row][vector]. */
void accumulate_tile(Tile *t);
void finish_tile(Tile *t);
/* The caller closes them. */
StepOffsets enter_open_loops(const Tile *t);
/* One pass of the arithmetic over all steps. */
void accumulate_steps(Tile *t);

/* How far a loop moves in an operand's storage. */
int64_t storage_step(const NestOperand *operand, const Storage *storage, int loop);
/* Where the reduced loops start in it, for the result's element `at`. */
Index operand_index(const Contraction *p, const NestOperand *operand, const Storage *storage,
                    const Index *at);

#endif
