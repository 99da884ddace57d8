/* The module: constants, functions and the passes. */
#include "backend/header.h"
#include "backend/llvm/machine.h"
#include "backend/llvm/translator.h"
#include "backend/llvm/weights.h"
#include "support/context.h"
#include "support/diagnostic.h"
#include "support/integer.h"

#include <assert.h>
#include <inttypes.h>
#include <llvm-c/Analysis.h>
#include <string.h>

/* The loop IR comes vectorised and unrolled, so only a tidying is left. */
static const char OPTIMISING_PASSES[] =
    "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(licm),early-cse)";
static const char READING_PASSES[] = "function(mem2reg,early-cse,simplifycfg)";

/* An entry with more calls than this is not optimised: that takes quadratic time, and gains
 * nothing. */
enum { MOST_OPTIMISED_CALLS = 500 };
/* LLVM takes quadratic time over parameters, both for their attributes and for their registers. */
enum { MOST_PARAMETERS = 128 };
enum { MOST_NODES_WITHOUT_SPILLS = 100 };

static void add_attribute_with(LLVMValueRef function, LLVMAttributeIndex position, const char *name,
                               uint64_t value)
{
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));

    assert(kind != 0);
    LLVMAddAttributeAtIndex(function, position, LLVMCreateEnumAttribute(context, kind, value));
}

void add_attribute(LLVMValueRef function, LLVMAttributeIndex position, const char *name)
{
    add_attribute_with(function, position, name, 0);
}

LLVMValueRef begin_function(Translator *t, const char *name, LLVMTypeRef type)
{
    LLVMValueRef function = LLVMAddFunction(t->module, name, type);

    LLVMSetLinkage(function, LLVMInternalLinkage);
    add_attribute(function, LLVMAttributeFunctionIndex, "nounwind");
    if (is_fallback_level(t->target))
        add_attribute(function, LLVMAttributeFunctionIndex, "optsize");
    function_set_option(function, "target-cpu", t->target->cpu);
    function_set_option(function, "target-features", t->target->features);
    if (t->target->isa == ISA_X86) {
        /* Otherwise Intel's tuning cuts 512-bit vectors in two. */
        function_set_option(function, "prefer-vector-width", "512");
        function_set_option(function, "min-legal-vector-width", "512");
    }
    LLVMPositionBuilderAtEnd(t->builder,
                             LLVMAppendBasicBlockInContext(t->context, function, "entry"));
    return function;
}

LLVMValueRef call_function(Translator *t, LLVMValueRef function, LLVMValueRef *args)
{
    return LLVMBuildCall2(t->builder, LLVMGlobalGetValueType(function), function, args,
                          LLVMCountParams(function), "");
}

LLVMValueRef host_pointer(Translator *t, uintptr_t address)
{
    return LLVMConstIntToPtr(LLVMConstInt(t->word, address, false), t->pointer);
}

LLVMValueRef list_entry(Translator *t, LLVMValueRef list, int position)
{
    LLVMValueRef at = LLVMConstInt(t->word, (unsigned)position, false);

    return LLVMBuildGEP2(t->builder, t->pointer, list, &at, 1, "");
}

bool takes_list(const Function *function)
{
    return function->parameters.count > MOST_PARAMETERS && !function->parts;
}

LLVMValueRef new_list(Translator *t, int count)
{
    LLVMBasicBlockRef current = LLVMGetInsertBlock(t->builder);
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(LLVMGetBasicBlockParent(current));

    LLVMPositionBuilder(t->builder, entry, LLVMGetFirstInstruction(entry));

    LLVMValueRef list =
        LLVMBuildAlloca(t->builder, LLVMArrayType2(t->pointer, (uint64_t)count), "list");
    LLVMPositionBuilderAtEnd(t->builder, current);
    return list;
}

LLVMValueRef call_with_pointers(Translator *t, const Function *callee, LLVMValueRef *pointers)
{
    if (!takes_list(callee))
        return call_function(t, t->functions[callee->id], pointers);

    LLVMValueRef list = new_list(t, callee->parameters.count);
    for (int i = 0; i < callee->parameters.count; i++)
        LLVMBuildStore(t->builder, pointers[i], list_entry(t, list, i));
    return call_function(t, t->functions[callee->id], &list);
}

