/* What the files behind translate.h share. */
#ifndef NNC_BACKEND_LLVM_TRANSLATOR_H
#define NNC_BACKEND_LLVM_TRANSLATOR_H

#include "backend/llvm/translate.h"
#include "backend/usage.h"

#include <llvm-c/Core.h>

/* The part of an address that varies, which an unrolled tile shares among many accesses. */
typedef struct {
    const Address *address;
    LLVMValueRef pointer;
} KnownPointer;

typedef struct {
    const ModuleOptions *options;
    const Target *target;
    Usage usage;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef builder;
    LLVMTypeRef word, pointer;
    LLVMValueRef *functions, *tasks, *constants; /* by id */
    LLVMValueRef dispatcher;

    /* Of the function at hand. The arrays go by id. */
    const Function *function;
    LLVMValueRef *values, *atoms, *locals;
    LLVMValueRef *moving;        /* the variables that hold parameters, if those move */
    LLVMValueRef task_arguments; /* room for those of any function with parts that it calls */
    LIST(KnownPointer) known;
} Translator;

/* translate.c */
/* Adds an internal function for the target, and moves the builder into it. */
LLVMValueRef begin_function(Translator *t, const char *name, LLVMTypeRef type);
/* The same for PREFIX_suffix(), which takes `count` pointers. */
LLVMValueRef begin_public(Translator *t, const char *suffix, LLVMTypeRef result, int count);
const char *private_name(Translator *t, const char *name);
/* The address of an entry in an array of pointers. */
LLVMValueRef list_entry(Translator *t, LLVMValueRef list, int position);
/* `position` is LLVMAttributeFunctionIndex, or 1 for the first parameter. */
void add_attribute(LLVMValueRef function, LLVMAttributeIndex position, const char *name);
LLVMValueRef call_function(Translator *t, LLVMValueRef function, LLVMValueRef *args);
/* Whether the function has so many parameters that it takes one array of them instead. */
bool takes_list(const Function *function);
/* Room for `count` pointers, in the frame of the function that is being built. */
LLVMValueRef new_list(Translator *t, int count);
/* Calls a function of the program that has no parts, in the way that it takes its pointers. */
LLVMValueRef call_with_pointers(Translator *t, const Function *callee, LLVMValueRef *pointers);
/* An address in this process. */
LLVMValueRef host_pointer(Translator *t, uintptr_t address);

/* translate_body.c */
void translate_body(Translator *t, const Function *function);

/* translate_interface.c */
void add_interface(Translator *t, const Program *program);

/* translate_parts.c */
/* Adds PREFIX_use_pool() as well. */
void add_dispatcher(Translator *t, int threads);
/* The kernel in the form that a pool calls. */
LLVMValueRef add_task(Translator *t, const Function *function, LLVMValueRef kernel);
void call_in_parts(Translator *t, const Function *callee, const LLVMValueRef *pointers);

/* vectors.c: a value of one lane is a scalar. */
LLVMTypeRef integer_type(Translator *t, int bits, int lanes);
LLVMTypeRef value_type(Translator *t, Type type);
int lane_count(LLVMValueRef x);
LLVMValueRef splat(LLVMValueRef constant, int lanes);
LLVMValueRef integer_like(LLVMValueRef x, uint64_t value);
LLVMValueRef get_lane(Translator *t, LLVMValueRef x, int lane);
LLVMValueRef set_lane(Translator *t, LLVMValueRef x, int lane, LLVMValueRef value);
/* Without `y`, zeros stand in its place. */
LLVMValueRef shuffle(Translator *t, LLVMValueRef x, LLVMValueRef y, const int *picks, int lanes);
/* Lanes of x, followed by those of y and then by its last for ever. */
LLVMValueRef slice(Translator *t, LLVMValueRef x, LLVMValueRef y, int first, int count);
/* The parts have one type. */
LLVMValueRef concatenate(Translator *t, const LLVMValueRef *parts, int count);
/* `overloads` are the types in the intrinsic's full name, if it has any. The arguments are bitcast
 * to what it takes, which differs among versions of LLVM. Both lists end with NULL. */
LLVMValueRef call_intrinsic(Translator *t, const char *name, LLVMTypeRef *overloads,
                            const LLVMValueRef *args);
/* Of inline assembly. The arguments end with NULL. */
LLVMValueRef call_assembly(Translator *t, const char *text, const char *constraints,
                           LLVMTypeRef result, LLVMValueRef *args);
#define TYPES(...) ((LLVMTypeRef[]){__VA_ARGS__, NULL})
#define VALUES(...) ((LLVMValueRef[]){__VA_ARGS__, NULL})

/* translate_op.c */
LLVMValueRef translate_op(Translator *t, const Node *node, const LLVMValueRef *args);
/* MACHINE_LESSER or MACHINE_GREATER, which passes on a NaN in x as well if `total`. */
LLVMValueRef float_extremum(Translator *t, Type type, bool greater, bool total, LLVMValueRef x,
                            LLVMValueRef y);

/* translate_helium.c */
LLVMValueRef translate_helium_op(Translator *t, const Node *node, const LLVMValueRef *args);

/* translate_neon.c */
bool is_paired_load(const Translator *t, Type type, const Address *address);
LLVMValueRef paired_load(Translator *t, Type type, LLVMValueRef pointer);
/* Whether a shuffle gives each element that was just loaded a register of its own. */
bool is_replicating_load(const Translator *t, const Node *shuffle);
LLVMValueRef replicating_load(Translator *t, const Node *shuffle, LLVMValueRef pointer);

/* translate_machine.c */
LLVMValueRef translate_machine_op(Translator *t, const Node *node, const LLVMValueRef *args);

#endif
