#include "backend/cpu/field_dot.h"

#include "backend/cpu/accumulate.h"
#include "support/integer.h"

enum { NIBBLE = 4, NIBBLES = 1 << NIBBLE, MIN_PAIRS_SUMMED = 4 };

bool sums_pairs(const Target *target)
{
    return target->isa == ISA_X86 && target->dot == DOT_I16 && target->byte_shuffle;
}

DType field_type(const Target *target)
{
    return target->dot == DOT_I8_I8 ? I8 : U8;
}

bool configure_bytes(const Contraction *p, MicroKernel *m, bool is_signed)
{
    if (p->target->dot == DOT_NONE || counts_instructions(p->target) ||
        !choose_fields(p, is_signed, false, &m->narrow))
        return false;
    m->narrow.word = U32;
    m->narrow.is_interleaved = true;
    m->accumulator_type = (Type){p->value->dtype, m->lanes};
    m->instruction = sums_pairs(p->target) ? "narrow dot" : "dot";
    return true;
}

void estimate_bytes(const Contraction *p, MicroKernel *m, int products)
{
    m->instructions = products;
    m->cycles = 0.5 * products;
    m->row_cycles = 0.2 * products;
    m->widening_cycles = 0.4 * products;
    m->spare_registers = p->rows == 1 ? 8 : 6;
}

static Node *four_bytes(const Tile *t, Index at)
{
    Node *word = code_load(t->lb, (Type){I32, 1}, t->x_buffer, at);

    return code_bitcast(t->lb, code_repeat(t->lb, word, t->p->micro.lanes), t->x_buffer->dtype);
}

/* Adds to a variable of int32 or of int16. */
static void add_products(LoopBuilder *lb, Node *sum, Node *x, Node *w)
{
    if (sum->type.dtype == I32)
        code_set(lb, sum, code_machine(lb, MACHINE_DOT, sum->type, code_get(lb, sum), x, w));
    else if (x->type.dtype == U8)
        code_update(lb, OP_ADD, sum,
                    code_machine(lb, MACHINE_MULTIPLY_PAIRS, sum->type, x, w, NULL));
    else
        add_products(lb, sum, w, x);
}

void add_halves(LoopBuilder *lb, Node *sum, Node *halves)
{
    code_set(lb, sum,
             code_machine(lb, MACHINE_DOT, sum->type, code_get(lb, sum), code_get(lb, halves),
                          code_number(lb, halves->type, 1)));
}

Node *bits_of_bytes(LoopBuilder *lb, Node *words, int first, int count)
{
    Node *bytes = code_bitcast(lb, code_with_number(lb, OP_SHR, words, first), U8);

    return count == 8 ? bytes : code_with_number(lb, OP_AND, bytes, (1 << count) - 1);
}

/* One row keeps its inputs in registers, while several keep their words there. */
void multiply_bytes(const Tile *t, Node *sums[][MAX_TILE_VECTORS], const StepOffsets *step,
                    Index number, FieldDecoder *decode)
{
    int fields = 8 / t->p->micro.narrow.bits, together = t->rows == 1 ? 1 : t->vectors;
    Index x = index_step(step->x, number, fields * WORD_BYTES);

    for (int first = 0; first < t->vectors; first += together) {
        for (int field = 0; field < fields; field++) {
            Node *w[MAX_TILE_VECTORS];

            for (int j = first; j < first + together; j++)
                w[j] = decode(t, record_words(t, step, j, number), field);
            for (int row = 0; row < t->rows; row++) {
                Node *bytes =
                    four_bytes(t, index_offset(index_add(t->x[row], x), field * WORD_BYTES));

                for (int j = first; j < first + together; j++)
                    add_products(t->lb, sums[row][j], bytes, w[j]);
            }
        }
    }
}

/* Integer layers. A table turns each nibble into the signed weight of one of its fields. */

