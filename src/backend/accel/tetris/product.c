#include "backend/accel/tetris/product.h"

#include "ir/compose.h"
#include "support/integer.h"

static LoopRole role_of(const Value *v, int filters, int loop)
{
    if (loop_extent(v, loop) == 1)
        return ROLE_NONE;
    if (loop >= v->shape.rank)
        return ROLE_INPUT;
    if (!v->nest->access[filters].step[loop])
        return ROLE_POSITION;
    return v->nest->access[1 - filters].step[loop] ? ROLE_GROUP : ROLE_OUTPUT;
}

/* The squarest map of that many positions, so that tiles can divide it both ways. */
static int64_t map_width(int64_t positions)
{
    int64_t width = 1;

    for (int64_t d = 2; d * d <= positions; d++)
        if (positions % d == 0)
            width = d;
    return width;
}

bool match_product(const Value *contract, int filters, int64_t batch, Product *product)
{
    int64_t size[] = {1, 1, 1, 1, 1};
    int loops = 0;

    *product = (Product){.contract = contract, .filters = filters};
    for (int loop = 0; loop < loop_count(contract); loop++) {
        product->role[loop] = role_of(contract, filters, loop);
        size[product->role[loop]] *= loop_extent(contract, loop);
        loops += product->role[loop] != ROLE_NONE;
    }

    int64_t images = gcd_i64(size[ROLE_POSITION], batch), positions = size[ROLE_POSITION] / images;
    int64_t width = map_width(positions);

    product->shape = (SimShape){SIM_MULTIPLY_ADD,
                                images,
                                1,
                                size[ROLE_GROUP],
                                size[ROLE_INPUT],
                                size[ROLE_OUTPUT],
                                {pointwise_axis(positions / width), pointwise_axis(width)}};
    return loops <= MAX_RANK;
}

/* An argument with an axis for each loop, role by role, but for the loops of one role. */
static Value *spread(Builder *b, const Product *p, int argument, Value *x, LoopRole without)
{
    const Access *all = &p->contract->nest->access[argument];
    Access access = *all;
    Shape shape = {0};

    for (LoopRole role = 0; role < ROLE_NONE; role++) {
        for (int loop = 0; role != without && loop < loop_count(p->contract); loop++) {
            if (p->role[loop] != role)
                continue;
            access.axis[shape.rank] = all->axis[loop];
            access.step[shape.rank] = all->step[loop];
            shape.dim[shape.rank++] = loop_extent(p->contract, loop);
        }
    }
    return build_view(b, x, shape, &access);
}

/* Exchanges the last two axes of x, seen as [images, rows, the rest]. */
static Value *exchange(Builder *b, const Product *p, Value *x, int64_t rows)
{
    int64_t images = p->shape.images;

    x = build_reshape(b, x, SHAPE(images, rows, shape_count(x->shape) / images / rows));
    return build_transpose(b, x, (int[]){0, 2, 1});
}

Value *product_ifmaps(Builder *b, const Product *p, Value *argument)
{
    return exchange(b, p, spread(b, p, 1 - p->filters, argument, ROLE_OUTPUT),
                    p->shape.axis[SIM_ROWS].input * p->shape.axis[SIM_COLUMNS].input);
}

Value *product_filters(Builder *b, const Product *p, Value *argument)
{
    return spread(b, p, p->filters, argument, ROLE_POSITION);
}

Value *product_result(Builder *b, const Product *p, Value *ofmaps)
{
    Shape result = p->contract->shape, shape = {0};
    Access access = {0};

    for (LoopRole role = 0; role < ROLE_INPUT; role++) {
        for (int loop = 0; loop < result.rank; loop++) {
            if (p->role[loop] != role)
                continue;
            access.axis[loop] = shape.rank;
            access.step[loop] = 1;
            shape.dim[shape.rank++] = result.dim[loop];
        }
    }
    ofmaps = exchange(b, p, ofmaps, output_channels(&p->shape));
    return build_view(b, build_reshape(b, ofmaps, shape), result, &access);
}
