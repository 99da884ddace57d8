/* Narrow weights that are widened to whole lanes, and then multiplied as any numbers are. This
 * serves real inputs on every target, and integers where there is no dot product of bytes. */
#include "backend/cpu/unpack.h"

#include "support/integer.h"

enum {
    /* Fewer channels are not worth the copy that puts them innermost. */
    MIN_PACKED_CHANNELS = 8,
    /* From so many rows on, a block of columns is widened once for all of them. It should stay in
     * the second cache. */
    MANY_ROWS = 32,
    MOST_BLOCK_TERMS = 5120,
    CHANNELS_PER_TRIP = 4,
    /* From float16 to float, in instructions and in registers. */
    SOFTWARE_CONVERSION = 12
};

/* The depth of records that have scales of their own. */
static int scaled_depth(const Contraction *p)
{
    if (p->codes->group)
        return (int)p->codes->group;
    return (int)ceil_div(p->channels, ceil_div(p->channels, MAX_GROUP));
}

/* The one that wastes least. Of equals, the widest needs the fewest loads, but a lone field needs
 * no shift. */
static void choose_word(NarrowFormat *format, int lanes, int span, DType widest, bool reloads)
{
    NarrowFormat candidate = *format;

    format->word = I8;
    for (int size = 2; size <= dtype_size(widest) && (format->bits < 8 || reloads); size *= 2) {
        candidate.word = dtype_of(KIND_SIGNED, size);
        if (record_bytes(&candidate, lanes, span) <= record_bytes(format, lanes, span))
            *format = candidate;
    }
    format->margin = reloads && format->word == I32 ? CACHE_LINE_BYTES : 0;
}

static bool configure_fields(const Contraction *p, MicroKernel *m)
{
    NarrowFormat *format = &m->narrow;
    bool is_small = p->options->prefer_small;

    if (!choose_fields(p, true, is_small, format))
        return false;
    if (p->value->dtype == F32) {
        format->codes = p->codes;
        format->has_zero_points = p->codes->zero_points != NULL;
        format->has_scales = p->codes->group || format->has_zero_points;
        m->scaled = !format->has_scales;
    }
    choose_word(format, m->lanes, format->has_scales ? scaled_depth(p) : (int)p->channels,
                shifted_type(p), reloads_bytes(p, format));
    if (format->has_scales)
        return p->channels >= MIN_PACKED_CHANNELS && configure_records(p, m, scaled_depth(p));
    if (p->channels >= MIN_PACKED_CHANNELS && configure_records(p, m, fields_per_word(format)))
        return true;
    format->bits = 8;
    format->word = I8;
    format->margin = 0;
    return configure_records(p, m, 1);
}

static bool configure_format(const Contraction *p, MicroKernel *m)
{
    m->accumulator_type = (Type){p->value->dtype, m->lanes};
    m->x_encoding = plain_encoding(p->x.value->dtype);
    if (configure_fields(p, m))
        return p->value->dtype == F32 || m->narrow.bits < 8;
    m->scaled = false;
    m->narrow = (NarrowFormat){choose_short_floats(p), .word = U16, .bits = 16};
    return m->narrow.kind && configure_records(p, m, 1);
}

/* Roughly, for one field. */
static double widening_instructions(const Contraction *p, const NarrowFormat *format)
{
    if (format->kind == NARROW_FLOAT16)
        return p->target->converts_halves ? 1 : SOFTWARE_CONVERSION;
    if (format->kind != NARROW_FIELDS)
        return format->kind == NARROW_BFLOAT16 ? 1 : 3;
    return (fields_per_word(format) > 1 ? 2 : 1) + (format->offset != 0) + format->has_zero_points +
           (p->value->dtype == F32 && !reads_as_floats(format));
}

static bool configure(const Contraction *p, MicroKernel *m)
{
    MicroKernel wide = *m;
    bool is_scalar = is_scalar_microcontroller(p->target);

    if (!(is_scalar ? &scalar_arithmetic : &plain_arithmetic)->configure(p, &wide) ||
        !configure_format(p, m))
        return false;

    m->narrow.gain_exponent = choose_gain(p, m);

    bool holds_words = fields_per_word(&m->narrow) > 1;
    double widening = m->depth * widening_instructions(p, &m->narrow);
    m->narrowable = wide.narrowable;
    /* Widening hides the latency of four sums, unless it is no more than a mask. */
    m->chainable =
        wide.chainable && !m->narrow.has_scales &&
        (!holds_words || reads_as_floats(&m->narrow) || p->rows * p->columns < 4 * m->lanes);
    m->keeps_weights = holds_words;
    m->spare_registers = wide.spare_registers + (holds_words ? 2 : 0);
    if (p->rows == 1 && m->narrow.gain_exponent && shuffles_bytes(p, m))
        m->spare_registers += reads_as_floats(&m->narrow) ? 6 : 4;
    if (m->narrow.margin && m->narrow.bits < 8)
        m->spare_registers += 2;
    /* With AVX-512's registers, LLVM overlaps more fields. */
    if (p->rows == 1 && m->narrow.gain_exponent && p->target->mask_registers)
        m->spare_registers += 8;
    if (m->narrow.kind == NARROW_FLOAT16 && !p->target->converts_halves) {
        m->spare_registers = (int)min_i64(SOFTWARE_CONVERSION, p->target->registers - 2);
        m->chainable = false;
    }
    m->cycles = m->depth * wide.cycles + m->narrow.has_scales;
    m->row_cycles = is_scalar ? m->depth * wide.row_cycles : (m->depth - 1) * 0.3;
    m->vector_cycles = widening;
    m->widening_cycles = widening / 4;
    m->instruction = wide.instruction;
    m->instructions = m->depth;
    return true;
}

