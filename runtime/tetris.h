/* A simulator of the TETRIS accelerator: a mesh of engines, each with an array of processing
 * elements, a buffer and a vault of memory. It is C99, allocates nothing and has no state of its
 * own. The compiler's cost model describes layers with these same types. */
#ifndef NNC_RUNTIME_TETRIS_H
#define NNC_RUNTIME_TETRIS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Generated code makes the functions static. */
#ifndef SIM_LINKAGE
#define SIM_LINKAGE
#endif

enum { SIM_FILTERS, SIM_IFMAPS, SIM_OFMAPS, SIM_STREAMS };
enum { SIM_INPUT_LOOP, SIM_OUTPUT_LOOP, SIM_BATCH_LOOP, SIM_LOOPS };
enum { SIM_MEMORY, SIM_BUFFER, SIM_REGISTERS, SIM_LEVELS };
enum { SIM_ROWS, SIM_COLUMNS, SIM_AXES };

typedef enum { SIM_MULTIPLY_ADD, SIM_ADD, SIM_MIN, SIM_MAX, SIM_COPY } SimOperation;
typedef enum { SIM_FLOAT, SIM_DOUBLE, SIM_INT32, SIM_INT64 } SimType;

typedef struct {
    int64_t first, end;
} SimRange;

/* A window that slides along rows or columns. */
typedef struct {
    int64_t input, output; /* sizes; the input's is before padding */
    int64_t filter, stride, dilation, before;
} SimAxis;

/* Ifmaps are [images, addends * groups * inputs, rows, columns], filters [groups, outputs, inputs,
 * rows, columns] and ofmaps [images, groups * outputs, rows, columns]. Only SIM_MULTIPLY_ADD has
 * filters; in the other layers each channel is a group. */
typedef struct {
    SimOperation operation;
    int64_t images, addends, groups, inputs, outputs;
    SimAxis axis[SIM_AXES];
} SimShape;

/* What the array works on at once: one step of each loop. The batch loop visits each image's
 * `folds` bands of rows in turn. */
typedef struct {
    int64_t groups, inputs, outputs, folds;
    int64_t words[SIM_STREAMS];
    int64_t register_words[SIM_STREAMS]; /* in each processing element */
} SimUnit;

typedef struct {
    int64_t factor[SIM_LEVELS][SIM_LOOPS];
    int order[SIM_REGISTERS][SIM_LOOPS]; /* outermost first */
    bool buffered[SIM_STREAMS];          /* the others bypass the buffer */
} SimBlocking;

/* The outputs that one engine computes. */
typedef struct {
    SimRange groups, outputs, axis[SIM_AXES];
} SimShare;

/* A piece of each image of the ifmaps, and the vault that stores it. */
typedef struct {
    int vault;
    SimRange channels, axis[SIM_AXES];
} SimHome;

typedef struct {
    int mesh; /* engines on a side */
    int64_t buffer_words, register_words;
    bool accumulates; /* the memory adds partial sums itself */
} SimMachine;

typedef struct {
    SimMachine machine;
    SimType type;
    SimShape shape;
    SimUnit unit;
    SimBlocking blocking;
    const SimShare *shares; /* one for each engine */
    const SimHome *homes;
    int home_count;
} SimLayer;

/* All row-major. `second` is the filters, or the second addend. */
typedef struct {
    const void *ifmaps, *second, *padding;
    void *ofmaps;
} SimTensors;

/* In words, over all engines. */
typedef struct {
    int64_t dram, hops;
} SimCounts;

static inline int64_t sim_length(SimRange range)
{
    return range.end > range.first ? range.end - range.first : 0;
}

static inline SimRange sim_overlap(SimRange a, SimRange b)
{
    return (SimRange){a.first > b.first ? a.first : b.first, a.end < b.end ? a.end : b.end};
}

/* One of `parts` nearly equal pieces of [0, length). */
static inline SimRange sim_part(int64_t part, int64_t parts, int64_t length)
{
    return (SimRange){part * length / parts, (part + 1) * length / parts};
}

static inline bool sim_is_idle(const SimShare *share)
{
    return !sim_length(share->groups) || !sim_length(share->outputs) ||
           !sim_length(share->axis[SIM_ROWS]) || !sim_length(share->axis[SIM_COLUMNS]);
}

/* The inputs under the windows of some outputs. Padding lies outside [0, axis->input). */
static inline SimRange sim_window(const SimAxis *axis, SimRange outputs)
{
    int64_t first = outputs.first * axis->stride - axis->before;
    int64_t last = (sim_length(outputs) - 1) * axis->stride + (axis->filter - 1) * axis->dilation;

    return (SimRange){first, sim_length(outputs) ? first + last + 1 : first};
}

/* The loop along which a stream stays the same. Its own loops are the two that follow, in turn. */
static inline int sim_foreign_loop(int stream)
{
    return SIM_BATCH_LOOP - stream;
}

static inline int sim_own_loop(int stream, int which)
{
    return (sim_foreign_loop(stream) + 1 + which) % SIM_LOOPS;
}

/* The units of a stream that are held at a level, SIM_BUFFER or SIM_REGISTERS. */
static inline int64_t sim_units_held(const SimBlocking *blocking, int stream, int level)
{
    int64_t units = 1;

    for (; level < SIM_LEVELS; level++)
        for (int which = 0; which < 2; which++)
            units *= blocking->factor[level][sim_own_loop(stream, which)];
    return units;
}

/* The words that an engine fetches from each home, times the links that they cross. */
static inline int64_t sim_hops(const SimHome *homes, int home_count, int mesh, SimHome wanted)
{
    int64_t hops = 0;

    for (const SimHome *home = homes; home < homes + home_count; home++) {
        int down = home->vault / mesh - wanted.vault / mesh;
        int across = home->vault % mesh - wanted.vault % mesh;
        int64_t words = sim_length(sim_overlap(home->channels, wanted.channels));

        for (int a = 0; a < SIM_AXES; a++)
            words *= sim_length(sim_overlap(home->axis[a], wanted.axis[a]));
        hops += words * ((down < 0 ? -down : down) + (across < 0 ? -across : across));
    }
    return hops;
}

/* The bytes of scratch memory that sim_layer() needs. */
static inline int64_t sim_scratch_bytes(const SimLayer *layer)
{
    int64_t words = 0;

    for (int stream = 0; stream < SIM_STREAMS; stream++) {
        int64_t units = sim_units_held(&layer->blocking, stream, SIM_REGISTERS);

        if (layer->blocking.buffered[stream])
            units += sim_units_held(&layer->blocking, stream, SIM_BUFFER);
        words += units * layer->unit.words[stream];
    }
    return words * (layer->type == SIM_FLOAT || layer->type == SIM_INT32 ? 4 : 8);
}

/* Runs a layer and sets `counts`. Without tensors and scratch memory it only counts. The result is
 * nonzero if the blocking would overfill a buffer or a register file. */
SIM_LINKAGE int sim_layer(const SimLayer *layer, const SimTensors *tensors, void *scratch,
                          SimCounts *counts);

#endif
