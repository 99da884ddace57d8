/* The C that generated code needs besides the host's: the simulator, and the schedule as tables. */
#ifndef NNC_BACKEND_ACCEL_TETRIS_PRELUDE_H
#define NNC_BACKEND_ACCEL_TETRIS_PRELUDE_H

#include "backend/accel/tetris/offload.h"
#include "backend/accel/tetris/schedule.h"
#include "support/text.h"

/* The function that makes a call. It takes the operands, the result, scratch memory and a
 * SimCounts.
 */
#define CALL_FUNCTION "sim_call%d"

/* `layers` has one for each call. PREFIX_layer_counts() finds their SimCounts, in order, at the
 * start of the workspace. */
Text simulator_prelude(const Offload *offload, const SimLayer *layers, const char *prefix);
Text simulator_declarations(const char *prefix);

#endif
