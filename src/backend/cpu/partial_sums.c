/* A vector times a large matrix that is not constant. A tile would walk down all its rows, a page
 * apart, which no processor foresees. With a partial sum for each band of rows, the next tile goes
 * on along those rows while their pages are still at hand. */
#include "backend/cpu/plan.h"

#include "ir/formula.h"

enum { MIN_ROW_BYTES = 2048, MIN_MATRIX_BYTES = 2 << 20, MAX_VECTORS = 2 };
/* Of one partial sum. With few, adding the sums up takes long. */
enum { FEWEST_ROWS = 8, MOST_ROWS = 128 };

Value *sum_in_parts(Builder *b, Value *v)
{
    int rank = v->shape.rank;

    if (v->prim != PRIM_CONTRACT || v->dtype != F32 || v->nest->reduced.rank != 1 || rank == 0 ||
        rank == MAX_RANK || is_const(v->arg[1]) || is_open(v))
        return v;

    const Access *of_w = &v->nest->access[1];
    Shape w = v->arg[1]->shape;
    int64_t columns = v->shape.dim[rank - 1], terms = v->nest->reduced.dim[0], rows = MOST_ROWS;

    while (terms % rows)
        rows--;
    if (access_stride(of_w, rank - 1, w) != 1 || v->nest->access[0].step[rank - 1] ||
        columns * dtype_size(F32) < MIN_ROW_BYTES || rows < FEWEST_ROWS ||
        terms * columns * dtype_size(F32) < MIN_MATRIX_BYTES ||
        shape_count(v->shape) > MAX_VECTORS * columns)
        return v;

    /* The parts are a new first axis. */
    Nest nest = {.reduced = SHAPE(rows)};
    for (int side = 0; side < 2; side++) {
        const Access *old = &v->nest->access[side];

        nest.access[side] = *old;
        access_set(&nest.access[side], 0, old->axis[rank], old->step[rank] * rows);
        for (int loop = 0; loop <= rank; loop++)
            access_set(&nest.access[side], loop + 1, old->axis[loop], old->step[loop]);
    }

    Shape parts = shape_with_axis(b, v->shape, 0, terms / rows);
    return sum_over(b, build_contract(b, v->arg[0], v->arg[1], F32, parts, &nest), 1U, false);
}
