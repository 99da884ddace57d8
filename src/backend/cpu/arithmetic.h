/* The ways in which the micro-kernel of a register tile can multiply and accumulate. */
#ifndef NNC_BACKEND_CPU_ARITHMETIC_H
#define NNC_BACKEND_CPU_ARITHMETIC_H

#include "backend/cpu/contraction.h"
#include "backend/cpu/transfer.h"
#include "ir/walk.h"

/* How far a step is from a tile's first: in elements of x, and in steps of packed weights (else in
 * elements of w). */
typedef struct {
    Index x, w;
} StepOffsets;

/* A reduced loop whose count is known only at run time. Its extent is the bound. */
typedef struct {
    Node *first, *count; /* NULL is a first trip of 0 */
    WalkLoop loop;
} OpenLoop;

typedef struct {
    LoopBuilder *lb;
    const Contraction *p;
    int rows, vectors, columns;
    int sums;          /* the accumulators of a row */
    int chains;        /* of dependent additions: row r has the accumulators r, r + rows, ... */
    const Walk *loops; /* the reduced ones, with strides as in StepOffsets */
    OpenLoop open[MAX_RANK + 1]; /* more of them, which go around those */
    int open_count;
    StepOffsets origin; /* of all those loops */
    Buffer *x_buffer, *w_buffer, *table;
    Index x[MAX_TILE_ROWS], w;
    Node *planes; /* with rare zeros: how many of x's an open loop passes over */
    /* With a panel: where each term of a row lies in x, in the panel's order. */
    Buffer *panel;
    const int64_t *term_offsets;
    Address block; /* with begin_columns(): room for its weights as floats */
    Node **start;  /* by row: what its accumulators start as, if begin_rows() sets that */
    /* Later weights that this tile fetches into the cache: where they start, and how many elements
     * a step. */
    Index prefetch;
    int64_t prefetch_rate;
    Node *prefetch_pace; /* unless NULL, the true rate, of which that is the most */
    /* The accumulators and the partial sums: variables, which start at zero. */
    Node *acc[MAX_TILE_ROWS][MAX_TILE_VECTORS], *partial[MAX_TILE_ROWS][MAX_TILE_VECTORS];
} Tile;

/* One vector's weights for one step, at[lane * depth + i]: integers, or the bits of floats. */
typedef struct {
    const int32_t *at;
    int channels; /* the first so many of each lane's `depth` exist; the others are 0 */
    int plane;
    int64_t vector;               /* among all of the batch */
    int columns;                  /* the lanes that exist */
    int64_t first, column_stride; /* where they lie among the layer's weights */
    int64_t *excess; /* by lane: takes what a pass over these weights adds to the sum beside their
                        products */
} WeightBlock;

struct Arithmetic {
    /* False if it does not apply. */
    bool (*configure)(const Contraction *p, MicroKernel *m);
    void (*pack)(const MicroKernel *m, const WeightBlock *block, void *vector);
    /* Optional: work on x that all tiles of the same rows share. */
    void (*begin_rows)(Tile *t);
    /* Optional: fills the block, which all tiles of the same columns share. */
    void (*begin_columns)(Tile *t);
    /* Either this takes several steps, or a step is an outer product by the three that follow. */
    void (*multiply)(Tile *t, const StepOffsets *steps, int count);
    Node *(*widen)(const Tile *t, Node *w);   /* optional */
    Node *(*load_x)(const Tile *t, Index at); /* optional, in place of tile_x() */
    /* `acc` is a partial sum, if there are any. */
    void (*update)(const Tile *t, Node *acc, Node *x, Node *w);
    /* Optional: adds one vector's partial sums, for rows_at_once rows, to their accumulators. */
    void (*flush)(Tile *t, int row, int vector);
    /* Optional: fills the accumulators of a tile one vector wide, by passes of accumulate_steps().
     */
    void (*accumulate)(Tile *t);
    /* Optional: the last work on the accumulators. */
    void (*finish)(Tile *t);
    /* Optional: adds a call that makes what `multiply` reads in place of x, and gives a table. */
    Region *(*prepare)(Lowering *l, const Contraction *p, const Storage *x, Region **table);
    bool prepares_open_rows; /* whether that call follows open sizes, or has no need to */
};

