/* Packing virtual cores into physical ones, along the diagonal of each crossbar. */
#ifndef NNC_BACKEND_ACCEL_CORES_PACK_H
#define NNC_BACKEND_ACCEL_CORES_PACK_H

#include "backend/accel/cores/netlist.h"

/* Gives each virtual core a place, and returns how many there are. Places are numbered in the order
 * in which they are first used. */
int pack_cores(Netlist *netlist);

#endif
