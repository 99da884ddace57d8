/* A packing's adjustments, as constants of the program. */
#ifndef NNC_BACKEND_CPU_ADJUSTMENTS_H
#define NNC_BACKEND_CPU_ADJUSTMENTS_H

#include "backend/cpu/pack.h"

typedef struct {
    const Packing *packing;
    Region *table; /* or NULL */
    Region *classes[MAX_RANK];
} Adjustments;

Adjustments keep_adjustments(Lowering *l, const Packing *packing);
/* Where the part of the table starts that serves the window of the result's element `at`. */
Index find_adjustments(Kernel *k, const Adjustments *adjustments, const Index *at);

#endif
