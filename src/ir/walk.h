/* Nested loops over the elements of a few tensors, a row at a time: how the interpreter iterates.
 */
#ifndef NNC_IR_WALK_H
#define NNC_IR_WALK_H

#include "ir/graph.h"

enum { WALK_TENSORS = 4 };

typedef struct {
    int64_t extent, stride[WALK_TENSORS];
} WalkLoop;

/* It starts as WALK_ONCE. */
typedef struct {
    WalkLoop row; /* the innermost loop, which the user runs */
    int depth;
    WalkLoop outer[MAX_LOOPS];
    int64_t index[MAX_LOOPS];
    int64_t at[WALK_TENSORS]; /* the row's first element */
} Walk;
#define WALK_ONCE ((Walk){.row = {.extent = 1}})

/* Nests a loop that is not empty inside the others, merging it with the last where it can. */
void walk_add(Walk *walk, WalkLoop loop);
/* Moves to the next row. After the last it is back at the first, and the result is false. */
bool walk_next(Walk *walk);
/* Over `shape`, through scalars, and tensors whose leading axes broadcast to it. */
Walk walk_broadcast(Shape shape, Tensor *const *tensors, int count);
/* The row-major position of the first element that an access reads. */
int64_t access_first(const Access *access, Shape operand);

/* Copies from tensor 1 of the walk to its tensor 0. */
void walk_copy(Walk walk, Tensor *to, const Tensor *from);

#endif
