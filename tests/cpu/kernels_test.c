/* The kernels against the interpreter, and what their code and their memory may cost. */
#include "backend/cpu/lower.h"
#include "backend/llvm/emit.h"
#include "backend/llvm/targets.h"
#include "backend/routes.h"
#include "common/test.h"
#include "cpu/agreement.h"
#include "cpu/networks.h"
#include "ir/interpret.h"
#include "support/integer.h"

#include <math.h>
#include <string.h>

enum { NETWORKS = 10 };

/* NNC_TEST_ROUNDS asks for more, and NNC_TEST_SEED for others. */
START_TEST(random_layers_agree_with_the_interpreter)
{
    for (int64_t round = 0; route_target(_i) && round < test_setting("NNC_TEST_ROUNDS", 1);
         round++) {
        Random random = {(uint64_t)((test_setting("NNC_TEST_SEED", 0) + round) * ROUTE_COUNT + _i)};
        Builder b = {.graph = graph_new()};

        for (int i = 0; i < NETWORKS; i++)
            add_random_network(&b, &random);
        assert_agrees(
            b.graph, _i,
            &(LowerOptions){route_target(_i), .prefer_small = random_below(&random, 5) == 0});
        graph_free(b.graph);
    }
}
END_TEST

static Value *conv(Builder *b, Random *random, Value *x, Numbers numbers, int outputs)
{
    Window window = same_window();
    Value *w =
        build_const(b, random_tensor(random, numbers, SHAPE(outputs, x->shape.dim[1], 3, 3)));

    return build_conv(b, x, x->dtype == F32 ? build_cast(b, w, F32) : w, 1, &window);
}

typedef struct {
    Route route;
    Numbers x, w;
    int channels, side;
    const char *kernel;
} Choice;

static const Choice choices[] = {
    {ROUTE_X86_V3, BIPOLAR, BIPOLAR, 64, 6, "lookup"},
    {ROUTE_X86_V2, TERNARY, BIPOLAR, 40, 5, "lookup"},
    {ROUTE_X86_V3, TERNARY, TERNARY, 63, 7, "lookup"},
    {ROUTE_X86_V3, BIPOLAR, BIPOLAR, 128, 1, "popcount"},
    {ROUTE_ARMV7, BIPOLAR, BIPOLAR, 3, 6, "popcount"},
    {ROUTE_C, TERNARY, BIPOLAR, 33, 4, "popcount"},
    {ROUTE_X86_V3, UNSIGNED_BYTES, SIGNED_BYTES, 32, 2, "dot"},
    {ROUTE_X86_V3, UNSIGNED_BYTES, SIGNED_BYTES, 34, 19, "winograd F(4,3)"},
    {ROUTE_X86_V2, SIGNED_BYTES, SIGNED_BYTES, 128, 10, "winograd F(2,3)"},
    {ROUTE_X86_V3, TWO_BITS, SIGNED_BYTES, 35, 5, "narrow dot"},
    {ROUTE_AARCH64_DOT, UNSIGNED_BYTES, SIGNED_BYTES, 30, 5, "dot"},
    {ROUTE_AARCH64_DOT, SIGNED_BYTES, SIGNED_BYTES, 52, 7, "dot"},
    {ROUTE_AARCH64_DOT, SIGNED_BYTES, SIGNED_BYTES, 7, 5, "dot"},
    {ROUTE_AARCH64_I8MM, UNSIGNED_BYTES, SIGNED_BYTES, 30, 5, "matrix multiply"},
    {ROUTE_AARCH64_I8MM, SIGNED_BYTES, SIGNED_BYTES, 56, 8, "matrix multiply"},
    {ROUTE_AARCH64_I8MM, SIGNED_BYTES, SIGNED_BYTES, 32, 1, "dot"},
    {ROUTE_AARCH64, UNSIGNED_BYTES, SIGNED_BYTES, 30, 5, "long multiply"},
    {ROUTE_AARCH64, SIGNED_BYTES, SIGNED_BYTES, 32, 1, "long multiply"},
    {ROUTE_ARMV7, SIGNED_BYTES, SIGNED_BYTES, 35, 6, "long multiply"},
    {ROUTE_X86_V3, REAL, BIPOLAR, 40, 3, "signs"},
    {ROUTE_ARMV7, REAL, BIPOLAR, 40, 3, "signs"},
    {ROUTE_AARCH64, BIPOLAR, BIPOLAR, 80, 7, "popcount"},
    {ROUTE_ARMV7, BIPOLAR, BIPOLAR, 80, 7, "popcount"},
    {ROUTE_AARCH64, TERNARY, BIPOLAR, 112, 3, "popcount"},
    {ROUTE_ARMV7, TERNARY, BIPOLAR, 64, 3, "popcount"},
    {ROUTE_AARCH64, REAL, REAL, 11, 3, "multiply"},
    {ROUTE_ARMV7, REAL, REAL, 11, 3, "multiply"},
    {ROUTE_X86_V3, REAL, REAL, 35, 23, "winograd F(4,3)"},
    {ROUTE_X86_V3, REAL, REAL, 128, 10, "winograd F(2,3)"},
    {ROUTE_ARMV7, REAL, REAL, 32, 12, "winograd F(4,3)"},
};

