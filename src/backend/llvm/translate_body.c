/* A function's statements, addresses and control flow. */
#include "backend/header.h"
#include "backend/llvm/translator.h"

#include <assert.h>
#include <stdint.h>
#include <string.h>

/* More than the buffers and rows of any one tile. */
enum { POINTERS_REMEMBERED = 48 };

static void translate_block(Translator *t, const Block *block);

static LLVMValueRef signed_constant(LLVMTypeRef type, int64_t value)
{
    return LLVMConstInt(type, (uint64_t)value, true);
}

/* The sum runs from outer counters to inner ones, so that its beginning can leave inner loops. */
static LLVMValueRef sum_terms(Translator *t, const Index *index, LLVMTypeRef type)
{
    LLVMValueRef sum = NULL;

    for (int i = 0; i < index->term_count; i++) {
        LLVMValueRef term = t->atoms[index->term[i].atom->id];

        term = LLVMBuildSExtOrBitCast(t->builder, term, type, "");
        if (index->term[i].factor != 1)
            term =
                LLVMBuildNSWMul(t->builder, term, signed_constant(type, index->term[i].factor), "");
        sum = sum ? LLVMBuildNSWAdd(t->builder, sum, term, "") : term;
    }
    return sum;
}

static LLVMValueRef index_value(Translator *t, const Index *index, Type result)
{
    LLVMTypeRef type = index_is_small(index) ? t->word : integer_type(t, 64, 1);
    LLVMValueRef sum = sum_terms(t, index, type);

    if (index->constant)
        sum = LLVMBuildNSWAdd(t->builder, sum, signed_constant(type, index->constant), "");
    return LLVMBuildIntCast2(t->builder, sum, value_type(t, result), true, "");
}

static LLVMValueRef buffer_start(Translator *t, const Buffer *buffer)
{
    LLVMValueRef function = t->functions[t->function->id];

    if (buffer->kind == BUFFER_PARAMETER && t->moving)
        return LLVMBuildLoad2(t->builder, t->pointer, t->moving[buffer->id], "");
    if (buffer->kind == BUFFER_PARAMETER && takes_list(t->function))
        return LLVMBuildLoad2(t->builder, t->pointer,
                              list_entry(t, LLVMGetParam(function, 0), buffer->id), "");
    if (buffer->kind == BUFFER_PARAMETER)
        return LLVMGetParam(function, (unsigned)buffer->id);
    return (buffer->kind == BUFFER_LOCAL ? t->locals : t->constants)[buffer->id];
}

static LLVMValueRef advance(Translator *t, LLVMValueRef pointer, const Buffer *buffer,
                            LLVMValueRef elements, bool stays_inside)
{
    DType dtype = buffer->dtype == BOOL ? U8 : buffer->dtype == F16 ? U16 : buffer->dtype;

    return (stays_inside && !t->moving ? LLVMBuildInBoundsGEP2 : LLVMBuildGEP2)(
        t->builder, value_type(t, (Type){dtype, 1}), pointer, &elements, 1, "");
}

static bool lies_inside(const Address *address, int64_t shift)
{
    return index_min(&address->index) + shift >= 0 &&
           index_max(&address->index) + shift <= address->buffer->count;
}

static LLVMValueRef varying_pointer(Translator *t, const Address *address)
{
    LLVMValueRef pointer = buffer_start(t, address->buffer);

    if (address->index.term_count == 0)
        return pointer;
    if (t->moving)
        return advance(t, pointer, address->buffer, sum_terms(t, &address->index, t->word), false);
    for (int i = t->known.count - 1; i >= 0 && i >= t->known.count - POINTERS_REMEMBERED; i--) {
        const Address *known = t->known.at[i].address;

        if (known->buffer == address->buffer && index_same_terms(&known->index, &address->index))
            return t->known.at[i].pointer;
    }
    pointer = advance(t, pointer, address->buffer, sum_terms(t, &address->index, t->word),
                      lies_inside(address, -address->index.constant));
    LIST_PUSH(t->known, (KnownPointer){address, pointer});
    return pointer;
}

static LLVMValueRef pointer_to(Translator *t, const Address *address)
{
    LLVMValueRef pointer = varying_pointer(t, address);
    int64_t offset = address->index.constant;

    if (offset == 0)
        return pointer;
    return advance(t, pointer, address->buffer, signed_constant(t->word, offset),
                   lies_inside(address, 0) && lies_inside(address, -offset));
}

static LLVMValueRef aligned(Translator *t, LLVMValueRef access, const Address *address)
{
    LLVMSetAlignment(access, (unsigned)address_alignment(&t->usage, t->function, address));
    return access;
}

