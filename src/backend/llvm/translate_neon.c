/* NEON's loads that fill several registers. LLVM makes none of them from plain code. */
#include "backend/llvm/translator.h"

#include <stdio.h>

enum { REGISTER_BYTES = 16, MOST_REGISTERS = 4 };

static LLVMValueRef load_registers(Translator *t, const char *intrinsic, Type type,
                                   LLVMValueRef pointer)
{
    int count = type_bytes(type) / REGISTER_BYTES;
    LLVMTypeRef part = value_type(t, (Type){type.dtype, type.lanes / count});
    LLVMValueRef all = call_intrinsic(t, intrinsic, TYPES(part, t->pointer), VALUES(pointer));
    LLVMValueRef parts[MOST_REGISTERS];

    for (int i = 0; i < count; i++)
        parts[i] = LLVMBuildExtractValue(t->builder, all, (unsigned)i, "");
    return concatenate(t, parts, count);
}

/* LLVM 19 takes it for granted that the address is aligned to both registers. */
bool is_paired_load(const Translator *t, Type type, const Address *address)
{
    return t->target->isa == ISA_ARMV7 && type_bytes(type) == 2 * REGISTER_BYTES &&
           dtype_size(type.dtype) <= 4 &&
           address_alignment(&t->usage, t->function, address) >= 2 * REGISTER_BYTES;
}

LLVMValueRef paired_load(Translator *t, Type type, LLVMValueRef pointer)
{
    return load_registers(t, "llvm.arm.neon.vld1x2", type, pointer);
}

bool is_replicating_load(const Translator *t, const Node *shuffle)
{
    const Node *load = shuffle->arg[0];
    int count = load->type.lanes, lanes = REGISTER_BYTES / dtype_size(load->type.dtype);

    if (t->target->isa != ISA_AARCH64 || load->kind != NODE_LOAD || load->next != shuffle ||
        load->type.dtype == BOOL || count < 2 || count > MOST_REGISTERS ||
        shuffle->type.lanes != count * lanes)
        return false;
    for (int i = 0; i < shuffle->type.lanes; i++)
        if (shuffle->picks[i] != i / lanes)
            return false;
    return true;
}

LLVMValueRef replicating_load(Translator *t, const Node *shuffle, LLVMValueRef pointer)
{
    char intrinsic[40];

    (void)snprintf(intrinsic, sizeof intrinsic, "llvm.aarch64.neon.ld%dr",
                   shuffle->arg[0]->type.lanes);
    return load_registers(t, intrinsic, shuffle->type, pointer);
}
