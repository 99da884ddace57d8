/* --emit=hls. */
#ifndef NNC_CLI_HLS_H
#define NNC_CLI_HLS_H

#include "cli/pipeline.h"

/* HLS options that contradict each other, or would be ignored, are a wrong usage. */
void check_hls_options(const Options *o);
/* Stages the project's folder, and prints its estimates. */
void write_hls(Job *job, const char *folder);

#endif
