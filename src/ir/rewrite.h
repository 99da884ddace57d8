/* Passes copy a graph into a fresh one, replacing some values on the way. */
#ifndef NNC_IR_REWRITE_H
#define NNC_IR_REWRITE_H

#include "ir/build.h"

typedef struct {
    const Graph *in;
    Builder b;
    Value **image; /* by the id of a value of `in` */
} Rewriter;

/* Copies the inputs. */
Rewriter rewrite_begin(const Graph *in);
/* Makes what is built next come from v's node, and returns the builder. */
Builder *rewrite_at(Rewriter *rw, const Value *v);
Value *rewritten(const Rewriter *rw, const Value *v);
void rewrite_replace(Rewriter *rw, const Value *v, Value *image);
/* Rebuilds v on its arguments' images, and returns its own. Inputs are left as they are. */
Value *rewrite_copy(Rewriter *rw, const Value *v);
/* Copies the outputs and the states, unless the pass has added outputs of its own, and drops what
 * they do not need. */
Graph *rewrite_end(Rewriter *rw);

/* A whole pass. The rule gives a value's image, or NULL to have it copied. */
Graph *rewrite_values(const Graph *graph, Value *(*rule)(Rewriter *rw, const Value *v));

/* Drops the values that no output needs, in place, and renumbers the others. Inputs and
 * measures stay. */
void graph_prune(Graph *graph);
Graph *graph_copy(const Graph *graph);
/* Builds `graph` on `inputs` inside another graph, and gives its outputs. */
void build_inline(Builder *b, const Graph *graph, Value *const *inputs, Value **outputs);

#endif
