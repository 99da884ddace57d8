/* A program that runs a netlist on the simulated chip and its host, for the C back end. */
#ifndef NNC_BACKEND_ACCEL_CORES_GENERATE_H
#define NNC_BACKEND_ACCEL_CORES_GENERATE_H

#include "backend/accel/cores/netlist.h"
#include "backend/cpu/lower.h"
#include "passes/cores/circuit.h"

/* `netlist` is the circuit's, and `options` are for the host's code. */
Program *crossbar_program(const Circuit *circuit, const Netlist *netlist,
                          const LowerOptions *options, const char *prefix);

#endif
