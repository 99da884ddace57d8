/* The machine operations: right at any lane count, and short where the target has them. */
#include "backend/llvm/emit.h"
#include "backend/llvm/targets.h"
#include "backend/suites.h"
#include "support/file.h"
#include "support/random.h"

#include <inttypes.h>
#include <string.h>

enum { TRIPS = 8 };

/* The operands' types are those in memory. A mask is packed from where int32 lanes are negative. */
typedef struct {
    MachineOp op;
    Type result, operand[3];
} Case;

typedef LIST(Case) Cases;

static DType word_for(int lanes)
{
    return lanes <= 8 ? U8 : lanes <= 16 ? U16 : lanes <= 32 ? U32 : U64;
}

static void add_cases(Cases *cases, Route route, int n)
{
    for (int bytes = 1; bytes <= 8; bytes *= 2) {
        Type type = {dtype_of(KIND_UNSIGNED, bytes), n};

        LIST_PUSH(*cases, (Case){MACHINE_XOR_BITS, type, {type, type}});
        LIST_PUSH(*cases, (Case){MACHINE_POPCOUNT, type, {type}});
    }
    LIST_PUSH(*cases, (Case){MACHINE_PACK_MASK, {word_for(n), 1}, {{I32, n}}});
    LIST_PUSH(*cases, (Case){MACHINE_PACK_MASK, {U64, 1}, {{I32, n}}});
    LIST_PUSH(*cases, (Case){MACHINE_UNPACK_MASK, {BOOL, n}, {{word_for(n), 1}}});
    if (n == 1 || route_is_c(route))
        return;
    LIST_PUSH(*cases, (Case){MACHINE_LOOKUP, {U8, n}, {{U8, (n + 15) / 16 * 16}, {U8, n}}});
    if (n > 32)
        return;
    LIST_PUSH(*cases, (Case){MACHINE_ADD_PAIRS, {U16, n}, {{U16, n}, {U8, 2 * n}}});
    LIST_PUSH(*cases, (Case){MACHINE_ADD_PAIRS, {U32, n}, {{U32, n}, {U16, 2 * n}}});
    LIST_PUSH(*cases, (Case){MACHINE_ADD_PAIRS, {I32, n}, {{I32, n}, {I16, 2 * n}}});
    LIST_PUSH(*cases, (Case){MACHINE_ADD_PAIRS, {U64, n}, {{U64, n}, {U32, 2 * n}}});
    LIST_PUSH(*cases, (Case){MACHINE_DOT, {I32, n}, {{I32, n}, {I16, 2 * n}, {I16, 2 * n}}});
    for (int signs = 0; signs < 4 && n <= 16; signs++) {
        Type x = {signs & 1 ? I8 : U8, 4 * n}, y = {signs & 2 ? I8 : U8, 4 * n};

        LIST_PUSH(*cases, (Case){MACHINE_DOT, {I32, n}, {{I32, n}, x, y}});
    }
}

/* As a kernel's epilogue does it: a register at a time. */
static Node *negative_lanes(LoopBuilder *lb, Node *x)
{
    Node *parts[16];
    int count = 0;

    for (int first = 0; first < x->type.lanes; first += 4) {
        int left = x->type.lanes - first;

        parts[count++] =
            code_with_number(lb, OP_LT, code_lanes(lb, x, first, left < 4 ? left : 4), 0);
    }
    return code_join(lb, parts, count);
}

static const Function *kernel(Program *program, const Case *test)
{
    LoopBuilder *lb = code_begin(program, "kernel", NULL);
    Index trip = code_for(lb, TRIPS);
    Node *args[3] = {0};

    for (int i = 0; i < 3; i++) {
        Type type = test->operand[i];
        Buffer *operand = code_parameter(lb, "x", type.dtype, TRIPS * type.lanes);

        if (type.lanes)
            args[i] = code_load(lb, type, operand, index_scale(trip, type.lanes));
    }
    if (test->op == MACHINE_PACK_MASK)
        args[0] = negative_lanes(lb, args[0]);
    if (test->op == MACHINE_LOOKUP)
        args[1] = code_with_number(lb, OP_AND, args[1], 15);
    code_store(lb, code_parameter(lb, "y", test->result.dtype, TRIPS * test->result.lanes),
               index_scale(trip, test->result.lanes),
               code_machine(lb, test->op, test->result, args[0], args[1], args[2]));
    code_close(lb);
    return code_end(lb);
}

