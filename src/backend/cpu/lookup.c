/* Products of planes by table lookup, for targets with a byte shuffle but no vector popcount.
 *
 * A byte of weights holds four bits of one column. Four bits of x select a table of sixteen bytes:
 * for each pattern of weights, how many bits differ. One shuffle then serves a vector of columns.
 * The low half of each byte serves one row and the high half the next. A count is at most 4, so
 * three steps can be added before the halves have to be parted.
 *
 * But a count's lowest bit follows from the parities of its two nibbles. So the tables of long sums
 * hold (count - the parity of x + that of w) / 2, which is at most 2, and six steps can be added.
 * The parities are summed apart: those of w at compile time, and those of x once for all columns.
 *
 * Where both operands have two planes, a nibble is both planes of two elements. Their four pairs of
 * planes differ 0, 2 or 4 times, so half the count is at most 4, in half as many steps. */
#include "backend/cpu/accumulate.h"

#include "support/integer.h"

enum {
    NIBBLE = 4,
    TABLE_BYTES = 16,
    TABLES = 256,
    WORD_BITS = 32,
    /* Shorter sums gain less than their parities cost. */
    MIN_TERMS_TO_HALVE = 128,
    /* With fewer, the weights' second bit costs more time than the lookups save. */
    MIN_ROWS = 4
};

static int greatest_entry(const MicroKernel *m)
{
    return m->has_excess ? NIBBLE / 2 : NIBBLE;
}

static bool configure(const Contraction *p, MicroKernel *m)
{
    const Target *target = lead_of(p->target);

    if (!target->byte_shuffle || target->byte_popcount || target->word_popcount ||
        p->options->prefer_small || p->rows < MIN_ROWS || p->x.access->step[p->row_axis[0]] <= 0 ||
        !configure_planes(p, m))
        return false;
    m->lanes = p->target->vector_bytes;
    m->run_lanes = target->lead ? TABLE_BYTES : m->lanes;
    m->merges_planes = m->x_encoding.planes == 2 && m->w_encoding.planes == 2;
    m->depth = m->merges_planes ? NIBBLE / 2 : NIBBLE;
    m->factor *= NIBBLE / m->depth;
    m->has_excess = !m->merges_planes && p->terms >= MIN_TERMS_TO_HALVE;
    m->weight_type = m->partial_type = (Type){U8, m->lanes};
    m->accumulator_type = (Type){U16, m->lanes};
    m->flush_interval = UINT8_MAX / greatest_entry(m);
    m->unroll = 6;
    m->rows_at_once = 2;
    m->spare_registers = 5;
    /* Without the instruction, a lookup is long. Only the least tile keeps the code small. */
    if (!p->target->byte_shuffle) {
        m->unroll = 1;
        m->spare_registers = p->target->registers - 3;
    }
    m->cycles = 0.85;
    m->instruction = "lookup";
    return (p->terms + m->has_excess * plane_steps(p)) * m->x_encoding.planes *
               m->w_encoding.planes <=
           UINT16_MAX;
}

static int parity(unsigned nibble)
{
    return 0x6996 >> nibble & 1;
}

/* Even bytes take the first half of a run of columns and odd bytes the second, so that parting them
 * into halfwords leaves the columns in order. */
static void pack(const MicroKernel *m, const WeightBlock *block, void *vector)
{
    uint8_t *bytes = vector;

    for (int first = 0; first < NIBBLE; first += m->depth) {
        WeightBlock plane = {block->at, block->channels, .plane = block->plane + first / m->depth};

        for (int i = 0, run = m->run_lanes; i < m->lanes; i++)
            bytes[i] |= plane_bits(m, &plane, i - i % run + i % run / 2 + i % 2 * run / 2) << first;
    }
    for (int lane = 0; m->has_excess && lane < m->lanes; lane++)
        block->excess[lane] += parity(plane_bits(m, block, lane));
}

/* Bits of two nibbles meet if they belong to the same element. */
static int entry_for(const MicroKernel *m, int x, int w)
{
    int count = 0;

    for (int i = 0; i < NIBBLE; i++)
        for (int j = 0; j < NIBBLE; j++)
            count += (i - j) % m->depth == 0 && (x >> i ^ w >> j) & 1;
    return m->has_excess ? (count - parity(x) + parity(w)) / 2 : count * m->depth / NIBBLE;
}

