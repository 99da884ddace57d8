/* A contraction as a matrix product on register tiles.
 *
 * Lanes run along one axis of the result, the columns. The operand that walks it is called w, and
 * is packed at compile time if it is constant. Elements of the other one, x, are broadcast; the
 * axes that only x walks are the rows. One step multiplies `depth` elements of x with a vector of
 * w, so floats, bytes and bits differ in their Arithmetic and in nothing else. */
#ifndef NNC_BACKEND_CPU_CONTRACTION_H
#define NNC_BACKEND_CPU_CONTRACTION_H

#include "analysis/codes.h"
#include "backend/cpu/plan.h"

enum { MAX_TILE_ROWS = 16, MAX_TILE_VECTORS = 12, MAX_UNROLL = 27, NO_AXIS = -1 };
/* So many weights stay in the first cache while all rows pass, and so much in the second. */
enum { NEAR_BYTES = 24 << 10, CACHED_BYTES = 256 << 10 };

/* With -Os, a kernel that has an alternative takes about this much scratch space at most. */
enum { MAX_SMALL_SCRATCH = 2048 };

typedef struct Algorithm Algorithm;
typedef struct Arithmetic Arithmetic;

typedef enum {
    NOT_NARROW,
    NARROW_FIELDS,
    NARROW_FLOAT16,
    NARROW_NORMAL_FLOAT16, /* enlarged, so that none is denormal */
    NARROW_BFLOAT16
} NarrowKind;

/* How weights are stored in fewer bits than their type has; see narrow.h. */
typedef struct {
    NarrowKind kind;
    const Codes *codes; /* that stand for float weights in fields; else NULL */
    int lanes;          /* of a record; more than a vector's if all levels of x86 share it */
    DType word;
    int bits;
    bool is_signed;
    int step, offset; /* a code is field * step + offset */
    bool
        is_interleaved; /* the fields of a word take its bytes in turn; else they go from its top */
    bool is_paired;     /* see ternary_pairs.c */
    bool has_scales, has_zero_points; /* in each record */
    int margin; /* unless 0, records are addressed by the byte, with so many more at each end */
    int gain_exponent; /* the kernel multiplies by the code times 2 to this power */
} NarrowFormat;

/* The innermost loop that an arithmetic makes of one contraction on one target. */
typedef struct {
    int lanes, depth;
    Type weight_type;      /* one vector of one step */
    Type accumulator_type; /* a vector has several if this has fewer lanes */
    Type panel_type;       /* what a panel holds of one step and row */
    Encoding x_encoding;
    Encoding w_encoding; /* only its planes and levels count */
    NarrowFormat narrow;

    /* Narrow partial sums are flushed into the accumulators every so many steps. 0 without them. */
    Type partial_type;
    int flush_interval;
    int unroll;         /* steps that are best taken together */
    int run_lanes;      /* if its weights are not in the order of columns: how many mix */
    int rows_at_once;   /* rows that one instruction serves */
    int held_steps;     /* unless 0, each row keeps so many of x in registers, and w passes */
    bool merges_planes; /* whether a step takes all planes of both operands, and not one of each */
    bool chainable;     /* whether a small tile gains from several accumulators for each result */
    bool narrowable;    /* whether the last vector may have fewer lanes */
    bool whole_window;  /* whether it takes all steps at once, on tiles one vector wide */
    bool has_panel;     /* whether the terms of x are copied into one run, across its loops */
    bool holds_rows;    /* whether x stays in registers while w passes, whatever the tile's shape */

    /* Estimates, which only rank the choices. */
    int spare_registers;
    bool keeps_weights;        /* in registers, even for one row */
    double cycles, row_cycles; /* of one step on one accumulator, and besides for each row */
    double vector_cycles;      /* and for each vector, on a microcontroller: all in instructions */
    double widening_cycles;    /* for each vector elsewhere */
    /* For reports: the instruction that the loop is built on, and how many such a step takes. */
    const char *instruction;
    int instructions;

    /* The true sum is (factor * sum + constant + per_weight * the column's weights) >> shift. */
    int64_t factor, constant, per_weight;
    int shift;
    bool has_excess; /* where `sum` is first less the excess that packing the weights finds */
    bool scaled;     /* or, for floats, the sum times the column's magnitude */
} MicroKernel;