static bool configure_operands(const Contraction *p, MicroKernel *m, DType dtype)
{
    Levels x = padded_levels(p);

    if (p->value->dtype != I32 || !levels_within(p->w_levels, INT8_MIN, INT8_MAX) ||
        !(levels_within(x, 0, UINT8_MAX) || levels_within(x, INT8_MIN, INT8_MAX)) ||
        !configure_bytes(p, m, false) || m->narrow.bits > NIBBLE)
        return false;
    m->x_encoding = plain_encoding(dtype);
    m->x_encoding.bias = dtype == U8 ? (int)max_i64(-x.min, 0) : x.max > INT8_MAX ? INT8_MIN : 0;
    m->per_weight = -m->x_encoding.bias;
    m->partial_type = (Type){I16, 2 * m->lanes};
    estimate_bytes(p, m, 8 / m->narrow.bits);
    return configure_records(p, m, fields_per_word(&m->narrow));
}

static bool configure_integers(const Contraction *p, MicroKernel *m)
{
    Levels x = padded_levels(p), w = p->w_levels;

    if (!configure_operands(p, m, field_type(p->target)))
        return false;
    if (!sums_pairs(p->target))
        return true;

    int64_t largest = 2 * (x.max + m->x_encoding.bias) * max_i64(-w.min, w.max);
    int64_t pairs = INT16_MAX / max_i64(largest, 1), fields = 8 / m->narrow.bits;
    if (pairs < max_i64(fields, MIN_PAIRS_SUMMED))
        return false;
    m->flush_interval = (int)(pairs / fields);
    m->cycles += 1.5 / m->flush_interval;
    return true;
}

static Region *make_tables(Lowering *l, const Contraction *p, const Storage *x, Region **table)
{
    const NarrowFormat *format = &p->micro.narrow;
    Tensor *tables = tensor_new(U8, SHAPE(NIBBLE / format->bits * NIBBLES));

    for (int i = 0; i < tensor_count(tables); i++) {
        int field = i % NIBBLES >> i / NIBBLES * format->bits & ((1 << format->bits) - 1);

        ((uint8_t *)tables->data)[i] = (uint8_t)(field * format->step + format->offset);
    }
    *table = constant_region(l, "levels", tables);
    return x->region;
}

static Node *look_up(const Tile *t, Node *words, int field)
{
    int fields = NIBBLE / t->p->micro.narrow.bits;
    Node *table =
        code_load(t->lb, (Type){U8, NIBBLES}, t->table, index_const(field % fields * NIBBLES));
    Node *nibbles = bits_of_bytes(t->lb, words, field / fields * NIBBLE, NIBBLE);

    return code_bitcast(
        t->lb, code_machine(t->lb, MACHINE_LOOKUP, nibbles->type, table, nibbles, NULL), I8);
}

static Node *add_offset(const Tile *t, Node *words, int field)
{
    const NarrowFormat *format = &t->p->micro.narrow;
    Node *bytes =
        code_bitcast(t->lb, bits_of_bytes(t->lb, words, field * format->bits, format->bits), I8);

    return code_with_number(t->lb, OP_ADD, code_with_number(t->lb, OP_MUL, bytes, format->step),
                            format->offset);
}

static void multiply_integers(Tile *t, const StepOffsets *steps, int count)
{
    for (int i = 0; i < count; i++)
        multiply_bytes(t, t->p->micro.flush_interval ? t->partial : t->acc, &steps[i],
                       index_const(0), t->p->target->byte_shuffle ? look_up : add_offset);
}

static void flush(Tile *t, int row, int vector)
{
    add_halves(t->lb, t->acc[row][vector], t->partial[row][vector]);
}

const Arithmetic field_dot_arithmetic = {.configure = configure_integers,
                                         .pack = pack_record,
                                         .multiply = multiply_integers,
                                         .flush = flush,
                                         .prepare = make_tables,
                                         .prepares_open_rows = true};

/* One row, where the tables would take a third of the time. The fields are multiplied as they are,
 * and the sums start with their offset times the sum of the inputs. In 16-bit sums, every other
 * field of 1 or 2 bits is not even shifted, and has a partial sum of its own. */

static int unshifted_bits(const MicroKernel *m)
{
    return m->narrow.bits < NIBBLE ? m->narrow.bits : 0;
}