static Tensor *make_tables(const MicroKernel *m)
{
    Tensor *tables = tensor_new(U8, SHAPE(TABLES, TABLE_BYTES));
    uint8_t *entry = tables->data;

    for (int x = 0; x < TABLES; x++)
        for (int w = 0; w < TABLE_BYTES; w++)
            *entry++ = (uint8_t)(entry_for(m, x % TABLE_BYTES, w) | entry_for(m, x >> NIBBLE, w)
                                                                        << NIBBLE);
    return tables;
}

/* Each byte as a word, with a halfword for each of its steps. */
static Node *spread_steps(LoopBuilder *lb, Node *bytes, int depth)
{
    Node *words = code_cast(lb, bytes, dtype_of(KIND_UNSIGNED, 16 / depth)), *copies = words;
    int64_t field = (1 << depth) - 1, mask = field;

    for (int step = 1; step < 8 / depth; step++) {
        copies = code_binary(lb, OP_OR, copies,
                             code_with_number(lb, OP_SHL, words, step * (16 - depth)));
        mask = mask << 16 | field;
    }
    return code_with_number(lb, OP_AND, copies, (double)mask);
}

/* Turns each nibble of some bytes of x, with the same nibble of the next row, into the offset of
 * their table. That row is `distance` bytes on. */
static Node *pair_rows(Kernel *k, const Storage *x, int depth, Index at, int lanes,
                       int64_t distance)
{
    LoopBuilder *lb = k->lb;
    Node *tables = NULL;

    for (int bit = 0; bit < 2 * NIBBLE; bit += depth) {
        int64_t offset = bit / NIBBLE * distance + bit % NIBBLE / depth * (x->plane_stride / 8);
        Node *bytes = kernel_load(k, (Type){U8, lanes}, x->region, index_offset(at, offset));
        Node *part = code_with_number(lb, OP_SHL, spread_steps(lb, bytes, depth), bit);

        tables = tables ? code_binary(lb, OP_OR, tables, part) : part;
    }
    return code_with_number(lb, OP_MUL, tables, TABLE_BYTES);
}

/* Of the nibbles in each word. */
static Node *sum_parities(LoopBuilder *lb, Node *words)
{
    for (int distance = 1; distance < NIBBLE; distance *= 2)
        words = code_binary(lb, OP_XOR, words, code_with_number(lb, OP_SHR, words, distance));
    words = code_with_number(lb, OP_AND, words, 0x11111111);
    return code_with_number(lb, OP_SHR, code_with_number(lb, OP_MUL, words, 0x11111111),
                            WORD_BITS - NIBBLE);
}

static Node *running_sums(LoopBuilder *lb, Node *x)
{
    int lanes = x->type.lanes, picks[MAX_LANES];

    for (int distance = 1; distance < lanes; distance *= 2) {
        for (int i = 0; i < lanes; i++)
            picks[i] = i < distance ? lanes : i - distance;
        x = code_binary(lb, OP_ADD, x,
                        code_shuffle(lb, x, code_number(lb, x->type, 0), picks, lanes));
    }
    return x;
}

/* Writes for each word of x, and for its end, the sum of the parities of all nibbles before it. */
static void count_parities(Kernel *k, const Storage *x, Buffer *counts, int64_t first)
{
    LoopBuilder *lb = k->lb;
    Node *total = code_accumulator(lb, (Type){U16, 1});

    code_store(lb, counts, index_const(first), code_get(lb, total));
    FOR_EACH_STRIP (strip, lb, x->region->count / sizeof(uint32_t),
                    vector_lanes(k->target, sizeof(uint32_t))) {
        Node *words = kernel_load(k, (Type){U32, strip.size}, x->region,
                                  index_scale(strip.first, sizeof(uint32_t)));
        Node *sums = running_sums(lb, code_cast(lb, sum_parities(lb, words), U16));

        code_store(lb, counts, index_offset(strip.first, first + 1),
                   code_binary(lb, OP_ADD, sums, code_get(lb, total)));
        code_update(lb, OP_ADD, total, code_lanes(lb, sums, strip.size - 1, 1));
    }
}

