/* Chooses the register tile for an arithmetic, and estimates its cycles. */
#include "backend/cpu/algorithm.h"

#include "backend/cpu/helium.h"
#include "backend/cpu/repack.h"
#include "support/integer.h"

#include <math.h>

/* In cycles of a core with two load ports. */
#define LOAD_CYCLES 0.5
#define LATENCY_CYCLES 4.0
#define CYCLES_PER_STREAMED_BYTE (1.0 / 24)
#define CYCLES_PER_MOVED_ELEMENT 1.0
#define CYCLES_PER_SHARED_TERM 2.0

enum { ACCUMULATORS_BESIDE_HELD_WEIGHTS = 4, MANY_CHANNELS = 64 };

static int64_t step_count(const Contraction *p)
{
    const MicroKernel *m = &p->micro;

    return plane_steps(p) * plane_passes(m, &m->x_encoding) * plane_passes(m, &m->w_encoding);
}

/* Of the window that slides along an axis of the result. */
static int64_t dilation(const Contraction *p, int axis)
{
    int sliding, tap;

    if (axis == NO_AXIS ||
        !window_loops(p->value, &p->x, p->x.access->axis[axis], &sliding, &tap) || tap == NO_AXIS)
        return 1;
    return llabs(p->x.access->step[tap]);
}

static double tile_cycles(const Contraction *p, int64_t width, int64_t height, int64_t vectors)
{
    int64_t rows = width * height;
    const MicroKernel *m = &p->micro;
    double updates = (double)(ceil_div(rows, m->rows_at_once) * vectors);
    double loads = (double)(vectors + (p->x_walks_columns ? rows * vectors : rows));
    /* Several chains hide some of the latency, at the price of more code. */
    double latency = m->chainable ? fmin(LATENCY_CYCLES, 1 + updates * m->cycles * 1.5) : 0;

    if (rows == 0 || vectors == 0)
        return 0;
    if (counts_instructions(p->target))
        return tile_instructions(p, (int)width, (int)height, (int)vectors);
    /* Windows of three that overlap read this many vectors, mostly from the second cache. */
    if (m->whole_window)
        return updates * m->cycles + 0.1 * (double)((width + 2 * dilation(p, p->row_axis[0])) *
                                                    (height + 2 * dilation(p, p->row_axis[1])));
    return fmax(fmax(updates * m->cycles, latency), loads * LOAD_CYCLES) +
           (double)rows * m->row_cycles + (double)vectors * m->widening_cycles +
           0.1 * (double)(rows + 2 * vectors) + 0.2;
}

/* Of one step over all rows and columns, remainder tiles included. */
static double tiling_cycles(const Contraction *p, int64_t width, int64_t height, int64_t vectors)
{
    int64_t row_length = extent_or_one(p, p->row_axis[0]);
    int64_t row_tiles[][2] = {{row_length / width, width}, {1, row_length % width}};
    int64_t column_tiles[][2] = {{p->vectors / vectors, vectors}, {1, p->vectors % vectors}};
    int64_t repeats = p->rows / row_length / height;
    double cycles = 0;

    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            if (row_tiles[i][0] && column_tiles[j][0])
                cycles += (double)(row_tiles[i][0] * column_tiles[j][0]) *
                          tile_cycles(p, row_tiles[i][1], height, column_tiles[j][1]);
    return cycles * (double)repeats;
}

/* So few weights stay in registers from one tile to the next. Their tiles are short, and overlap in
 * the processor, so small ones do. */
static bool holds_all_weights(const Contraction *p)
{
    return p->packed && p->arithmetic == &plain_arithmetic && p->micro.lanes > 1 &&
           p->vectors * step_count(p) + ACCUMULATORS_BESIDE_HELD_WEIGHTS +
                   p->micro.spare_registers <=
               p->target->registers;
}