static LLVMValueRef load(Translator *t, Type type, const Address *address)
{
    Type stored = {type.dtype == BOOL ? U8 : type.dtype, type.lanes};
    LLVMValueRef pointer = pointer_to(t, address);
    LLVMValueRef x =
        is_paired_load(t, stored, address)
            ? paired_load(t, stored, pointer)
            : aligned(t, LLVMBuildLoad2(t->builder, value_type(t, stored), pointer, ""), address);

    return type.dtype == BOOL ? LLVMBuildICmp(t->builder, LLVMIntNE, x, integer_like(x, 0), "") : x;
}

static LLVMValueRef store(Translator *t, Type type, LLVMValueRef x, const Address *address)
{
    if (type.dtype == BOOL)
        x = LLVMBuildZExt(t->builder, x, integer_type(t, 8, type.lanes), "");

    LLVMValueRef pointer = pointer_to(t, address);
    /* LLVM 19 stores the wrong bytes for three of them that were cut from int64 lanes. */
    if (t->target->isa == ISA_AARCH64 && type.lanes == 3 && type_bytes(type) == 3) {
        LLVMValueRef third = LLVMBuildGEP2(t->builder, integer_type(t, 8, 1), pointer,
                                           VALUES(signed_constant(t->word, 2)), 1, "");

        LLVMBuildStore(t->builder, get_lane(t, x, 2), third);
        x = slice(t, x, NULL, 0, 2);
    }
    return aligned(t, LLVMBuildStore(t->builder, x, pointer), address);
}

static LLVMValueRef prefetch(Translator *t, const Address *address)
{
    LLVMTypeRef flag = integer_type(t, 32, 1);
    LLVMValueRef to_read = signed_constant(flag, 0), second_cache = signed_constant(flag, 2);
    LLVMValueRef is_data = signed_constant(flag, 1);

    return call_intrinsic(t, "llvm.prefetch", TYPES(t->pointer),
                          VALUES(pointer_to(t, address), to_read, second_cache, is_data));
}

/* A vector that LLVM cuts into several registers cannot be an operand. */
static LLVMValueRef fence(Translator *t, const Node *node, const LLVMValueRef *args)
{
    char constraints[sizeof "r,r,r,~{memory}"], *end = constraints;
    LLVMValueRef operands[3] = {0};

    for (int i = 0, count = 0; i < 3 && args[i]; i++) {
        Type type = node->arg[i]->type;

        if (type.lanes > 1 && type_bytes(type) > t->target->vector_bytes)
            continue;
        end = stpcpy(end, type.lanes == 1 ? "r," : t->target->isa == ISA_X86 ? "v," : "w,");
        operands[count++] = args[i];
    }
    stpcpy(end, "~{memory}");
    return call_assembly(t, "", constraints, LLVMVoidTypeInContext(t->context),
                         VALUES(operands[0], operands[1], operands[2]));
}

static LLVMValueRef move_parameter(Translator *t, const Address *to)
{
    LLVMValueRef moved = call_assembly(t, "", "=r,0", t->pointer, VALUES(pointer_to(t, to)));

    return LLVMBuildStore(t->builder, moved, t->moving[to->buffer->id]);
}

/* NULL if they stay where they are. */
static LLVMValueRef *parameters_as_variables(Translator *t, const Function *function)
{
    if (!function->moves_pointers)
        return NULL;

    LLVMValueRef *variables = NEW_ARRAY(LLVMValueRef, function->parameters.count);
    for (int i = 0; i < function->parameters.count; i++) {
        variables[i] = LLVMBuildAlloca(t->builder, t->pointer, function->parameters.at[i]->name);
        LLVMBuildStore(t->builder, buffer_start(t, function->parameters.at[i]), variables[i]);
    }
    return variables;
}

static LLVMValueRef constant(Translator *t, Type type, Scalar value)
{
    LLVMTypeRef element = value_type(t, (Type){type.dtype, 1});

    if (dtype_is_float(type.dtype))
        return splat(LLVMConstReal(element, value.f), type.lanes);
    return splat(LLVMConstInt(element, (uint64_t)value.i, dtype_kind(type.dtype) == KIND_SIGNED),
                 type.lanes);
}

static LLVMBasicBlockRef new_block(Translator *t, const char *name)
{
    return LLVMCreateBasicBlockInContext(t->context, name);
}

static void enter(Translator *t, LLVMBasicBlockRef block)
{
    LLVMAppendExistingBasicBlock(t->functions[t->function->id], block);
    LLVMPositionBuilderAtEnd(t->builder, block);
}