static Graph *one_conv(const Choice *choice)
{
    Builder b = {.graph = graph_new()};
    Value *x = build_input(&b, "x", F32, SHAPE(1, choice->channels, choice->side, choice->side));

    graph_add_output(
        b.graph, "y",
        conv(&b, &(Random){2}, quantize(&b, x, choice->x), choice->w, choice->channels));
    return b.graph;
}

START_TEST(each_arithmetic_is_chosen_and_right)
{
    const Choice *choice = &choices[_i];
    LowerOptions options = {.target = route_target(choice->route)};

    if (!options.target)
        return;

    Graph *graph = one_conv(choice);
    Lowered lowered = cpu_lower(graph, &options);
    const char *kernel = lowered.steps.at[lowered.steps.count - 1].kernel;

    ck_assert_msg(strstr(kernel, choice->kernel) == kernel, "%s, not %s", kernel, choice->kernel);
    assert_agrees(graph, choice->route, &options);
    lowered_free(&lowered);
    graph_free(graph);
}
END_TEST

START_TEST(a_binary_stem_widens_its_weights_once)
{
    LowerOptions options = {.target = route_target(_i ? ROUTE_ARMV7 : ROUTE_X86_V3)};

    if (!options.target)
        return;

    Builder b = {.graph = graph_new()};
    Value *x = build_input(&b, "x", F32, SHAPE(1, 3, 9, 9));

    graph_add_output(b.graph, "y", conv(&b, &(Random){2}, x, BIPOLAR, 70));

    Lowered lowered = cpu_lower(b.graph, &options);
    ck_assert_ptr_nonnull(
        strstr(lowered.steps.at[lowered.steps.count - 1].kernel, "widening block"));
    assert_agrees(b.graph, _i ? ROUTE_ARMV7 : ROUTE_X86_V3, &options);
    lowered_free(&lowered);
    graph_free(b.graph);
}
END_TEST

/* Winograd's method turns exact zeros into noise, which only some readers can tell. */
START_TEST(winograd_feeds_nothing_that_sees_its_rounding)
{
    static const struct {
        ScalarOp reader;
        bool allows;
    } cases[] = {{OP_TANH, true},   {OP_ABS, true},    {OP_SIGN, false},
                 {OP_ROUND, false}, {OP_FLOOR, false}, {OP_SQRT, false}};
    LowerOptions options = {.target = route_target(ROUTE_X86_V3)};

    for (int i = 0; options.target && i < COUNT_OF(cases); i++) {
        Builder b = {.graph = graph_new()};
        Random random = {2};
        Value *x = build_input(&b, "x", F32, SHAPE(1, 32, 24, 24));
        int winograds = 0;

        /* The first layer's noise reaches the reader through the second. */
        for (int layer = 0; layer < 2; layer++)
            x = build_with_number(&b, OP_MAX, conv(&b, &random, x, REAL, 32), 0);
        graph_add_output(b.graph, "y", build_unary(&b, cases[i].reader, x));

        Lowered lowered = cpu_lower(b.graph, &options);
        for (int k = 0; k < lowered.steps.count; k++)
            winograds +=
                lowered.steps.at[k].kernel && strstr(lowered.steps.at[k].kernel, "winograd");
        ck_assert_int_eq(winograds, cases[i].allows ? 2 : 0);
        lowered_free(&lowered);
        graph_free(b.graph);
    }
}
END_TEST

