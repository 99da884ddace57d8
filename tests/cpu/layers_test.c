/* The kernels for particular layers, against the interpreter. */
#include "backend/llvm/targets.h"
#include "common/test.h"
#include "cpu/agreement.h"
#include "cpu/networks.h"
#include "ir/formula.h"
#include "ir/interpret.h"
#include "passes/exact/optimise.h"

#include <math.h>
#include <string.h>

/* Every width of vector, and none. */
static const Route routes[] = {ROUTE_NATIVE, ROUTE_X86_V2, ROUTE_ARMV7, ROUTE_C, ROUTE_X86_V4};

static Value *new_input(Builder *b, Shape shape)
{
    return build_input(b, "x", F32, shape);
}

/* LLVM cuts wide vectors to size, so the kernels for AVX-512 run on any x86. */
static void check_and_free(Graph *graph, Route route)
{
    const Target *target = route_target(route);

    if (route == ROUTE_X86_V4 && !target) {
        target = target_resolve("x86-64-v4", NULL, NULL);
        route = ROUTE_X86_V2;
    }
    if (route_target(route))
        assert_agrees(graph, route, &(LowerOptions){.target = target});
    graph_free(graph);
}

static int64_t workspace_of(const Graph *graph)
{
    Lowered lowered = cpu_lower(graph, &(LowerOptions){.target = route_target(ROUTE_NATIVE)});
    int64_t bytes = lowered.program->workspace_bytes;

    lowered_free(&lowered);
    return bytes;
}

/* Many ties, both zeros, both infinities and NaN. */
static Value *awkward_numbers(Builder *b, Value *x)
{
    Value *coarse = build_unary(b, OP_ROUND, times(b, x, 40));
    Value *divisor =
        build_unary(b, OP_ROUND, times(b, build_unary(b, OP_SIN, times(b, x, 999)), 4));

    return divide(b, coarse, divisor);
}

START_TEST(sorts_are_stable_for_every_type_and_count)
{
    static const struct {
        DType dtype;
        int size, count;
    } sorts[] = {{F32, 1000, 1}, {F32, 333, 7}, {F32, 64, 64}, {F32, 1, 1},     {F64, 150, 20},
                 {I64, 99, 2},   {U64, 70, 33}, {I8, 200, 50}, {U32, 101, 100}, {F16, 90, 16}};
    Builder b = {.graph = graph_new()};

    for (int i = 0; i < COUNT_OF(sorts); i++) {
        for (int descending = 0; descending < 2; descending++) {
            Value *x = awkward_numbers(&b, new_input(&b, SHAPE(3, sorts[i].size)));

            graph_add_output(
                b.graph, "y",
                build_sort(&b, build_cast(&b, x, sorts[i].dtype), sorts[i].count, descending));
        }
    }
    check_and_free(b.graph, routes[_i]);
}
END_TEST

START_TEST(transposes_cover_every_edge)
{
    static const struct {
        DType dtype;
        int rows, columns;
    } cases[] = {{F32, 64, 32}, {F32, 45, 71}, {F32, 4, 19},
                 {F64, 9, 21},  {I8, 37, 50},  {F16, 18, 35}};
    Builder b = {.graph = graph_new()};

    for (int i = 0; i < COUNT_OF(cases); i++) {
        Value *x = times(&b, new_input(&b, SHAPE(cases[i].rows, 2, cases[i].columns)), 100);

        x = build_cast(&b, x, cases[i].dtype);
        graph_add_output(b.graph, "y", build_transpose(&b, x, (int[]){2, 1, 0}));
    }
    check_and_free(b.graph, routes[_i]);
}
END_TEST

static Value *is_nan(Builder *b, Value *x)
{
    return build_unary(b, OP_NOT, equal(b, x, x));
}

/* About one element in 200 is NaN, so some results are and some are not. */
START_TEST(extrema_pass_on_every_nan)
{
    Window windows[] = {{2, {9, 7}, {1, 1}, {1, 1}, {4, 3}, {4, 3}},
                        {2, {3, 3}, {2, 2}, {1, 1}, {1, 1}, {0, 1}}};
    Builder b = {.graph = graph_new()};

    for (int i = 0; i < 8; i++) {
        Reduction reduction = i % 2 ? REDUCE_MIN : REDUCE_MAX;
        Value *x = new_input(&b, i < 4 ? SHAPE(1, 3, 19, 21) : SHAPE(150, 147));

        x = build_unary(&b, OP_SQRT, plus(&b, x, 0.99));
        x = i < 4 ? build_pool(&b, reduction, x, &windows[i / 2])
                  : build_reduce_axes(&b, reduction, x, 1U << (i / 2 - 2), false);
        graph_add_output(b.graph, "y", build_select(&b, is_nan(&b, x), number(&b, x, -1), x));
    }
    check_and_free(b.graph, routes[_i]);
}
END_TEST

