/* What FPGAs have, and what circuits are estimated to need. docs/hls.md gives the formulas. */
#ifndef NNC_BACKEND_HLS_RESOURCES_H
#define NNC_BACKEND_HLS_RESOURCES_H

#include "backend/hls/hls.h"

enum { STAGE_CONTROL_LUTS = 80, AXI_CONTROL_LUTS = 200, SHIFT_REGISTER_DEPTH = 32 };

HlsResources luts(int64_t count);
void resources_add(HlsResources *total, HlsResources each, int64_t count);
/* One figure by which to compare two circuits. */
double resources_weight(HlsResources cost);
bool resources_fit(HlsResources cost, HlsResources limit);

HlsResources memory_resources(int64_t width, int64_t depth);
HlsResources fifo_resources(int64_t width, int64_t depth);
HlsResources multiplier_resources(int x_bits, int y_bits);
/* Of an XNOR, and its share of a population count. */
HlsResources sign_product_resources(int x_bits, int y_bits);
/* `bits` is the width of integer operands. */
HlsResources operation_resources(ScalarOp op, DType operands, DType result, int bits);
/* The cycles that a chain of so many dependent operations takes. */
int chain_cycles(int64_t operations, bool is_float, double clock_ns);

/* The parts that the options allow, from the smallest. False after the last. */
bool allowed_part(const HlsOptions *options, int position, HlsPart *part);
/* That share of the part, except where the options set a budget. */
HlsResources part_budget(HlsPart part, const HlsOptions *options, double share);
/* The first allowed part whose budget holds the cost; else rejects, naming the largest unit. */
HlsPart fitting_part(const HlsProject *project, const HlsOptions *options);

#endif
