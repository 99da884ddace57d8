/* What nnc says of a network on a chip of crossbar cores. */
#ifndef NNC_CLI_CORES_REPORT_H
#define NNC_CLI_CORES_REPORT_H

#include "backend/accel/cores/netlist.h"
#include "cli/pipeline.h"
#include "passes/cores/circuit.h"

/* Fills in the job's summary and report, and prints a row for each subgraph. */
void report_cores(Job *job, const Circuit *circuit, const Netlist *netlist);

#endif
