#include "backend/cpu/pack.h"

#include "backend/cpu/narrow.h"
#include "support/integer.h"

#include <math.h>
#include <string.h>

typedef struct {
    const Contraction *p;
    const LoopOrder *order;
    Packing *out;
    Walk taps; /* the loops of `order` but the last */
    int64_t column_stride, channels;
    int64_t *channel_offsets; /* with a panel, all terms count as channels */
    int32_t *block;           /* as in WeightBlock */
    int64_t classes;
    int64_t missing_fill; /* the padding's value, less the one that is stored */
} WeightPacker;

int64_t weight_stride(const Contraction *p, int loop)
{
    return loop == NO_AXIS ? 0 : access_stride(p->w.access, loop, p->w.value->shape);
}

static void add_loop(Walk *walk, const Contraction *p, int loop)
{
    walk->outer[walk->depth++] = (WalkLoop){extent_or_one(p, loop), {weight_stride(p, loop)}};
}

static Walk walk_batches(const Contraction *p)
{
    Walk walk = {.at = {p->first_weight}};

    for (int axis = 0; axis < p->value->shape.rank; axis++)
        if (is_batch_axis(p, axis))
            add_loop(&walk, p, axis);
    return walk;
}

Walk walk_terms(const Contraction *p)
{
    Walk walk = {0};

    for (int loop = p->value->shape.rank; loop < loop_count(p->value); loop++)
        add_loop(&walk, p, loop);
    return walk;
}

int term_in_group(int position)
{
    return position % 2 * 2 + position / 2;
}

int64_t *panel_offsets(const Contraction *p, const LoopOrder *order, const int64_t *strides)
{
    int64_t *offsets = NEW_ARRAY(int64_t, p->terms);
    int64_t grouped = p->target->dual_multiply ? p->terms - p->terms % TERM_GROUP : 0;
    Walk terms = {0};

    for (int i = 0; i < order->count; i++)
        terms.outer[terms.depth++] = (WalkLoop){extent_or_one(p, order->loop[i]), {strides[i]}};
    for (int64_t i = 0; i < p->terms; i++, walk_next(&terms))
        offsets[i < grouped ? i - i % TERM_GROUP + term_in_group((int)(i % TERM_GROUP)) : i] =
            terms.at[0];
    return offsets;
}

bool weights_are_signs(const Contraction *p)
{
    Walk columns = walk_batches(p), terms = walk_terms(p);

    add_loop(&columns, p, p->column_axis);
    do {
        const float *column = (const float *)p->w.value->tensor->data + columns.at[0];

        do {
            if (fabsf(column[terms.at[0]]) != fabsf(*column) || !isfinite(*column))
                return false;
        } while (walk_next(&terms));
    } while (walk_next(&columns));
    return true;
}

static void classify_windows(const Contraction *p, Border *b)
{
    int64_t positions = extent_or_one(p, b->sliding);
    TapRange last = {0};

    b->class_of = tensor_new(I32, SHAPE(positions));
    for (int64_t i = 0; i < positions; i++) {
        TapRange taps = taps_inside(p, b->axis, i);

        if (i == 0 || taps.first != last.first || taps.count != last.count)
            LIST_PUSH(b->classes, taps);
        last = taps;
        tensor_set(b->class_of, i, (Scalar){.i = b->classes.count - 1});
    }
}

static bool clipping_needs_adjustments(const Contraction *p)
{
    const MicroKernel *m = &p->micro;

    return p->value->dtype != F32 && (p->x.fill.i || m->constant || m->per_weight || m->has_excess);
}

static void find_borders(WeightPacker *k)
{
    const Contraction *p = k->p;

    for (int axis = 0; axis < p->x.value->shape.rank; axis++) {
        bool is_clipped = p->clipped_loop != NO_AXIS && operand_step(&p->x, p->clipped_loop, axis);

        if (!(is_clipped && clipping_needs_adjustments(p)) &&
            !(k->missing_fill && is_padded(&p->x, axis)))
            continue;

        Border *b = &k->out->border[k->out->border_count++];
        b->axis = axis;
        window_loops(p->value, &p->x, axis, &b->sliding, &b->tap);
        classify_windows(p, b);
        k->classes *= b->classes.count;
    }
}

typedef enum { TAP_INSIDE, TAP_IN_PADDING, TAP_CLIPPED } TapPlace;

