/* The loop IR: structured, typed vector code over buffers, from which LLVM IR and C are printed.
 * Values are immutable and visible to the end of their block; variables carry values further.
 *
 * A NODE_OP is what the hardware offers, and not total: a division does not overflow or divide by
 * zero, a shift is by less than the width, a float that is cast to an integer fits it, and there is
 * no sign or sigmoid. backend/cpu/math.h builds the operations of ir/scalar.h from these. */
#ifndef NNC_IR_LOOP_H
#define NNC_IR_LOOP_H

#include "ir/index.h"
#include "ir/scalar.h"
#include "ir/tensor.h"
#include "support/hash.h"
#include "support/text.h"

/* Any lane count is allowed. Bool lanes are masks, stored as bytes. No
 * value is float16: those are loaded and stored as uint16. */
typedef struct {
    DType dtype;
    int lanes;
} Type;

typedef enum { BUFFER_PARAMETER, BUFFER_CONSTANT, BUFFER_LOCAL } BufferKind;

/* Constants and locals are aligned for any vector, and parameters only as their elements are. A
 * parameter that is written overlaps no other. */
typedef struct {
    BufferKind kind;
    int id;           /* its position among the parameters, constants or locals */
    const char *name; /* a C identifier, which need not be unique */
    DType dtype;
    int64_t count;
    bool written;
    Tensor *data; /* of a constant */
} Buffer;

/* In elements of the buffer's type. A load or store may have another type. */
typedef struct {
    Buffer *buffer;
    Index index;
} Address;

/* What kernels need beyond ScalarOp. id, name, arity */
#define MACHINE_OPS(X)                                                                             \
    /* a * b + c on floats, fused or not */                                                        \
    X(MULTIPLY_ADD, "multiply_add", 3)                                                             \
    /* a ^ b on unsigned lanes, as vectors of single bits in LLVM */                               \
    X(XOR_BITS, "xor_bits", 2)                                                                     \
    /* the set bits of each unsigned lane */                                                       \
    X(POPCOUNT, "popcount", 1)                                                                     \
    /* a[i] + b[2i] + b[2i + 1], where b has twice the lanes at half the width, and a's sign */    \
    X(ADD_PAIRS, "add_pairs", 2)                                                                   \
    /* uint8 lanes: a[b[i]] within each 16 lanes, for b[i] < 16; needs Target.byte_shuffle */      \
    X(LOOKUP, "lookup", 2)                                                                         \
    /* a[b[i] % n] within each n = Target.permute_lanes float lanes; b is uint32 */                \
    X(PERMUTE, "permute", 2)                                                                       \
    /* int32 a[i] + the sum of b[j] * c[j] over its 4 8-bit or 2 int16 lanes, never saturating */  \
    X(DOT, "dot", 3)                                                                               \
    /* i8mm: int32 a[2i + j] + the sum of b[8i + k] * c[8j + k], of 16 int8 lanes, for k < 8 */    \
    X(MATRIX_MULTIPLY, "matrix_multiply", 3)                                                       \
    /* int16 a[2i] * b[2i] + a[2i + 1] * b[2i + 1] of uint8 and int8, if it fits */                \
    X(MULTIPLY_PAIRS, "multiply_pairs", 2)                                                         \
    /* On int32 scalars that hold two int16: a + the two products of the halves of b and c */      \
    X(DUAL_MULTIPLY_ADD, "dual_multiply_add", 3)                                                   \
    /* bytes 0 and 2, or 1 and 3, of an int32 scalar, each with its sign extended to a half */     \
    X(EVEN_BYTES, "even_bytes", 1)                                                                 \
    X(ODD_BYTES, "odd_bytes", 1)                                                                   \
    /* the greater of each two signed bytes of the int32 scalars a and b */                        \
    X(GREATER_BYTES, "greater_bytes", 2)                                                           \
    /* int32 scalars: a + (b * c + 2^31) / 2^32, rounded down */                                   \
    X(ADD_ROUNDED_HIGH, "add_rounded_high", 3)                                                     \
    /* Helium: the int32 scalar a + the sum of b[i] * c[i] over 4, 8 or 16 signed lanes */         \
    X(DOT_ACROSS, "dot_across", 3)                                                                 \
    /* Helium, on 2 to 4 int32 lanes: OP_MUL_HIGH; a * 2^b for -32 < b <= 0, ties rounded up */    \
    X(DOUBLING_MULTIPLY, "doubling_multiply", 2)                                                   \
    X(ROUNDING_SHIFT, "rounding_shift", 2)                                                         \
    /* Helium: a register of 4 int32 lanes that holds a or anything else, at no cost */            \
    X(ANY, "any", 1)                                                                               \
    /* from float16 in uint16 lanes to float, and back; these need Target.converts_halves */       \
    X(WIDEN_HALF, "widen_half", 1)                                                                 \
    X(NARROW_TO_HALF, "narrow_to_half", 1)                                                         \
    /* an unsigned scalar, of at least 8 bits, whose bit i is bool lane i and whose others are 0   \
     */                                                                                            \
    X(PACK_MASK, "pack_mask", 1)                                                                   \
    /* bool lanes from the low bits of an unsigned scalar */                                       \
    X(UNPACK_MASK, "unpack_mask", 1)                                                               \
    /* a < b ? a : b and a > b ? a : b, so that a NaN in b is passed on; a is never NaN */         \
    X(LESSER, "lesser", 2)                                                                         \
    X(GREATER, "greater", 2)                                                                       \
    /* whether this processor runs functions of the level a, a constant */                         \
    X(RUNS_LEVEL, "runs_level", 1)

