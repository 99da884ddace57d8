/* The chip's simulator, on a netlist that is small enough to work out by hand. */
#include "common/test.h"
#include "runtime/crossbar.h"
#include "support/memory.h"

#include <stddef.h>
#include <string.h>

typedef struct {
    CrossbarChip chip;
    CrossbarBus buses[3];
    CrossbarStage stages[2];
    CrossbarCore cores[2];
    CrossbarTile tiles[2];
    CrossbarAxon axons[5];
    CrossbarNeuron neurons[3];
    CrossbarRoute routes[3];
    int32_t entries[6], homes[4], tables[1];
    int8_t weights[5];
} Tables;

/* The host sends x0 and x1. At each position p, core 3 makes 3 x[p] - 2 x[p - 1], with 1 for the
 * padding, and cuts it twice. Core 1 then adds three of those four codes. */
static const Tables sound = {
    .chip = {.fan_in = 4,
             .fan_out = 2,
             .weight_bits = 3,
             .io_bits = 4,
             .sum_bits = 8,
             .cores = 4,
             .mesh_columns = 2},
    .buses = {{0, 2, 1, 0}, {2, 2, 2, 1}, {6, 1, 1, 3}},
    .stages = {{CROSSBAR_SUM, 1, 2, 0, 1, 0, CROSSBAR_NONE},
               {CROSSBAR_SUM, 2, 1, 1, 1, 2, CROSSBAR_NONE}},
    .cores = {{0, 1, 3}, {1, 1, 1}},
    .tiles = {{0, 2, 0, 1, 0}, {2, 3, 0, 1, 2}},
    .axons = {{0, 0, 1, 0, 0}, {0, 1, 1, 0, 1}, {1, 2, 1, 0, 0}, {1, 2, 1, 1, 0}, {1, 2, 1, 3, 0}},
    .neurons = {{1, 1}, {-20, -1}, {0, 2}},
    .routes = {{0, 2, 1}, {2, 2, 0}, {4, 1, 0}},
    .entries = {0, 1, CROSSBAR_NONE, 0, 0},
    .homes = {CROSSBAR_NONE, 0, 0, 1},
    .weights = {3, -2, 1, 2, -4}};

static CrossbarNetlist netlist_of(const Tables *t)
{
    CrossbarNetlist net = {t->chip, .weights = t->weights, .weights_count = COUNT_OF(t->weights),
                           .memory_bytes = 7};

#define X(name, Row)                                                                               \
    net.name = t->name;                                                                            \
    net.name##_count = COUNT_OF(t->name);
    CROSSBAR_TABLES(X)
#undef X
    return net;
}

static const char *load(const Tables *tables)
{
    CrossbarNetlist net = netlist_of(tables);
    int32_t scratch[8];

    return crossbar_load(&net, scratch);
}

START_TEST(codes_are_cut_from_sums)
{
    CrossbarNetlist net = netlist_of(&sound);
    uint8_t memory[7] = {9, 13};

    ck_assert_ptr_null(load(&sound));
    crossbar_run(&net, memory);
    /* The sums are 25 and 21, and then 13 + 2 * 10 - 4 * 2. */
    ck_assert_mem_eq(memory, ((uint8_t[]){9, 13, 13, 10, 11, 2, 6}), sizeof memory);

    memcpy(memory, (uint8_t[]){15, 0}, 2);
    crossbar_run(&net, memory);
    /* 43 saturates and -30 is silent. */
    ck_assert_mem_eq(memory, ((uint8_t[]){15, 0, 15, 15, 0, 0, 11}), sizeof memory);
}
END_TEST

START_TEST(activations_and_hops_are_counted)
{
    CrossbarNetlist net = netlist_of(&sound);
    CrossbarCounts counts = {0};

    crossbar_count(&net, 0, &counts);
    crossbar_count(&net, 1, &counts);
    ck_assert_int_eq(counts.activations, 2 + 1);
    /* Three codes go from the host to the far corner, and three go one row up. */
    ck_assert_int_eq(counts.hops, 3 * 3 + 3 * 1);
}
END_TEST

#define CHANGE(field, value, limit) {offsetof(Tables, field), value, limit}

static const struct {
    size_t offset; /* of an int32_t */
    int32_t value;
    const char *broken;
} changes[] = {
    CHANGE(chip.fan_in, 3, NULL),
    CHANGE(chip.fan_in, 2, "fan_in"),
    CHANGE(chip.fan_out, 1, "fan_out"),
    CHANGE(cores[1].place, 3, "fan_in"), /* each fits alone */
    CHANGE(chip.weight_bits, 2, "weight_bits"),
    CHANGE(chip.io_bits, 9, "io_bits"),
    CHANGE(axons[1].pad, 15, NULL),
    CHANGE(axons[1].pad, 16, "io_bits"),
    CHANGE(tables[0], 16, "io_bits"),
    CHANGE(chip.sum_bits, 6, "sum_bits"),
    CHANGE(neurons[0].bias, 127 - 3 * 15, NULL),
    CHANGE(neurons[0].bias, 128 - 3 * 15, "sum_bits"),
    CHANGE(neurons[2].bias, -128 + 4 * 15, NULL),
    CHANGE(neurons[2].bias, -129 + 4 * 15, "sum_bits"),
    CHANGE(neurons[0].shift, 8, "sum_bits"),
    CHANGE(chip.cores, 3, "cores"),
    CHANGE(stages[1].operation, CROSSBAR_MAX, "functions"),
    CHANGE(axons[0].bus, 1, "tables"), /* its own stage's */
    CHANGE(axons[4].offset, 4, "tables"),
    CHANGE(entries[1], 2, "tables"),
    CHANGE(tiles[1].first_weight, 3, "tables"),
    CHANGE(buses[2].at, 7, "tables"),
};

START_TEST(a_broken_limit_is_named)
{
    Tables tables = sound;

    memcpy((char *)&tables + changes[_i].offset, &changes[_i].value, sizeof(int32_t));
    ck_assert_pstr_eq(load(&tables), changes[_i].broken);
}
END_TEST

START_TEST(weights_have_twos_complement_range)
{
    static const int8_t outside[] = {4, -5, 127, -128};
    Tables tables = sound;

    for (int i = 0; i < COUNT_OF(outside); i++) {
        tables.weights[3] = outside[i];
        ck_assert_pstr_eq(load(&tables), "weight_bits");
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, codes_are_cut_from_sums);
    tcase_add_test(tests, activations_and_hops_are_counted);
    tcase_add_loop_test(tests, a_broken_limit_is_named, 0, COUNT_OF(changes));
    tcase_add_test(tests, weights_have_twos_complement_range);
}
