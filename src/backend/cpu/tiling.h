/* A contraction's kernel while its tiles are made. */
#ifndef NNC_BACKEND_CPU_TILING_H
#define NNC_BACKEND_CPU_TILING_H

#include "backend/cpu/adjustments.h"
#include "backend/cpu/algorithm.h"

typedef struct {
    Kernel *k;
    const Contraction *p;
    Storage x, w;
    Packing packing;
    Walk loops;
    Region *x_region, *w_region, *table;
    Adjustments adjustments;
    ColumnTable constants;
    Region *taps; /* of the clipped loop: a TapRange in int32, by the position of its window */
    Region *panel;
    Address block;
    Node *planes; /* as in a Tile */
    int64_t *term_offsets;

    /* The tile being made. */
    Index corner[MAX_RANK];
    int width, height, columns;
    Node *start[MAX_TILE_ROWS];
} Tiling;

/* Of the current tile's first column. */
Position row_position(const Tiling *g, Index across, Index down);
Position numbered_row(const Tiling *g, int row);
/* The number of a column among those of all batches, each filled up to whole vectors. */
Index packed_column(const Contraction *p, const Index *at);
/* Whether no two tiles write to one byte. */
bool has_own_bytes(const Tiling *g);

/* tile_epilogue.c: stores the kernel's root for the current tile, given its accumulators */
void tile_epilogue(const Tiling *g, const Tile *t);

#endif