/* Lanes along the width are several times faster there than Winograd's along the channels. */
START_TEST(few_output_channels_are_multiplied_directly)
{
    LowerOptions options = {.target = route_target(ROUTE_X86_V3)};

    if (!options.target)
        return;

    Builder b = {.graph = graph_new()};
    Value *x = build_input(&b, "x", F32, SHAPE(1, 32, 32, 32));

    graph_add_output(b.graph, "y", conv(&b, &(Random){2}, x, REAL, 3));

    Lowered lowered = cpu_lower(b.graph, &options);
    ck_assert_ptr_nonnull(strstr(lowered.steps.at[0].kernel, "multiply"));
    lowered_free(&lowered);
    graph_free(b.graph);
}
END_TEST

/* By hand, for a convolution of C channels to C with 3x3 taps. */
START_TEST(steps_count_the_operations_that_they_execute)
{
    static const struct {
        Choice choice;
        const char *instruction;
        int operations;
    } layers[] = {
        /* 36 patches of 36 points, in place of 23 * 23 positions of 9 taps */
        {{ROUTE_X86_V3, REAL, REAL, 35, 23, NULL}, "multiply-add", 36 * 36 * 35 * 35},
        /* two channels a lane */
        {{ROUTE_X86_V3, UNSIGNED_BYTES, SIGNED_BYTES, 32, 2, NULL}, "dot", 4 * 9 * 32 * 32 / 2},
        /* four channels of two positions */
        {{ROUTE_X86_V3, BIPOLAR, BIPOLAR, 64, 6, NULL}, "lookup", 36 * 9 * 64 * 64 / 8},
        /* two words for 33 channels, in each of two planes */
        {{ROUTE_C, TERNARY, BIPOLAR, 33, 4, NULL}, "popcount", 16 * 9 * 33 * 2 * 2},
    };

    for (int i = 0; i < COUNT_OF(layers); i++) {
        LowerOptions options = {.target = route_target(layers[i].choice.route)};

        if (!options.target)
            continue;

        Graph *graph = one_conv(&layers[i].choice);
        Lowered lowered = cpu_lower(graph, &options);
        const Step *step = &lowered.steps.at[lowered.steps.count - 1];

        ck_assert_str_eq(step->instruction, layers[i].instruction);
        ck_assert_int_eq(step->operations, layers[i].operations);
        lowered_free(&lowered);
        graph_free(graph);
    }
}
END_TEST

/* When every bit differs, each narrow counter is as full as it can get. */
START_TEST(narrow_counters_never_overflow)
{
    enum { COLUMNS = 32 };
    const int64_t sizes[][2] = {{1, 70000}, {4, 9000}, {4, 70000}};
    Builder b = {.graph = graph_new()};

    for (int i = 0; route_target(_i) && i < COUNT_OF(sizes); i++) {
        Value *x = build_input(&b, "x", F32, SHAPE(sizes[i][0], sizes[i][1]));
        Value *ones = quantize(&b, build_unary(&b, OP_ABS, x), BIPOLAR);
        Tensor *w = tensor_new(I8, SHAPE(sizes[i][1], COLUMNS));

        memset(w->data, -1, tensor_bytes(w));
        graph_add_output(b.graph, "y", build_matmul(&b, ones, build_const(&b, w)));
    }
    if (route_target(_i))
        assert_agrees(b.graph, _i, &(LowerOptions){.target = route_target(_i)});
    graph_free(b.graph);
}
END_TEST

