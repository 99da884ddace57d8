/* What lies between a contraction and a value that, in each channel, only rises or only falls with
 * the sum: maps with constants, reshapes and views, and at most one max pool. */
#ifndef NNC_PASSES_EXACT_CHAIN_H
#define NNC_PASSES_EXACT_CHAIN_H

#include "ir/graph.h"

/* Bias, batch norm, activation and quantizer take about fifteen. */
enum { MAX_CHAIN = 32 };

typedef struct {
    Value *value;
    int operand;         /* the argument that is the link before; -1 if data is only moved */
    Scalar *constant[3]; /* the others, by channel; for a threshold, [step][channel] */
} Link;

typedef struct {
    Value *sum;
    Shape channel_shape; /* the sum's, with 1 on the axes that no weight depends on */
    int channels;
    int length;
    int pool; /* its position, or `length` */
    Link link[MAX_CHAIN];
    Tensor *end_channels; /* the channel of each element of the last link, as a pattern */
    Arena arena;
} Chain;

/* The value before v in a chain, or NULL. */
Value *chain_predecessor(Value *v);
bool match_chain(Value *end, Chain *chain);
void chain_free(Chain *chain);

/* Takes x[c], a sum of channel c, through the first `length` links. Pools count as absent. False if
 * a number wrapped, became NaN or met a pole; if that happens to neither of two sums, the chain is
 * monotone between them. */
bool run_chain(const Chain *chain, int length, Scalar *x);

#endif