/* Where the windows of a combination of classes have the current tap. */
static TapPlace place_of_tap(const WeightPacker *k, int64_t class)
{
    TapPlace place = TAP_INSIDE;

    for (int i = k->out->border_count - 1; i >= 0; i--) {
        const Border *b = &k->out->border[i];
        TapRange inside = b->classes.at[class % b->classes.count];
        int64_t counter = 0;

        for (int j = 0; j < k->taps.depth; j++)
            counter = k->order->loop[j] == b->tap ? k->taps.index[j] : counter;
        if (counter < inside.first || counter >= inside.first + inside.count) {
            if (b->tap != NO_AXIS && b->tap == k->p->clipped_loop)
                return TAP_CLIPPED;
            place = TAP_IN_PADDING;
        }
        class /= b->classes.count;
    }
    return place;
}

static void gather_block(const WeightPacker *k, int64_t first, int64_t channel, int lanes,
                         int channels, int32_t *block)
{
    const Codes *codes = k->p->micro.narrow.codes;
    const Tensor *w = codes ? &(Tensor){I8, .data = codes->codes} : k->p->w.value->tensor;
    int depth = k->p->micro.depth;

    if (lanes < k->p->micro.lanes || channels < depth)
        memset(block, 0, sizeof *block * (size_t)(k->p->micro.lanes * depth));
    for (int i = 0; i < channels; i++) {
        for (int lane = 0; lane < lanes; lane++) {
            int64_t at = first + lane * k->column_stride + k->channel_offsets[channel + i];
            int32_t *weight = &block[lane * depth + i];

            if (w->dtype == F32)
                memcpy(weight, (const float *)w->data + at, sizeof *weight);
            else
                *weight = w->dtype == I8 ? (int32_t)((const int8_t *)w->data)[at]
                                         : (int32_t)tensor_get_int(w, at);
        }
    }
}

/* `sums` and `excess` are those of each column's weights at one tap. Sums wrap here just as they do
 * at run time. */
static void adjust_for_tap(const WeightPacker *k, int64_t column, const int64_t *sums,
                           const int64_t *excess)
{
    const MicroKernel *m = &k->p->micro;
    int64_t class_size = tensor_count(k->out->adjustments) / k->classes;
    int64_t share = m->constant / k->p->terms * k->channels;
    int passes = plane_passes(m, &m->x_encoding);

    for (int64_t class = 0; class < k->classes; class ++) {
        uint32_t *entry = (uint32_t *)k->out->adjustments->data + class * class_size + column;
        TapPlace place = place_of_tap(k, class);
        int64_t factor =
            m->per_weight + (place == TAP_IN_PADDING) * k->missing_fill * (1 << m->shift);

        for (int lane = 0; lane < m->lanes; lane++)
            entry[lane] +=
                (uint32_t)(place == TAP_CLIPPED
                               ? k->p->x.fill.i * (1 << m->shift) * sums[lane] - share
                               : factor * sums[lane] - passes * m->factor * excess[lane]);
    }
}

/* Given one of its weights. */
static double column_scale(const Contraction *p, int64_t weight)
{
    const NarrowFormat *narrow = &p->micro.narrow;

    if (!narrow->codes)
        return fabs(tensor_get_double(p->w.value->tensor, weight));
    return stored_scale(narrow, weight);
}