START_TEST(products_of_two_variables_are_repacked)
{
    Builder b = {.graph = graph_new()};

    for (int transposed = 0; transposed < 2; transposed++) {
        Value *w = new_input(&b, transposed ? SHAPE(2, 101, 99) : SHAPE(2, 99, 101));
        Value *x = build_slice(&b, build_reshape(&b, w, SHAPE(2, 101, 99)), 1, 3, 29, 1);

        graph_add_output(b.graph, "y",
                         build_matmul(&b, x, transposed ? move_axis(&b, w, 1, 2) : w));
    }
    check_and_free(b.graph, routes[_i]);
}
END_TEST

START_TEST(a_vector_meets_a_large_matrix_in_parts)
{
    Builder b = {.graph = graph_new()};
    Value *w = new_input(&b, SHAPE(1001, 530));

    graph_add_output(b.graph, "y", build_matmul(&b, element_at(&b, w, 1, 7), w));
    /* 11 parts of 91 rows */
    ck_assert_int_ge(workspace_of(b.graph), 11 * 530 * sizeof(float));
    check_and_free(b.graph, ROUTE_NATIVE);
}
END_TEST

typedef enum { PLAIN, CAUSAL, GROUPED, SHOWN } Attention;

/* Queries, keys and values are parts of one input. With GROUPED, all heads share the last two. */
static Value *add_attention(Builder *b, Attention kind, int64_t heads, int64_t tokens)
{
    enum { WIDTH = 4 };
    Value *x = new_input(b, SHAPE(3, heads, tokens, WIDTH));
    Value *q = element_at(b, x, 0, 0), *k = element_at(b, x, 0, 1), *v = element_at(b, x, 0, 2);

    if (kind == GROUPED) {
        q = build_reshape(b, q, SHAPE(1, heads * tokens, WIDTH));
        k = build_slice(b, k, 0, 0, 1, 1);
        v = build_slice(b, v, 0, 0, 1, 1);
    }

    Value *scores = build_matmul(b, q, move_axis(b, k, 1, 2));
    Shape shape = scores->shape;

    scores = build_reshape(b, scores, SHAPE(1, heads, tokens, tokens));
    if (kind != PLAIN)
        scores =
            masked(b, at_most(b, positions(b, I32, tokens, 3, 4), positions(b, I32, tokens, 2, 4)),
                   scores, -INFINITY);
    scores = build_reshape(b, softmax(b, scores, last_axis(scores)), shape);

    Value *y = build_matmul(b, scores, v);
    return kind == SHOWN ? joined(b, y, scores, 2) : y;
}

START_TEST(attention_by_blocks_agrees_with_the_interpreter)
{
    static const int cases[][3] = {
        {PLAIN, 23, 110}, {CAUSAL, 1, 523}, {GROUPED, 2, 520}, {SHOWN, 1, 520}};
    Builder b = {.graph = graph_new()};

    graph_add_output(b.graph, "y", add_attention(&b, cases[_i][0], cases[_i][1], cases[_i][2]));
    check_and_free(b.graph, ROUTE_NATIVE);
}
END_TEST

START_TEST(the_workspace_of_attention_grows_linearly)
{
    for (int64_t tokens = 1000; tokens <= 8000; tokens = 2 * tokens + 1) {
        Builder b = {.graph = graph_new()};

        graph_add_output(b.graph, "y", add_attention(&b, _i, 4, tokens));
        /* Three matrices of 192 rows would take this much. */
        ck_assert_int_lt(workspace_of(b.graph), 3 * 192 * 4 * tokens);
        graph_free(b.graph);
    }
}
END_TEST

