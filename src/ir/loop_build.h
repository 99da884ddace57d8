/* Constructors of the loop IR. They assert that types fit and that addresses stay in bounds, and
 * they fold constants. */
#ifndef NNC_IR_LOOP_BUILD_H
#define NNC_IR_LOOP_BUILD_H

#include "ir/loop.h"

/* One function under construction. Several may be open at once. */
typedef struct Coder Coder;

Coder *code_begin(Program *program, const char *name, const char *comment);
/* Drops unused values, and adds the function to the program unless an equal one is there. Returns
 * the program's. Names and comments do not count, and parameters all stay. */
const Function *code_end(Coder *c);
/* Ends a function that has only parameters, as an external one. */
const Function *code_end_external(Coder *c, bool may_fail);

Buffer *code_parameter(Coder *c, const char *name, DType dtype, int64_t count);
/* On the stack, and unset at first. */
Buffer *code_local(Coder *c, const char *name, DType dtype, int64_t count);

Node *code_const(Coder *c, Type type, Scalar value);
Node *code_number(Coder *c, Type type, double value);
Node *code_load(Coder *c, Type type, Buffer *buffer, Index index);
void code_store(Coder *c, Buffer *buffer, Index index, Node *value);
void code_prefetch(Coder *c, Buffer *buffer, Index index);

/* Operands have the same lanes, or one lane, which is then repeated. */
Node *code_unary(Coder *c, ScalarOp op, Node *x);
Node *code_binary(Coder *c, ScalarOp op, Node *x, Node *y);
Node *code_with_number(Coder *c, ScalarOp op, Node *x, double number);
Node *code_select(Coder *c, Node *condition, Node *yes, Node *no);
Node *code_cast(Coder *c, Node *x, DType to);
/* Keeps the total width, so the lane count may change. */
Node *code_bitcast(Coder *c, Node *x, DType to);
/* Unused operands are NULL. */
Node *code_machine(Coder *c, MachineOp op, Type result, Node *x, Node *y, Node *z);

/* `y` has x's type or is NULL. A result of one lane is a scalar. */
Node *code_shuffle(Coder *c, Node *x, Node *y, const int *picks, int lanes);
/* x's lanes over and over. */
Node *code_repeat(Coder *c, Node *x, int lanes);
Node *code_lanes(Coder *c, Node *x, int first, int count);
/* The parts' lanes one after another; their counts may differ. */
Node *code_join(Coder *c, Node *const *parts, int count);

Node *code_variable(Coder *c, Node *initial);
Node *code_get(Coder *c, Node *variable);
void code_set(Coder *c, Node *variable, Node *value);

Node *code_index_value(Coder *c, DType dtype, Index index);
/* An integer scalar as an index. The caller vouches for the bounds. */
Index code_atom(Coder *c, Node *value, int64_t min, int64_t max);
/* Of an index that is not negative. Both stay affine wherever the bounds allow it. */
Index code_div(Coder *c, Index index, int64_t divisor);
Index code_mod(Coder *c, Index index, int64_t divisor);

/* Opens a loop of `count` trips, at least one, and returns its counter. One trip makes no loop. */
Index code_for(Coder *c, int64_t count);
/* Makes each call of the function run all of it once for every part, perhaps at once, and returns
 * the part's number. It stands at the top level, once. Such a function neither fails nor calls
 * another with parts, and its parts write different bytes. One part makes an ordinary function. */
Index code_part(Coder *c, int parts);
void code_if(Coder *c, Node *condition);
void code_else(Coder *c);
/* Closes the innermost code_for() or code_if(). */
void code_close(Coder *c);

/* A pointer's buffer may have another type than the parameter. */
void code_call(Coder *c, const Function *callee, const Address *pointers);
void code_fail(Coder *c);
void code_probe(Coder *c, int64_t number);

#endif
