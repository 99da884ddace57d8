/* Layers and tables whose weights are stored in fewer bits than their type has. */
#include "backend/llvm/targets.h"
#include "common/test.h"
#include "cpu/agreement.h"
#include "cpu/networks.h"
#include "ir/formula.h"

#include <math.h>
#include <string.h>

typedef enum { CODES, HALVES, BFLOATS } Kind;

typedef struct {
    Kind kind;
    int low, high, step; /* of the codes */
    int group;           /* along the input channels, or 0 */
    bool has_zero_points;
    double bits; /* the most that a large matrix may take for each weight */
} Weights;

enum { FORMATS_WITHOUT_GROUPS = 8 }; /* the first ones */

static const Weights formats[] = {
    {CODES, -1, 1, 1, .bits = 2.2},
    {CODES, -2, 1, 1, .bits = 2.2},
    {CODES, -3, 3, 2, .bits = 2.2},
    {CODES, -1, 0, 1, .bits = 1.2},
    {CODES, -7, 8, 1, .bits = 4.2},
    {CODES, -15, 15, 2, .bits = 4.2},
    {CODES, -32, 31, 1, .bits = 8.2},
    {CODES, -127, 127, 1, .bits = 8.2},
    {CODES, -1, 1, 2, 32, .bits = 2.1},
    {CODES, -8, 7, 1, 32, .bits = 5.1},
    {CODES, -4, 3, 1, 20, .bits = 5.9},
    {CODES, -128, 127, 1, 16, .bits = 10.1},
    {CODES, 0, 3, 1, 64, true, 2.7},
    {CODES, 0, 15, 1, 32, true, 5.3},
    {CODES, 0, 255, 1, 0, true, 8.3},
    {CODES, 6, 9, 1, 32, .bits = 5.3},
    {HALVES, .bits = 16.1},
    {BFLOATS, .bits = 16.1},
};

static int random_code(Random *random, const Weights *f)
{
    return f->low + f->step * (int)random_below(random, (f->high - f->low) / f->step + 1);
}

/* Floats of [outputs, channels, taps...]. Halves are small enough for some to be denormal. */
static Tensor *random_weights(Random *random, const Weights *f, Shape shape)
{
    Tensor *tensor = random_tensor(random, REAL, shape);
    int64_t channels = shape.dim[1], taps = shape_span(shape, 2, shape.rank);
    float *w = tensor->data;
    int largest = ONE_OF(random, 0, 0, 9);

    for (int64_t i = 0; i < tensor_count(tensor); i++) {
        int64_t output = i / taps / channels, channel = i / taps % channels;
        Random own = {(uint64_t)(f->group
                                     ? (output * channels + channel / f->group) * taps + i % taps
                                     : output)};
        float scale = 0.01F + (float)random_below(&own, 1 << 20) * 1e-8F;
        int zero_point = f->has_zero_points ? random_code(&own, f) : 0;

        if (f->kind == CODES)
            w[i] = (float)(random_code(random, f) - zero_point) * scale;
        else if (f->kind == HALVES)
            w[i] = half_to_float(half_from_double(ldexp(w[i], i % 2 ? largest : -13)));
        else
            w[i] = ldexpf(rintf(w[i] * 128), i % 2 ? -7 : -40);
    }
    return tensor;
}

static Tensor *random_integers(Random *random, const Weights *f, Shape shape)
{
    Tensor *tensor = tensor_new(I8, shape);

    for (int64_t i = 0; i < tensor_count(tensor); i++)
        ((int8_t *)tensor->data)[i] = (int8_t)random_code(random, f);
    return tensor;
}

static Value *dense(Builder *b, Value *x, Tensor *weights)
{
    return build_matmul(b, x, move_axis(b, build_const(b, weights), 0, 1));
}

