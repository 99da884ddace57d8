/* What nnc says of a schedule on an accelerator of processing elements. */
#ifndef NNC_CLI_TETRIS_REPORT_H
#define NNC_CLI_TETRIS_REPORT_H

#include "backend/accel/tetris/schedule.h"
#include "cli/report.h"

/* Adds totals and tables. `counted` is NULL, or the simulator's counts for each layer. */
void report_schedule(Report *report, const TetrisSchedule *schedule, const SimCounts *counted);
/* The part of them that fits a terminal. */
void print_schedule(const Report *report);
/* "13 conv, 5 pool, 3 fc; 93341566 cycles, 1533612042394 pJ" */
void summarise_schedule(Text *out, const TetrisSchedule *schedule);

#endif
