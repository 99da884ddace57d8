/* NODE_MACHINE: the target's own instruction where it has one, and plain vector code elsewhere. */
#include "backend/llvm/translator.h"
#include "backend/llvm/x86_levels.h"
#include "support/integer.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

/* What an instruction does with one register of each operand. */
typedef enum {
    TABLE,        /* MACHINE_LOOKUP */
    FLOAT_TABLE,  /* MACHINE_PERMUTE */
    PAIRS,        /* the sums of neighbouring unsigned lanes */
    PAIRS_ONTO,   /* MACHINE_ADD_PAIRS */
    SIGNED_PAIRS, /* these two for signed lanes */
    SIGNED_PAIRS_ONTO,
    PAIRS_U8_I8,   /* the sums of neighbouring products, saturating */
    PAIRS_I16_I16, /* the same, wrapping */
    DOT_ONTO_I16,  /* MACHINE_DOT, by its operands */
    DOT_ONTO_U8_I8,
    DOT_ONTO_I8_I8,
    DOT_ONTO_U8_U8
} Effect;

typedef struct {
    Effect effect;
    Isa isa;
    DotProduct needs;
    int overloads;       /* 1 for the result's type; 2 for that of the last operand as well */
    const char *name[4]; /* for registers of 8, 16, 32 and 64 bytes */
} Instruction;

#define X86(narrow, middle, wide)                                                                  \
    {NULL, "llvm.x86." narrow, "llvm.x86." middle, "llvm.x86.avx512." wide}
#define VNNI(name) X86("avx512." name ".128", "avx512." name ".256", name ".512")
#define NEON(name) {"llvm." name, "llvm." name}

static const Instruction instructions[] = {
    {TABLE, ISA_X86, DOT_NONE, 0, X86("ssse3.pshuf.b.128", "avx2.pshuf.b", "pshuf.b.512")},
    {TABLE, ISA_AARCH64, DOT_NONE, 1, {NULL, "llvm.aarch64.neon.tbl1"}},
    {TABLE, ISA_WASM, DOT_NONE, 0, {NULL, "llvm.wasm.swizzle"}},
    {FLOAT_TABLE,
     ISA_X86,
     DOT_NONE,
     0,
     {NULL, NULL, "llvm.x86.avx.vpermilvar.ps.256", "llvm.x86.avx512.permvar.sf.512"}},
    {PAIRS, ISA_AARCH64, DOT_NONE, 2, NEON("aarch64.neon.uaddlp")},
    {PAIRS_ONTO, ISA_ARMV7, DOT_NONE, 2, NEON("arm.neon.vpadalu")},
    {SIGNED_PAIRS, ISA_AARCH64, DOT_NONE, 2, NEON("aarch64.neon.saddlp")},
    {SIGNED_PAIRS_ONTO, ISA_ARMV7, DOT_NONE, 2, NEON("arm.neon.vpadals")},
    {PAIRS_U8_I8, ISA_X86, DOT_NONE, 0,
     X86("ssse3.pmadd.ub.sw.128", "avx2.pmadd.ub.sw", "pmaddubs.w.512")},
    {PAIRS_I16_I16, ISA_X86, DOT_NONE, 0, X86("sse2.pmadd.wd", "avx2.pmadd.wd", "pmaddw.d.512")},
    {PAIRS_I16_I16, ISA_WASM, DOT_NONE, 0, {NULL, "llvm.wasm.dot"}},
    {DOT_ONTO_I16, ISA_X86, DOT_U8_I8, 0, VNNI("vpdpwssd")},
    {DOT_ONTO_U8_I8, ISA_X86, DOT_U8_I8, 0, VNNI("vpdpbusd")},
    {DOT_ONTO_I8_I8, ISA_AARCH64, DOT_I8_I8, 2, NEON("aarch64.neon.sdot")},
    {DOT_ONTO_U8_U8, ISA_AARCH64, DOT_I8_I8, 2, NEON("aarch64.neon.udot")},
};