/* Against exp in double precision, from 0 down through the denormals. */
START_TEST(softmax_keeps_its_tail_and_needs_no_workspace)
{
    enum { SIZE = 1200 };
    Builder b = {.graph = graph_new()};
    Value *x = new_input(&b, SHAPE(1, SIZE));
    Tensor *scores = tensor_new(F32, x->shape);
    double total = 0;

    graph_add_output(b.graph, "y", softmax(&b, x, last_axis(x)));
    for (int i = 0; i < SIZE; i++) {
        tensor_set_double(scores, i, i == SIZE - 1 ? -INFINITY : -i / 8.0);
        total += exp(tensor_get_double(scores, i));
    }

    Tensor **got = run_networks(b.graph, routes[_i],
                                &(LowerOptions){.target = route_target(routes[_i])}, &scores);
    for (int i = 0; i < SIZE; i++) {
        double want = exp(tensor_get_double(scores, i)) / total;

        ck_assert_double_le(fabs(tensor_get_double(got[0], i) - want), 1e-6 * want + 0x1p-149);
    }
    ck_assert_int_eq(workspace_of(b.graph), 0);
    release_all(got, 1);
    tensor_release(scores);
    graph_free(b.graph);
}
END_TEST

static Graph *weighted_rows(double scale)
{
    Builder b = {.graph = graph_new()};
    Value *x = new_input(&b, SHAPE(12, 40)), *rows = move_axis(&b, x, 0, 1), *sum = NULL;

    for (int i = 0; i < 2; i++) {
        Value *weight = element_at(&b, x, 0, i), *size = build_unary(&b, OP_ABS, weight);
        Value *row = build_gather(&b, rows, build_cast(&b, times(&b, size, scale), I32), 0);

        sum = biased(&b, multiply(&b, row, build_unsqueeze(&b, weight, 1)), sum);
    }
    graph_add_output(b.graph, "y", move_axis(&b, sum, 0, 1));
    return b.graph;
}

START_TEST(fused_gathers_still_check_their_indices)
{
    Graph *graph = weighted_rows(80);
    Tensor **inputs = random_inputs(graph, &(Random){1});
    Lowered lowered = cpu_lower(graph, &(LowerOptions){route_target(routes[_i]), .threads = 2});
    Executable *code = route_compile(routes[_i], lowered.program);
    float y[12 * 40];

    ck_assert_int_ne(code->run(code, (const void *[]){inputs[0]->data}, (void *[]){y}), 0);
    code->destroy(code);
    lowered_free(&lowered);
    release_all(inputs, 1);
    graph_free(graph);
    check_and_free(weighted_rows(39), routes[_i]);
}
END_TEST

START_TEST(nested_concatenations_need_no_workspace)
{
    Builder b = {.graph = graph_new()};
    Value *x = new_input(&b, SHAPE(5, 11)), *negated = build_unary(&b, OP_NEG, x);

    graph_add_output(b.graph, "y", joined(&b, joined(&b, x, negated, 1), joined(&b, x, x, 1), 0));
    ck_assert_int_eq(workspace_of(b.graph), 0);
    check_and_free(b.graph, ROUTE_NATIVE);
}
END_TEST

/* Inputs of 255, less a zero point from the data, against weights of 64 or -64. Every `period`th
 * pair of channels is as large as can be, in one column. */
static Graph *extreme_pairs(int period)
{
    enum { CHANNELS = 256, COLUMNS = 24 };
    Builder b = {.graph = graph_new()};
    Value *x = build_unary(&b, OP_ABS, new_input(&b, SHAPE(12, CHANNELS)));
    Value *zero = build_cast(&b, times(&b, element_at(&b, flattened(&b, x), 0, 0), 255), U8);
    Tensor *w = tensor_new(I8, SHAPE(CHANNELS, COLUMNS));

    for (int i = 0; i < CHANNELS * COLUMNS; i++) {
        int pair = i / COLUMNS / 2;
        bool is_large = period && pair % period == 0 && i % COLUMNS == pair % COLUMNS;

        ((int8_t *)w->data)[i] = (int8_t)(i % 2 ? (is_large ? -128 : -64) : is_large ? 127 : 64);
    }
    x = build_cast(&b, times(&b, x, 2000), U8);
    x = subtract(&b, build_cast(&b, x, I16), build_cast(&b, zero, I16));
    graph_add_output(b.graph, "y", build_matmul(&b, x, build_const(&b, w)));
    return b.graph;
}

