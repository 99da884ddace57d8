/* Products of bit planes: clipped windows, parities summed apart, and sums in 16 bits. */
#include "backend/llvm/targets.h"
#include "common/test.h"
#include "cpu/agreement.h"
#include "cpu/networks.h"

static const Route routes[] = {ROUTE_X86_V2, ROUTE_X86_V3,  ROUTE_X86_V4,
                               ROUTE_ARMV7,  ROUTE_AARCH64, ROUTE_WASM};

static Value *random_conv(Builder *b, Random *random)
{
    Window window = {.rank = ONE_OF(random, 2, 2, 2, 3)};
    Shape image = {.rank = FIRST_SPATIAL + window.rank}, filters = image;
    Numbers numbers = ONE_OF(random, BIPOLAR, BIPOLAR, ZERO_ONE, TERNARY, TERNARY);

    image.dim[0] = ONE_OF(random, 1, 1, 2);
    image.dim[1] = filters.dim[1] = ONE_OF(random, 3, 45, 96, 130, 192, 290);
    filters.dim[0] = ONE_OF(random, 20, 64, 70);
    for (int i = 0; i < window.rank; i++) {
        window.size[i] = filters.dim[FIRST_SPATIAL + i] = ONE_OF(random, 1, 2, 3, 3, 3);
        window.stride[i] = ONE_OF(random, 1, 1, 1, 2);
        window.dilation[i] = ONE_OF(random, 1, 1, 1, 2);
        window.before[i] = ONE_OF(random, 0, 1, 1, 3);
        window.after[i] = ONE_OF(random, 0, 1, 1, 2);
        image.dim[FIRST_SPATIAL + i] =
            window_span(&window, i) + (i == window.rank - 1 ? ONE_OF(random, 0, 4, 9) : 1);
    }

    Value *x = build_input(b, "x", F32, image);
    /* The sign of a float is ternary too, but hardly ever zero. */
    x = numbers == TERNARY && random_below(random, 2)
            ? build_cast(b, build_unary(b, OP_SIGN, x), I8)
            : quantize(b, x, numbers);
    return build_conv_contraction(
        b, x, build_scalar(b, I8, ONE_OF(random, 0, 1)),
        build_const(b, random_tensor(random, ONE_OF(random, BIPOLAR, BIPOLAR, TERNARY), filters)),
        1, &window);
}

START_TEST(windows_of_any_shape_agree_with_the_interpreter)
{
    Route route = routes[_i];
    LowerOptions options = {.target = route_target(route), .threads = 1 + _i % 2};

    /* LLVM cuts wide vectors to size, so the kernels for AVX-512 run on any x86. */
    if (route == ROUTE_X86_V4 && !options.target && route_target(ROUTE_X86_V2)) {
        options.target = target_resolve("x86-64-v4", NULL, "+avx512vpopcntdq");
        route = ROUTE_X86_V2;
    }

    for (int64_t round = 0; options.target && round < test_setting("NNC_TEST_ROUNDS", 1); round++) {
        Random random = {(uint64_t)((test_setting("NNC_TEST_SEED", 0) + round) * ROUTE_COUNT + _i)};
        Builder b = {.graph = graph_new()};

        for (int i = 0; i < 6; i++) {
            Value *sums = random_conv(&b, &random);

            graph_add_output(b.graph, "y", i % 2 ? activate(&b, &random, sums, BIPOLAR) : sums);
        }
        assert_agrees(b.graph, route, &options);
        graph_free(b.graph);
    }
}
END_TEST

static Graph *binary_conv(int channels, int height, int width)
{
    Builder b = {.graph = graph_new()};
    Window window = same_window();
    Value *x = quantize(&b, build_input(&b, "x", F32, SHAPE(1, channels, height, width)), BIPOLAR);
    Tensor *w = random_tensor(&(Random){3}, BIPOLAR, SHAPE(64, channels, 3, 3));

    graph_add_output(b.graph, "y", build_conv(&b, x, build_const(&b, w), 1, &window));
    return b.graph;
}

/* Of the 3 * 2 rows of taps, one is above the image and one below. A lookup takes four channels of
 * two positions. The rows are long enough for several runs of tiles. */
START_TEST(rows_of_padding_take_no_lookups)
{
    enum { CHANNELS = 192, WIDTH = 70 };
    LowerOptions options = {.target = route_target(ROUTE_X86_V3), .threads = 1 + _i};

    if (!options.target)
        return;

    Graph *graph = binary_conv(CHANNELS, 2, WIDTH);
    Lowered lowered = cpu_lower(graph, &options);

    ck_assert_int_eq(lowered.steps.at[lowered.steps.count - 1].operations,
                     4 * WIDTH * 3 * CHANNELS * 64 / 8);
    assert_agrees(graph, ROUTE_X86_V3, &options);
    lowered_free(&lowered);
    graph_free(graph);
}
END_TEST

/* Inputs of 1 meet columns of 1, of -1, and with one bit that differs in each nibble. The lengths
 * lie on both sides of what int16 holds, and of what uint16 holds with the parities. */
START_TEST(halfword_sums_are_exact_at_their_limits)
{
    enum { COLUMNS = 32 };
    const int lengths[] = {32767, 32768, 52428, 52432, 65532};
    Builder b = {.graph = graph_new()};

    for (int i = 0; route_target(ROUTE_X86_V3) && i < COUNT_OF(lengths); i++) {
        Value *x = build_input(&b, "x", F32, SHAPE(4, lengths[i]));
        Tensor *w = tensor_new(I8, SHAPE(lengths[i], COLUMNS));

        for (int64_t at = 0; at < tensor_count(w); at++) {
            int sign = at % 2 ? -1 : 1;

            ((int8_t *)w->data)[at] = (int8_t)(at % 4 > 1 && at / COLUMNS % 4 == 0 ? -sign : sign);
        }
        x = quantize(&b, build_with_number(&b, OP_ADD, x, 2), BIPOLAR);
        graph_add_output(b.graph, "y", build_matmul(&b, x, build_const(&b, w)));
    }
    if (b.graph->outputs.count)
        assert_agrees(b.graph, ROUTE_X86_V3, &(LowerOptions){.target = route_target(ROUTE_X86_V3)});
    graph_free(b.graph);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, windows_of_any_shape_agree_with_the_interpreter, 0,
                        COUNT_OF(routes));
    tcase_add_loop_test(tests, rows_of_padding_take_no_lookups, 0, 2);
    tcase_add_test(tests, halfword_sums_are_exact_at_their_limits);
}
