/* A program that runs a model on the simulated accelerator and its host, for the C back end. */
#ifndef NNC_BACKEND_ACCEL_TETRIS_GENERATE_H
#define NNC_BACKEND_ACCEL_TETRIS_GENERATE_H

#include "backend/accel/tetris/offload.h"
#include "backend/accel/tetris/schedule.h"
#include "backend/cpu/lower.h"

/* `schedule` is of the offload's network, and `options` are for the host's code. */
Program *tetris_program(const Offload *offload, const TetrisSchedule *schedule,
                        const LowerOptions *options, const char *prefix);

#endif
