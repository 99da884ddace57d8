/* What the files that implement ir/build.h share. */
#ifndef NNC_IR_APPEND_H
#define NNC_IR_APPEND_H

#include "ir/build.h"

/* The `arg` and `arg_count` fields of a draft. */
#define ARGS(...) .arg = (Value *[]){__VA_ARGS__}, .arg_count = COUNT_OF(((Value *[]){__VA_ARGS__}))

/* Rejects a shape that is negative or too large. */
void check_shape(const Builder *b, DType dtype, Shape shape);
void check_same_type(const Builder *b, const char *what, const Value *x, const Value *y);
void check_axis(const Builder *b, const Value *x, int axis);
/* Adds a copy of `draft`, with its arguments and attributes, or the constant that it folds to. */
Value *append_value(Builder *b, Value draft);

#endif
