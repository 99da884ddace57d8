/* What nnc says of the code that it made for a processor. */
#ifndef NNC_CLI_DESCRIBE_H
#define NNC_CLI_DESCRIBE_H

#include "cli/pipeline.h"

/* Fills in the job's summary and report, and returns the table of layers. `seconds` is NULL, or
 * the measured time of each step. */
const Table *describe_code(Job *job, const Lowered *lowered, const Target *target,
                           const double *seconds);

#endif