/* Flattened maps and plain rows, with ragged channels and columns, and with every bit set. */
START_TEST(carry_save_counters_agree_with_the_interpreter)
{
    static const struct {
        Numbers x;
        int channels, positions, columns;
        bool all_set;
    } layers[] = {{BIPOLAR, 1001, 1, 500, false},
                  {TERNARY, 37, 16, 256, false},
                  {ZERO_ONE, 512, 1, 441, false},
                  {BIPOLAR, 1024, 1, 256, true}};
    const Route route = _i % 2 ? ROUTE_X86_V2 : ROUTE_X86_V3;
    LowerOptions options = {.target = route_target(route), .threads = 1 + _i / 2};
    Random random = {6};

    for (int i = 0; options.target && i < COUNT_OF(layers); i++) {
        int inputs = layers[i].channels * layers[i].positions;
        Builder b = {.graph = graph_new()};
        Value *x = build_input(&b, "x", F32, SHAPE(1, layers[i].channels, layers[i].positions));
        Tensor *w = random_tensor(&random, BIPOLAR, SHAPE(inputs, layers[i].columns));

        if (layers[i].all_set) {
            x = build_unary(&b, OP_ABS, x);
            memset(w->data, 1, tensor_bytes(w));
        }
        x = build_reshape(&b, quantize(&b, x, layers[i].x), SHAPE(1, inputs));
        x = build_matmul(&b, x, build_const(&b, w));
        graph_add_output(b.graph, "y", x);

        Lowered lowered = cpu_lower(b.graph, &options);
        ck_assert_str_eq(lowered.steps.at[lowered.steps.count - 1].kernel, "carry-save popcount");
        assert_agrees(b.graph, route, &options);
        lowered_free(&lowered);
        graph_free(b.graph);
    }
}
END_TEST

/* The microcontroller's code runs here as C. Inputs of one sign set every bit, or none. */
START_TEST(scalar_carry_save_counters_agree_with_the_interpreter)
{
    static const struct {
        Numbers x, w;
        int channels, columns;
        double shift;
    } layers[] = {{BIPOLAR, BIPOLAR, 64, 64, 0},    {BIPOLAR, BIPOLAR, 128, 32, 1},
                  {BIPOLAR, BIPOLAR, 32, 61, -1},   {ZERO_ONE, BIPOLAR, 45, 91, 0.3},
                  {TERNARY, BIPOLAR, 33, 32, -0.3}, {TERNARY, TERNARY, 32, 128, 0}};
    LowerOptions options = {target_resolve("cortex-m0plus", NULL, NULL), .prefer_small = _i};
    Random random = {7};

    for (int i = 0; i < COUNT_OF(layers); i++) {
        Builder b = {.graph = graph_new()};
        Value *x = build_input(&b, "x", F32, SHAPE(1, layers[i].channels, 4, 5));
        Tensor *w =
            random_tensor(&random, layers[i].w, SHAPE(layers[i].columns, layers[i].channels, 3, 3));
        Window window = same_window();

        /* The counters' extremes. */
        memset(w->data, 1, tensor_bytes(w) / (size_t)layers[i].columns);
        memset((char *)w->data + tensor_bytes(w) - 9 * layers[i].channels, -1,
               9 * (size_t)layers[i].channels);
        x = quantize(&b, build_with_number(&b, OP_ADD, x, layers[i].shift), layers[i].x);
        x = build_conv_contraction(&b, x, build_scalar(&b, I8, i % 2), build_const(&b, w), 1,
                                   &window);
        graph_add_output(b.graph, "y", x);

        Lowered lowered = cpu_lower(b.graph, &options);
        ck_assert_str_eq(lowered.steps.at[lowered.steps.count - 1].kernel, "carry-save popcount");
        assert_agrees(b.graph, ROUTE_C, &options);
        lowered_free(&lowered);
        graph_free(b.graph);
    }
}
END_TEST

/* Ragged channels, padding that is a level and that is not, bits as the result, and inputs and
 * weights of one sign, which fill the counters. */
