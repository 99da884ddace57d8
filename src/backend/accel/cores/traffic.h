/* How many codes pass between places in one run. */
#ifndef NNC_BACKEND_ACCEL_CORES_TRAFFIC_H
#define NNC_BACKEND_ACCEL_CORES_TRAFFIC_H

#include "backend/accel/cores/netlist.h"

typedef struct {
    int partner; /* CROSSBAR_NONE is the host */
    int64_t codes;
} Exchange;

typedef LIST(Exchange) Exchanges;

/* For each of the `places` that the virtual cores have now, what it exchanges with each other one,
 * in both directions together. Padding counts as if it were sent. */
Exchanges *measure_traffic(const Netlist *netlist, int places);
void traffic_free(Exchanges *traffic, int places);

#endif
