/* The ways to compute a contraction. Each is a row of the table in contraction.c, where the
 * cheapest one that applies is chosen. */
#ifndef NNC_BACKEND_CPU_ALGORITHM_H
#define NNC_BACKEND_CPU_ALGORITHM_H

#include "backend/cpu/arithmetic.h"

/* False if the algorithm does not apply. Else it sets p's cycles, its operations and its formats.
 */
typedef bool Planner(Plan *plan, Contraction *p);
/* Adds the calls that fill `to` with v, the contraction's epilogue. */
typedef void Generator(Lowering *l, const Value *v, const Storage *to);

/* What is known of a contraction when a planner gets it. */
typedef enum {
    GIVEN_VALUE,
    GIVEN_COLUMNS, /* it gets each axis along which lanes could run */
    GIVEN_TILES, /* it gets the cheapest tiles, and scales their cycles by the work that it saves */
    GIVEN_CODES  /* as GIVEN_COLUMNS, with the codes of constant weights, which it keeps narrow */
} PlannerInput;

struct Algorithm {
    const char *name; /* in reports */
    PlannerInput input;
    Planner *plan;
    Generator *generate;
    const Arithmetic *arithmetic; /* of tiles */
    int winograd;                 /* the side of an output patch */
};

Planner plan_tiles, plan_carry_save, plan_scalar_carry_save, plan_winograd, plan_depthwise_bits;
Generator generate_tiles, generate_carry_save, generate_scalar_carry_save, generate_winograd,
    generate_depthwise_bits;

/* tile_plan.c: adds what it costs to bring the operands into p's formats, and the result into its
 * readers'. */
void add_layout_cycles(const Plan *plan, Contraction *p);

/* column_table.c */
typedef struct {
    const Value *constant[8];
    int count;
} ColumnTable;

/* Makes one table the storage of constants of the epilogue `root`, until forget_columns(). */
ColumnTable tabulate_columns(Lowering *l, const Contraction *p, const Value *root);
void forget_columns(Lowering *l, const ColumnTable *table);

#endif
