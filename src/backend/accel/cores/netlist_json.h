/* The netlist as JSON, for other simulators. docs/netlist.md defines the format. */
#ifndef NNC_BACKEND_ACCEL_CORES_NETLIST_JSON_H
#define NNC_BACKEND_ACCEL_CORES_NETLIST_JSON_H

#include "backend/accel/cores/netlist.h"
#include "passes/cores/circuit.h"
#include "support/text.h"

/* Appends one object, indented as a member of the outermost. */
void append_netlist_json(Text *out, const Circuit *circuit, const Netlist *netlist);

#endif
