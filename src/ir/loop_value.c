/* Arithmetic and shuffles, with folding of constants and identities. */
#include "ir/loop_builder.h"

#include <assert.h>
#include <math.h>

Node *code_const(LoopBuilder *lb, Type type, Scalar value)
{
    assert(type.lanes > 0);
    if (dtype_is_float(type.dtype))
        value = scalar_from_double(type.dtype, value.f);
    else
        value = scalar_apply(OP_CAST, I64, type.dtype, &value);
    return append_node(lb, (Node){NODE_CONST, .type = type, .constant = value});
}

Node *code_number(LoopBuilder *lb, Type type, double value)
{
    return code_const(lb, type, scalar_from_double(type.dtype, value));
}

static bool is_integer_constant(const Node *x, int64_t value)
{
    return x->kind == NODE_CONST && !dtype_is_float(x->type.dtype) && x->constant.i == value;
}

/* Repeats scalars to the lanes of the widest operand, and returns that count. */
static int match_lanes(LoopBuilder *lb, Node **args, int count)
{
    int lanes = 1;

    for (int i = 0; i < count; i++)
        if (args[i]->type.lanes > lanes)
            lanes = args[i]->type.lanes;
    for (int i = 0; i < count; i++) {
        assert(args[i]->type.lanes == 1 || args[i]->type.lanes == lanes);
        args[i] = code_repeat(lb, args[i], lanes);
    }
    return lanes;
}

static Node *operation(LoopBuilder *lb, ScalarOp op, DType result, Node *x, Node *y, Node *z)
{
    Node node = {NODE_OP, .arg = {x, y, z}, .op = op};
    int arity = z ? 3 : y ? 2 : 1, constants = 0;
    DType operands = node.arg[arity - 1]->type.dtype;
    Scalar values[3];

    assert(arity == scalar_op_info(op)->arity && scalar_op_accepts(op, operands));
    node.type = (Type){result, match_lanes(lb, node.arg, arity)};
    for (int i = 0; i < arity; i++)
        if (node.arg[i]->kind == NODE_CONST)
            values[constants++] = node.arg[i]->constant;
    if (constants == arity)
        return code_const(lb, node.type, scalar_apply(op, operands, result, values));
    assert(op != OP_SIGN && op != OP_SIGMOID && scalar_op_info(op)->domain != ON_FIXED);
    return append_node(lb, node);
}

Node *code_unary(LoopBuilder *lb, ScalarOp op, Node *x)
{
    assert(op != OP_CAST && op != OP_BITCAST);
    if (op == OP_ABS && dtype_kind(x->type.dtype) == KIND_UNSIGNED)
        return x;
    if (op == OP_NOT && x->kind == NODE_OP && x->op == OP_NOT)
        return x->arg[0];
    return operation(lb, op, x->type.dtype, x, NULL, NULL);
}

/* The operand that is the result of x op y, or NULL. */
static Node *identity(ScalarOp op, Node *x, Node *y)
{
    bool zero = is_integer_constant(y, 0), one = is_integer_constant(y, 1);
    bool is_true = one && y->type.dtype == BOOL;

    switch (op) {
    case OP_ADD:
    case OP_SUB:
    case OP_XOR:
    case OP_SHL:
    case OP_SHR:
        return zero ? x : NULL;
    case OP_MUL:
        return one ? x : zero ? y : NULL;
    case OP_DIV:
        return one ? x : NULL;
    case OP_AND:
        return is_true ? x : zero ? y : NULL;
    case OP_OR:
        return zero ? x : is_true ? y : NULL;
    default:
        return NULL;
    }
}

static bool commutes(ScalarOp op)
{
    return op == OP_ADD || op == OP_MUL || op == OP_AND || op == OP_OR || op == OP_XOR;
}

