/* Chips of crossbar cores, by name. Their struct is Chip. */
#ifndef NNC_BACKEND_ACCEL_CORES_MACHINE_H
#define NNC_BACKEND_ACCEL_CORES_MACHINE_H

#include "backend/accel/parameter.h"

extern const MachineFamily crossbar_family;

#endif
