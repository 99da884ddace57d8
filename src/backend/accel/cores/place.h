/* Placing physical cores on the mesh, so that codes make few hops. */
#ifndef NNC_BACKEND_ACCEL_CORES_PLACE_H
#define NNC_BACKEND_ACCEL_CORES_PLACE_H

#include "backend/accel/cores/netlist.h"

/* Needs packed cores and a mesh that holds them. Changes each place to one on that mesh. */
void place_cores(Netlist *netlist);

#endif