static void add_layer(Builder *b, Random *random, const Weights *f, bool is_integer)
{
    int channels = ONE_OF(random, 24, 37, 64, 70, 300), outputs = ONE_OF(random, 17, 40, 64);
    bool is_dense = channels > 64 || random_below(random, 2);
    bool is_depthwise = !is_dense && !f->group && random_below(random, 3) == 0;
    Window window = same_window();
    Shape shape = is_dense       ? SHAPE(outputs, channels)
                  : is_depthwise ? SHAPE(channels, 1, 3, 3)
                                 : SHAPE(outputs / 4, channels, 3, 3);
    Tensor *w = (is_integer ? random_integers : random_weights)(random, f, shape);
    Value *x = build_input(b, "x", F32,
                           is_dense ? SHAPE(ONE_OF(random, 1, 1, 2, 7, 35), channels)
                                    : SHAPE(1, channels, ONE_OF(random, 3, 7), 5));

    if (is_integer)
        x = quantize(b, x, ONE_OF(random, SIGNED_BYTES, UNSIGNED_BYTES));
    graph_add_output(
        b->graph, "y",
        is_dense ? dense(b, x, w)
                 : build_conv(b, x, build_const(b, w), is_depthwise ? channels : 1, &window));
}

/* As MatMulNBits does at its accuracy level 4. */
static Value *rounded_by_groups(Builder *b, Value *x, int group)
{
    Value *split = build_reshape(b, x, SHAPE(x->shape.dim[0], x->shape.dim[1] / group, group));
    Value *top = build_reduce_axes(b, REDUCE_MAX, build_unary(b, OP_ABS, split), 1U << 2, true);
    Value *inverse = masked(b, build_cast(b, top, BOOL), divide(b, number(b, x, 127), top), 0);
    Value *codes = build_cast(b, build_unary(b, OP_ROUND, multiply(b, split, inverse)), I8);

    return build_reshape(
        b, multiply(b, build_cast(b, codes, F32), build_with_number(b, OP_DIV, top, 127)),
        x->shape);
}

static void add_rounded_layer(Builder *b, Random *random, const Weights *f)
{
    Value *x = build_input(b, "x", F32, SHAPE(ONE_OF(random, 1, 5), 3 * f->group));

    graph_add_output(b->graph, "y",
                     dense(b, rounded_by_groups(b, x, f->group),
                           random_weights(random, f, SHAPE(27, 3 * f->group))));
}

/* Rows of a table, which a layer then multiplies with that table if it is tied. */
static void add_table(Builder *b, Tensor *table, bool is_tied, int count)
{
    Value *x = build_unary(b, OP_ABS, build_input(b, "x", F32, SHAPE(count)));
    Value *indices = build_cast(b, times(b, x, (double)table->shape.dim[0] - 1), I32);
    Value *rows = build_gather(b, build_const(b, tensor_retain(table)), indices, 0);

    graph_add_output(b->graph, "y", is_tied ? dense(b, rows, tensor_retain(table)) : rows);
    tensor_release(table);
}

static bool suits_integers(const Weights *f)
{
    return f->kind == CODES && !f->group && !f->has_zero_points && f->high < 64;
}

/* Each route takes a third of the formats in a round. */
static void assert_formats_agree(Route route, const Target *target, int first_round)
{
    for (int64_t round = first_round; round < first_round + test_setting("NNC_TEST_ROUNDS", 1);
         round++) {
        Random random = {
            (uint64_t)((test_setting("NNC_TEST_SEED", 0) + round) * ROUTE_END + route)};
        Builder b = {.graph = graph_new()};

        for (int i = (int)((route + round) % 3); i < COUNT_OF(formats); i += 3) {
            const Weights *f = &formats[i];

            add_layer(&b, &random, f, false);
            if (suits_integers(f))
                add_layer(&b, &random, f, true);
            if (f->group && f->group % 16 == 0)
                add_rounded_layer(&b, &random, f);
            if (random_below(&random, 2))
                add_table(&b, random_weights(&random, f, SHAPE(43, 72)), random_below(&random, 2),
                          3);
        }
        assert_agrees(b.graph, route,
                      &(LowerOptions){target, .prefer_small = random_below(&random, 3) == 0});
        graph_free(b.graph);
    }
}

START_TEST(narrow_layers_agree_with_the_interpreter)
{
    if (route_target(_i))
        assert_formats_agree(_i, route_target(_i), 0);
}
END_TEST

/* Its loops also have a portable meaning, which any processor can run. */
START_TEST(kernels_for_vnni_agree_with_the_interpreter)
{
    Target target = *route_target(ROUTE_NATIVE);

    target.vector_bytes = 64;
    target.registers = 32;
    target.permute_lanes = 0;
    target.dot = DOT_U8_I8;
    assert_formats_agree(ROUTE_NATIVE, &target, 0);
}
END_TEST

