/* From the loop IR to an LLVM module. */
#ifndef NNC_BACKEND_LLVM_TRANSLATE_H
#define NNC_BACKEND_LLVM_TRANSLATE_H

#include "backend/llvm/jit.h"

#include <llvm-c/TargetMachine.h>

typedef struct {
    const Target *target;
    LLVMTargetMachineRef machine;
    const char *prefix;
    /* Leaves optimisation to a later compiler, and shows packed bits as vectors of i1. */
    bool for_reading;
    /* Large constants are left to fill_rooms(). */
    bool leaves_room;
    /* For code that runs in this process. A constant with an address, by id, stays where it is. */
    bool in_memory;
    const Probe *probe;
    const void *const *constant_addresses;
} ModuleOptions;

/* It ends with module_free(). */
LLVMModuleRef translate_program(const Program *program, const ModuleOptions *options);

#endif