extern const Arithmetic plain_arithmetic, window_arithmetic, sign_arithmetic, dot_arithmetic,
    narrow_arithmetic, pair_arithmetic, popcount_arithmetic, lookup_arithmetic, panel_arithmetic,
    scalar_arithmetic, unsigned_arithmetic, widened_arithmetic, widened_block_arithmetic,
    widened_window_arithmetic, field_dot_arithmetic, masked_dot_arithmetic, field_panel_arithmetic,
    across_field_arithmetic, group_dot_arithmetic, across_arithmetic, across_panel_arithmetic;
extern const Arithmetic neon_popcount_arithmetic, ternary_pair_arithmetic, matrix_arithmetic,
    lane_dot_arithmetic, long_multiply_arithmetic, depthwise_bits_arithmetic;

/* Whether x can be read `depth` channels at a time, against packed weights. */
bool has_depth(const Contraction *p, int depth);
/* Sets the planes of both operands, and how their mismatches give the sum. False if it cannot. */
bool configure_planes(const Contraction *p, MicroKernel *m);
/* The same, whichever way the bits of a word run. */
bool configure_plane_sums(const Contraction *p, MicroKernel *m);
/* Bit i is set where weight i of the lane is above the block's plane. */
uint32_t plane_bits(const MicroKernel *m, const WeightBlock *block, int lane);

/* The `pack` of those whose lanes each take a word of bits. */
void pack_plane_words(const MicroKernel *m, const WeightBlock *block, void *vector);

/* The least and the greatest element of x and its padding. */
Levels padded_levels(const Contraction *p);
/* The type, and the bias, in which such a dot product takes x. False if x does not fit. */
bool dot_encoding(const Contraction *p, DotProduct dot, Encoding *encoding);

/* tile_instructions.c, for microcontrollers */
/* Whether a tile keeps x in registers while w passes, or the reverse. */
bool tile_holds_rows(const Contraction *p, int rows, int vectors);
int tile_registers(const Contraction *p, int rows, int vectors);
double step_instructions(const Contraction *p, int rows, int vectors);
/* Those of a step and its share of the tile's own; infinite if the registers do not suffice. */
double tile_instructions(const Contraction *p, int width, int height, int vectors);

/* For the arithmetics in which each lane takes a word: what follows from the encoding of x. */
bool configure_words(const Contraction *p, MicroKernel *m, DType weights);
Node *word_in_all_lanes(const Tile *t, Index at);

/* For NEON: a vector for each of `count` neighbouring halfwords of x, with it in all lanes. */
void halfwords_in_all_lanes(const Tile *t, Index byte, int count, Node **x);
/* Packs four bytes a lane: the first two of every lane, and then the last two. */
void pack_byte_pairs(const MicroKernel *m, const WeightBlock *block, void *vector);

/* zeros.c */
void plan_rare_zeros(Contraction *p);
/* Adds a call that gives 1 if the two planes of x are equal, and else 2. */
Region *count_distinct_planes(Lowering *l, const Storage *x);

/* Packs weights as the numbers that they are. */
void pack_elements(const MicroKernel *m, const WeightBlock *block, void *vector);

/* The `multiply` of depthwise layers. */
void multiply_window(Tile *t, const StepOffsets *steps, int count);

/* The lanes of a tile's vector: fewer in the last one, where that is cheaper. */
int tile_lanes(const Tile *t, int vector);
/* For loops that take all 16 registers, and spill in the order that LLVM would choose. */
void fence_on_x86(const Tile *t, Node *const *variables, int count);
Node *tile_x(const Tile *t, Index at, int vector);
Node *tile_weights(const Tile *t, const StepOffsets *step, int vector);
/* Two whole vectors of packed weights, in one load. */
Node *tile_weight_pair(const Tile *t, const StepOffsets *step, int first);

#endif