static LLVMValueRef apply_to_registers(Translator *t, const Instruction *instruction,
                                       const char *name, Type result, int count,
                                       const LLVMValueRef *args)
{
    LLVMTypeRef part_type = value_type(t, (Type){result.dtype, result.lanes / count});
    LLVMValueRef *parts = NEW_ARRAY(LLVMValueRef, count);

    for (int part = 0; part < count; part++) {
        LLVMValueRef operands[4] = {0};
        LLVMTypeRef overloads[3] = {part_type};

        for (int i = 0; args[i]; i++) {
            int lanes = lane_count(args[i]) / count;

            operands[i] = slice(t, args[i], NULL, part * lanes, lanes);
            overloads[1] = instruction->overloads == 2 ? LLVMTypeOf(operands[i]) : NULL;
        }
        parts[part] = call_intrinsic(t, name, overloads, operands);
    }

    LLVMValueRef whole = concatenate(t, parts, count);
    deallocate(parts);
    return whole;
}

/* Uses the widest form that fills whole registers. NULL if the target has none. */
static LLVMValueRef try_instruction(Translator *t, Effect effect, Type result,
                                    const LLVMValueRef *args)
{
    const Target *target = t->target;

    for (const Instruction *i = instructions; i < instructions + COUNT_OF(instructions); i++) {
        if (i->effect != effect || i->isa != target->isa || (i->needs && i->needs != target->dot))
            continue;
        for (int size = COUNT_OF(i->name) - 1; size >= 0; size--) {
            int bytes = 8 << size, count = type_bytes(result) / bytes;

            if (i->name[size] && bytes <= target->vector_bytes && type_bytes(result) % bytes == 0 &&
                count < result.lanes)
                return apply_to_registers(t, i, i->name[size], result, count, args);
        }
    }
    return NULL;
}

/* LLVM scalarises loads and phis of i1 vectors, so those exist only inside this helper, where they
 * vanish when it is inlined. */
static LLVMValueRef xor_helper(Translator *t, Type type)
{
    LLVMTypeRef lanes = value_type(t, type), bits = integer_type(t, 1, 8 * type_bytes(type));
    LLVMBuilderRef b = t->builder;
    char name[40];

    snprintf(name, sizeof name, "bits.xor.v%di%d", type.lanes, 8 * dtype_size(type.dtype));
    /* A function is inlined only where its features are. */
    if (t->function->level)
        snprintf(name + strlen(name), sizeof name - strlen(name), ".level%d", t->function->level);

    LLVMValueRef helper = LLVMGetNamedFunction(t->module, name);
    if (helper)
        return helper;

    LLVMBasicBlockRef resume = LLVMGetInsertBlock(b);
    helper = begin_function(t, name, LLVMFunctionType(lanes, TYPES(lanes, lanes), 2, false));
    add_attribute(helper, LLVMAttributeFunctionIndex, "alwaysinline");

    LLVMValueRef x = LLVMBuildBitCast(b, LLVMGetParam(helper, 0), bits, "x");
    LLVMValueRef y = LLVMBuildBitCast(b, LLVMGetParam(helper, 1), bits, "y");
    LLVMBuildRet(b, LLVMBuildBitCast(b, LLVMBuildXor(b, x, y, "differ"), lanes, ""));
    LLVMPositionBuilderAtEnd(b, resume);
    return helper;
}

/* Field `number` of each lane of x, widened to the lane. A lane has `count` fields. */
static LLVMValueRef field(Translator *t, LLVMValueRef x, Type lanes, int number, int count,
                          bool is_signed)
{
    int width = 8 * dtype_size(lanes.dtype), bits = width / count;

    x = LLVMBuildBitCast(t->builder, x, value_type(t, lanes), "");
    x = LLVMBuildShl(t->builder, x, integer_like(x, (unsigned)(width - bits * (number + 1))), "");
    return LLVMBuildBinOp(t->builder, is_signed ? LLVMAShr : LLVMLShr, x,
                          integer_like(x, (unsigned)(width - bits)), "");
}

static LLVMValueRef add_pairs(Translator *t, Type type, LLVMValueRef sum, LLVMValueRef x)
{
    bool is_signed = dtype_kind(type.dtype) == KIND_SIGNED;
    LLVMValueRef pairs =
        try_instruction(t, is_signed ? SIGNED_PAIRS_ONTO : PAIRS_ONTO, type, VALUES(sum, x));

    if (pairs)
        return pairs;
    pairs = try_instruction(t, is_signed ? SIGNED_PAIRS : PAIRS, type, VALUES(x));
    if (!pairs && type.dtype == U16 && t->target->byte_shuffle)
        pairs = try_instruction(t, PAIRS_U8_I8, type, VALUES(x, integer_like(x, 1)));
    if (!pairs) {
        LLVMValueRef low = field(t, x, type, 0, 2, is_signed);

        pairs = LLVMBuildAdd(t->builder, low, field(t, x, type, 1, 2, is_signed), "");
    }
    return LLVMBuildAdd(t->builder, sum, pairs, "");
}