START_TEST(each_level_of_x86_agrees_with_the_interpreter)
{
    const Target *level = &target_resolve("x86-64", NULL, NULL)->levels[_i];

    if (route_target(ROUTE_X86_V2))
        assert_formats_agree(ROUTE_X86_V2, level, _i);
}
END_TEST

static double bits_a_weight(Graph *graph, const LowerOptions *options, Shape weights)
{
    Lowered lowered = cpu_lower(graph, options);
    int64_t bytes = program_constant_bytes(lowered.program);

    lowered_free(&lowered);
    graph_free(graph);
    return 8.0 * (double)bytes / (double)shape_count(weights);
}

START_TEST(weights_take_the_bits_that_their_values_need)
{
    const Target *targets[] = {route_target(ROUTE_NATIVE), route_target(ROUTE_C),
                               route_target(ROUTE_ARMV7),  route_target(ROUTE_AARCH64_DOT),
                               route_target(ROUTE_M4),     route_target(ROUTE_M0),
                               route_target(ROUTE_HELIUM), target_resolve("x86-64", NULL, NULL)};
    enum { REAL_INPUT, BYTE_INPUT, TABLE, TIED_TABLE, USES };
    const Weights *f = &formats[_i];
    Shape shape = SHAPE(64, 640);

    for (int i = 0; i < COUNT_OF(targets) * USES; i++) {
        Builder b = {.graph = graph_new()};
        Random random = {1};
        int use = i % USES;

        if (use >= TABLE) {
            add_table(&b, random_weights(&random, f, shape), use == TIED_TABLE, 3);
        } else {
            Value *x = build_input(&b, "x", F32, SHAPE(2, shape.dim[1]));
            bool is_integer = use == BYTE_INPUT && suits_integers(f);

            x = is_integer ? quantize(&b, x, SIGNED_BYTES) : x;
            graph_add_output(
                b.graph, "y",
                dense(&b, x, (is_integer ? random_integers : random_weights)(&random, f, shape)));
        }

        double bits = bits_a_weight(b.graph, &(LowerOptions){.target = targets[i / USES]}, shape);
        ck_assert_msg(bits <= f->bits, "use %d on %s takes %g bits", use, targets[i / USES]->name,
                      bits);
    }
}
END_TEST

/* One row has kernels of its own. The last table is tied, so its rows are read from such weights.
 */
START_TEST(single_rows_agree_with_the_interpreter)
{
    const Weights *f = &formats[_i];
    const Target *levels = target_resolve("x86-64", NULL, NULL)->levels;
    const Target *targets[] = {route_target(ROUTE_NATIVE), &levels[0], &levels[2]};

    for (int i = 0; route_target(ROUTE_X86_V3) && i < COUNT_OF(targets); i++) {
        Builder b = {.graph = graph_new()};
        Random random = {(uint64_t)_i};

        for (int channels = 64; channels < 100; channels += 33)
            graph_add_output(b.graph, "y",
                             dense(&b, build_input(&b, "x", F32, SHAPE(1, channels)),
                                   random_weights(&random, f, SHAPE(channels - 5, channels))));
        add_table(&b, random_weights(&random, f, SHAPE(43, 72)), true, 1);
        assert_agrees(b.graph, i ? ROUTE_X86_V3 : ROUTE_NATIVE,
                      &(LowerOptions){.target = targets[i]});
        graph_free(b.graph);
    }
}
END_TEST

START_TEST(one_row_takes_ternary_weights_in_pairs_on_every_level)
{
    Shape shape = SHAPE(64, 640);
    Builder b = {.graph = graph_new()};
    LowerOptions options = {.target = target_resolve("x86-64", NULL, NULL)};

    add_table(&b, random_weights(&(Random){1}, &formats[0], shape), true, 1);

    Lowered lowered = cpu_lower(b.graph, &options);
    ck_assert_ptr_nonnull(
        strstr(lowered.steps.at[lowered.steps.count - 1].kernel, "ternary pairs"));
    ck_assert_double_le(bits_a_weight(b.graph, &options, shape), formats[0].bits);
    lowered_free(&lowered);
}
END_TEST