/* The dot keeps it apart from every name in C. */
const char *private_name(Translator *t, const char *name)
{
    return arena_format(&t->usage.arena, "%s.%s", t->options->prefix, name);
}

static LLVMValueRef add_global(Translator *t, const char *name, LLVMValueRef bytes)
{
    LLVMValueRef global = LLVMAddGlobal(t->module, LLVMTypeOf(bytes), name);

    LLVMSetInitializer(global, bytes);
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    LLVMSetAlignment(global, (unsigned)t->usage.own_alignment);
    if (t->target->format == OBJECT_ELF && t->target->is_bare_metal)
        LLVMSetSection(global, arena_format(&t->usage.arena, WEIGHTS_SECTION, t->options->prefix));
    return global;
}

static LLVMValueRef add_constant(Translator *t, const Buffer *buffer)
{
    size_t bytes = tensor_bytes(buffer->data);

    if (t->options->in_memory && t->options->constant_addresses[buffer->id])
        return host_pointer(t, (uintptr_t)t->options->constant_addresses[buffer->id]);
    if (!t->options->leaves_room || !is_large_constant(buffer))
        return add_global(t, private_name(t, buffer->name),
                          LLVMConstStringInContext2(t->context, buffer->data->data, bytes, true));

    char *name = room_symbol(t->options->prefix, buffer);
    LLVMValueRef room =
        add_global(t, name, LLVMConstNull(LLVMArrayType2(integer_type(t, 8, 1), bytes)));
    /* So that it has a symbol, and that LLVM does not take its zeros at their word. */
    LLVMSetLinkage(room, LLVMInternalLinkage);
    LLVMSetExternallyInitialized(room, true);
    deallocate(name);
    return room;
}

static LLVMTypeRef taking_pointers(Translator *t, LLVMTypeRef result, int count, bool and_part)
{
    LLVMTypeRef *parameters = ARENA_ARRAY(&t->usage.arena, LLVMTypeRef, count + 1);

    for (int i = 0; i < count; i++)
        parameters[i] = t->pointer;
    parameters[count] = integer_type(t, 32, 1);
    return LLVMFunctionType(result, parameters, (unsigned)count + and_part, false);
}

static void add_function(Translator *t, const Function *function)
{
    LLVMTypeRef result =
        function->may_fail ? integer_type(t, 32, 1) : LLVMVoidTypeInContext(t->context);
    int count = takes_list(function) ? 1 : function->parameters.count;
    const char *name = function->level ? arena_format(&t->usage.arena, "level%d.%s",
                                                      function->level, function->name)
                                       : function->name;
    LLVMValueRef added = begin_function(t, private_name(t, name),
                                        taking_pointers(t, result, count, function->parts));
    int calls = 0;

    assert(!function->external);
    add_attribute(added, LLVMAttributeFunctionIndex, "noinline");
    /* LLVM does not align the stack for spills, and those that cross a line or a page are slow. */
    if (t->target->isa == ISA_X86 && t->target->vector_bytes > 16 &&
        function->node_count > MOST_NODES_WITHOUT_SPILLS)
        add_attribute_with(added, LLVMAttributeFunctionIndex, "alignstack",
                           (uint64_t)t->target->vector_bytes);
    FOR_EACH_NODE (node, function)
        calls += node->kind == NODE_CALL;
    /* A symbol takes as much room as ten instructions. */
    if (!calls && is_fallback_level(t->target))
        LLVMSetLinkage(added, LLVMPrivateLinkage);
    if (calls > MOST_OPTIMISED_CALLS || (calls && takes_list(function)))
        add_attribute(added, LLVMAttributeFunctionIndex, "optnone");
    for (int i = 0; !takes_list(function) && i < count; i++) {
        const Buffer *parameter = function->parameters.at[i];

        LLVMSetValueName2(LLVMGetParam(added, (unsigned)i), parameter->name,
                          strlen(parameter->name));
        /* With this, accesses would pass fences. */
        if (!function->moves_pointers)
            add_attribute(added, (unsigned)i + 1, "noalias");
        if (!parameter->written)
            add_attribute(added, (unsigned)i + 1, "readonly");
    }
    t->functions[function->id] = added;
    translate_body(t, function);
    if (function->parts)
        t->tasks[function->id] = add_task(t, function, added);
}

