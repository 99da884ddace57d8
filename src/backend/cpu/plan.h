/* What is decided about a graph before any code is made: which values are stored, and how. */
#ifndef NNC_BACKEND_CPU_PLAN_H
#define NNC_BACKEND_CPU_PLAN_H

#include "backend/cpu/lower.h"
#include "backend/cpu/storage.h"
#include "ir/build.h"

typedef struct Contraction Contraction;
typedef struct Chain Chain;
typedef struct TiedTable TiedTable;

/* How a kernel reads a stored value. */
typedef enum {
    USE_IN_PLACE = 1, /* each element, for the same element of its result */
    USE_BY_ANCHOR = 2,
    USE_ELSEWHERE = 4
} ReadUse;

typedef struct {
    const Value *value; /* the owner of the memory */
    unsigned uses;
} Read;

/* A function of libm is a polynomial of about this many operations. */
enum { POLYNOMIAL_OPERATIONS = 20 };

typedef struct {
    /* From fusion. A stored value has a kernel, which recomputes the unstored values it reads. */
    bool needed, stored;
    Value *anchor;   /* the contraction or reduction whose epilogue gives this stored value */
    int widest;      /* the bytes of the widest element in its kernel */
    int operations;  /* roughly, of its kernel for each element */
    bool moves;      /* whether its kernel has a view or a reshape */
    bool may_fail;   /* or a gather, whose indices are checked */
    int last_reader; /* the id of the last value whose kernel reads it */

    /* From layout. For an unstored value, only format.inner counts: the cheap axis to walk. */
    Format format;
    int natural_inner;         /* the axis along which it is cheapest to compute, or -1 */
    bool settled;              /* only the halo may still change */
    bool bare;                 /* and not even that */
    int output;                /* the graph's output that holds it, or -1 */
    bool is_row_major;         /* of an anchor: its kernel's result is reshaped, or an output */
    bool is_alias;             /* a reshape that is its argument's memory, and has no kernel */
    Contraction *contraction;  /* of a contraction: how it is computed */
    TiedTable *tied;           /* of a constant that a layer has packed; see tables.h */
    const Value *joins;        /* the concatenation in whose memory it lies; see joins.c */
    int place;                 /* among the arguments of that */
    bool is_joined;            /* of a concatenation: some argument lies in its memory */
    const Value *last_of_rows; /* the end of the run whose kernel it shares; see rows.c */

    /* From liveness, for a value that has a kernel. */
    const Read *reads;
    int read_count;
    int last_use;            /* as last_reader, with its aliases; INT_MAX for an output */
    int64_t bytes;           /* in the workspace */
    int64_t staged_bytes;    /* of the copies and the scratch space of its kernel */
    const Value *overwrites; /* a value that dies in its kernel, and whose memory it takes */

    const Chain *chain; /* the one that starts here, or NULL */
    Storage *home;      /* once anything has asked for it */
    Storage *storage;   /* once its kernel exists */
} ValuePlan;

typedef struct {
    const Graph *graph;
    const LowerOptions *options;
    Levels *levels;
    bool *shows_rounding; /* see analysis/rounding.h */
    ValuePlan *of;        /* by value id */
    const Storage *ports; /* of a band: where its inputs lie, and then its output; else NULL */
    Arena arena;
} Plan;

/* An argument of a contraction or a reduction. Plain padding is not a value of its own there, but
 * a halo around the stored value. */
typedef struct {
    Value *value;
    const Access *access;
    const Padding *padding; /* or NULL */
    Scalar fill;
} NestOperand;

NestOperand operand_of(const Value *nest, int position);
bool is_padded(const NestOperand *operand, int axis);
/* How far the loop moves along `axis` of the operand. */
int64_t operand_step(const NestOperand *operand, int loop, int axis);

/* A copy in which large attention is a scan over blocks of its scores. */
Graph *split_attention(const Graph *graph);
/* A copy whose quantized weights have only such scales and zero points as narrow kernels take. */
Graph *factor_weights(const Graph *graph);
/* A copy whose contractions and reductions read through views and reshapes where they can. */
Graph *absorb_views(const Graph *graph, const LowerOptions *options);
/* v, or if it is a binary layer whose groups do not fill whole words, an equal one that packs. */
Value *separate_groups(Builder *b, LevelsAnalysis *levels, const Target *target, Value *v);
/* v, or if it is a pool of large windows, the last of a pool for each axis. */
Value *separate_pool(Builder *b, Value *v);

/* v, or if it is a transposed convolution with taps of zeros, products that leave those out. */
Value *separate_phases(Builder *b, Value *v);

/* widening.c */
/* The narrower integer from which v is a cast and a little arithmetic with constants, or NULL. It
 * takes less room than v, so it is the one to store. */
Value *narrow_source(const Value *v);
/* v, or if it pads such a value, an equal one that pads the source instead. */
Value *pad_before_widening(Builder *b, Value *v);

/* v, or if it multiplies a vector and a large variable matrix, a sum of partial products. */
Value *sum_in_parts(Builder *b, Value *v);
/* v, or if a few of its weights keep it from the "pair dot" kernel, an equal product without. */
Value *spread_large_pairs(Builder *b, const Target *target, Value *v);

/* Decides what is stored, and how. The plan's graph, options and any ports are set. */
void plan_values(Plan *plan, const Levels *input_levels);
/* Its arena stays. */
void forget_values(Plan *plan);
void plan_fusion(Plan *plan);
void plan_layout(Plan *plan);
/* Whether a value's own storage serves a reader that wants this. An inner axis of -1 is any. */
bool format_serves(const Format *has, const Format *wanted);
/* As the plan reads it, which may be with more padding than the graph has. */
NestOperand planned_operand(const Plan *plan, const Value *nest, int position);
Format operand_format(const Plan *plan, const Value *nest, int position);
/* Whether the kernel must find the operand in memory in one format, and if so which. */
bool needs_format(const Plan *plan, const Value *nest, int position, Format *format);

/* joins.c */
void plan_joins(Plan *plan);

/* rows.c */
void plan_rows(Plan *plan);
/* Whether the kernel of its run keeps only one row of the value, on the stack. */
bool stays_in_row(const Plan *plan, const Value *v);

/* liveness.c */
void plan_liveness(Plan *plan);
/* The value whose memory it lies in: itself, unless it is an alias or a scan's result. */
const Value *owner_of(const Plan *plan, const Value *v);
bool has_kernel(const Plan *plan, const Value *v);
/* The one in its kernel, or NULL. */
const Contraction *contraction_of(const Plan *plan, const Value *v);
/* Whether v could take the memory of what it reads, were that dead afterwards. */
bool can_overwrite(const Plan *plan, const Value *v, const Read *read);
/* Whether its kernel reads or writes a state. */
bool touches_state(const Plan *plan, const Value *v);

/* order.c: a copy of the graph in an order with a lower peak, or NULL if none is found. */
Graph *order_for_memory(const Plan *plan);

/* memory.c: sets the offsets of workspace regions, and returns the workspace's size. */
int64_t plan_memory(Region *const *regions, int count, const Target *target);

#endif