/* One step under way. */
typedef struct {
    const StepOffsets *step;
    Node *(*sums)[MAX_TILE_VECTORS];
    int updates; /* so far, which take the chains in turn */
} Products;

static void outer_product(const Tile *t, void *context, Index channel, Node *const *w)
{
    Products *s = context;
    int first_row = s->updates++ % t->chains * t->rows;

    for (int row = 0; row < t->rows; row++) {
        Index at = index_add(index_add(t->x[row], s->step->x), channel);
        Node *x = NULL;

        for (int j = 0; j < t->vectors; j++) {
            if (j == 0 || t->p->x_walks_columns)
                x = tile_x(t, at, j);
            plain_arithmetic.update(t, s->sums[first_row + row][j], x, w[j]);
        }
        code_fence(t->lb, s->sums[first_row + row], t->vectors);
    }
}

/* The step's sums are scaled, and not each of its weights. */
static void multiply_group(Tile *t, const StepOffsets *step)
{
    LoopBuilder *lb = t->lb;

    for (int j = 0; j < t->vectors; j++)
        for (int row = 0; row < t->rows; row++)
            t->partial[row][j] = code_accumulator(lb, t->acc[row][j]->type);
    widen_records(t, step, outer_product, &(Products){step, t->partial, 0});
    for (int j = 0; j < t->vectors; j++) {
        Node *scales = record_scales(t, step, j);

        for (int row = 0; row < t->rows; row++)
            plain_arithmetic.update(t, t->acc[row][j], code_get(lb, t->partial[row][j]), scales);
    }
}

static void multiply(Tile *t, const StepOffsets *steps, int count)
{
    Products products = {.sums = t->acc};

    for (int i = 0; i < count; i++) {
        products.step = &steps[i];
        if (t->p->micro.narrow.has_scales)
            multiply_group(t, &steps[i]);
        else
            widen_records(t, &steps[i], outer_product, &products);
    }
}

const Arithmetic widened_arithmetic = {
    .configure = configure, .pack = pack_record, .multiply = multiply};

static bool configure_window(const Contraction *p, MicroKernel *m)
{
    return window_arithmetic.configure(p, m) && configure_format(p, m);
}

const Arithmetic widened_window_arithmetic = {.configure = configure_window,
                                              .pack = pack_record,
                                              .multiply = multiply_window,
                                              .widen = widen_element};

/* Widening takes too many instructions and registers beside a large tile. Floats of 16 bits are
 * cheap to widen, but with few channels their loop is too short to hide even that. */
static bool configure_block(const Contraction *p, MicroKernel *m)
{
    MicroKernel wide = *m;

    if (p->value->dtype != F32 || p->rows < MANY_ROWS || p->terms > MOST_BLOCK_TERMS ||
        is_open(p->value) || !favours_speed(p->options) || !plain_arithmetic.configure(p, &wide) ||
        !configure(p, m) || (m->narrow.kind != NARROW_FIELDS && p->channels >= MIN_PACKED_CHANNELS))
        return false;
    m->chainable = m->keeps_weights = false;
    m->spare_registers = wide.spare_registers;
    if (m->depth == 1)
        m->unroll = wide.unroll;
    m->cycles = m->depth * wide.cycles;
    m->row_cycles = (m->depth - 1) * 0.1;
    m->widening_cycles = (m->depth - 1) * 0.2;
    return true;
}

static Index in_block(const Tile *t, const StepOffsets *step, Index channel, int vector)
{
    const MicroKernel *m = &t->p->micro;
    Index term = index_step(channel, step->w, m->depth);

    return index_offset(index_step(t->block.index, term, t->vectors * m->lanes), vector * m->lanes);
}

static void store_in_block(const Tile *t, void *step, Index channel, Node *const *w)
{
    for (int j = 0; j < t->vectors; j++)
        code_store(t->lb, t->block.buffer, in_block(t, step, channel, j),
                   t->p->micro.narrow.has_scales
                       ? code_binary(t->lb, OP_MUL, w[j], record_scales(t, step, j))
                       : w[j]);
}

static void fill_block(Tile *t)
{
    StepOffsets step = {.w = code_for(t->lb, plane_steps(t->p))};

    widen_records(t, &step, store_in_block, &step);
    code_close(t->lb);
}

static void multiply_block(Tile *t, const StepOffsets *steps, int count)
{
    Node *w[MAX_TILE_VECTORS];

    for (const StepOffsets *step = steps; step < steps + count; step++) {
        FOR_EACH_STRIP (trip, t->lb, t->p->micro.depth, CHANNELS_PER_TRIP) {
            for (int i = 0; i < trip.size; i++) {
                Index channel = index_offset(trip.first, i);

                for (int j = 0; j < t->vectors; j++)
                    w[j] = code_load(t->lb, t->acc[0][j]->type, t->block.buffer,
                                     in_block(t, step, channel, j));
                outer_product(t, &(Products){step, t->acc, 0}, channel, w);
            }
        }
    }
}

const Arithmetic widened_block_arithmetic = {.configure = configure_block,
                                             .pack = pack_record,
                                             .begin_columns = fill_block,
                                             .multiply = multiply_block};