LLVMValueRef begin_public(Translator *t, const char *suffix, LLVMTypeRef result, int count)
{
    const char *name = arena_format(&t->usage.arena, "%s_%s", t->options->prefix, suffix);
    LLVMValueRef function = begin_function(t, name, taking_pointers(t, result, count, false));

    LLVMSetLinkage(function, LLVMExternalLinkage);
    if (t->target->format == OBJECT_WASM)
        function_set_option(function, "wasm-export-name", name);
    /* So that a linker can drop those that a firmware does not call. */
    if (t->target->format == OBJECT_ELF && t->target->is_bare_metal)
        LLVMSetSection(function, arena_format(&t->usage.arena, ".text.%s", name));
    return function;
}

static void require_addressable(const Program *program, const Target *target)
{
    const Function *entry = program_entry(program);
    int64_t largest = program_constant_bytes(program);

    for (int i = 0; i < entry->parameters.count; i++) {
        int64_t bytes = entry->parameters.at[i]->count * dtype_size(entry->parameters.at[i]->dtype);

        largest = bytes > largest ? bytes : largest;
    }
    if (target->word_bytes == 4 && largest > INT32_MAX)
        reject(NULL, "a buffer of %" PRId64 " bytes is too large for %s; choose a 64-bit --target",
               largest, target->name);
}

/* A whole cache line would waste a microcontroller's flash on padding, and its stack too. */
static int own_alignment(const Target *target)
{
    if (!target->is_bare_metal)
        return BUFFER_ALIGNMENT;
    return (int)max_i64(sizeof(uint64_t), target->vector_bytes);
}

static void dispose_builder(void *builder)
{
    LLVMDisposeBuilder(builder);
}

LLVMModuleRef translate_program(const Program *program, const ModuleOptions *options)
{
    require_addressable(program, options->target);

    Translator t = {options, options->target,
                    .usage = program_usage(program, own_alignment(options->target))};
    t.module = module_new(options->prefix, t.target, options->machine);
    t.context = LLVMGetModuleContext(t.module);
    t.builder = defer(dispose_builder, LLVMCreateBuilderInContext(t.context));
    t.word = integer_type(&t, 8 * t.target->word_bytes, 1);
    t.pointer = LLVMPointerTypeInContext(t.context, 0);
    t.functions = ARENA_ARRAY(&t.usage.arena, LLVMValueRef, program->functions.count);
    t.tasks = ARENA_ARRAY(&t.usage.arena, LLVMValueRef, program->functions.count);
    t.constants = ARENA_ARRAY(&t.usage.arena, LLVMValueRef, program->constants.count);
    LLVMContextSetDiscardValueNames(t.context, !options->for_reading);

    for (int id = 0; id < program->constants.count; id++)
        if (t.usage.constant[id])
            t.constants[id] = add_constant(&t, program->constants.at[id]);
    if (program->threads > 1)
        add_dispatcher(&t, program->threads);
    for (int id = 0; id < program->functions.count; id++) {
        int level = program->functions.at[id]->level;

        t.target = level ? &options->target->levels[level - 1] : options->target;
        if (t.usage.function[id])
            add_function(&t, program->functions.at[id]);
    }
    add_interface(&t, program);
    release_deferred(t.builder);
    arena_free(&t.usage.arena);
    deallocate(t.known.at);

    LLVMVerifyModule(t.module, LLVMAbortProcessAction, NULL);
    module_run_passes(t.module, options->machine,
                      options->for_reading ? READING_PASSES : OPTIMISING_PASSES);
    return t.module;
}
