/* A way to run graphs, so that a pass can use compiled code without knowing a back end. */
#ifndef NNC_IR_EXECUTOR_H
#define NNC_IR_EXECUTOR_H

#include "ir/graph.h"

/* It outlives the graph that it was made from. One thread at a time may run it. */
typedef struct Executable {
    /* As the generated NAME_invoke(): row-major data, and nonzero for an index out of range. */
    int (*run)(struct Executable *self, const void *const *inputs, void *const *outputs);
    void (*destroy)(struct Executable *self);
} Executable;

typedef Executable *(*Executor)(const Graph *graph);

Executable *interpreter_executor(const Graph *graph);

#endif
