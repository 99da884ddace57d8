#include "backend/routes.h"

#include "backend/board/firmware.h"
#include "backend/c/emit.h"
#include "backend/llvm/emit.h"
#include "backend/llvm/jit.h"
#include "backend/llvm/targets.h"
#include "backend/llvm/toolchain.h"
#include "common/test.h"
#include "driver/external.h"
#include "support/file.h"
#include "support/process.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const struct {
    const char *name, *features;
} targets[] = {
    [ROUTE_NATIVE] = {"native", NULL},
    [ROUTE_X86_V2] = {"x86-64-v2", NULL},
    [ROUTE_X86_V3] = {"x86-64-v3", NULL},
    [ROUTE_X86_V4] = {"x86-64-v4", NULL},
    [ROUTE_ARMV7] = {"armv7-neon", NULL},
    [ROUTE_AARCH64] = {"aarch64", NULL},
    [ROUTE_RISCV64] = {"riscv64", NULL},
    [ROUTE_AARCH64_DOT] = {"aarch64", "+dotprod"},
    [ROUTE_AARCH64_I8MM] = {"aarch64", "+dotprod,+i8mm"},
    [ROUTE_WASM] = {"wasm32", NULL},
    [ROUTE_M4] = {"cortex-m4", NULL},
    [ROUTE_M4_C] = {"cortex-m4", NULL},
    [ROUTE_M4_PORTABLE] = {"cortex-m4", NULL},
    [ROUTE_M0] = {"cortex-m0plus", NULL},
    [ROUTE_RISCV32] = {"riscv32", NULL},
    [ROUTE_HELIUM] = {"cortex-m55", NULL},
    [ROUTE_HELIUM_C] = {"cortex-m55", NULL},
    [ROUTE_HELIUM_PORTABLE] = {"cortex-m55", NULL},
};

bool route_is_c(Route route)
{
    return route == ROUTE_C || route == ROUTE_HELIUM_C || route == ROUTE_HELIUM_PORTABLE ||
           route == ROUTE_M4_C || route == ROUTE_M4_PORTABLE;
}

const Target *route_target(Route route)
{
    if (route == ROUTE_C)
        return portable_target();

    const Target *target = target_resolve(targets[route].name, NULL, targets[route].features);
    return target->isa != ISA_X86 || target_runs_here(target) ? target : NULL;
}

void assert_tool_succeeds(const char *const *argv)
{
    Text log = {0};
    int status = run_tool(argv, &log);

    ck_assert_msg(status == 0, "%s ended with status %d:\n%.3000s", argv[0], status, log.bytes);
    deallocate(log.bytes);
}

const char *scratch_text(const char *suffix, Text text)
{
    const char *path = scratch_write(suffix, text.bytes, text.length);

    deallocate(text.bytes);
    return path;
}

int64_t test_setting(const char *name, int64_t usual)
{
    const char *value = getenv(name);

    return value ? strtoll(value, NULL, 10) : usual;
}

/* Code that is a file: a shared library, or a WebAssembly module. */
typedef struct {
    Executable base;
    const Program *program;
    const char *path;
    void *state; /* NULL until the first run */
} Linked;

static void reset(Executable *self)
{
    free(((Linked *)self)->state);
    ((Linked *)self)->state = NULL;
}

static void destroy(Executable *self)
{
    reset(self);
    deallocate(self);
}

static Executable *linked(int (*run)(Executable *, const void *const *, void *const *),
                          const Program *program, const char *path)
{
    Linked *code = NEW(Linked);

    *code = (Linked){{run, destroy, reset, NULL}, program, path, NULL};
    return &code->base;
}

static void *dirty_memory(int64_t bytes)
{
    void *memory;

    ck_assert(posix_memalign(&memory, 64, (size_t)bytes + 1) == 0);
    return memset(memory, 0xff, (size_t)bytes);
}

static int run_library(Executable *self, const void *const *inputs, void *const *outputs)
{
    Linked *code = (Linked *)self;
    void *library = dlopen(code->path, RTLD_NOW);
    void *workspace = dirty_memory(code->program->workspace_bytes);
    int (*call)(const void *const *, void *const *, const size_t *, size_t *, void *, void *);
    void (*start)(void *);

    ck_assert_msg(library, "%s", dlerror());
    *(void **)&call = dlsym(library, "net_call");
    *(void **)&start = dlsym(library, "net_reset");
    if (!code->state)
        start(code->state = dirty_memory(code->program->state_bytes));

    int status = call(inputs, outputs, NULL, NULL, code->state, workspace);
    free(workspace);
    dlclose(library);
    return status;
}

