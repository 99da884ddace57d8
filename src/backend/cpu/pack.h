/* Constant weights, in the order in which a contraction's tiles read them. */
#ifndef NNC_BACKEND_CPU_PACK_H
#define NNC_BACKEND_CPU_PACK_H

#include "backend/cpu/arithmetic.h"

/* The reduced loops, outermost first. The last one takes `depth` elements a step. */
typedef struct {
    int count;
    int loop[MAX_RANK + 1]; /* the last may be NO_AXIS */
} LoopOrder;

/* Positions along one axis of the result whose windows overlap the padding alike share a class. */
typedef struct {
    int sliding, tap, axis; /* as window_loops() gives them for that axis of x */
    Tensor *class_of;       /* int32, by position */
    LIST(TapRange) classes;
} Border;

typedef struct {
    /* [batches][blocks of shared_vectors or tile_vectors][planes][steps][vectors in the block] */
    Tensor *weights;
    int64_t steps; /* of all planes */
    /* [class of each border][batches][columns in whole vectors]: what MicroKernel says is added to
     * a sum or scales it. NULL if that is just micro.constant. */
    Tensor *adjustments;
    int border_count;
    Border border[MAX_RANK];
} Packing;

/* How far a loop moves among the constant weights. */
int64_t weight_stride(const Contraction *p, int loop);
/* A walk over the weights of one column, an element at a time. */
Walk walk_terms(const Contraction *p);
/* A panel for dual multiplies takes terms in groups of four, in the order 0, 2, 1, 3 in which a
 * word's bytes widen. */
enum { TERM_GROUP = 4 };
int term_in_group(int position);
/* How far each term lies from the first, in a panel's order, given the stride of each loop in
 * `order`. For deallocate(). */
int64_t *panel_offsets(const Contraction *p, const LoopOrder *order, const int64_t *strides);
bool weights_are_signs(const Contraction *p);
Packing pack_weights(const Contraction *p, const LoopOrder *order);
/* Does not release the weights and the adjustments. */
void packing_free(Packing *packing);

#endif