static bool tile_fits(const Contraction *p, int width, int height, int vectors)
{
    const MicroKernel *m = &p->micro;
    int rows = width * height;
    int64_t row_length = extent_or_one(p, p->row_axis[0]);

    if (width > row_length || rows > MAX_TILE_ROWS || vectors > p->vectors ||
        (width % m->rows_at_once && width != row_length))
        return false;
    if (p->options->least_code && (vectors > 1 || rows > m->rows_at_once))
        return false;
    if (p->writes_bits && vectors < p->vectors && vectors * m->lanes % 8 != 0)
        return false;
    /* A tile takes whole blocks of weights, or lies within one. */
    if (p->shared_vectors && vectors < p->vectors && vectors % p->shared_vectors &&
        p->shared_vectors % vectors)
        return false;
    if (height > 1 && ((width != row_length && !m->whole_window) || m->rows_at_once > 1 ||
                       extent_or_one(p, p->row_axis[1]) % height != 0))
        return false;
    /* The rows of a tile share their clipped window. */
    if (height > 1 && clipped_axis(p) == p->row_axis[1])
        return false;
    if (height > 1 && (p->value->shape.open[p->row_axis[1]] ||
                       (p->value->shape.open[p->row_axis[0]] && !m->whole_window)))
        return false;
    if (is_scalar_microcontroller(p->target))
        return vectors * m->lanes <= (m->whole_window ? 1 : MAX_TILE_VECTORS) &&
               (!p->options->prefer_small || rows * vectors * m->lanes <= 8);
    if ((p->options->prefer_small && rows * vectors > 8) ||
        ((m->whole_window || p->arithmetic->accumulate) && vectors > 1))
        return false;
    if (counts_instructions(p->target))
        return true;
    if (rows > 1 && rows * vectors > ACCUMULATORS_BESIDE_HELD_WEIGHTS && holds_all_weights(p))
        return false;
    if (m->held_steps)
        return round_up(rows, m->rows_at_once) * (vectors + m->held_steps) + m->spare_registers <=
               p->target->registers;
    /* With one row, each vector of w is used once and needs no register. */
    return round_up(rows, m->rows_at_once) * vectors +
               (rows > 1 || m->keeps_weights ? vectors : 0) + m->spare_registers <=
           p->target->registers;
}

static void choose_tile(Contraction *p)
{
    p->cycles = INFINITY;
    for (int vectors = 1; vectors <= MAX_TILE_VECTORS; vectors++) {
        for (int width = 1; width <= MAX_TILE_ROWS; width++) {
            for (int height = 1; height * width <= MAX_TILE_ROWS; height++) {
                double cycles = tile_fits(p, width, height, vectors)
                                    ? tiling_cycles(p, width, height, vectors)
                                    : INFINITY;

                if (cycles < p->cycles) {
                    p->cycles = cycles;
                    p->tile_rows[0] = width;
                    p->tile_rows[1] = height;
                    p->tile_vectors = vectors;
                }
            }
        }
    }
}

/* Parts of bytes would be read, merged and written again, and could not be shared among threads. */
void fit_tile_to_bits(Contraction *p)
{
    Contraction refitted = *p;

    if (p->algorithm->generate != generate_tiles || !p->packed || p->micro.lanes == 1 ||
        !joins_masks(p->target))
        return;
    refitted.writes_bits = true;
    choose_tile(&refitted);
    if (!isfinite(refitted.cycles))
        return;
    refitted.cycles = p->cycles;
    if (p->arithmetic->begin_columns)
        refitted.scratch_bytes = p->scratch_bytes / p->tile_vectors * refitted.tile_vectors;
    *p = refitted;
}

static double moving_cycles(const Plan *plan, const NestOperand *operand, const Format *format)
{
    if (is_const(operand->value) || format->inner < 0 ||
        format->inner == plan->of[operand->value->id].format.inner)
        return 0;
    return (double)shape_count(operand->value->shape) * CYCLES_PER_MOVED_ELEMENT;
}