START_TEST(depthwise_counters_agree_with_the_interpreter)
{
    static const struct {
        Numbers x, w;
        int channels, size, fill;
        bool extreme;
    } layers[] = {{BIPOLAR, BIPOLAR, 349, 3, 0, false},
                  {BIPOLAR, BIPOLAR, 128, 7, 1, true},
                  {ZERO_ONE, BIPOLAR, 123, 5, 0, false},
                  {TERNARY, BIPOLAR, 256, 5, 0, false},
                  {BIPOLAR, TERNARY, 256, 5, 0, false}};
    static const Route routes[] = {ROUTE_X86_V3,  ROUTE_C,    ROUTE_ARMV7,
                                   ROUTE_AARCH64, ROUTE_WASM, ROUTE_M4};
    LowerOptions options = {route_target(routes[_i]), .threads = _i == 0 ? 2 : 1};
    Builder b = {.graph = graph_new()};
    Random random = {8};
    int counted = 0;

    for (int i = 0; i < COUNT_OF(layers); i++) {
        int size = layers[i].size, pad = size / 2;
        Window window = {2, {size, size}, {1, 1}, {1, 1}, {pad, pad}, {pad, pad}};
        Value *x = build_input(&b, "x", F32, SHAPE(1, layers[i].channels, 7, 6));
        Tensor *w = random_tensor(&random, layers[i].w, SHAPE(layers[i].channels, 1, size, size));

        if (layers[i].extreme) {
            x = build_unary(&b, OP_ABS, x);
            memset(w->data, -1, tensor_bytes(w) / 2);
        }
        x = build_conv_contraction(&b, quantize(&b, x, layers[i].x),
                                   build_scalar(&b, I8, layers[i].fill), build_const(&b, w),
                                   layers[i].channels, &window);
        if (i == 0)
            x = conv(&b, &random, activate(&b, &random, x, BIPOLAR), BIPOLAR, 8);
        else
            x = build_pool(&b, REDUCE_SUM, x, &(Window){2, {1, 2}, {1, 1}, {1, 1}, {0}, {0}});
        graph_add_output(b.graph, "y", x);
    }
    if (options.target) {
        Lowered lowered = cpu_lower(b.graph, &options);

        for (int i = 0; i < lowered.steps.count; i++)
            counted += lowered.steps.at[i].kernel &&
                       !strcmp(lowered.steps.at[i].kernel, "carry-save depthwise");
        ck_assert_int_eq(counted, COUNT_OF(layers));
        assert_agrees(b.graph, routes[_i], &options);
        lowered_free(&lowered);
    }
    graph_free(b.graph);
}
END_TEST

/* Left to itself, AArch64 would take tiles of 20 channels here. On the second image they must not
 * then grow to two of its rows, whose windows cannot be clipped alike. */
START_TEST(tiles_that_write_bits_cover_whole_bytes)
{
    Shape image = _i ? SHAPE(1, 16, 6, 3) : SHAPE(1, 3, 4, 4);
    LowerOptions options = {.target = route_target(ROUTE_AARCH64)};
    Builder b = {.graph = graph_new()};
    Random random = {2};
    Value *x = conv(&b, &random, build_input(&b, "x", F32, image), REAL, _i ? 80 : 100);

    graph_add_output(b.graph, "y", conv(&b, &random, quantize(&b, x, BIPOLAR), BIPOLAR, 8));

    Lowered lowered = cpu_lower(b.graph, &options);
    for (int i = 0; i < lowered.steps.count; i++)
        if (lowered.steps.at[i].multiplies)
            ck_assert_int_eq(strtol(strrchr(lowered.steps.at[i].kernel, 'x') + 1, NULL, 10) % 8, 0);
    assert_agrees(b.graph, ROUTE_AARCH64, &options);
    lowered_free(&lowered);
    graph_free(b.graph);
}
END_TEST

