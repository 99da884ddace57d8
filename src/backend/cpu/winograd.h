/* 3x3 convolutions by Winograd's minimal filtering, F(m x m, 3 x 3). Each patch of
 * (m + 2)^2 inputs is transformed, multiplied with transformed weights, and transformed back into
 * m^2 outputs. The products are one batched contraction, which runs on ordinary tiles. */
#ifndef NNC_BACKEND_CPU_WINOGRAD_H
#define NNC_BACKEND_CPU_WINOGRAD_H

#include "backend/cpu/contraction.h"

/* Sets p->winograd, and what that needs of x, if it applies and is estimated to pay. */
void consider_winograd(Plan *plan, Contraction *p);

/* In the cycles of contraction.c. */
#define CYCLES_PER_TRANSFORMED_VECTOR 4.0

/* The tap that slides with a row axis, if it has three adjacent elements, or NO_AXIS. */
int three_taps(const Contraction *p, int row_axis);
/* The result's shape, with patches for positions and a single column. */
Shape patch_grid(const Contraction *p, int outputs);

#endif