START_TEST(zero_weights_pass_a_nan_on)
{
    Builder b = {.graph = graph_new()};
    Value *x = build_input(&b, "x", F32, SHAPE(1, 64));

    graph_add_output(b.graph, "y",
                     dense(&b, x, random_weights(&(Random){1}, &formats[0], SHAPE(64, 64))));

    Tensor **inputs = random_inputs(b.graph, &(Random){1});
    ((float *)inputs[0]->data)[_i] = NAN;

    Tensor **y = run_networks(b.graph, ROUTE_NATIVE,
                              &(LowerOptions){.target = route_target(ROUTE_NATIVE)}, inputs);
    for (int64_t i = 0; i < tensor_count(y[0]); i++)
        ck_assert_double_nan(tensor_get_double(y[0], i));
    release_all(inputs, 1);
    release_all(y, 1);
    graph_free(b.graph);
}
END_TEST

START_TEST(small_code_packs_any_width)
{
    Weights f = {CODES, -(1 << (_i - 1)), (1 << (_i - 1)) - 1, .step = 1};
    Shape shape = SHAPE(16, 600);
    Builder b = {.graph = graph_new()};
    LowerOptions options = {route_target(ROUTE_NATIVE), .prefer_small = true};
    Value *x = build_input(&b, "x", F32, SHAPE(2, shape.dim[1]));

    graph_add_output(b.graph, "y", dense(&b, x, random_weights(&(Random){1}, &f, shape)));
    assert_agrees(b.graph, ROUTE_NATIVE, &options);
    ck_assert_double_le(bits_a_weight(b.graph, &options, shape), _i + 0.5);
}
END_TEST

/* The largest inputs against the largest weights, for longer than 16 bits can hold. */
START_TEST(short_sums_do_not_overflow)
{
    static const int8_t extremes[][2] = {{-8, 7}, {-1, 1}, {-2, 1}, {-15, 15}};
    Builder b = {.graph = graph_new()};

    for (int i = 0; i < 2 * COUNT_OF(extremes); i++) {
        Value *x = build_unary(&b, OP_ABS, build_input(&b, "x", F32, SHAPE(1 + i % 2, 1100)));
        Tensor *w = tensor_new(I8, SHAPE(8, 1100));

        for (int64_t at = 0; at < tensor_count(w); at++)
            ((int8_t *)w->data)[at] = extremes[i / 2][at / 1100 % 2];
        ((int8_t *)w->data)[0] = (int8_t)(extremes[i / 2][0] + 1 + (i / 2 == 3));
        graph_add_output(b.graph, "y",
                         dense(&b, quantize(&b, times(&b, x, 1e6), UNSIGNED_BYTES), w));
    }
    assert_agrees(b.graph, ROUTE_NATIVE, &(LowerOptions){.target = route_target(ROUTE_NATIVE)});
    graph_free(b.graph);
}
END_TEST

START_TEST(threads_widen_blocks_of_their_own)
{
    static const Weights f = {CODES, 0, 15, 1, 32, .has_zero_points = true};
    Builder b = {.graph = graph_new()};
    LowerOptions options = {route_target(ROUTE_NATIVE), .threads = 3};
    Value *x = build_input(&b, "x", F32, SHAPE(50, 512));

    graph_add_output(b.graph, "y", dense(&b, x, random_weights(&(Random){1}, &f, SHAPE(300, 512))));

    Lowered lowered = cpu_lower(b.graph, &options);
    ck_assert_ptr_nonnull(strstr(lowered.steps.at[0].kernel, "widening block"));
    assert_agrees(b.graph, ROUTE_NATIVE, &options);
    lowered_free(&lowered);
    graph_free(b.graph);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, narrow_layers_agree_with_the_interpreter, 0, ROUTE_END);
    tcase_add_loop_test(tests, each_level_of_x86_agrees_with_the_interpreter, 0, 5);
    tcase_add_test(tests, kernels_for_vnni_agree_with_the_interpreter);
    tcase_add_loop_test(tests, weights_take_the_bits_that_their_values_need, 0, COUNT_OF(formats));
    tcase_add_loop_test(tests, single_rows_agree_with_the_interpreter, 0, FORMATS_WITHOUT_GROUPS);
    tcase_add_test(tests, one_row_takes_ternary_weights_in_pairs_on_every_level);
    tcase_add_loop_test(tests, zero_weights_pass_a_nan_on, 0, 2);
    tcase_add_loop_test(tests, small_code_packs_any_width, 1, 7);
    tcase_add_test(tests, threads_widen_blocks_of_their_own);
    tcase_add_test(tests, short_sums_do_not_overflow);
}
