/* Each engine walks its blocked loops. A level of storage holds one tile of each stream, and moves
 * data only when the loops ask for another tile, so the counts follow from the walk alone. */
#ifndef NNC_RUNTIME_TETRIS_H
#include "runtime/tetris.h"
#endif

#include <string.h>

/* to[i] = to[i] OPERATION from[i * stride], where SIM_MULTIPLY_ADD first multiplies by `weight`. */
typedef void SimArithmetic(SimOperation operation, void *to, const void *from, int64_t stride,
                           const void *weight, int64_t count);

/* Sums are made in `Sum`, which is unsigned for integers so that they wrap. A NaN is passed on. */
#define SIM_ARITHMETIC(name, Word, Sum, IS_NAN)                                                    \
    static void name(SimOperation operation, void *to, const void *from, int64_t stride,           \
                     const void *weight, int64_t count)                                            \
    {                                                                                              \
        Word *out = to;                                                                            \
                                                                                                   \
        for (int64_t i = 0; i < count; i++) {                                                      \
            Word x = ((const Word *)from)[i * stride];                                             \
                                                                                                   \
            if (operation == SIM_MULTIPLY_ADD)                                                     \
                out[i] = (Word)((Sum)out[i] + (Sum)x * *(const Sum *)weight);                      \
            else if (operation == SIM_ADD)                                                         \
                out[i] = (Word)((Sum)out[i] + (Sum)x);                                             \
            else if (operation == SIM_COPY || (IS_NAN) ||                                          \
                     (operation == SIM_MIN ? x < out[i] : x > out[i]))                             \
                out[i] = x;                                                                        \
        }                                                                                          \
    }

SIM_ARITHMETIC(sim_float, float, float, x != x)
SIM_ARITHMETIC(sim_double, double, double, x != x)
SIM_ARITHMETIC(sim_int32, int32_t, uint32_t, false)
SIM_ARITHMETIC(sim_int64, int64_t, uint64_t, false)

static const struct SimWord {
    int64_t bytes;
    SimArithmetic *apply;
} sim_words[] = {
    [SIM_FLOAT] = {4, sim_float},
    [SIM_DOUBLE] = {8, sim_double},
    [SIM_INT32] = {4, sim_int32},
    [SIM_INT64] = {8, sim_int64},
};

/* The units of one stream that a level holds. Each lies packed at the start of its own slot. */
typedef struct {
    int64_t first[2], count[2]; /* steps of the stream's own loops */
    bool held;
    bool has_earlier_sums; /* other inputs' sums for these ofmaps are already in memory */
    char *slots;
} SimTile;

typedef struct {
    const SimLayer *layer;
    const SimTensors *tensors; /* NULL when only counting */
    SimCounts *counts;
    struct SimWord word;
    int vault;
    SimShare share;
    SimRange groups; /* those in the array now */
    SimTile tile[SIM_LEVELS][SIM_STREAMS];
} SimEngine;

/* A unit, as a box in a tensor of four axes. */
typedef struct {
    SimRange range[4];
    int64_t size[4];
    int64_t image;
} SimBox;

static SimRange sim_step(SimRange whole, int64_t step, int64_t width)
{
    int64_t first = whole.first + step * width;

    return sim_overlap(whole, (SimRange){first, first + width});
}

static SimBox sim_box(const SimEngine *e, int stream, const int64_t *at)
{
    const SimShape *shape = &e->layer->shape;
    const SimUnit *unit = &e->layer->unit;
    const SimAxis *y = &shape->axis[SIM_ROWS], *x = &shape->axis[SIM_COLUMNS];
    SimRange inputs = sim_step((SimRange){0, shape->inputs}, at[SIM_INPUT_LOOP], unit->inputs);
    SimRange outputs = sim_step(e->share.outputs, at[SIM_OUTPUT_LOOP], unit->outputs);
    SimRange band = e->share.axis[SIM_ROWS], columns = e->share.axis[SIM_COLUMNS];
    SimRange fold = sim_part(at[SIM_BATCH_LOOP] % unit->folds, unit->folds, sim_length(band));
    SimRange rows = {band.first + fold.first, band.first + fold.end};
    int64_t image = at[SIM_BATCH_LOOP] / unit->folds, taps = y->filter * x->filter;

    if (stream == SIM_FILTERS)
        return (SimBox){{e->groups, outputs, inputs, {0, taps}},
                        {shape->groups, shape->outputs, shape->inputs, taps},
                        0};
    if (stream == SIM_IFMAPS)
        return (SimBox){{e->groups, inputs, sim_window(y, rows), sim_window(x, columns)},
                        {shape->groups, shape->inputs, y->input, x->input},
                        image};
    return (SimBox){{e->groups, outputs, rows, columns},
                    {shape->groups, shape->outputs, y->output, x->output},
                    image};
}