static Executable *compile_c(const Program *program)
{
    const char *source = scratch_text(".c", c_emit(program, "net")), *library = scratch_file(".so");

    RUN_TOOL("clang-19", "-xc++", "-std=c++11", "-fsyntax-only", "-Wall", "-Wextra", "-pedantic",
             "-Werror", source);
    RUN_TOOL("cc", "-std=c99", test_setting("NNC_TEST_OPTIMISED_C", 0) ? "-O2" : "-O0", "-Wall",
             "-Wextra", "-pedantic", "-Werror", "-fsanitize=undefined,float-cast-overflow",
             "-fsanitize-undefined-trap-on-error", "-fPIC", "-shared", source, "-lm", "-o",
             library);
    return linked(run_library, program, library);
}

static size_t signal_bytes(const Signal *signal)
{
    return (size_t)(shape_count(signal->shape) * dtype_size(signal->dtype));
}

static int run_wasm(Executable *self, const void *const *inputs, void *const *outputs)
{
    const Linked *code = (Linked *)self;
    const Program *program = code->program;
    Text data = {0}, sizes = {0};

    text_print(&sizes, "%d", program->inputs.count);
    for (int i = 0; i < program->inputs.count; i++) {
        text_append(&data, inputs[i], signal_bytes(&program->inputs.at[i]));
        text_print(&sizes, ",%zu", signal_bytes(&program->inputs.at[i]));
    }
    for (int i = 0; i < program->outputs.count; i++)
        text_print(&sizes, ",%zu", signal_bytes(&program->outputs.at[i]));

    const char *exchange = scratch_text("", data),
               *script = SOURCE_ROOT "/tests/backend/run_wasm.js";
    RUN_TOOL("node", script, code->path, exchange, sizes.bytes);
    data = read_file(exchange);

    int status = (unsigned char)data.bytes[0];
    const char *at = data.bytes + 1;
    for (int i = 0; i < program->outputs.count; at += signal_bytes(&program->outputs.at[i++]))
        memcpy(outputs[i], at, signal_bytes(&program->outputs.at[i]));
    deallocate(data.bytes);
    deallocate(sizes.bytes);
    return status;
}

static Executable *compile_wasm(const Program *program, const Target *target)
{
    const char *object = scratch_text(".o", llvm_emit(program, target, "net", LLVM_OBJECT));
    const char *module = scratch_file(".wasm");

    RUN_TOOL("wasm-ld-19", "--no-entry", "--allow-undefined", object, "-o", module);
    return linked(run_wasm, program, module);
}

static Executable *compile_for_board(Route route, const Program *program, const Target *target)
{
    BoardCode code = {target_board(target), .program = program};

    code.object = route_is_c(route)
                      ? board_compile(code.board, scratch_text(".c", c_emit(program, "net")))
                      : scratch_text(".o", llvm_emit(program, target, "net", LLVM_OBJECT));
    return board_load(&code);
}

Executable *route_compile(Route route, const Program *program)
{
    const Target *target = route_target(route);

    if (route == ROUTE_C || route == ROUTE_M4_PORTABLE || route == ROUTE_HELIUM_PORTABLE)
        return compile_c(program);
    if (target_board(target))
        return compile_for_board(route, program, target);
    if (route == ROUTE_WASM)
        return compile_wasm(program, target);
    return target_runs_here(target) ? jit_compile(program, target, NULL) : emulate(program, target);
}

Batch batch_begin(int most_kernels)
{
    Batch batch = {.program = program_new()};
    int64_t bytes = (int64_t)most_kernels * SLOT_BYTES;

    LIST_PUSH(batch.program->inputs, (Signal){"operands", U64, .shape = SHAPE(3 * bytes / 8)});
    LIST_PUSH(batch.program->outputs, (Signal){"results", U64, .shape = SHAPE(bytes / 8)});
    batch.entry = code_begin(batch.program, "entry", NULL);
    batch.input = code_parameter(batch.entry, "operands", U64, 3 * bytes / 8);
    batch.output = code_parameter(batch.entry, "results", U64, bytes / 8);
    code_parameter(batch.entry, "workspace", U8, 0);
    return batch;
}

void batch_add(Batch *batch, const Function *kernel)
{
    Address pointers[4];

    for (int i = 0; i < 3; i++)
        pointers[i] =
            (Address){batch->input, index_const((3 * batch->count + i) * (SLOT_BYTES / 8))};
    pointers[3] = (Address){batch->output, index_const(batch->count++ * (SLOT_BYTES / 8))};
    code_call(batch->entry, kernel, pointers);
}

char *batch_run(Batch *batch, Route route, const char *input)
{
    char *output = allocate((size_t)batch->output->count, 8);

    code_end(batch->entry);

    Executable *code = route_compile(route, batch->program);
    ck_assert_int_eq(code->run(code, (const void *[]){input}, (void *[]){output}), 0);
    code->destroy(code);
    program_free(batch->program);
    return output;
}