static LLVMValueRef multiply_pairs(Translator *t, Type type, LLVMValueRef x, LLVMValueRef y)
{
    LLVMValueRef products[2];

    if (t->target->byte_shuffle)
        return try_instruction(t, PAIRS_U8_I8, type, VALUES(x, y));
    for (int i = 0; i < 2; i++) {
        LLVMValueRef left = field(t, x, type, i, 2, false);

        products[i] = LLVMBuildMul(t->builder, left, field(t, y, type, i, 2, true), "");
    }
    return LLVMBuildAdd(t->builder, products[0], products[1], "");
}

static LLVMValueRef lookup(Translator *t, Type type, LLVMValueRef table, LLVMValueRef keys)
{
    LLVMBuilderRef b = t->builder;
    Type whole = {U8, lane_count(table)};
    LLVMValueRef result = NULL;

    if (t->target->byte_shuffle)
        result =
            try_instruction(t, TABLE, whole, VALUES(table, slice(t, keys, NULL, 0, whole.lanes)));
    if (result)
        return slice(t, result, NULL, 0, type.lanes);
    result = LLVMGetPoison(value_type(t, type));
    for (int i = 0; i < type.lanes; i++) {
        LLVMValueRef key = LLVMBuildZExt(b, get_lane(t, keys, i), integer_type(t, 32, 1), "");

        key = LLVMBuildAdd(b, key, integer_like(key, (unsigned)(i / 16 * 16)), "");
        result = set_lane(t, result, i, LLVMBuildExtractElement(b, table, key, ""));
    }
    return result;
}

static LLVMValueRef dot_of_int16(Translator *t, Type type, LLVMValueRef sum, LLVMValueRef x,
                                 LLVMValueRef y)
{
    LLVMValueRef result = try_instruction(t, DOT_ONTO_I16, type, VALUES(sum, x, y));

    if (result)
        return result;
    result = try_instruction(t, PAIRS_I16_I16, type, VALUES(x, y));
    if (result)
        return LLVMBuildAdd(t->builder, sum, result, "");
    for (int i = 0; i < 2; i++) {
        LLVMValueRef left = field(t, x, type, i, 2, true), right = field(t, y, type, i, 2, true);

        sum = LLVMBuildAdd(t->builder, sum, LLVMBuildMul(t->builder, left, right, ""), "");
    }
    return sum;
}

static LLVMValueRef dot(Translator *t, const Node *node, const LLVMValueRef *args)
{
    DType x_type = node->arg[1]->type.dtype, y_type = node->arg[2]->type.dtype;
    LLVMValueRef sum = args[0], x = args[1], y = args[2];

    if (x_type == I16)
        return dot_of_int16(t, node->type, sum, x, y);

    Effect effect = x_type != y_type ? DOT_ONTO_U8_I8
                    : x_type == I8   ? DOT_ONTO_I8_I8
                                     : DOT_ONTO_U8_U8;
    LLVMValueRef result = try_instruction(t, effect, node->type,
                                          x_type == U8 ? VALUES(sum, x, y) : VALUES(sum, y, x));
    if (result)
        return result;

    Type halves = {I16, 2 * node->type.lanes};
    for (int i = 0; i < 2; i++) {
        LLVMValueRef left = field(t, x, halves, i, 2, x_type == I8);

        sum = dot_of_int16(t, node->type, sum, left, field(t, y, halves, i, 2, y_type == I8));
    }
    return sum;
}

static LLVMValueRef convert_half(Translator *t, Type type, LLVMValueRef x)
{
    LLVMTypeRef half = LLVMHalfTypeInContext(LLVMGetModuleContext(t->module));
    LLVMTypeRef halves = type.lanes > 1 ? LLVMVectorType(half, (unsigned)type.lanes) : half;

    if (type.dtype == U16)
        return LLVMBuildBitCast(t->builder, LLVMBuildFPTrunc(t->builder, x, halves, ""),
                                value_type(t, type), "");
    return LLVMBuildFPExt(t->builder, LLVMBuildBitCast(t->builder, x, halves, ""),
                          value_type(t, type), "");
}