/* The words under one position of the axes before `from`. */
static int64_t sim_span(const SimBox *box, int from)
{
    int64_t words = 1;

    for (int a = from; a < 4; a++)
        words *= sim_length(box->range[a]);
    return words;
}

/* Where the box's `row`th run of last-axis words has its index 0 in the tensor; -1 in padding. */
static int64_t sim_row_start(const SimBox *box, int64_t row)
{
    int64_t index[3], start = box->image;

    for (int a = 2; a >= 0; a--) {
        index[a] = box->range[a].first + row % sim_length(box->range[a]);
        row /= sim_length(box->range[a]);
    }
    for (int a = 0; a < 3; a++) {
        if (index[a] < 0 || index[a] >= box->size[a])
            return -1;
        start = start * box->size[a] + index[a];
    }
    return start * box->size[3];
}

/* Padding is stored with the data, so it costs an access too. */
static void sim_read(SimEngine *e, const SimBox *box, const char *tensor, char *slot)
{
    int64_t words = sim_span(box, 0), width = sim_span(box, 3), bytes = e->word.bytes;
    SimRange real = sim_overlap(box->range[3], (SimRange){0, box->size[3]});

    e->counts->dram += words;
    for (int64_t row = 0; e->tensors && row * width < words; row++) {
        int64_t start = sim_row_start(box, row), copied = start < 0 ? 0 : sim_length(real);
        char *to = slot + row * width * bytes;

        if (copied < width)
            e->word.apply(SIM_COPY, to, e->tensors->padding, 0, NULL, width);
        if (copied)
            memcpy(to + (real.first - box->range[3].first) * bytes,
                   tensor + (start + real.first) * bytes, (size_t)(copied * bytes));
    }
}

static void sim_write(SimEngine *e, const SimBox *box, SimOperation operation, const char *slot)
{
    int64_t words = sim_span(box, 0), width = sim_span(box, 3), bytes = e->word.bytes;

    e->counts->dram += words;
    for (int64_t row = 0; e->tensors && row * width < words; row++) {
        int64_t at = sim_row_start(box, row) + box->range[3].first;

        e->word.apply(operation, (char *)e->tensors->ofmaps + at * bytes,
                      slot + row * width * bytes, 1, NULL, width);
    }
}

/* Filters and ofmaps are in the engine's own vault; only ifmaps cross the mesh. */
static void sim_read_ifmaps(SimEngine *e, const SimBox *box, char *slot)
{
    const SimLayer *layer = e->layer;
    const SimShape *shape = &layer->shape;

    for (int64_t addend = 0; addend < shape->addends; addend++) {
        for (int64_t group = e->groups.first; group < e->groups.end; group++) {
            int64_t base = (addend * shape->groups + group) * shape->inputs;
            SimRange channels = {base + box->range[1].first, base + box->range[1].end};
            SimHome wanted = {e->vault, channels, {box->range[2], box->range[3]}};

            e->counts->hops +=
                sim_hops(layer->homes, layer->home_count, layer->machine.mesh, wanted);
        }
        if (e->tensors)
            sim_read(e, box, addend ? e->tensors->second : e->tensors->ifmaps,
                     slot + addend * sim_span(box, 0) * e->word.bytes);
        else
            sim_read(e, box, NULL, NULL);
    }
}

static char *sim_slot(const SimEngine *e, int level, int stream, const int64_t *at)
{
    const SimTile *tile = &e->tile[level][stream];
    int64_t slot = 0;

    for (int which = 0; which < 2; which++)
        slot = slot * tile->count[which] + at[sim_own_loop(stream, which)] - tile->first[which];
    return e->tensors ? tile->slots + slot * e->layer->unit.words[stream] * e->word.bytes : NULL;
}