static uint64_t lane_of(char *slot, Type type, int trip, int lane)
{
    Tensor tensor = {type.dtype, SHAPE(TRIPS * type.lanes), .data = slot};

    return (uint64_t)tensor_get(&tensor, trip * type.lanes + lane).i;
}

static uint64_t expected_lane(const Case *test, char *slots, int trip, int lane)
{
#define OPERAND(i, lane) lane_of(slots + (i) * SLOT_BYTES, test->operand[i], trip, lane)
    int group = test->operand[1].lanes / test->result.lanes;
    uint64_t sum = 0;

    switch (test->op) {
    case MACHINE_XOR_BITS:
        return OPERAND(0, lane) ^ OPERAND(1, lane);
    case MACHINE_POPCOUNT:
        return (uint64_t)__builtin_popcountll(OPERAND(0, lane));
    case MACHINE_LOOKUP:
        return OPERAND(0, lane / 16 * 16 + (int)(OPERAND(1, lane) & 15));
    case MACHINE_UNPACK_MASK:
        return OPERAND(0, 0) >> lane & 1;
    case MACHINE_PACK_MASK:
        for (int i = 0; i < test->operand[0].lanes; i++)
            sum |= OPERAND(0, i) >> 63 << i;
        return sum;
    default:
        for (int i = group * lane; i < group * (lane + 1); i++)
            sum += OPERAND(1, i) * (test->op == MACHINE_DOT ? OPERAND(2, i) : 1);
        return OPERAND(0, lane) + sum;
    }
#undef OPERAND
}

static void check_case(const Target *target, const Case *test, char *operands, char *results)
{
    for (int i = 0; i < TRIPS * test->result.lanes; i++) {
        int trip = i / test->result.lanes, lane = i % test->result.lanes;
        Scalar want = {.i = (int64_t)expected_lane(test, operands, trip, lane)};
        int64_t got = (int64_t)lane_of(results, test->result, trip, lane);

        want = scalar_apply(OP_CAST, I64, test->result.dtype, &want);
        if (got != want.i)
            ck_abort_msg("%s: operation %d to %d %s has %" PRId64 " in lane %d, not %" PRId64,
                         target->name, test->op, test->result.lanes, dtype_name(test->result.dtype),
                         got, lane, want.i);
    }
}

START_TEST(machine_operations_are_right_at_any_width)
{
    static const int lane_counts[] = {1, 2, 4, 5, 8, 16, 24, 32, 64};
    static const unsigned char extremes[] = {0x80, 0xff, 0x7f};
    const Target *target = route_target(_i);
    Cases cases = {0};
    Random random = {1};

    if (!target)
        return;
    for (int i = 0; i < (target->vector_bytes ? COUNT_OF(lane_counts)
                         : target->triple     ? 4
                                              : 1);
         i++)
        add_cases(&cases, _i, lane_counts[i]);

    Batch batch = batch_begin(cases.count);
    char *input = allocate(3 * (size_t)cases.count, SLOT_BYTES);
    /* Extreme bytes are common, since they would make a careless instruction saturate. */
    for (int i = 0; i < 3 * cases.count * SLOT_BYTES; i++) {
        uint64_t bits = random_bits(&random);

        input[i] = (char)(bits & 256 ? bits : extremes[bits % 3]);
    }
    for (int k = 0; k < cases.count; k++)
        batch_add(&batch, kernel(batch.program, &cases.at[k]));

    char *output = batch_run(&batch, _i, input);
    for (int k = 0; k < cases.count; k++)
        check_case(target, &cases.at[k], input + 3 * k * SLOT_BYTES, output + k * SLOT_BYTES);
    deallocate(output);
    deallocate(input);
    deallocate(cases.at);
}
END_TEST