static Graph *extreme_conv(int channels, int weight)
{
    Builder b = {.graph = graph_new()};
    Window window = same_window();
    Value *x = build_unary(&b, OP_ABS, build_input(&b, "x", F32, SHAPE(1, channels, 12, 12)));
    Tensor *w = tensor_new(I8, SHAPE(16, channels, 3, 3));

    memset(w->data, weight, tensor_bytes(w));
    x = quantize(&b, build_with_number(&b, OP_MUL, x, 1e4), UNSIGNED_BYTES);
    graph_add_output(b.graph, "y", build_conv(&b, x, build_const(&b, w), 1, &window));
    return b.graph;
}

/* Inputs of 255 against equal weights. 255 * 128 * 9 * 114 is just within the 2^25 that F(4,3) can
 * hold, and weights of 8 fill 16-bit sums in 8 steps. */
START_TEST(integer_kernels_are_exact_at_their_limits)
{
    const int layers[][2] = {{114, -128}, {116, -128}, {114, 127}, {64, -8}, {64, 8}, {64, 9}};
    Graph *graph = extreme_conv(layers[_i][0], layers[_i][1]);

    if (route_target(ROUTE_X86_V2))
        assert_agrees(graph, ROUTE_X86_V2, &(LowerOptions){.target = route_target(ROUTE_X86_V2)});
    if (_i == 0)
        assert_agrees(graph, ROUTE_AARCH64_I8MM,
                      &(LowerOptions){.target = route_target(ROUTE_AARCH64_I8MM)});
    graph_free(graph);
}
END_TEST

/* Inputs of 0 become -128. Two products with -127 just fit in 16 bits, and two with -128 do not. */
START_TEST(long_multiplies_are_exact_at_their_limits)
{
    Graph *graph = extreme_conv(24, _i / 2 ? -128 : -127);
    Route route = _i % 2 ? ROUTE_ARMV7 : ROUTE_AARCH64;

    if (route_target(route))
        assert_agrees(graph, route, &(LowerOptions){.target = route_target(route)});
    graph_free(graph);
}
END_TEST

/* Two binary convolutions of 128 channels on 16x16, with a pool between. */
static Graph *binary_block(void)
{
    Window halve = {2, {2, 2}, {2, 2}, {1, 1}, {0}, {0}};
    Builder b = {.graph = graph_new()};
    Random random = {3};
    Value *x = quantize(&b, build_input(&b, "x", F32, SHAPE(1, 128, 16, 16)), BIPOLAR);

    x = activate(&b, &random, conv(&b, &random, x, BIPOLAR, 128), BIPOLAR);
    x = conv(&b, &random, build_pool(&b, REDUCE_MAX, x, &halve), BIPOLAR, 128);
    graph_add_output(b.graph, "y", activate(&b, &random, x, BIPOLAR));
    return b.graph;
}

START_TEST(binary_layers_stay_packed)
{
    Graph *graph = binary_block();
    Lowered lowered = cpu_lower(graph, &(LowerOptions){.target = route_target(ROUTE_ARMV7)});

    /* At most two padded maps of bits at once; a bit a weight, and half as much for tables. */
    ck_assert_int_le(lowered.program->workspace_bytes, 2 * 18 * 18 * 128 / 8);
    ck_assert_int_le(program_constant_bytes(lowered.program), 2 * 9 * 128 * 128 / 8 * 3 / 2);
    ck_assert_str_eq(lowered.steps.at[2].kernel, "on bits");
    lowered_free(&lowered);
    graph_free(graph);
}
END_TEST

START_TEST(groups_that_fill_no_word_are_packed)
{
    Builder b = {.graph = graph_new()};
    Window window = same_window();
    Value *x = quantize(&b, build_input(&b, "x", F32, SHAPE(2, 3 * 21, 5, 4)), BIPOLAR);
    Value *w = build_const(&b, random_tensor(&(Random){6}, BIPOLAR, SHAPE(3 * 10, 21, 3, 3)));
    LowerOptions options = {.target = route_target(_i)};
    int packed = 0;

    graph_add_output(b.graph, "y", build_conv(&b, x, w, 3, &window));

    Lowered lowered = cpu_lower(b.graph, &options);
    for (int i = 0; i < lowered.steps.count; i++)
        packed += lowered.steps.at[i].multiplies && !lowered.steps.at[i].not_binary;
    ck_assert_int_eq(packed, 1);
    assert_agrees(b.graph, _i, &options);
    lowered_free(&lowered);
    graph_free(b.graph);
}
END_TEST