START_TEST(pairs_of_bytes_never_saturate)
{
    static const struct {
        int period;
        const char *kernel;
    } cases[] = {{0, "pair dot"}, {13, "pair dot"}, {1, "dot"}};
    LowerOptions options = {.target = route_target(ROUTE_X86_V2)};

    if (!options.target)
        return;

    Graph *source = extreme_pairs(cases[_i].period), *graph = optimise(source, 0);
    Lowered lowered = cpu_lower(graph, &options);
    const char *kernel = lowered.steps.at[lowered.steps.count - 1].kernel;
    Tensor **inputs = random_inputs(source, &(Random){1}), *want;
    Tensor **got = run_networks(graph, ROUTE_X86_V2, &options, inputs);

    ck_assert_msg(strstr(kernel, cases[_i].kernel) == kernel, "%s", kernel);
    ck_assert(interpret(source, inputs, &want));
    ck_assert(tensor_identical(got[0], want));
    tensor_release(want);
    release_all(inputs, 1);
    release_all(got, 1);
    lowered_free(&lowered);
    graph_free(graph);
    graph_free(source);
}
END_TEST

/* Inputs have no zero, one in the first or the last element, or many. */
START_TEST(signs_are_exact_with_and_without_zeros)
{
    Builder b = {.graph = graph_new()};
    Window window = same_window();
    Shape shape = SHAPE(1, 40, 5, 7);

    for (int zeros = 0; zeros < 4; zeros++) {
        Tensor *kept = tensor_new(F32, shape);
        int64_t count = tensor_count(kept);

        for (int64_t i = 0; i < count; i++)
            tensor_set_double(kept, i, (bool[]){true, i > 0, i < count - 1, i % 3 > 0}[zeros]);

        Value *x = multiply(&b, new_input(&b, shape), build_const(&b, kept));
        Value *w = build_const(&b, random_tensor(&(Random){3}, BIPOLAR, SHAPE(70, 40, 3, 3)));

        x = build_cast(&b, build_unary(&b, OP_SIGN, x), I8);
        graph_add_output(b.graph, "y", build_conv(&b, x, w, 1, &window));
    }
    check_and_free(b.graph, routes[_i]);
}
END_TEST

/* As in DenseNet, each layer reads all earlier ones. The first is also read after the last. */
START_TEST(concatenated_layers_are_computed_in_place)
{
    Builder b = {.graph = graph_new()};
    Window window = same_window();
    Value *x = new_input(&b, SHAPE(1, 3, 6, 6)), *all = NULL, *first = NULL;
    int in_place = 0;

    for (int layer = 0; layer < 4; layer++) {
        Shape filters = SHAPE(16, x->shape.dim[1], 3, 3);
        Value *w = build_const(&b, random_tensor(&(Random){4}, REAL, filters));
        Value *y = build_conv(&b, x, w, 1, &window);

        all = all ? joined(&b, all, y, 1) : y;
        first = first ? first : y;
        x = build_unary(&b, OP_TANH, all);
    }
    x = add(&b, sum_over(&b, x, 1U << 1, true), build_unary(&b, OP_EXP, first));
    graph_add_output(b.graph, "y", x);

    Lowered lowered = cpu_lower(b.graph, &(LowerOptions){.target = route_target(ROUTE_ARMV7)});
    for (int i = 0; i < lowered.steps.count; i++)
        in_place += lowered.steps.at[i].kernel && !strcmp(lowered.steps.at[i].kernel, "in place");
    ck_assert_int_eq(in_place, 3);
    lowered_free(&lowered);
    check_and_free(b.graph, routes[_i]);
}
END_TEST

void add_tests(TCase *tests)
{
    int count = COUNT_OF(routes);

    tcase_add_loop_test(tests, sorts_are_stable_for_every_type_and_count, 0, count);
    tcase_add_loop_test(tests, transposes_cover_every_edge, 0, count);
    tcase_add_loop_test(tests, extrema_pass_on_every_nan, 0, count);
    tcase_add_loop_test(tests, products_of_two_variables_are_repacked, 0, count);
    tcase_add_loop_test(tests, attention_by_blocks_agrees_with_the_interpreter, 0, 4);
    tcase_add_loop_test(tests, the_workspace_of_attention_grows_linearly, PLAIN, SHOWN);
    tcase_add_loop_test(tests, softmax_keeps_its_tail_and_needs_no_workspace, 0, 2);
    tcase_add_loop_test(tests, fused_gathers_still_check_their_indices, 0, 2);
    tcase_add_loop_test(tests, pairs_of_bytes_never_saturate, 0, 3);
    tcase_add_loop_test(tests, signs_are_exact_with_and_without_zeros, 0, count);
    tcase_add_loop_test(tests, concatenated_layers_are_computed_in_place, 0, 2);
    tcase_add_test(tests, a_vector_meets_a_large_matrix_in_parts);
    tcase_add_test(tests, nested_concatenations_need_no_workspace);
}