/* Moves one unit between a level and the storage above it: the buffer, or else memory. */
static void sim_move_unit(SimEngine *e, int level, int stream, const int64_t *at, bool inward)
{
    const SimTensors *tensors = e->tensors;
    size_t bytes = (size_t)(e->layer->unit.words[stream] * e->word.bytes);
    bool earlier = e->tile[level][stream].has_earlier_sums, adds = e->layer->machine.accumulates;
    char *slot = sim_slot(e, level, stream, at);

    if (level == SIM_REGISTERS && e->layer->blocking.buffered[stream]) {
        char *above = sim_slot(e, SIM_BUFFER, stream, at);

        if (tensors)
            memcpy(inward ? slot : above, inward ? above : slot, bytes);
        return;
    }

    SimBox box = sim_box(e, stream, at);

    if (!inward)
        sim_write(e, &box, earlier && adds ? SIM_ADD : SIM_COPY, slot);
    else if (stream == SIM_FILTERS)
        sim_read(e, &box, tensors ? tensors->second : NULL, slot);
    else if (stream == SIM_IFMAPS)
        sim_read_ifmaps(e, &box, slot);
    else if (earlier && !adds)
        sim_read(e, &box, tensors ? tensors->ofmaps : NULL, slot);
    else if (tensors)
        memset(slot, 0, bytes);
}

static void sim_move_tile(SimEngine *e, int level, int stream, bool inward)
{
    const SimTile *tile = &e->tile[level][stream];
    int64_t at[SIM_LOOPS] = {0};

    for (int64_t unit = 0; unit < tile->count[0] * tile->count[1]; unit++) {
        at[sim_own_loop(stream, 0)] = tile->first[0] + unit / tile->count[1];
        at[sim_own_loop(stream, 1)] = tile->first[1] + unit % tile->count[1];
        sim_move_unit(e, level, stream, at, inward);
    }
}

/* Empties a level's tile, and first the one below it, which may hold newer sums. */
static void sim_release(SimEngine *e, int level, int stream)
{
    for (int below = SIM_REGISTERS; below >= level; below--) {
        if (e->tile[below][stream].held && stream == SIM_OFMAPS)
            sim_move_tile(e, below, stream, false);
        e->tile[below][stream].held = false;
    }
}

/* Makes a level hold the tile that starts at `at`. */
static void sim_hold(SimEngine *e, int level, int stream, const int64_t *at)
{
    SimTile *tile = &e->tile[level][stream];
    int64_t a = at[sim_own_loop(stream, 0)], b = at[sim_own_loop(stream, 1)];

    if (tile->held && tile->first[0] == a && tile->first[1] == b)
        return;
    sim_release(e, level, stream);
    tile->first[0] = a;
    tile->first[1] = b;
    tile->held = true;
    tile->has_earlier_sums = at[SIM_INPUT_LOOP] > 0;
    sim_move_tile(e, level, stream, true);
}

/* Slides one filter, or none, over one band of an input channel. As in the row-stationary array,
 * each filter row meets each output row. */
static void sim_slide(const SimEngine *e, const SimBox *in, const SimBox *out, const char *ifmap,
                      const char *filter, char *ofmap, bool starts)
{
    const SimShape *shape = &e->layer->shape;
    const SimAxis *y = &shape->axis[SIM_ROWS], *x = &shape->axis[SIM_COLUMNS];
    int64_t bytes = e->word.bytes, width = sim_span(out, 3), pitch = sim_span(in, 3);

    for (int64_t row = 0; row < sim_length(out->range[2]); row++) {
        for (int64_t r = 0; r < y->filter; r++) {
            for (int64_t s = 0; s < x->filter; s++) {
                int64_t from = (row * y->stride + r * y->dilation) * pitch + s * x->dilation;

                e->word.apply(starts && !r && !s ? SIM_COPY : shape->operation,
                              ofmap + row * width * bytes, ifmap + from * bytes, x->stride,
                              filter ? filter + (r * x->filter + s) * bytes : NULL, width);
            }
        }
    }
}

/* One step of all three loops, on what the registers hold. */
static void sim_compute(const SimEngine *e, const int64_t *at)
{
    const SimShape *shape = &e->layer->shape;
    SimBox in = sim_box(e, SIM_IFMAPS, at), out = sim_box(e, SIM_OFMAPS, at);
    const char *ifmaps = sim_slot(e, SIM_REGISTERS, SIM_IFMAPS, at);
    const char *filter = NULL;
    char *ofmap = sim_slot(e, SIM_REGISTERS, SIM_OFMAPS, at);
    int64_t bytes = e->word.bytes, groups = sim_length(e->groups), inputs = sim_length(in.range[1]);
    int64_t taps = shape->axis[SIM_ROWS].filter * shape->axis[SIM_COLUMNS].filter;

    if (shape->operation == SIM_MULTIPLY_ADD)
        filter = sim_slot(e, SIM_REGISTERS, SIM_FILTERS, at);
    for (int64_t group = 0; sim_span(&out, 0) && group < groups; group++) {
        for (int64_t output = 0; output < sim_length(out.range[1]); output++) {
            for (int64_t term = 0; term < shape->addends * inputs; term++) {
                int64_t channel = (term / inputs * groups + group) * inputs + term % inputs;

                sim_slide(e, &in, &out, ifmaps + channel * sim_span(&in, 2) * bytes, filter, ofmap,
                          !filter && !term);
                if (filter)
                    filter += taps * bytes;
            }
            ofmap += sim_span(&out, 2) * bytes;
        }
    }
}