/* Layers large enough to be shared: direct, Winograd in many blocks and in one, pooled, binary. */
static Graph *large_layers(void)
{
    static const int sizes[][2] = {{3, 40}, {32, 48}, {96, 12}};
    Window halve = {2, {2, 2}, {2, 2}, {1, 1}, {0}, {0}};
    Builder b = {.graph = binary_block()};
    Random random = {4};

    for (int i = 0; i < COUNT_OF(sizes); i++) {
        Value *x = build_input(&b, "x", F32, SHAPE(1, sizes[i][0], sizes[i][1], sizes[i][1]));

        x = build_unary(&b, OP_TANH, conv(&b, &random, x, REAL, 80));
        graph_add_output(b.graph, "y", build_pool(&b, REDUCE_SUM, x, &halve));
    }
    return b.graph;
}

START_TEST(results_do_not_depend_on_threads)
{
    Graph *graph = large_layers();
    int count = graph->outputs.count, shared = 0;
    Route route = _i == 3 ? ROUTE_C : ROUTE_NATIVE;
    LowerOptions one = {.target = route_target(route)}, many = {one.target, .threads = _i};
    Tensor **inputs = random_inputs(graph, &(Random){5});
    Tensor **want = run_networks(graph, route, &one, inputs);
    Tensor **got = run_networks(graph, route, &many, inputs);
    Lowered lowered = cpu_lower(graph, &many);

    for (int i = 0; i < count; i++)
        ck_assert(tensor_identical(got[i], want[i]));
    for (int i = 0; i < lowered.program->functions.count; i++)
        shared += lowered.program->functions.at[i]->parts >= _i;
    ck_assert_int_ge(shared, count);

    /* The largest have more parts than threads, so that none need wait for the slowest. */
    int most = 0;
    for (int i = 0; i < lowered.program->functions.count; i++)
        most = (int)max_i64(most, lowered.program->functions.at[i]->parts);
    ck_assert_int_gt(most, _i);
    lowered_free(&lowered);
    release_all(inputs, count);
    release_all(want, count);
    release_all(got, count);
    graph_free(graph);
}
END_TEST

START_TEST(softmax_is_one_kernel_with_no_workspace)
{
    Builder b = {.graph = graph_new()};
    Value *x = build_input(&b, "x", F32, SHAPE(2, 9, 37));
    Value *top = build_reduce_axes(&b, REDUCE_MAX, x, 1U << 2, true);
    Value *e = build_unary(&b, OP_EXP, build_binary(&b, OP_SUB, x, top));
    LowerOptions options = {.target = route_target(_i)};

    graph_add_output(
        b.graph, "y",
        build_binary(&b, OP_DIV, e, build_reduce_axes(&b, REDUCE_SUM, e, 1U << 2, true)));

    Lowered lowered = cpu_lower(b.graph, &options);
    ck_assert_int_eq(lowered.steps.count, 1);
    ck_assert_int_eq(lowered.program->workspace_bytes, 0);
    assert_agrees(b.graph, _i, &options);
    lowered_free(&lowered);
    graph_free(b.graph);
}
END_TEST

typedef struct {
    const char *target, *features, *opcode;
    double most; /* instructions in the loop for each such one */
} InnerLoop;

/* The least possible are 3 (xor, count, add), and 8 for 3 shuffles. */
static const InnerLoop inner_loops[] = {
    {"armv7-neon", NULL, "vcnt.8", 3.9},
    {"aarch64", NULL, "cnt", 3.4},
    {"x86-64-v4", "+avx512vpopcntdq", "vpopcntd", 4.2},
    {"x86-64-v3", NULL, "vpshufb", 5},
};