/* The truth of an integer comparison that the operands' type alone decides, or else -1. */
static int foregone_comparison(ScalarOp op, const Node *x, const Node *y)
{
    DType dtype = x->type.dtype;

    if (!scalar_op_compares(op) || dtype_is_float(dtype))
        return -1;
    if (x == y)
        return op != OP_LT;

    int64_t lowest = dtype_lowest(dtype).i, highest = dtype_highest(dtype).i;
    if (op == OP_LT && (is_integer_constant(x, highest) || is_integer_constant(y, lowest)))
        return 0;
    if (op == OP_LE && (is_integer_constant(x, lowest) || is_integer_constant(y, highest)))
        return 1;
    return -1;
}

Node *code_binary(LoopBuilder *lb, ScalarOp op, Node *x, Node *y)
{
    Node *args[] = {x, y};
    int lanes = match_lanes(lb, args, 2), truth = foregone_comparison(op, x, y);
    Node *same = identity(op, args[0], args[1]);

    assert(x->type.dtype == y->type.dtype);
    if (truth >= 0)
        return code_number(lb, (Type){BOOL, lanes}, truth);
    if (!same && commutes(op))
        same = identity(op, args[1], args[0]);
    if (same)
        return same;
    if (x->type.dtype == BOOL && (op == OP_MIN || op == OP_MAX))
        op = op == OP_MIN ? OP_AND : OP_OR;
    return operation(lb, op, scalar_op_compares(op) ? BOOL : x->type.dtype, args[0], args[1], NULL);
}

Node *code_with_number(LoopBuilder *lb, ScalarOp op, Node *x, double number)
{
    return code_binary(lb, op, x, code_number(lb, x->type, number));
}

Node *code_select(LoopBuilder *lb, Node *condition, Node *yes, Node *no)
{
    Node *args[] = {condition, yes, no};

    assert(condition->type.dtype == BOOL && yes->type.dtype == no->type.dtype);
    match_lanes(lb, args, 3);
    if (yes == no)
        return args[1];
    if (condition->kind == NODE_CONST)
        return args[condition->constant.i ? 1 : 2];
    return operation(lb, OP_SELECT, yes->type.dtype, args[0], args[1], args[2]);
}

Node *code_cast(LoopBuilder *lb, Node *x, DType to)
{
    if (x->type.dtype == to)
        return x;
    if (to == BOOL)
        return code_unary(lb, OP_NOT, code_with_number(lb, OP_EQ, x, 0));
    return operation(lb, OP_CAST, to, x, NULL, NULL);
}

Node *code_bitcast(LoopBuilder *lb, Node *x, DType to)
{
    Type type = {to, type_bytes(x->type) / dtype_size(to)};

    assert(type_bytes(type) == type_bytes(x->type));
    if (x->type.dtype == to)
        return x;
    if (x->type.dtype == BOOL)
        return code_bitcast(lb, code_cast(lb, x, U8), to);
    if (to == BOOL)
        return code_cast(lb, code_bitcast(lb, x, U8), BOOL);
    if (x->kind == NODE_OP && x->op == OP_BITCAST)
        return code_bitcast(lb, x->arg[0], to);
    if (type.lanes == x->type.lanes && dtype_is_integer(to) && dtype_is_integer(x->type.dtype))
        return code_cast(lb, x, to);
    if (type.lanes == x->type.lanes && x->kind == NODE_CONST) {
        Scalar folded = scalar_apply(OP_BITCAST, x->type.dtype, to, &x->constant);

        /* A Scalar may not keep the bits of a NaN. */
        if (!dtype_is_float(to) || !isnan(folded.f))
            return code_const(lb, type, folded);
    }
    return append_node(lb, (Node){NODE_OP, .type = type, .arg = {x}, .op = OP_BITCAST});
}

