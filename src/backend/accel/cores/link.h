/* Linking: a circuit's stages are cut into virtual cores, which are packed and placed on the chip.
 */
#ifndef NNC_BACKEND_ACCEL_CORES_LINK_H
#define NNC_BACKEND_ACCEL_CORES_LINK_H

#include "backend/accel/cores/netlist.h"
#include "passes/cores/circuit.h"

/* Rejects, with `blame`, a circuit that the chip has too few cores for. */
Netlist link_circuit(const Circuit *circuit, const Origin *blame);

#endif