typedef enum {
#define X(id, ...) MACHINE_##id,
    MACHINE_OPS(X)
#undef X
} MachineOp;

typedef enum {
    /* values */
    NODE_CONST,   /* `constant` in every lane */
    NODE_INDEX,   /* `address.index` as an integer */
    NODE_LOAD,    /* from `address` */
    NODE_OP,      /* `op` on arg[]; a bitcast may change the lane count */
    NODE_MACHINE, /* `machine_op` on arg[] */
    NODE_SHUFFLE, /* lanes `picks` of arg[0] followed by arg[1], if any */
    NODE_GET,     /* the variable arg[0] */
    /* statements */
    NODE_VARIABLE, /* starts as arg[0] */
    NODE_SET,      /* the variable arg[0] becomes arg[1] */
    NODE_STORE,    /* arg[0] to `address` */
    NODE_PREFETCH, /* of `address`, which may lie outside its buffer */
    NODE_FENCE,    /* its arguments are computed by now, and no access moves across it */
    NODE_ADVANCE,  /* a parameter moves to `address`, which may lie outside its buffer */
    NODE_ATOM,     /* `atom` is the integer scalar arg[0] */
    NODE_PART,     /* `atom` is the number of this part of the function */
    NODE_FOR,      /* `body` for `atom` from its min to its max, and below any arg[0] */
    NODE_IF,       /* `body` if the scalar arg[0] */
    NODE_CALL,     /* `callee` on `pointers`; if it fails, so does the caller */
    NODE_FAIL,     /* returns nonzero */
    NODE_PROBE     /* reports `constant.i` to a profiler */
} NodeKind;

typedef struct Node Node;
typedef struct Function Function;

typedef struct {
    Node *first, *last;
} Block;

struct Node {
    NodeKind kind;
    int id; /* unique in its function, and less than node_count */
    Type type;
    Node *parent; /* the loop or `if` around it, or NULL */
    Node *next;
    Node *arg[3];
    union {
        Scalar constant;
        const Address *address;
        ScalarOp op;
        MachineOp machine_op;
        const int *picks;
        struct {
            Atom *atom;
            Block body;
        };
        struct {
            const Function *callee;
            const Address *pointers; /* one for each parameter */
        };
    };
};

struct Function {
    int id;              /* its position in program->functions */
    const char *name;    /* a C identifier, which need not be unique */
    const char *comment; /* may hold any text of the model's */
    LIST(Buffer *) parameters, locals;
    Block body;
    Node **nodes; /* by id, each before those in its body, and then NULL */
    int node_count, atom_count;
    int parts; /* unless 0, a call runs it this many times, perhaps at once */
    int level; /* unless 0, it is for that one of the target's levels, counted from 1 */
    bool may_fail;
    bool moves_pointers; /* addresses count from where NODE_ADVANCE has left their parameter */
    bool external;       /* defined by the program's prelude, under exactly this name; only in C */
    Arena arena;         /* of the body */
};

/* A tensor of the generated interface. */
typedef struct {
    const char *name; /* as in the model */
    DType dtype;
    Shape shape;
    StringList classes; /* these two as in a Port */
    QuantParams quant;
} Signal;

/* Callees come before callers. The last function is the entry, whose parameters are the inputs,
 * the outputs, the sizes and the state if there are any, and then the workspace. */
typedef struct {
    LIST(Signal) inputs, outputs;
    int64_t workspace_bytes, state_bytes;
    /* The sizes are int32: the symbols by slot, and from `first_extent` on the open extents of the
     * outputs. The caller of the entry sets the `dimensions`, within their ranges. */
    int size_slots, first_extent;
    Symbols dimensions;
    const Function *reset; /* takes the state, and starts it; NULL without state */
    int threads;           /* above 1 if functions may have parts */
    int level;             /* of the functions that are begun from now on */
    LIST(Buffer *) constants;
    int64_t constant_bytes;
    LIST(Function *) functions;
    const char *prelude;      /* C that precedes the functions, or NULL */
    const char *declarations; /* more C for the header, or NULL */
    HashTable constants_by_data, functions_by_code;
    Arena arena;
} Program;

Program *program_new(void);
void program_free(Program *program);
/* Takes over the caller's reference. Equal data is kept once. */
Buffer *program_constant(Program *program, const char *name, Tensor *data);
int64_t program_constant_bytes(const Program *program);
const Function *program_entry(const Program *program);
bool has_state(const Program *program);
bool has_sizes(const Program *program);

int type_bytes(Type type);
bool type_equal(Type a, Type b);
/* Points `first` at the addresses that a node uses, and returns their number. */
int node_addresses(const Node *node, const Address **first);

#define FOR_EACH_NODE(node, function)                                                              \
    for (const Node *node = (function)->nodes[0]; node; (node) = (function)->nodes[(node)->id + 1])

#endif