static inline bool machine_types_fit(const Node *node)
{
    Type result = node->type, x = node->arg[0]->type;
    Type y = node->arg[1] ? node->arg[1]->type : (Type){0};
    Type z = node->arg[2] ? node->arg[2]->type : (Type){0};
    bool is_unsigned = dtype_kind(result.dtype) == KIND_UNSIGNED, same = type_equal(result, x);

    switch (node->machine_op) {
    case MACHINE_MULTIPLY_ADD:
        return dtype_is_float(x.dtype) && same && type_equal(x, y) && type_equal(x, z);
    case MACHINE_XOR_BITS:
        return is_unsigned && same && type_equal(x, y);
    case MACHINE_POPCOUNT:
        return is_unsigned && same;
    case MACHINE_ADD_PAIRS:
        return same && y.lanes == 2 * x.lanes && type_bytes(y) == type_bytes(x);
    case MACHINE_LOOKUP:
        return result.dtype == U8 && x.dtype == U8 && type_equal(result, y) &&
               x.lanes == (y.lanes + 15) / 16 * 16;
    case MACHINE_PERMUTE:
        return same && x.dtype == F32 && type_equal(y, (Type){U32, x.lanes});
    case MACHINE_DOT:
        return x.dtype == I32 && same && y.lanes == z.lanes && type_bytes(y) == type_bytes(x) &&
               (y.dtype == I16 ? z.dtype == I16
                               : dtype_size(y.dtype) == 1 && dtype_size(z.dtype) == 1);
    case MACHINE_MATRIX_MULTIPLY:
        return same && type_equal(x, (Type){I32, 4}) && type_equal(y, (Type){I8, 16}) &&
               type_equal(y, z);
    case MACHINE_MULTIPLY_PAIRS:
        return result.dtype == I16 && type_equal(x, (Type){U8, 2 * result.lanes}) &&
               type_equal(y, (Type){I8, x.lanes});
    case MACHINE_DUAL_MULTIPLY_ADD:
    case MACHINE_ADD_ROUNDED_HIGH:
        return same && type_equal(x, (Type){I32, 1}) && type_equal(x, y) && type_equal(x, z);
    case MACHINE_EVEN_BYTES:
    case MACHINE_ODD_BYTES:
        return same && type_equal(x, (Type){I32, 1});
    case MACHINE_GREATER_BYTES:
        return same && type_equal(x, (Type){I32, 1}) && type_equal(x, y);
    case MACHINE_DOT_ACROSS:
        return same && type_equal(x, (Type){I32, 1}) && type_equal(y, z) &&
               dtype_kind(y.dtype) == KIND_SIGNED && y.lanes % 4 == 0 && type_bytes(y) <= 16;
    case MACHINE_ANY:
        return same && type_equal(x, (Type){I32, 4});
    case MACHINE_DOUBLING_MULTIPLY:
    case MACHINE_ROUNDING_SHIFT:
        return same && type_equal(x, y) && x.dtype == I32 && x.lanes > 1 && x.lanes <= 4;
    case MACHINE_NARROW_TO_HALF:
        return result.dtype == U16 && type_equal(x, (Type){F32, result.lanes});
    case MACHINE_WIDEN_HALF:
        return result.dtype == F32 && type_equal(x, (Type){U16, result.lanes});
    case MACHINE_PACK_MASK:
        return is_unsigned && result.lanes == 1 && x.dtype == BOOL &&
               x.lanes <= 8 * type_bytes(result);
    case MACHINE_UNPACK_MASK:
        return result.dtype == BOOL && x.lanes == 1 && result.lanes <= 8 * type_bytes(x);
    case MACHINE_LESSER:
    case MACHINE_GREATER:
        return same && type_equal(x, y);
    case MACHINE_RUNS_LEVEL:
        return type_equal(result, (Type){BOOL, 1}) && node->arg[0]->kind == NODE_CONST;
    }
    return false;
}

/* What a machine operation comes to where it is an ordinary one, or else NULL. */
static Node *ordinary_equivalent(LoopBuilder *lb, const Node *node)
{
    Node *x = node->arg[0], *y = node->arg[1];

    switch (node->machine_op) {
    case MACHINE_XOR_BITS:
        return x->type.lanes == 1 ? code_binary(lb, OP_XOR, x, y) : NULL;
    case MACHINE_PACK_MASK:
        return x->type.lanes == 1 ? code_cast(lb, x, node->type.dtype) : NULL;
    case MACHINE_UNPACK_MASK:
        return node->type.lanes == 1 ? code_cast(lb, code_with_number(lb, OP_AND, x, 1), BOOL)
                                     : NULL;
    case MACHINE_LESSER:
    case MACHINE_GREATER:
        if (dtype_is_float(x->type.dtype))
            return NULL;
        return code_binary(lb, node->machine_op == MACHINE_LESSER ? OP_MIN : OP_MAX, x, y);
    default:
        return NULL;
    }
}