/* `count` is NULL if it is fixed. */
static void translate_for(Translator *t, const Node *node, LLVMValueRef count)
{
    LLVMBuilderRef b = t->builder;
    LLVMBasicBlockRef sources[2] = {LLVMGetInsertBlock(b)};
    LLVMBasicBlockRef body = new_block(t, "loop"), after = new_block(t, "done");
    LLVMValueRef counts[2] = {signed_constant(t->word, node->atom->min)};
    LLVMValueRef end = signed_constant(t->word, node->atom->max + 1);

    if (count) {
        end = LLVMBuildIntCast2(b, count, t->word, true, "");
        LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntSLT, counts[0], end, ""), body, after);
    } else {
        LLVMBuildBr(b, body);
    }
    enter(t, body);

    LLVMValueRef counter = t->atoms[node->atom->id] = LLVMBuildPhi(b, t->word, "i");
    translate_block(t, &node->body);
    sources[1] = LLVMGetInsertBlock(b);
    counts[1] = LLVMBuildNSWAdd(b, counter, signed_constant(t->word, 1), "");
    LLVMAddIncoming(counter, counts, sources, 2);
    LLVMBuildCondBr(b, LLVMBuildICmp(b, LLVMIntNE, counts[1], end, ""), body, after);
    enter(t, after);
}

static void translate_if(Translator *t, const Node *node, LLVMValueRef condition)
{
    LLVMBasicBlockRef then = new_block(t, "then"), after = new_block(t, "endif");

    LLVMBuildCondBr(t->builder, condition, then, after);
    enter(t, then);
    translate_block(t, &node->body);
    LLVMBuildBr(t->builder, after);
    enter(t, after);
}

static void fail_if(Translator *t, LLVMValueRef condition)
{
    LLVMBasicBlockRef fail = new_block(t, "fail"), after = new_block(t, "ok");

    LLVMBuildCondBr(t->builder, condition, fail, after);
    enter(t, fail);
    LLVMBuildRet(t->builder, signed_constant(integer_type(t, 32, 1), 1));
    enter(t, after);
}

/* Whether the callee's list would be a copy of the caller's. */
static bool passes_list_on(const Translator *t, const Node *call)
{
    for (int i = 0; i < call->callee->parameters.count; i++) {
        const Address *address = &call->pointers[i];

        if (address->buffer->kind != BUFFER_PARAMETER || address->buffer->id != i ||
            index_min(&address->index) || index_max(&address->index))
            return false;
    }
    return takes_list(t->function) && takes_list(call->callee);
}

static void translate_call(Translator *t, const Node *node)
{
    int count = node->callee->parameters.count;
    LLVMValueRef *pointers = NEW_ARRAY(LLVMValueRef, count);
    bool passes_on = passes_list_on(t, node);

    for (int i = 0; !passes_on && i < count; i++)
        pointers[i] = pointer_to(t, &node->pointers[i]);
    if (node->callee->parts) {
        call_in_parts(t, node->callee, pointers);
    } else {
        LLVMValueRef status =
            passes_on ? call_function(t, t->functions[node->callee->id],
                                      VALUES(LLVMGetParam(t->functions[t->function->id], 0)))
                      : call_with_pointers(t, node->callee, pointers);

        if (node->callee->may_fail)
            fail_if(t, LLVMBuildICmp(t->builder, LLVMIntNE, status, integer_like(status, 0), ""));
    }
    deallocate(pointers);
}

static void translate_probe(Translator *t, const Probe *probe, int64_t number)
{
    LLVMTypeRef wide = integer_type(t, 64, 1);
    LLVMTypeRef type =
        LLVMFunctionType(LLVMVoidTypeInContext(t->context), TYPES(t->pointer, wide), 2, false);

    LLVMBuildCall2(
        t->builder, type, host_pointer(t, (uintptr_t)probe->report),
        VALUES(host_pointer(t, (uintptr_t)probe->context), signed_constant(wide, number)), 2, "");
}

static void call_probe_symbol(Translator *t)
{
    LLVMValueRef probe = LLVMGetNamedFunction(t->module, PROBE_SYMBOL);
    LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(t->context), NULL, 0, false);

    call_function(t, probe ? probe : LLVMAddFunction(t->module, PROBE_SYMBOL, type), NULL);
}