/* Lane i is 2 to the power of i modulo `bits`. */
static LLVMValueRef bit_weights(Translator *t, int bits, int lanes)
{
    LLVMValueRef weights[64];

    assert(lanes > 1 && lanes <= COUNT_OF(weights));
    for (int i = 0; i < lanes; i++)
        weights[i] = LLVMConstInt(integer_type(t, bits, 1), UINT64_C(1) << i % bits, false);
    return LLVMConstVector(weights, (unsigned)lanes);
}

/* NEON cannot gather one bit of each lane. Three rounds of pairwise additions sum the weights of
 * each 8 lanes into a byte. */
static LLVMValueRef pack_by_pairs(Translator *t, LLVMValueRef mask, Type result)
{
    bool is_aarch64 = t->target->isa == ISA_AARCH64;
    int lanes = lane_count(mask), width = is_aarch64 && lanes > 16 ? 16 : 8;
    int count = (int)ceil_div(lanes, width);
    LLVMTypeRef type = integer_type(t, 8, width);
    LLVMValueRef bytes = LLVMBuildSExt(t->builder, mask, integer_type(t, 8, lanes), ""), parts[9];

    bytes = LLVMBuildAnd(t->builder, bytes, bit_weights(t, 8, lanes), "");
    for (int i = 0; i < count; i++)
        parts[i] = slice(t, bytes, NULL, i * width, width);
    for (int round = 0; round < 3; round++) {
        parts[count] = LLVMConstNull(type);
        count = (count + 1) / 2;
        for (int i = 0; i < count; i++)
            parts[i] =
                call_intrinsic(t, is_aarch64 ? "llvm.aarch64.neon.addp" : "llvm.arm.neon.vpadd",
                               TYPES(type), &parts[2 * i]);
    }
    result.lanes = width / dtype_size(result.dtype);
    return get_lane(t, LLVMBuildBitCast(t->builder, parts[0], value_type(t, result), ""), 0);
}

/* LLVM 19 miscompiles bitcasts of masks that do not fill a byte or a word, such as <10 x i1>. */
static int whole_mask_lanes(int lanes)
{
    int whole = 8;

    while (whole < lanes)
        whole *= 2;
    return whole;
}

static LLVMValueRef pack_mask(Translator *t, LLVMValueRef mask, Type result)
{
    if (t->target->isa == ISA_ARMV7 || t->target->isa == ISA_AARCH64)
        return pack_by_pairs(t, mask, result);

    int lanes = lane_count(mask), whole = lanes == 1 ? 1 : whole_mask_lanes(lanes), picks[64];

    for (int i = 0; i < whole; i++)
        picks[i] = i < lanes ? i : lanes;
    if (whole > lanes)
        mask = shuffle(t, mask, NULL, picks, whole);
    mask = LLVMBuildBitCast(t->builder, mask, integer_type(t, whole, 1), "");
    return LLVMBuildZExtOrBitCast(t->builder, mask, value_type(t, result), "");
}

/* Gives each lane the part of the word that holds its bit, and tests that. */
static LLVMValueRef unpack_by_weights(Translator *t, LLVMValueRef word, int lanes)
{
    int bits = lanes <= 4 ? 32 : lanes <= 8 ? 16 : 8, count = (int)ceil_div(lanes, bits), picks[64];

    while (count & (count - 1))
        count++;
    word = LLVMBuildIntCast2(t->builder, word, integer_type(t, bits * count, 1), false, "");
    word = LLVMBuildBitCast(t->builder, word, integer_type(t, bits, count), "");
    for (int i = 0; i < lanes; i++)
        picks[i] = i / bits;
    word = LLVMBuildAnd(t->builder, shuffle(t, word, NULL, picks, lanes),
                        bit_weights(t, bits, lanes), "");
    return LLVMBuildICmp(t->builder, LLVMIntNE, word, integer_like(word, 0), "");
}

