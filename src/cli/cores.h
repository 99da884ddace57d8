/* --accel with a chip of crossbar cores. */
#ifndef NNC_CLI_CORES_H
#define NNC_CLI_CORES_H

#include "cli/pipeline.h"

/* The transform. The job's graph becomes the chip's integer arithmetic and the host's share. */
void map_to_cores(Job *job);
/* NULL is allowed. */
void mapped_chip_free(MappedChip *chip);

#endif