/* The limits count the whole kernel, with its loop and its loads. */
static const struct {
    const char *target, *cpu, *instruction;
    int most_instructions;
    Case test;
} expected_code[] = {
    {"x86-64-v3", NULL, "vpshufb", 16, {MACHINE_LOOKUP, {U8, 32}, {{U8, 32}, {U8, 32}}}},
    {"x86-64-v4", NULL, "vpshufb", 16, {MACHINE_LOOKUP, {U8, 64}, {{U8, 64}, {U8, 64}}}},
    {"x86-64-v4", "icelake-server", "vpopcntd", 10, {MACHINE_POPCOUNT, {U32, 16}, {{U32, 16}}}},
    {"x86-64-v4",
     "cascadelake",
     "vpdpbusd",
     12,
     {MACHINE_DOT, {I32, 16}, {{I32, 16}, {U8, 64}, {I8, 64}}}},
    {"x86-64-v3",
     "alderlake",
     "vpdpbusd",
     12,
     {MACHINE_DOT, {I32, 8}, {{I32, 8}, {U8, 32}, {I8, 32}}}},
    {"x86-64-v2", NULL, "pmaddwd", 12, {MACHINE_DOT, {I32, 4}, {{I32, 4}, {I16, 8}, {I16, 8}}}},
    {"armv7-neon", NULL, "vcnt.8", 12, {MACHINE_POPCOUNT, {U8, 16}, {{U8, 16}}}},
    {"armv7-neon", NULL, "vpadal.u8", 16, {MACHINE_ADD_PAIRS, {U16, 8}, {{U16, 8}, {U8, 16}}}},
    {"armv7-neon", NULL, "vpadd.i8", 60, {MACHINE_PACK_MASK, {U32, 1}, {{I32, 32}}}},
    {"armv7-neon", NULL, "vtst.8", 24, {MACHINE_UNPACK_MASK, {BOOL, 16}, {{U16, 1}}}},
    {"aarch64", NULL, "uadalp", 12, {MACHINE_ADD_PAIRS, {U16, 8}, {{U16, 8}, {U8, 16}}}},
    {"aarch64", NULL, "addp", 45, {MACHINE_PACK_MASK, {U32, 1}, {{I32, 32}}}},
    {"aarch64", "cortex-a76", "sdot", 12, {MACHINE_DOT, {I32, 4}, {{I32, 4}, {I8, 16}, {I8, 16}}}},
};

static Text emit_alone(const Case *test, const Target *target, LlvmFormat format)
{
    Batch batch = batch_begin(1);

    batch_add(&batch, kernel(batch.program, test));
    code_end(batch.entry);

    Text text = llvm_emit(batch.program, target, "net", format);
    program_free(batch.program);
    return text;
}

START_TEST(machine_operations_stay_short)
{
    const Target *target = target_resolve(expected_code[_i].target, expected_code[_i].cpu, NULL);
    Text text = emit_alone(&expected_code[_i].test, target, LLVM_ASSEMBLY);
    char *code = strstr(text.bytes, "net.kernel:");
    int count = 0;

    *strstr(code, ".Lfunc_end") = '\0';
    for (const char *line = code; (line = strstr(line + 1, "\n\t"));)
        count += line[2] != '.';
    ck_assert_msg(strstr(code, expected_code[_i].instruction) &&
                      count <= expected_code[_i].most_instructions,
                  "expected %s, and got these %d instructions:\n%.3000s",
                  expected_code[_i].instruction, count, code);
    deallocate(text.bytes);
}
END_TEST

START_TEST(bit_vectors_show_in_the_text_and_cost_nothing)
{
    Case test = {MACHINE_XOR_BITS, {U8, 16}, {{U8, 16}, {U8, 16}}};
    const Target *target = target_resolve("armv7-neon", NULL, NULL);
    Text text = emit_alone(&test, target, LLVM_TEXT);
    const char *assembly = scratch_file(".s");

    ck_assert(strstr(text.bytes, "xor <128 x i1>") && !strstr(text.bytes, "alloca"));
    RUN_TOOL("clang-19", "-O2", "-S", "-target", target->triple, scratch_text(".ll", text), "-o",
             assembly);
    text = read_file(assembly);
    ck_assert(strstr(text.bytes, "veor") && !strstr(text.bytes, "\teor"));
    deallocate(text.bytes);
}
END_TEST

void add_machine_tests(TCase *tests)
{
    tcase_add_loop_test(tests, machine_operations_are_right_at_any_width, 0, ROUTE_COUNT);
    tcase_add_loop_test(tests, machine_operations_stay_short, 0, COUNT_OF(expected_code));
    tcase_add_test(tests, bit_vectors_show_in_the_text_and_cost_nothing);
}