static LLVMValueRef unpack_mask(Translator *t, LLVMValueRef word, int lanes)
{
    if (t->target->isa != ISA_X86)
        return unpack_by_weights(t, word, lanes);

    int whole = whole_mask_lanes(lanes);

    word = LLVMBuildIntCast2(t->builder, word, integer_type(t, whole, 1), false, "");
    word = LLVMBuildBitCast(t->builder, word, integer_type(t, 1, whole), "");
    return slice(t, word, NULL, 0, lanes);
}

/* The operations on halves of a word are made only for Arm's DSP extension. */
static LLVMValueRef extend_bytes(Translator *t, LLVMValueRef word, bool odd)
{
    if (odd)
        word = call_intrinsic(t, "llvm.fshr", TYPES(LLVMTypeOf(word)),
                              VALUES(word, word, integer_like(word, 8)));
    return call_intrinsic(t, "llvm.arm.sxtb16", NULL, VALUES(word));
}

LLVMValueRef translate_machine_op(Translator *t, const Node *node, const LLVMValueRef *args)
{
    LLVMValueRef x = args[0], y = args[1];

    switch (node->machine_op) {
    case MACHINE_MULTIPLY_ADD:
        return call_intrinsic(t, "llvm.fmuladd", TYPES(LLVMTypeOf(x)), args);
    case MACHINE_XOR_BITS:
        if (t->options->for_reading)
            return call_function(t, xor_helper(t, node->type), VALUES(x, y));
        return LLVMBuildXor(t->builder, x, y, "");
    case MACHINE_POPCOUNT:
        return call_intrinsic(t, "llvm.ctpop", TYPES(LLVMTypeOf(x)), args);
    case MACHINE_ADD_PAIRS:
        return add_pairs(t, node->type, x, y);
    case MACHINE_LOOKUP:
        return lookup(t, node->type, x, y);
    case MACHINE_PERMUTE:
        return try_instruction(t, FLOAT_TABLE, node->type, VALUES(x, y));
    case MACHINE_DOT:
        return dot(t, node, args);
    case MACHINE_MATRIX_MULTIPLY:
        return call_intrinsic(t, "llvm.aarch64.neon.smmla", TYPES(LLVMTypeOf(x), LLVMTypeOf(y)),
                              args);
    case MACHINE_MULTIPLY_PAIRS:
        return multiply_pairs(t, node->type, x, y);
    case MACHINE_DUAL_MULTIPLY_ADD:
        /* The intrinsic would let each sum wander through the registers, until LLVM runs out. */
        return call_assembly(t, "smlad $0, $1, $2, $0", "=r,r,r,0", LLVMTypeOf(x),
                             VALUES(y, args[2], x));
    case MACHINE_EVEN_BYTES:
    case MACHINE_ODD_BYTES:
        return extend_bytes(t, x, node->machine_op == MACHINE_ODD_BYTES);
    case MACHINE_GREATER_BYTES:
        /* The first sets a flag for each byte, which the intrinsics could pass only as an effect.
         */
        return call_assembly(t, "ssub8 $0, $1, $2\n\tsel $0, $1, $2", "=&r,r,r", LLVMTypeOf(x),
                             VALUES(x, y));
    case MACHINE_ADD_ROUNDED_HIGH:
        /* LLVM finds this instruction in plain code only where no operand is constant. */
        return call_assembly(t, "smmlar $0, $1, $2, $3", "=r,r,r,r", LLVMTypeOf(x),
                             VALUES(y, args[2], x));
    case MACHINE_DOT_ACROSS:
    case MACHINE_DOUBLING_MULTIPLY:
    case MACHINE_ROUNDING_SHIFT:
    case MACHINE_ANY:
        return translate_helium_op(t, node, args);
    case MACHINE_WIDEN_HALF:
    case MACHINE_NARROW_TO_HALF:
        return convert_half(t, node->type, x);
    case MACHINE_PACK_MASK:
        if (t->target->isa == ISA_HELIUM && lane_count(x) == 4)
            return translate_helium_op(t, node, args);
        return pack_mask(t, x, node->type);
    case MACHINE_UNPACK_MASK:
        return unpack_mask(t, x, node->type.lanes);
    case MACHINE_RUNS_LEVEL:
        return runs_x86_level(t, (int)node->arg[0]->constant.i);
    case MACHINE_LESSER:
    case MACHINE_GREATER:
        return float_extremum(t, node->type, node->machine_op == MACHINE_GREATER, false, x, y);
    }
    return NULL;
}