Node *code_machine(LoopBuilder *lb, MachineOp op, Type result, Node *x, Node *y, Node *z)
{
    Node node = {NODE_MACHINE, .type = result, .arg = {x, y, z}, .machine_op = op};

    assert(x);
    for (int i = 0; i < COUNT_OF(node.arg) && op != MACHINE_UNPACK_MASK; i++)
        if (node.arg[i] && node.arg[i]->type.lanes == 1)
            node.arg[i] = code_repeat(lb, node.arg[i], result.lanes);
    if (op == MACHINE_LOOKUP && x->type.lanes == 16)
        node.arg[0] = code_repeat(lb, x, (result.lanes + 15) / 16 * 16);
    assert(machine_types_fit(&node));

    Node *ordinary = ordinary_equivalent(lb, &node);
    return ordinary ? ordinary : append_node(lb, node);
}

Node *code_multiply_add(LoopBuilder *lb, Node *x, Node *y, Node *z)
{
    DType dtype = z->type.dtype;

    if (dtype_is_float(dtype))
        return code_machine(lb, MACHINE_MULTIPLY_ADD, z->type, x, y, z);
    return code_binary(lb, OP_ADD, z,
                       code_binary(lb, OP_MUL, code_cast(lb, x, dtype), code_cast(lb, y, dtype)));
}

Node *code_shuffle(LoopBuilder *lb, Node *x, Node *y, const int *picks, int lanes)
{
    Type type = {x->type.dtype, lanes};
    bool unchanged = lanes == x->type.lanes, uses_y = false;

    assert(lanes > 0 && (!y || type_equal(x->type, y->type)));
    for (int i = 0; i < lanes; i++) {
        assert(picks[i] >= 0 && picks[i] < (y ? 2 : 1) * x->type.lanes);
        unchanged &= picks[i] == i;
        uses_y |= picks[i] >= x->type.lanes;
    }
    if (unchanged)
        return x;
    if (x->kind == NODE_CONST && !uses_y)
        return code_const(lb, type, x->constant);
    if (lanes == 1 && x->type.lanes == 1)
        return y;
    picks = arena_copy(&lb->function.arena, picks, (size_t)lanes, sizeof *picks);
    return append_node(
        lb, (Node){NODE_SHUFFLE, .type = type, .arg = {x, uses_y ? y : NULL}, .picks = picks});
}

/* `count` lanes of x from `first` on, going round at its end. */
static Node *cycle(LoopBuilder *lb, Node *x, int first, int count)
{
    if (first == 0 && count == x->type.lanes)
        return x;

    int *picks = NEW_ARRAY(int, count);
    for (int i = 0; i < count; i++)
        picks[i] = (first + i) % x->type.lanes;
    x = code_shuffle(lb, x, NULL, picks, count);
    deallocate(picks);
    return x;
}

Node *code_repeat(LoopBuilder *lb, Node *x, int lanes)
{
    return cycle(lb, x, 0, lanes);
}

Node *code_lanes(LoopBuilder *lb, Node *x, int first, int count)
{
    assert(first >= 0 && first + count <= x->type.lanes);
    return cycle(lb, x, first, count);
}

Node *code_join(LoopBuilder *lb, Node *const *parts, int count)
{
    assert(count > 0);
    if (count == 1)
        return parts[0];

    /* A power of two on the left keeps registers whole. */
    int half = 1;
    while (2 * half < count)
        half *= 2;

    Node *x = code_join(lb, parts, half), *y = code_join(lb, parts + half, count - half);
    int left = x->type.lanes, right = y->type.lanes, wider = left > right ? left : right;
    int *picks = NEW_ARRAY(int, left + right);
    for (int i = 0; i < left + right; i++)
        picks[i] = i < left ? i : wider + i - left;
    x = code_repeat(lb, x, wider);
    x = code_shuffle(lb, x, code_repeat(lb, y, wider), picks, left + right);
    deallocate(picks);
    return x;
}
