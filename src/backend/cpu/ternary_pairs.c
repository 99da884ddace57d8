/* One row of real inputs against ternary weights, two weights to a multiply-add.
 *
 * The products of two inputs a and b sum to 0, or to plus or minus one of a, a + b, b and a - b. So
 * one field of a pair is a factor, and the other picks from a table of those four. */
#include "backend/cpu/unpack.h"

enum { PAIR_BITS = 4, PAIRS_PER_WORD = 8, TABLE_SIZE = 4 };

static bool configure(const Contraction *p, MicroKernel *m)
{
    if (lead_of(p->target)->permute_lanes < TABLE_SIZE || !widened_arithmetic.configure(p, m) ||
        !reads_as_floats(&m->narrow) || !m->narrow.margin || m->narrow.has_scales)
        return false;
    m->narrow.is_paired = true;
    m->chainable = m->narrowable = false;
    m->spare_registers = p->target->registers / 2; /* the fewest with which LLVM spills nothing */
    m->cycles *= 0.6;
    m->instructions = PAIRS_PER_WORD;
    return true;
}

/* All tiles share the tables, so those are made once, to be read in place of x. */
static Region *make_tables(Lowering *l, const Contraction *p, const Storage *x, Region **table)
{
    int64_t pairs = x->region->count / 2;
    Region *sums = new_region(l, REGION_WORKSPACE, "sums", F32, pairs * TABLE_SIZE);
    Kernel k = kernel_begin(l, "pair_sums");
    Index pair = code_for(k.lb, pairs);
    Node *a = kernel_load(&k, (Type){F32, 1}, x->region, index_scale(pair, 2));
    Node *b = kernel_load(&k, a->type, x->region, index_offset(index_scale(pair, 2), 1));
    /* A weight of zero must still turn an infinity or a NaN into NaN. */
    Node *zero = code_number(k.lb, a->type, 0);
    Node *entries[] = {code_multiply_add(k.lb, zero, b, a), code_binary(k.lb, OP_ADD, a, b),
                       code_multiply_add(k.lb, zero, a, b), code_binary(k.lb, OP_SUB, a, b)};

    (void)p;
    *table = NULL;
    code_store(k.lb, kernel_buffer(&k, sums), index_scale(pair, TABLE_SIZE),
               code_join(k.lb, entries, TABLE_SIZE));
    kernel_end(&k);
    return sums;
}

/* Lane by lane, the entry that the two lowest bits of `picks` name. */
static Node *pick_entries(const Tile *t, Node *table, Node *picks)
{
    LoopBuilder *lb = t->lb;
    Node *entries[TABLE_SIZE];

    if (t->p->target->permute_lanes)
        return code_machine(lb, MACHINE_PERMUTE, (Type){F32, picks->type.lanes},
                            code_repeat(lb, table, picks->type.lanes), picks, NULL);
    /* For the oldest levels of x86, which share these weights. */
    for (int i = 0; i < TABLE_SIZE; i++)
        entries[i] = code_lanes(lb, table, i, 1);
    for (int bit = TABLE_SIZE / 2; bit; bit /= 2)
        for (int i = 0; i < bit; i++)
            entries[i] =
                code_select(lb, code_cast(lb, code_with_number(lb, OP_AND, picks, bit), BOOL),
                            entries[i + bit], entries[i]);
    return entries[0];
}

static void multiply_pair(Tile *t, const StepOffsets *step, int pair)
{
    LoopBuilder *lb = t->lb;
    Index at = index_scale(index_offset(index_add(t->x[0], step->x), 2 * pair), TABLE_SIZE / 2);
    Node *table = code_load(lb, (Type){F32, TABLE_SIZE}, t->x_buffer, at);

    for (int j = 0; j < t->vectors; j++) {
        /* An odd pair's pick is at the bottom of a byte. */
        int bit = (PAIRS_PER_WORD - 1 - pair) * PAIR_BITS;
        Node *words = shifted_record_words(t, step, j, index_const(0), pair % 2 ? -bit / 8 : 0);
        Node *picks =
            code_with_number(lb, OP_SHR, code_bitcast(lb, words, U32), pair % 2 ? 0 : bit);

        plain_arithmetic.update(t, t->acc[0][j], pick_entries(t, table, picks),
                                widen_reloaded(t, step, j, index_const(0), 2 * pair));
    }
}

static void multiply(Tile *t, const StepOffsets *steps, int count)
{
    for (int i = 0; i < count * PAIRS_PER_WORD; i++)
        multiply_pair(t, &steps[i / PAIRS_PER_WORD], i % PAIRS_PER_WORD);
}

const Arithmetic ternary_pair_arithmetic = {
    .configure = configure, .pack = pack_record, .multiply = multiply, .prepare = make_tables};