struct Contraction {
    const Value *value;
    const LowerOptions *options;
    const Target *target;
    NestOperand x, w;
    int x_position; /* among the value's arguments */
    Levels x_levels, w_levels;
    bool packed;
    bool repacked;        /* w is not constant, and is packed at run time */
    int64_t first_weight; /* where the loops start among the elements of w */
    const Codes *codes;   /* of packed floats, if they have any; set for narrow algorithms */
    bool writes_bits;     /* its tiles must then cover whole bytes of columns */
    bool has_rare_zeros;  /* x is ternary, and may turn out to be binary; see zeros.c */
    bool w_is_signs;      /* packed floats that are plus or minus one magnitude in each column */

    int column_axis;      /* NO_AXIS where lanes run along a reduced loop */
    bool x_walks_columns; /* as in a depthwise convolution */
    int row_axis[2];      /* the innermost two, or NO_AXIS */
    /* The reduced loop that alone walks an axis of x, element by element; x's channels. */
    int depth_loop, depth_axis;
    /* A reduced loop over a window that leaves out its trips in the padding, or NO_AXIS. */
    int clipped_loop;
    bool follows_lead; /* that loop is then the lead level's, since it orders the packed weights */
    bool takes_taps_in_turn; /* that loop goes around several tiles, to keep its weights near */
    int64_t batches, rows, columns; /* each of all such axes */
    int64_t terms, channels;        /* of all reduced loops, and of the depth loop */

    const Algorithm *algorithm;
    const Arithmetic *arithmetic;
    MicroKernel micro;
    Format x_format, w_format;
    int64_t vectors; /* that hold the columns */
    int tile_rows[2], tile_vectors;
    int shared_vectors; /* of a block of packed weights, if all levels read those; else 0 */
    double cycles;      /* estimated, for a core with two load ports and two multiply-add units */
    int64_t operations; /* lanes of micro.instruction that do useful work */
    int64_t scratch_bytes; /* of the workspace, while its kernel runs */
};

/* The cheapest way to compute v. */
Contraction *plan_contraction(Plan *plan, const Value *v);

/* tile_plan.c: chooses the tile again, once the result turns out to be stored as planes. */
void fit_tile_to_bits(Contraction *p);

/* The vectors that packed weights have for the columns. */
int64_t packed_vectors(const Contraction *p);
/* The steps of one pass over the reduced loops. */
int64_t plane_steps(const Contraction *p);
/* In which the true sum is worked out, and its adjustments are stored. */
DType sum_dtype(const Contraction *p);
/* How often the steps pass over an operand in that encoding. */
int plane_passes(const MicroKernel *m, const Encoding *encoding);
/* 1 for NO_AXIS. */
int64_t extent_or_one(const Contraction *p, int loop);
Size size_or_one(const Contraction *p, int loop);
/* Whether w walks this axis of the result, though it is not the columns. */
bool is_batch_axis(const Contraction *p, int axis);

/* windows.c */
/* The loops that walk an axis of x: one of the result and one reduced, or NO_AXIS. False if there
 * are more. */
bool window_loops(const Value *v, const NestOperand *x, int axis, int *sliding, int *tap);
typedef struct {
    int64_t first, count;
} TapRange;
/* The taps along an axis of x that lie outside its padding, for the window at that position. */
TapRange taps_inside(const Contraction *p, int axis, int64_t position);
/* The axis of the result along which the clipped loop's window slides, or NO_AXIS. */
int clipped_axis(const Contraction *p);
/* Chooses the clipped loop of planned tiles. Returns the share of the steps that is left. */
double clip_windows(Contraction *p);

/* zeros.c: x as it is staged. Its padding may then need the adjustments to make up for it. */
NestOperand without_zero_padding(const Contraction *p);

/* The bits to which channels are rounded up in planes. */
int plane_unit(const Target *target);

const char *contraction_kind(const Value *v);
void describe_contraction(const Plan *plan, const Contraction *p, Program *program, Step *step);

#endif
