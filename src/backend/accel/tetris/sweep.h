/* The trade of buffer for processing elements within an engine's area. */
#ifndef NNC_BACKEND_ACCEL_TETRIS_SWEEP_H
#define NNC_BACKEND_ACCEL_TETRIS_SWEEP_H

#include "backend/accel/tetris/machine.h"

#include <stdbool.h>

/* In mm^2. A word of registers is taken to cost what a word of buffer does. */
typedef struct {
    double element, word;
} AreaModel;

/* The one model that gives both of the paper's engines their stated areas. */
AreaModel area_model(void);
/* An access costs in proportion to this power of the buffer's size, as between those engines. */
double buffer_energy_exponent(void);

/* The machine with a square array of `side`, and the buffer that fills the rest of its area. False
 * if the array alone is too large. */
bool rebalance(const TetrisMachine *machine, int64_t side, TetrisMachine *result);

#endif