static void pack_vector(WeightPacker *k, int64_t batch, int64_t origin, int64_t vector)
{
    const MicroKernel *m = &k->p->micro;
    Packing *out = k->out;
    int planes = plane_passes(m, &m->w_encoding);
    int lanes = (int)min_i64(m->lanes, k->p->columns - vector * m->lanes);
    int64_t vectors = packed_vectors(k->p);
    int64_t block_vectors = k->p->shared_vectors ? k->p->shared_vectors : k->p->tile_vectors;
    int64_t block_start = vector - vector % block_vectors;
    int64_t block_size = min_i64(block_vectors, vectors - block_start);
    int64_t slot = (batch * vectors + block_start) * out->steps + vector - block_start;
    int64_t bytes = type_bytes(m->weight_type);
    int64_t column = (batch * vectors + vector) * m->lanes;
    int32_t *block = k->block;

    origin += vector * m->lanes * k->column_stride;
    for (int lane = 0; m->scaled && lane < lanes; lane++)
        tensor_set_double(out->adjustments, column + lane,
                          column_scale(k->p, origin + lane * k->column_stride));
    do {
        int64_t sums[MAX_LANES] = {0}, excess[MAX_LANES] = {0}, first = origin + k->taps.at[0];
        bool summed = out->adjustments && !m->scaled;

        for (int64_t channel = 0; channel < k->channels; channel += m->depth, slot += block_size) {
            int channels = (int)min_i64(m->depth, k->channels - channel);

            gather_block(k, first, channel, lanes, channels, block);
            for (int plane = 0; plane < planes; plane++)
                k->p->arithmetic->pack(
                    m,
                    &(WeightBlock){block, channels, plane, vector, lanes,
                                   first + k->channel_offsets[channel], k->column_stride, excess},
                    (char *)out->weights->data +
                        (slot + plane * out->steps / planes * block_size) * bytes);
            for (int lane = 0; summed && lane < lanes; lane++)
                for (int i = 0; i < channels; i++)
                    sums[lane] += block[lane * m->depth + i];
        }
        if (summed)
            adjust_for_tap(k, column, sums, excess);
    } while (walk_next(&k->taps));
}

static void begin_adjustments(WeightPacker *k)
{
    const Contraction *p = k->p;
    const MicroKernel *m = &p->micro;

    if (p->x.padding && m->x_encoding.planes &&
        (!encoding_holds(&m->x_encoding, (double)p->x.fill.i) ||
         without_zero_padding(p).fill.i != p->x.fill.i))
        k->missing_fill = p->x.fill.i - m->x_encoding.levels.min;
    find_borders(k);
    if (!m->scaled && !m->per_weight && !m->has_excess && !k->out->border_count)
        return;

    int64_t count = k->classes * p->batches * packed_vectors(p) * m->lanes;
    k->out->adjustments = tensor_new(p->value->dtype, SHAPE(count));
    for (int64_t i = 0; i < count; i++)
        tensor_set_double(k->out->adjustments, i, (double)m->constant);
}

static void list_channels(WeightPacker *k)
{
    const Contraction *p = k->p;
    int last = k->order->count - 1;
    int64_t strides[MAX_RANK + 1] = {0};

    for (int i = 0; i <= last; i++)
        strides[i] = weight_stride(p, k->order->loop[i]);
    if (p->micro.has_panel) {
        k->channels = p->terms;
        k->channel_offsets = panel_offsets(p, k->order, strides);
        return;
    }
    for (int i = 0; i < last; i++)
        add_loop(&k->taps, p, k->order->loop[i]);
    k->channels = extent_or_one(p, k->order->loop[last]);
    k->channel_offsets = NEW_ARRAY(int64_t, k->channels);
    for (int64_t i = 0; i < k->channels; i++)
        k->channel_offsets[i] = i * strides[last];
}

Packing pack_weights(const Contraction *p, const LoopOrder *order)
{
    const MicroKernel *m = &p->micro;
    Packing out = {.steps = plane_passes(m, &m->w_encoding) * plane_steps(p)};
    WeightPacker k = {.p = p,
                      .order = order,
                      .out = &out,
                      .column_stride = weight_stride(p, p->column_axis),
                      .classes = 1};
    Walk batches = walk_batches(p);

    list_channels(&k);
    k.block = NEW_ARRAY(int32_t, m->lanes * m->depth);
    out.weights = tensor_new(m->weight_type.dtype, SHAPE(p->batches * packed_vectors(p) *
                                                             out.steps * m->weight_type.lanes +
                                                         2 * m->narrow.margin));
    begin_adjustments(&k);
    for (int64_t batch = 0; batch < p->batches; batch++, walk_next(&batches))
        for (int64_t vector = 0; vector < packed_vectors(p); vector++)
            pack_vector(&k, batch, batches.at[0], vector);
    if (out.adjustments) {
        Tensor *whole = out.adjustments;

        out.adjustments = tensor_cast(whole, sum_dtype(p));
        tensor_release(whole);
    }
    deallocate(k.channel_offsets);
    deallocate(k.block);
    return out;
}

void packing_free(Packing *packing)
{
    for (int i = 0; i < packing->border_count; i++) {
        tensor_release(packing->border[i].class_of);
        deallocate(packing->border[i].classes.at);
    }
}
