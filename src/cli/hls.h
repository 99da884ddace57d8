/* --emit=hls. */
#ifndef NNC_CLI_HLS_H
#define NNC_CLI_HLS_H

#include "cli/pipeline.h"

/* Stages the project's folder, and prints its estimates. */
void write_hls(Job *job, const char *folder);

#endif
