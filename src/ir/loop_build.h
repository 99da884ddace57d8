/* Constructors of the loop IR. They assert that types fit and that addresses stay in bounds, and
 * they fold constants. */
#ifndef NNC_IR_LOOP_BUILD_H
#define NNC_IR_LOOP_BUILD_H

#include "ir/loop.h"

/* One function under construction. Several may be open at once. */
typedef struct LoopBuilder LoopBuilder;

LoopBuilder *code_begin(Program *program, const char *name, const char *comment);
/* Drops unused values, and adds the function to the program unless an equal one is there. Returns
 * the program's. Names and comments do not count, and parameters all stay. */
const Function *code_end(LoopBuilder *lb);
/* Ends a function that has only parameters, as an external one. */
const Function *code_end_external(LoopBuilder *lb, bool may_fail);

/* For a processor with few registers, on which compilers should keep to the code as it is written.
 * Fences then take effect, and an address is loaded only once between two of them. In a function
 * that has any, loops move pointers, whose offsets reach so many elements. */
void code_keep_order(LoopBuilder *lb, int reach);
/* Does nothing without code_keep_order(). What the variables hold is computed by then, and no
 * access moves across it, which bounds the registers in use. */
void code_fence(LoopBuilder *lb, Node *const *variables, int count);
/* The same, with or without code_keep_order(). */
void code_fence_always(LoopBuilder *lb, Node *const *variables, int count);

Buffer *code_parameter(LoopBuilder *lb, const char *name, DType dtype, int64_t count);
/* On the stack, and unset at first. */
Buffer *code_local(LoopBuilder *lb, const char *name, DType dtype, int64_t count);

Node *code_const(LoopBuilder *lb, Type type, Scalar value);
Node *code_number(LoopBuilder *lb, Type type, double value);
Node *code_load(LoopBuilder *lb, Type type, Buffer *buffer, Index index);
void code_store(LoopBuilder *lb, Buffer *buffer, Index index, Node *value);
void code_prefetch(LoopBuilder *lb, Buffer *buffer, Index index);

/* Operands have the same lanes, or one lane, which is then repeated. */
Node *code_unary(LoopBuilder *lb, ScalarOp op, Node *x);
Node *code_binary(LoopBuilder *lb, ScalarOp op, Node *x, Node *y);
Node *code_with_number(LoopBuilder *lb, ScalarOp op, Node *x, double number);
Node *code_select(LoopBuilder *lb, Node *condition, Node *yes, Node *no);
Node *code_cast(LoopBuilder *lb, Node *x, DType to);
/* Keeps the total width, so the lane count may change. */
Node *code_bitcast(LoopBuilder *lb, Node *x, DType to);
/* x * y + z in the type of z. Floats may be fused; integers are widened first. */
Node *code_multiply_add(LoopBuilder *lb, Node *x, Node *y, Node *z);
/* Unused operands are NULL. */
Node *code_machine(LoopBuilder *lb, MachineOp op, Type result, Node *x, Node *y, Node *z);

/* `y` has x's type or is NULL. A result of one lane is a scalar. */
Node *code_shuffle(LoopBuilder *lb, Node *x, Node *y, const int *picks, int lanes);
/* x's lanes over and over. */
Node *code_repeat(LoopBuilder *lb, Node *x, int lanes);
Node *code_lanes(LoopBuilder *lb, Node *x, int first, int count);
/* The parts' lanes one after another; their counts may differ. */
Node *code_join(LoopBuilder *lb, Node *const *parts, int count);

Node *code_variable(LoopBuilder *lb, Node *initial);
/* A variable that starts at zero. */
Node *code_accumulator(LoopBuilder *lb, Type type);
Node *code_get(LoopBuilder *lb, Node *variable);
void code_set(LoopBuilder *lb, Node *variable, Node *value);
/* variable = variable op operand */
void code_update(LoopBuilder *lb, ScalarOp op, Node *variable, Node *operand);

Node *code_index_value(LoopBuilder *lb, DType dtype, Index index);
/* An integer scalar as an index. The caller vouches for the bounds. */
Index code_atom(LoopBuilder *lb, Node *value, int64_t min, int64_t max);
/* Of an index that is not negative. Both stay affine wherever the bounds allow it. */
Index code_div(LoopBuilder *lb, Index index, int64_t divisor);
Index code_mod(LoopBuilder *lb, Index index, int64_t divisor);

/* Opens a loop of `count` trips, at least one, and returns its counter. One trip makes no loop. */
Index code_for(LoopBuilder *lb, int64_t count);
/* The same for an int32 `count` of at most `max`. It may be 0. */
Index code_for_count(LoopBuilder *lb, Node *count, int64_t max);
/* Makes each call of the function run all of it once for every part, perhaps at once, and returns
 * the part's number. It stands at the top level, once. Such a function neither fails nor calls
 * another with parts, and its parts write different bytes. One part makes an ordinary function. */
Index code_part(LoopBuilder *lb, int parts);
void code_if(LoopBuilder *lb, Node *condition);
/* Closes the innermost code_for() or code_if(). */
void code_close(LoopBuilder *lb);
/* How many blocks are open, and closing all that were opened since. */
int code_depth(const LoopBuilder *lb);
void code_close_to(LoopBuilder *lb, int depth);

/* Strip mining. The body is generated once in a loop over the whole strips of `size` in `extent`,
 * and once more for a shorter last strip. Any block that it leaves open is closed. */
#define FOR_EACH_STRIP(strip, lb, extent, size)                                                    \
    for (Strip strip = code_strips(lb, extent, size); code_next_strip(lb, &(strip));)

typedef struct {
    Index first;
    int size;
    int64_t covered, extent;
    int depth;
    /* With a count known only at run time, `extent` is its bound. */
    Node *count, *done;
    int64_t unit;
    bool is_exact; /* set it for one last strip of any size, at the price of more code */
} Strip;

Strip code_strips(const LoopBuilder *lb, int64_t extent, int size);
/* For an int32 `count` of at most `max`, which `unit` divides. What the whole strips leave is
 * covered by loops of ever shorter ones. */
Strip code_counted_strips(const LoopBuilder *lb, Node *count, int64_t max, int64_t unit, int size);
bool code_next_strip(LoopBuilder *lb, Strip *strip);

/* A pointer's buffer may have another type than the parameter. */
void code_call(LoopBuilder *lb, const Function *callee, const Address *pointers);
void code_fail(LoopBuilder *lb);
void code_probe(LoopBuilder *lb, int64_t number);

#endif