/* The steps of a loop that one trip at a level covers. */
static int64_t sim_steps_below(const SimBlocking *blocking, int level, int loop)
{
    int64_t steps = 1;

    while (++level < SIM_LEVELS)
        steps *= blocking->factor[level][loop];
    return steps;
}

static bool sim_is_kept(const SimLayer *layer, int level, int stream)
{
    return layer->unit.words[stream] &&
           (level == SIM_REGISTERS || (level == SIM_BUFFER && layer->blocking.buffered[stream]));
}

/* Runs a level's three loops over the tiles that start at `start`. */
static void sim_walk(SimEngine *e, int level, const int64_t *start)
{
    static const int any_order[] = {SIM_BATCH_LOOP, SIM_OUTPUT_LOOP, SIM_INPUT_LOOP};
    const SimBlocking *blocking = &e->layer->blocking;
    const int64_t *factor = blocking->factor[level];
    const int *order = level == SIM_REGISTERS ? any_order : blocking->order[level];

    for (int stream = 0; stream < SIM_STREAMS; stream++)
        if (sim_is_kept(e->layer, level, stream))
            sim_hold(e, level, stream, start);
    if (level == SIM_REGISTERS && !e->tensors)
        return;
    for (int64_t trip = 0; trip < factor[0] * factor[1] * factor[2]; trip++) {
        int64_t at[SIM_LOOPS], rest = trip;

        for (int depth = SIM_LOOPS - 1; depth >= 0; depth--) {
            int loop = order[depth];

            at[loop] = start[loop] + rest % factor[loop] * sim_steps_below(blocking, level, loop);
            rest /= factor[loop];
        }
        if (level == SIM_REGISTERS)
            sim_compute(e, at);
        else
            sim_walk(e, level + 1, at);
    }
}

/* Gives each tile its slots. False if they exceed what the machine has. */
static bool sim_place_tiles(SimEngine *e, char *scratch)
{
    const SimLayer *layer = e->layer;
    int64_t used[SIM_LEVELS] = {0};

    for (int level = SIM_BUFFER; level < SIM_LEVELS; level++) {
        const int64_t *size = level == SIM_BUFFER ? layer->unit.words : layer->unit.register_words;

        for (int stream = 0; stream < SIM_STREAMS; stream++) {
            SimTile *tile = &e->tile[level][stream];

            if (!sim_is_kept(layer, level, stream))
                continue;
            for (int which = 0; which < 2; which++)
                tile->count[which] =
                    sim_steps_below(&layer->blocking, level - 1, sim_own_loop(stream, which));

            int64_t units = tile->count[0] * tile->count[1];

            used[level] += units * size[stream];
            tile->slots = scratch;
            if (scratch)
                scratch += units * layer->unit.words[stream] * e->word.bytes;
        }
    }
    return used[SIM_BUFFER] <= layer->machine.buffer_words &&
           used[SIM_REGISTERS] <= layer->machine.register_words;
}

/* Groups share no data, so they pass through the array one set after another. */
static void sim_engine(SimEngine *e)
{
    static const int64_t start[SIM_LOOPS] = {0};
    const SimShare *share = &e->share;

    for (int64_t set = 0; set * e->layer->unit.groups < sim_length(share->groups); set++) {
        e->groups = sim_step(share->groups, set, e->layer->unit.groups);
        sim_walk(e, SIM_MEMORY, start);
        for (int stream = 0; stream < SIM_STREAMS; stream++)
            sim_release(e, SIM_BUFFER, stream);
    }
}

SIM_LINKAGE int sim_layer(const SimLayer *layer, const SimTensors *tensors, void *scratch,
                          SimCounts *counts)
{
    SimEngine e = {
        .layer = layer, .tensors = tensors, .counts = counts, .word = sim_words[layer->type]};

    *counts = (SimCounts){0, 0};
    if (!sim_place_tiles(&e, scratch))
        return 1;
    for (e.vault = 0; e.vault < layer->machine.mesh * layer->machine.mesh; e.vault++) {
        e.share = layer->shares[e.vault];
        if (!sim_is_idle(&e.share))
            sim_engine(&e);
    }
    return 0;
}