void add_layout_cycles(const Plan *plan, Contraction *p)
{
    p->cycles +=
        moving_cycles(plan, &p->x, &p->x_format) + moving_cycles(plan, &p->w, &p->w_format);
    /* Only a row-major result is reshaped for nothing. Other readers mostly want the channels of
     * constant weights innermost. Large weights are slow unless they are packed and prefetched. */
    bool is_row_major = plan->of[p->value->id].is_row_major;
    if (!p->packed && is_const(p->x.value) &&
        (!is_row_major || tensor_bytes(p->x.value->tensor) > CACHED_BYTES))
        p->cycles *= 1.25;
    if (is_row_major && p->column_axis != last_long_axis(p->value->shape))
        p->cycles += (double)shape_count(p->value->shape) * CYCLES_PER_MOVED_ELEMENT;
}

static void estimate(const Plan *plan, Contraction *p)
{
    int64_t step_bytes = p->vectors * type_bytes(p->micro.weight_type);

    choose_tile(p);
    p->cycles += (double)step_bytes * CYCLES_PER_STREAMED_BYTE;
    p->cycles *= (double)(step_count(p) * p->batches);
    if (p->arithmetic->begin_rows)
        p->cycles += (double)(p->batches * p->rows * p->terms) * CYCLES_PER_SHARED_TERM /
                     vector_lanes(p->target, sizeof(int32_t));
    add_layout_cycles(plan, p);
}

static void set_formats(Contraction *p)
{
    p->x_format =
        (Format){.inner = p->micro.depth > 1 && !p->micro.has_panel ? p->depth_axis : NO_AXIS,
                 .encoding = p->micro.x_encoding};
    /* Many tiles read each row of x, which then had better take few cache lines. */
    if (favours_speed(p->options) && !p->x_walks_columns && p->rows > 1 &&
        p->channels >= MANY_CHANNELS && p->columns >= 2 * MANY_CHANNELS)
        p->x_format.inner = p->depth_axis;
    if (p->x_walks_columns)
        p->x_format.inner = p->x.access->axis[p->column_axis];
    p->w_format = (Format){.inner = p->w.access->axis[p->column_axis],
                           .encoding = plain_encoding(p->w.value->dtype)};
}

bool plan_tiles(Plan *plan, Contraction *p)
{
    MicroKernel *m = &p->micro;

    *m = (MicroKernel){.lanes = vector_lanes(p->target, sizeof(int32_t)),
                       .depth = 1,
                       .unroll = 1,
                       .rows_at_once = 1,
                       .instructions = 1,
                       .vector_cycles = 1,
                       .factor = 1};
    p->arithmetic = p->algorithm->arithmetic;
    if (!p->follows_lead)
        p->clipped_loop = NO_AXIS;
    if (!p->arithmetic->configure(p, m))
        return false;
    /* Without offsets in NEON's loads, each row takes arithmetic and a register more. */
    if (is_neon(p->target)) {
        m->row_cycles += 0.3;
        m->spare_registers = (int)max_i64(m->spare_registers, 4);
    }
    if (p->target->isa == ISA_HELIUM)
        adapt_to_helium(p, m);
    p->vectors = ceil_div(p->columns, m->lanes);
    if (p->packed && p->target->lead)
        p->shared_vectors = SHARED_VECTOR_BYTES / p->target->vector_bytes;
    p->operations = p->batches * ceil_div(p->rows, m->rows_at_once) * p->columns * step_count(p) *
                    m->instructions;
    plan_rare_zeros(p);
    set_formats(p);
    estimate(plan, p);
    p->operations = llround((double)p->operations * clip_windows(p));
    if (p->arithmetic->begin_columns)
        p->scratch_bytes =
            step_count(p) * m->depth * p->tile_vectors * type_bytes(m->accumulator_type);
    if (m->has_panel)
        p->scratch_bytes =
            step_count(p) * p->tile_rows[0] * p->tile_rows[1] * type_bytes(p->micro.panel_type);
    /* A dense layer's panel is twice as large as its input. */
    if (p->options->prefer_small && p->rows == 1 && p->scratch_bytes > MAX_SMALL_SCRATCH)
        return false;
    p->repacked = isfinite(p->cycles) && wants_repacking(plan, p);
    if (p->repacked)
        p->w_format.inner = NO_AXIS;
    return isfinite(p->cycles);
}