START_TEST(binary_inner_loops_are_short)
{
    const InnerLoop *bound = &inner_loops[_i];
    const Target *target = target_resolve(bound->target, NULL, bound->features);
    Graph *graph = binary_block();
    Lowered lowered = cpu_lower(graph, &(LowerOptions){.target = target});
    Text assembly = llvm_emit(lowered.program, target, "net", LLVM_ASSEMBLY);
    int length = 0, count = 0, loops = 0;
    char *rest = NULL;

    for (char *line = strtok_r(assembly.bytes, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest)) {
        char *opcode = line + (*line == '\t');

        opcode[strcspn(opcode, "\t")] = '\0';
        if (*line != '\t')
            length = count = 0;
        length += *line == '\t' && !strchr("./#@", *opcode); /* no directive or comment */
        count += !strcmp(opcode, bound->opcode);
        if (count &&
            (!strcmp(opcode, "bne") || !strcmp(opcode, "b.ne") || !strcmp(opcode, "jne"))) {
            ck_assert_msg(length <= bound->most * count, "%d instructions for %d %s", length, count,
                          bound->opcode);
            loops++;
            count = 0;
        }
    }
    ck_assert_int_ge(loops, 2);
    deallocate(assembly.bytes);
    lowered_free(&lowered);
    graph_free(graph);
}
END_TEST

START_TEST(neon_kernels_show_vectors_of_bits)
{
    const Target *target = route_target(ROUTE_ARMV7);
    Graph *graph = binary_block();
    Lowered lowered = cpu_lower(graph, &(LowerOptions){.target = target});
    Text ll = llvm_emit(lowered.program, target, "net", LLVM_TEXT);

    ck_assert_ptr_nonnull(strstr(ll.bytes, "xor <128 x i1>"));
    deallocate(ll.bytes);
    lowered_free(&lowered);
    graph_free(graph);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, random_layers_agree_with_the_interpreter, 0, ROUTE_COUNT);
    tcase_add_loop_test(tests, random_layers_agree_with_the_interpreter, ROUTE_AARCH64_I8MM,
                        ROUTE_AARCH64_I8MM + 1);
    tcase_add_loop_test(tests, each_arithmetic_is_chosen_and_right, 0, COUNT_OF(choices));
    tcase_add_loop_test(tests, a_binary_stem_widens_its_weights_once, 0, 2);
    tcase_add_loop_test(tests, narrow_counters_never_overflow, 0, ROUTE_AARCH64);
    tcase_add_loop_test(tests, carry_save_counters_agree_with_the_interpreter, 0, 3);
    tcase_add_loop_test(tests, scalar_carry_save_counters_agree_with_the_interpreter, 0, 2);
    tcase_add_loop_test(tests, long_multiplies_are_exact_at_their_limits, 0, 4);
    tcase_add_loop_test(tests, integer_kernels_are_exact_at_their_limits, 0, 6);
    tcase_add_loop_test(tests, results_do_not_depend_on_threads, 2, 6);
    tcase_add_loop_test(tests, softmax_is_one_kernel_with_no_workspace, ROUTE_NATIVE, ROUTE_C + 1);
    tcase_add_loop_test(tests, depthwise_counters_agree_with_the_interpreter, 0, 6);
    tcase_add_loop_test(tests, tiles_that_write_bits_cover_whole_bytes, 0, 2);
    tcase_add_test(tests, binary_layers_stay_packed);
    tcase_add_loop_test(tests, groups_that_fill_no_word_are_packed, ROUTE_NATIVE, ROUTE_C + 1);
    tcase_add_loop_test(tests, binary_inner_loops_are_short, 0, COUNT_OF(inner_loops));
    tcase_add_test(tests, neon_kernels_show_vectors_of_bits);
    tcase_add_test(tests, few_output_channels_are_multiplied_directly);
    tcase_add_test(tests, winograd_feeds_nothing_that_sees_its_rounding);
    tcase_add_test(tests, steps_count_the_operations_that_they_execute);
}