/* Returns what later nodes see of it, if anything. */
static LLVMValueRef translate_node(Translator *t, const Node *node, const LLVMValueRef *args)
{
    switch (node->kind) {
    case NODE_CONST:
        return constant(t, node->type, node->constant);
    case NODE_INDEX:
        return index_value(t, &node->address->index, node->type);
    case NODE_LOAD:
        return load(t, node->type, node->address);
    case NODE_OP:
        return translate_op(t, node, args);
    case NODE_MACHINE:
        return translate_machine_op(t, node, args);
    case NODE_SHUFFLE:
        if (is_replicating_load(t, node))
            return replicating_load(t, node, pointer_to(t, node->arg[0]->address));
        return shuffle(t, args[0], args[1], node->picks, node->type.lanes);
    case NODE_GET:
        return LLVMBuildLoad2(t->builder, value_type(t, node->type), args[0], "");
    case NODE_VARIABLE:
        LLVMBuildStore(t->builder, args[0], t->values[node->id]);
        return t->values[node->id];
    case NODE_SET:
        return LLVMBuildStore(t->builder, args[1], args[0]);
    case NODE_STORE:
        return store(t, node->arg[0]->type, args[0], node->address);
    case NODE_PREFETCH:
        return prefetch(t, node->address);
    case NODE_FENCE:
        return fence(t, node, args);
    case NODE_ADVANCE:
        return move_parameter(t, node->address);
    case NODE_ATOM:
        return t->atoms[node->atom->id] =
                   LLVMBuildIntCast2(t->builder, args[0], t->word,
                                     dtype_kind(node->arg[0]->type.dtype) == KIND_SIGNED, "");
    case NODE_PART:
        return t->atoms[node->atom->id] = LLVMBuildSExtOrBitCast(
                   t->builder, LLVMGetLastParam(t->functions[t->function->id]), t->word, "part");
    case NODE_FOR:
        translate_for(t, node, args[0]);
        break;
    case NODE_IF:
        translate_if(t, node, args[0]);
        break;
    case NODE_CALL:
        translate_call(t, node);
        break;
    case NODE_FAIL:
        fail_if(t, LLVMConstAllOnes(integer_type(t, 1, 1)));
        break;
    case NODE_PROBE:
        if (t->options->probe)
            translate_probe(t, t->options->probe, node->constant.i);
        else if (!t->options->in_memory)
            call_probe_symbol(t);
        break;
    }
    return NULL;
}

static void translate_block(Translator *t, const Block *block)
{
    int known_count = t->known.count;

    for (const Node *node = block->first; node; node = node->next) {
        LLVMValueRef args[COUNT_OF(node->arg)];

        for (int i = 0; i < COUNT_OF(args); i++)
            args[i] = node->arg[i] ? t->values[node->arg[i]->id] : NULL;
        t->values[node->id] = translate_node(t, node, args);
    }
    t->known.count = known_count;
}

void translate_body(Translator *t, const Function *function)
{
    int task_arguments = 0;

    FOR_EACH_NODE (node, function)
        if (node->kind == NODE_CALL && node->callee->parts &&
            node->callee->parameters.count > task_arguments)
            task_arguments = node->callee->parameters.count;
    t->task_arguments =
        task_arguments
            ? LLVMBuildAlloca(t->builder, LLVMArrayType2(t->pointer, (uint64_t)task_arguments),
                              "arguments")
            : LLVMConstNull(t->pointer);
    t->function = function;
    t->values = NEW_ARRAY(LLVMValueRef, function->node_count);
    t->atoms = NEW_ARRAY(LLVMValueRef, function->atom_count);
    t->locals = NEW_ARRAY(LLVMValueRef, function->locals.count);
    for (int i = 0; i < function->locals.count; i++) {
        const Buffer *local = function->locals.at[i];
        uint64_t bytes = (uint64_t)(local->count * dtype_size(local->dtype));

        t->locals[i] =
            LLVMBuildAlloca(t->builder, LLVMArrayType2(integer_type(t, 8, 1), bytes), local->name);
        LLVMSetAlignment(t->locals[i], (unsigned)t->usage.own_alignment);
    }
    FOR_EACH_NODE (node, function)
        if (node->kind == NODE_VARIABLE)
            t->values[node->id] = LLVMBuildAlloca(t->builder, value_type(t, node->type), "v");
    t->moving = parameters_as_variables(t, function);
    translate_block(t, &function->body);
    if (function->may_fail)
        LLVMBuildRet(t->builder, LLVMConstNull(integer_type(t, 32, 1)));
    else
        LLVMBuildRetVoid(t->builder);
    deallocate(t->values);
    deallocate(t->atoms);
    deallocate(t->locals);
    deallocate(t->moving);
    t->moving = NULL;
}