static bool configure_masks(const Contraction *p, MicroKernel *m)
{
    if (p->rows * p->batches > 1 || p->terms != p->channels || !configure_operands(p, m, I8) ||
        m->narrow.step != 1)
        return false;
    m->widening_cycles /= 4;
    if (!sums_pairs(p->target))
        return true;

    int64_t largest = 2 * -INT8_MIN * max_i64(p->w_levels.max - p->w_levels.min, 1);
    m->rows_at_once = unshifted_bits(m) ? 2 : 1;
    m->flush_interval =
        (int)(-INT16_MIN / (largest << unshifted_bits(m)) / (8 / m->narrow.bits / m->rows_at_once));
    return true;
}

static Region *sum_inputs(Lowering *l, const Contraction *p, const Storage *x, Region **table)
{
    Kernel k = kernel_begin(l, "sum_inputs");
    Index first = operand_index(p, &p->x, x, (Index[MAX_RANK]){0});
    Node *sums = code_accumulator(k.lb, (Type){I32, WORD_BYTES});

    *table = new_region(l, REGION_WORKSPACE, "sum", I32, WORD_BYTES);

    Index at = index_step(first, code_for(k.lb, ceil_div(p->channels, WORD_BYTES)), WORD_BYTES);
    code_update(k.lb, OP_ADD, sums,
                code_cast(k.lb, kernel_load(&k, (Type){I8, WORD_BYTES}, x->region, at), I32));
    code_close(k.lb);
    code_store(k.lb, kernel_buffer(&k, *table), index_const(0), code_get(k.lb, sums));
    kernel_end(&k);
    return x->region;
}

static void start_sums(Tile *t)
{
    const MicroKernel *m = &t->p->micro;
    Node *sum = code_number(t->lb, (Type){I32, 1}, 0);

    for (int i = 0; i < WORD_BYTES; i++)
        sum =
            code_binary(t->lb, OP_ADD, sum, code_load(t->lb, sum->type, t->table, index_const(i)));
    t->start[0] =
        code_repeat(t->lb, code_with_number(t->lb, OP_MUL, sum, m->narrow.offset), m->lanes);
}

static void multiply_masked(Tile *t, const StepOffsets *steps, int count)
{
    const MicroKernel *m = &t->p->micro;
    LoopBuilder *lb = t->lb;
    Node *(*sums)[MAX_TILE_VECTORS] = m->flush_interval ? t->partial : t->acc;
    int bits = m->narrow.bits;

    for (int i = 0; i < count * t->vectors; i++) {
        const StepOffsets *step = &steps[i / t->vectors];
        Node *words = record_words(t, step, i % t->vectors, index_const(0));

        for (int field = 0; field < 8 / bits; field++) {
            int is_unshifted = field % m->rows_at_once;
            Node *bytes = bits_of_bytes(lb, words, (field - is_unshifted) * bits, 8);
            Node *x = four_bytes(t, index_offset(index_add(t->x[0], step->x), field * WORD_BYTES));

            bytes = code_with_number(lb, OP_AND, bytes, ((1 << bits) - 1) << is_unshifted * bits);
            add_products(lb, sums[is_unshifted][i % t->vectors], x,
                         code_bitcast(lb, bytes, field_type(t->p->target)));
            fence_on_x86(t, &sums[is_unshifted][i % t->vectors], 1);
        }
    }
}

static void flush_masked(Tile *t, int row, int vector)
{
    LoopBuilder *lb = t->lb;
    int bits = unshifted_bits(&t->p->micro);

    if (bits)
        code_update(lb, OP_ADD, t->partial[row][vector],
                    code_with_number(lb, OP_SHR, code_get(lb, t->partial[row + 1][vector]), bits));
    flush(t, row, vector);
}

const Arithmetic masked_dot_arithmetic = {.configure = configure_masks,
                                          .pack = pack_record,
                                          .begin_rows = start_sums,
                                          .multiply = multiply_masked,
                                          .flush = flush_masked,
                                          .prepare = sum_inputs,
                                          .prepares_open_rows = true};
