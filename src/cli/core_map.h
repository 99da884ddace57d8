/* The HTML report's drawing of a chip. */
#ifndef NNC_CLI_CORE_MAP_H
#define NNC_CLI_CORE_MAP_H

#include "backend/accel/cores/netlist.h"
#include "passes/cores/circuit.h"
#include "support/text.h"

/* A square for each physical core, a block in it for each virtual core, and a key to the layers. */
void draw_core_map(Text *out, const Circuit *circuit, const Netlist *netlist);

#endif
