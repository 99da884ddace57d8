/* The ways from a program to running code. */
#ifndef NNC_TESTS_BACKEND_ROUTES_H
#define NNC_TESTS_BACKEND_ROUTES_H

#include "backend/cpu/target.h"
#include "ir/executor.h"
#include "ir/loop_build.h"
#include "support/text.h"

typedef enum {
    ROUTE_NATIVE,
    ROUTE_C, /* without warnings, and trapping on undefined behaviour */
    ROUTE_X86_V2,
    ROUTE_X86_V3,
    ROUTE_X86_V4,
    ROUTE_ARMV7,
    ROUTE_AARCH64,
    ROUTE_AARCH64_DOT,
    ROUTE_RISCV64,
    ROUTE_WASM,
    ROUTE_HELIUM,
    ROUTE_HELIUM_C,
    ROUTE_HELIUM_PORTABLE, /* the other branch of that C, as ROUTE_C */
    ROUTE_COUNT,
    /* Microcontrollers without vectors, for the tests that ask for them. */
    ROUTE_M4 = ROUTE_COUNT,
    ROUTE_M4_C,
    ROUTE_M4_PORTABLE,
    ROUTE_M0,
    ROUTE_RISCV32,
    ROUTE_END,
    /* It differs from ROUTE_AARCH64_DOT in one kernel, which has tests of its own. */
    ROUTE_AARCH64_I8MM
} Route;

/* Whether it goes through the C printer, which has only what the kernels for its target use. */
bool route_is_c(Route route);
/* NULL for an x86 level that this processor lacks. */
const Target *route_target(Route route);
Executable *route_compile(Route route, const Program *program);

/* Fails the test, showing the tool's output, unless it succeeds. */
#define RUN_TOOL(...) assert_tool_succeeds((const char *[]){__VA_ARGS__, NULL})
void assert_tool_succeeds(const char *const *argv);
/* Frees the text, and returns the name of a scratch file that holds it. */
const char *scratch_text(const char *suffix, Text text);
/* The value of an environment variable that asks for a longer run, or else `usual`. */
int64_t test_setting(const char *name, int64_t usual);

/* Many small kernels in one program, which has one input and one output of bytes. */
typedef struct {
    Program *program;
    LoopBuilder *entry;
    Buffer *input, *output;
    int count;
} Batch;

enum { SLOT_BYTES = 8192 };

/* Each kernel gets three slots of the input and one of the output. */
Batch batch_begin(int most_kernels);
/* The kernel's parameters are the three operands and the result. */
void batch_add(Batch *batch, const Function *kernel);
/* Ends the batch, runs it on `input` and returns the output, for deallocate(). */
char *batch_run(Batch *batch, Route route, const char *input);

#endif