/* The offsets are followed by any counts of parities. */
static Region *prepare(Lowering *l, const Contraction *p, const Storage *x, Region **table)
{
    int depth = p->micro.depth, lanes = vector_lanes(l->target, 16 / depth);
    int64_t bytes = p->micro.merges_planes ? x->plane_stride / 8 : x->region->count;
    int64_t distance = storage_step(&p->x, x, p->row_axis[0]) / 8, paired = bytes - distance;
    int64_t steps = 8 / depth * bytes, counts = p->micro.has_excess ? 8 * bytes / WORD_BITS + 1 : 0;
    Region *offsets = new_region(l, REGION_WORKSPACE, "offsets", U16, steps + counts);
    Kernel k = kernel_begin(l, "pair_rows");

    /* The last bytes have no next row, and are paired with themselves. */
    for (int last = 0; last < 2; last++) {
        FOR_EACH_STRIP (strip, k.lb, last ? distance : paired, lanes) {
            Index at = index_offset(strip.first, last ? paired : 0);
            Node *tables = pair_rows(&k, x, depth, at, strip.size, last ? 0 : distance);

            code_store(k.lb, kernel_buffer(&k, offsets), index_scale(at, 8 / depth), tables);
        }
    }
    if (counts)
        count_parities(&k, x, kernel_buffer(&k, offsets), steps);
    kernel_end(&k);
    *table = constant_region(l, "tables", make_tables(&p->micro));
    return offsets;
}

static Node *table_at(const Tile *t, int row, const StepOffsets *step)
{
    LoopBuilder *lb = t->lb;
    Index nibble = code_div(lb, index_add(t->x[row], step->x), t->p->micro.depth);
    Node *offset = code_load(lb, (Type){U16, 1}, t->x_buffer, nibble);
    Index at = code_atom(lb, offset, 0, (TABLES - 1) * TABLE_BYTES);

    return code_repeat(lb, code_load(lb, (Type){U8, TABLE_BYTES}, t->table, at), t->p->micro.lanes);
}

/* Adds one step to the variables `counts`, or starts them. Zen keeps its units busiest if the
 * shuffles come together. */
static void look_up(Tile *t, const StepOffsets *step, Node *counts[][MAX_TILE_VECTORS])
{
    Node *w[MAX_TILE_VECTORS], *entries[MAX_TILE_VECTORS];
    LoopBuilder *lb = t->lb;

    for (int j = 0; j < t->vectors; j++)
        w[j] = tile_weights(t, step, j);
    for (int row = 0; row < t->rows; row += 2) {
        Node *table = table_at(t, row, step);

        for (int j = 0; j < t->vectors; j++)
            entries[j] =
                code_variable(lb, code_machine(lb, MACHINE_LOOKUP, table->type, table, w[j], NULL));
        fence_on_x86(t, entries, t->vectors);
        for (int j = 0; j < t->vectors; j++) {
            if (counts[row][j])
                code_update(lb, OP_ADD, counts[row][j], code_get(lb, entries[j]));
            else
                counts[row][j] = entries[j];
        }
        fence_on_x86(t, counts[row], t->vectors);
    }
}

/* The even row's partial sum takes the bytes as they are, and the odd row's takes them shifted down
 * as halfwords. Neither is masked: flush() sorts out what has run together. */
static void multiply_group(Tile *t, const StepOffsets *steps, int count)
{
    Node *counts[MAX_TILE_ROWS][MAX_TILE_VECTORS] = {0};
    LoopBuilder *lb = t->lb;

    for (int i = 0; i < count; i++)
        look_up(t, &steps[i], counts);
    for (int row = 0; row < t->rows; row += 2) {
        for (int j = 0; j < t->vectors; j++) {
            Node *sum = code_get(lb, counts[row][j]);
            Node *shifted = code_with_number(lb, OP_SHR, code_bitcast(lb, sum, U16), NIBBLE);

            code_update(lb, OP_ADD, t->partial[row][j], sum);
            code_update(lb, OP_ADD, t->partial[row + 1][j], code_bitcast(lb, shifted, U8));
        }
    }
}

static void multiply(Tile *t, const StepOffsets *steps, int count)
{
    int group = (TABLE_BYTES - 1) / greatest_entry(&t->p->micro);

    for (int i = 0; i < count; i += group)
        multiply_group(t, steps + i, (int)min_i64(count - i, group));
}

