#include "ir/walk.h"

#include "support/integer.h"

#include <string.h>

void walk_add(Walk *walk, WalkLoop loop)
{
    bool continues = true;

    if (loop.extent == 1)
        return;
    for (int t = 0; t < WALK_TENSORS; t++)
        continues &= walk->row.stride[t] == loop.stride[t] * loop.extent;
    if (continues)
        loop.extent *= walk->row.extent;
    else if (walk->row.extent > 1)
        walk->outer[walk->depth++] = walk->row;
    walk->row = loop;
}

bool walk_next(Walk *walk)
{
    for (int l = walk->depth - 1; l >= 0; l--) {
        const WalkLoop *loop = &walk->outer[l];
        int64_t move = walk->index[l] + 1 < loop->extent ? 1 : -walk->index[l];

        walk->index[l] += move;
        for (int t = 0; t < WALK_TENSORS; t++)
            walk->at[t] += move * loop->stride[t];
        if (move == 1)
            return true;
    }
    return false;
}

Walk walk_broadcast(Shape shape, Tensor *const *tensors, int count)
{
    Walk walk = WALK_ONCE;

    for (int axis = 0; axis < shape.rank; axis++) {
        WalkLoop loop = {.extent = shape.dim[axis]};

        for (int t = 0; t < count; t++) {
            Shape own = tensors[t]->shape;

            loop.stride[t] =
                own.rank == 0 || own.dim[axis] == 1 ? 0 : shape_span(own, axis + 1, own.rank);
        }
        walk_add(&walk, loop);
    }
    return walk;
}

int64_t access_first(const Access *access, Shape operand)
{
    int64_t first = 0;

    for (int axis = 0; axis < operand.rank; axis++)
        first = first * operand.dim[axis] + access->start[axis];
    return first;
}

/* With a constant size, memcpy is one move. */
static inline void copy_elements(char *to, const char *from, WalkLoop row, int64_t size)
{
    for (int64_t i = 0; i < row.extent; i++)
        memcpy(to + i * row.stride[0] * size, from + i * row.stride[1] * size, (size_t)size);
}

static void copy_row(char *to, const char *from, WalkLoop row, int size)
{
    if (row.stride[0] == 1 && row.stride[1] == 1)
        memcpy(to, from, (size_t)(row.extent * size));
    else if (size == 1)
        copy_elements(to, from, row, 1);
    else if (size == 2)
        copy_elements(to, from, row, 2);
    else if (size == 4)
        copy_elements(to, from, row, 4);
    else
        copy_elements(to, from, row, 8);
}

/* A transposition goes through a buffer a tile at a time, so that both sides move whole cache lines
 * even when a power-of-two stride makes those lines evict each other. */
static void copy_tiles(char *to, const char *from, WalkLoop across, WalkLoop row, int size)
{
    enum { TILE = 64 };
    char tile[TILE * TILE * sizeof(int64_t)];

    for (int64_t i = 0; i < across.extent; i += TILE) {
        for (int64_t j = 0; j < row.extent; j += TILE) {
            int64_t height = min_i64(TILE, across.extent - i),
                    width = min_i64(TILE, row.extent - j);

            for (int64_t k = 0; k < width; k++)
                memcpy(tile + k * TILE * size, from + (i + (j + k) * row.stride[1]) * size,
                       (size_t)(height * size));
            for (int64_t k = 0; k < height; k++)
                copy_row(to + ((i + k) * across.stride[0] + j * row.stride[0]) * size,
                         tile + k * size, (WalkLoop){width, {row.stride[0], TILE}}, size);
        }
    }
}

void walk_copy(Walk walk, Tensor *to, const Tensor *from)
{
    int size = dtype_size(to->dtype);
    WalkLoop across = {0};

    for (int l = 0; l < walk.depth && !across.extent && walk.row.stride[1] > 1; l++) {
        if (walk.outer[l].stride[1] == 1) {
            across = walk.outer[l];
            walk.outer[l].extent = 1;
        }
    }
    do {
        char *target = (char *)to->data + walk.at[0] * size;
        const char *source = (const char *)from->data + walk.at[1] * size;

        if (across.extent)
            copy_tiles(target, source, across, walk.row, size);
        else
            copy_row(target, source, walk.row, size);
    } while (walk_next(&walk));
}
