#include "backend/llvm/emit.h"

#include "backend/llvm/machine.h"
#include "backend/llvm/targets.h"
#include "backend/llvm/translate.h"
#include "support/diagnostic.h"
#include "support/file.h"
#include "support/process.h"

#include <errno.h>
#include <fcntl.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/Core.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

static bool write_module(LLVMModuleRef module, LLVMTargetMachineRef machine, LlvmFormat format,
                         const char *path, char **message)
{
    switch (format) {
    case LLVM_TEXT:
        return !LLVMPrintModuleToFile(module, path, message);
    case LLVM_BITCODE:
        return !LLVMWriteBitcodeToFile(module, path);
    case LLVM_ASSEMBLY:
        return !LLVMTargetMachineEmitToFile(machine, module, path, LLVMAssemblyFile, message);
    case LLVM_OBJECT:
        return !LLVMTargetMachineEmitToFile(machine, module, path, LLVMObjectFile, message);
    }
    return false;
}

/* Going through a file spares two copies of the weights in memory. */
static const char *emit_scratch_file(const Program *program, const Target *target,
                                     const char *prefix, LlvmFormat format)
{
    const char *path = scratch_file(".o");
    ModuleOptions options = {target, machine_new(target), prefix,
                             .for_reading = format == LLVM_TEXT || format == LLVM_BITCODE};
    LLVMModuleRef module = translate_program(program, &options);
    char *message = NULL;

    if (!write_module(module, options.machine, format, path, &message))
        reject(IN_FILE(path), "LLVM cannot write this file: %s",
               message ? message : strerror(errno));
    module_free(module);
    LLVMDisposeTargetMachine(options.machine);
    return path;
}

Text llvm_emit(const Program *program, const Target *target, const char *prefix, LlvmFormat format)
{
    const char *path = emit_scratch_file(program, target, prefix, format);
    int descriptor = open(path, O_RDONLY);
    Text bytes = {0};

    if (descriptor < 0 || !read_descriptor(descriptor, &bytes, SIZE_MAX))
        reject(IN_FILE(path), "cannot read what LLVM wrote: %s", strerror(errno));
    close(descriptor);
    return bytes;
}

void llvm_link_shared(const Program *program, const Target *target, const char *prefix,
                      const char *path)
{
    const Toolchain *tools = target_toolchain(target);
    Text log = {0};

    if (!tools)
        reject(NULL, "cannot link a shared library for %s; write a .o file and link that",
               target->name);
    if (!tool_exists(tools->compiler))
        reject(NULL, "linking a shared library for %s needs %s; install %s, or write a .o file",
               target->name, tools->compiler, tools->packages);

    const char *object = emit_scratch_file(program, target, prefix, LLVM_OBJECT);
    const char *command[] = {tools->compiler, "-shared", "-o", path, object, "-lm", NULL};
    if (run_tool(command, &log) != 0)
        reject(NULL, "%s cannot link the shared library:\n%s", tools->compiler,
               log.bytes ? log.bytes : "");
    free(log.bytes);
}