/* Each byte of `mixed`, less 16 times the nibble that `mask` takes from `upper`. */
static Node *without(LoopBuilder *lb, Node *mixed, Node *upper, int mask)
{
    Node *excess = code_bitcast(lb, code_with_number(lb, OP_AND, upper, mask), U8);

    return code_bitcast(lb, code_binary(lb, OP_SUB, mixed, excess), U16);
}

/* Adds a row's counts, as halfwords in the order of their columns. */
static void add_counts(const Tile *t, Node *sum, Node *counts)
{
    int lanes = t->p->micro.lanes, half = t->p->micro.run_lanes / 2, picks[MAX_LANES];
    Node *of_even_bytes = code_with_number(t->lb, OP_AND, counts, UINT8_MAX);
    Node *of_odd_bytes = code_with_number(t->lb, OP_SHR, counts, 8);

    for (int i = 0; i < lanes; i++)
        picks[i] = i / half % 2 * lanes / 2 + i / half / 2 * half + i % half;
    code_update(t->lb, OP_ADD, sum, code_shuffle(t->lb, of_even_bytes, of_odd_bytes, picks, lanes));
}

/* A halfword's four nibbles have the totals n0 to n3. Modulo 256, the bytes of the even row's sum
 * are n0 + 16 n1 and n2 + 16 n3, and those of the odd row's are n1 + 16 n2 and n3. */
static void flush(Tile *t, int row, int vector)
{
    LoopBuilder *lb = t->lb;
    Node *even = code_get(lb, t->partial[row][vector]);
    Node *odd = code_get(lb, t->partial[row + 1][vector]);
    Node *n1_and_n3 = code_with_number(lb, OP_SHL, code_bitcast(lb, odd, U16), NIBBLE);
    Node *n2 = code_with_number(lb, OP_SHR, code_bitcast(lb, even, U16), NIBBLE);

    add_counts(t, t->acc[row][vector], without(lb, even, n1_and_n3, 0xf0f0));
    add_counts(t, t->acc[row + 1][vector], without(lb, odd, n2, 0x00f0));
}

static Node *parities_before(const Tile *t, Index bit)
{
    int64_t steps_per_word = WORD_BITS / NIBBLE, words = t->x_buffer->count / (steps_per_word + 1);

    return code_load(t->lb, (Type){U16, 1}, t->x_buffer,
                     index_offset(code_div(t->lb, bit, WORD_BITS), words * steps_per_word));
}

/* Each run of a row's nibbles takes two of the counts. */
static void add_parities(Tile *t)
{
    LoopBuilder *lb = t->lb;
    const WalkLoop *last = &t->loops->outer[t->loops->depth - 1];
    bool is_run = last->stride[0] == NIBBLE;
    int64_t length = round_up(is_run ? last->extent * NIBBLE : NIBBLE, WORD_BITS);
    int depth = code_depth(lb);
    Node *sums[MAX_TILE_ROWS] = {0};

    if (!t->p->micro.has_excess)
        return;
    for (int row = 0; row < t->rows; row++)
        sums[row] = code_accumulator(lb, (Type){U16, 1});

    Index run = enter_open_loops(t).x;
    for (const WalkLoop *loop = t->loops->outer; loop <= last - is_run; loop++)
        run = index_step(run, code_for(lb, loop->extent), loop->stride[0]);
    for (int row = 0; row < t->rows; row++) {
        Index first = index_add(t->x[row], run);

        code_update(lb, OP_ADD, sums[row], parities_before(t, index_offset(first, length)));
        code_update(lb, OP_SUB, sums[row], parities_before(t, first));
    }
    code_close_to(lb, depth);
    for (int row = 0; row < t->rows; row++)
        for (int j = 0; j < t->vectors; j++)
            code_set(lb, t->acc[row][j],
                     code_binary(lb, OP_ADD,
                                 code_with_number(lb, OP_MUL, code_get(lb, t->acc[row][j]), 2),
                                 code_get(lb, sums[row])));
}

const Arithmetic lookup_arithmetic = {.configure = configure,
                                      .pack = pack,
                                      .multiply = multiply,
                                      .flush = flush,
                                      .finish = add_parities,
                                      .prepare = prepare};
