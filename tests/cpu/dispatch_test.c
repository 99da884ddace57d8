/* --target=x86-64: every level is right, they share their weights, and each processor gets its own.
 */
#include "backend/llvm/emit.h"
#include "backend/llvm/targets.h"
#include "backend/llvm/toolchain.h"
#include "common/test.h"
#include "cpu/agreement.h"
#include "cpu/networks.h"
#include "support/file.h"
#include "support/process.h"

#include <string.h>

typedef struct {
    Numbers x, w;
    int channels, side, columns;
    const char *kernel;
} SharedLayer;

static const SharedLayer layers[] = {
    {REAL, REAL, 24, 3, 120, "multiply"},
    {REAL, REAL, 32, 20, 48, "winograd"},
    {UNSIGNED_BYTES, SIGNED_BYTES, 64, 2, 104, "dot"},
    {UNSIGNED_BYTES, SIGNED_BYTES, 32, 20, 48, "winograd"},
    {TWO_BITS, SIGNED_BYTES, 64, 4, 72, "narrow dot"},
    {BIPOLAR, BIPOLAR, 128, 5, 120, "lookup"},
    {BIPOLAR, BIPOLAR, 256, 1, 120, "popcount"},
    /* Each level alone would clip its windows differently. */
    {REAL, REAL, 48, 4, 32, "multiply"},
};

static Graph *graph_of(const SharedLayer *layer)
{
    Builder b = {.graph = graph_new()};
    Window window = same_window();
    Value *x = build_input(&b, "x", F32, SHAPE(1, layer->channels, layer->side, layer->side));
    Shape filters = SHAPE(layer->columns, layer->channels, 3, 3);
    Value *w = build_const(&b, random_tensor(&(Random){2}, layer->w, filters));

    graph_add_output(b.graph, "y", build_conv(&b, quantize(&b, x, layer->x), w, 1, &window));
    return b.graph;
}

static const Target *any_x86(void)
{
    return target_resolve("x86-64", NULL, NULL);
}

static int count_large_constants(const Program *program)
{
    int64_t largest = 0;
    int count = 0;

    for (int i = 0; i < program->constants.count; i++)
        if ((int64_t)tensor_bytes(program->constants.at[i]->data) > largest)
            largest = (int64_t)tensor_bytes(program->constants.at[i]->data);
    for (int i = 0; i < program->constants.count; i++)
        count += 2 * (int64_t)tensor_bytes(program->constants.at[i]->data) > largest;
    return count;
}

/* LLVM cuts wide vectors to size, so any x86 can run the kernels of any level. */
START_TEST(levels_are_right_with_one_copy_of_the_weights)
{
    const Target *target = any_x86();
    Graph *graph = graph_of(&layers[_i]);
    Lowered lowered = cpu_lower(graph, &(LowerOptions){.target = target});
    const char *kernel = lowered.steps.at[lowered.steps.count - 1].kernel;

    ck_assert_msg(strstr(kernel, layers[_i].kernel) == kernel, "%s", kernel);
    ck_assert_int_eq(count_large_constants(lowered.program), 1);
    for (const Target *level = NULL; (level = next_level(target, level, graph));)
        if (route_target(ROUTE_X86_V2))
            assert_agrees(graph, ROUTE_X86_V2, &(LowerOptions){.target = level});
    lowered_free(&lowered);
    graph_free(graph);
}
END_TEST

/* Prints a hash of the output, which is of integers. */
static const char CALLER[] =
    "#include <stdio.h>\n"
    "int net_run(const float *, unsigned *, void *);\n"
    "static float x[1 << 14];\n"
    "static unsigned y[1 << 14], hash;\n"
    "static _Alignas(64) char workspace[1 << 20];\n"
    "int main(void) {\n"
    "    for (int i = 0; i < 1 << 14; i++) x[i] = (i * 7919 % 257 - 128) / 128.0f;\n"
    "    if (net_run(x, y, workspace)) return 1;\n"
    "    for (int i = 0; i < 1 << 14; i++) hash = hash * 31 + y[i];\n"
    "    printf(\"%u\", hash);\n"
    "}\n";

static const char *link_with_caller(const Graph *graph, const Target *target)
{
    Lowered lowered = cpu_lower(graph, &(LowerOptions){.target = target});
    const char *object = scratch_file(".o"), *program = scratch_file("");

    llvm_write(lowered.program, target, "net", LLVM_OBJECT, object);
    RUN_TOOL(library_compiler(target), "-static", scratch_write(".c", CALLER, strlen(CALLER)),
             object, "-lm", "-o", program);
    lowered_free(&lowered);
    return program;
}

/* QEMU stops at an instruction that the processor lacks, and logs the functions that it runs. */
START_TEST(each_processor_runs_its_own_level)
{
    static const char *const processors[][2] = {{"qemu64", "net.level1."},
                                                {"Nehalem", "net.level2."},
                                                {"SandyBridge", "net.level2."},
                                                {"Haswell", "net.level3."}};
    Graph *graph = graph_of(&layers[_i]);
    const char *single = link_with_caller(graph, target_resolve("x86-64-v2", NULL, NULL));
    const char *program = link_with_caller(graph, any_x86()), *log = scratch_file("");
    Text want = {0};

    ck_assert_int_eq(run_tool((const char *[]){"qemu-x86_64", "-cpu", "max", single, NULL}, &want),
                     0);
    for (int i = 0; i < COUNT_OF(processors); i++) {
        const char *command[] = {"qemu-x86_64", "-cpu", processors[i][0], "-d", "in_asm",
                                 "-D",          log,    program,          NULL};
        Text got = {0};

        ck_assert_int_eq(run_tool(command, &got), 0);
        ck_assert_str_eq(got.bytes + got.length - want.length, want.bytes);
        deallocate(got.bytes);

        Text functions = scratch_read(log);
        ck_assert_ptr_nonnull(strstr(functions.bytes, processors[i][1]));
        deallocate(functions.bytes);
    }
    deallocate(want.bytes);
    graph_free(graph);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, levels_are_right_with_one_copy_of_the_weights, 0, COUNT_OF(layers));
    tcase_add_loop_test(tests, each_processor_runs_its_own_level, 4, 6);
}
