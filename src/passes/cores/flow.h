/* The samples on their way through the float network and, beside it, through the circuit so far.
 * Sums have at most 24 bits, so float matrix products compute them exactly. */
#ifndef NNC_PASSES_CORES_FLOW_H
#define NNC_PASSES_CORES_FLOW_H

#include "passes/cores/circuit.h"

/* Runs lie side by side and are taken this many at a time, so that following a route costs one
 * vector's load. */
enum { SPAN = 8 };

typedef struct {
    Circuit *circuit;
    int64_t runs, taught;  /* at least SPAN each; the runs after the taught ones only judge */
    float **values;        /* by subgraph: [elements, runs], or NULL once nothing reads them */
    LIST(uint8_t *) codes; /* by bus, likewise */
} Flow;

/* A row is one use of a subgraph's neurons. These are SPAN rows, from `run` on. */
typedef struct {
    int32_t run, position;
} Span;

typedef struct {
    Span *spans;
    int64_t count; /* of rows */
} Rows;

/* Span number `index` of those that cover some runs at each position. They may overlap. */
Span span_at(int64_t index, int64_t runs);

/* Fills in the subgraph's values, short of its activation. */
void flow_float(Flow *flow, int subgraph);
/* Runs the stages from `first_stage` on, and keeps the codes of the last. */
void flow_stages(Flow *flow, int first_stage);
/* Encodes an input's values, as the host does. */
void flow_input(Flow *flow, int subgraph);
/* What the axons read: [count, rows]. */
void gather_codes(const Flow *flow, const CrossbarAxon *axons, int64_t count, Rows rows,
                  float *out);
/* What the codes of an element say. */
double decoded_at(const Flow *flow, int subgraph, int64_t run, int64_t element);
void flow_release(Flow *flow, int subgraph);
void flow_free(Flow *flow);

#endif
