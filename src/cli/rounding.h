/* --fixed, and the rounding that the HLS engine needs. Each transform prints the error it caused.
 */
#ifndef NNC_CLI_ROUNDING_H
#define NNC_CLI_ROUNDING_H

#include "cli/pipeline.h"

bool wants_engine(const Options *options);
/* Also sets job->bnn. */
void round_for_engine(Job *job);
void round_to_fixed_point(Job *job);

#endif
