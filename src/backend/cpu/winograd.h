/* 3x3 float convolutions by Winograd's minimal filtering, F(m x m, 3 x 3). Each patch of
 * (m + 2)^2 inputs is transformed, multiplied with transformed weights, and transformed back into
 * m^2 outputs. The products are one batched contraction, which runs on ordinary tiles. */
#ifndef NNC_BACKEND_CPU_WINOGRAD_H
#define NNC_BACKEND_CPU_WINOGRAD_H

#include "backend/cpu/contraction.h"

/* Sets p->winograd, and what that needs of x, if it applies and is estimated to pay. */
void consider_winograd(Plan *plan, Contraction *p);

#endif
