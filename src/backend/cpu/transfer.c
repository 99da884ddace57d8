#include "backend/cpu/transfer.h"

#include "backend/cpu/sizes.h"
#include "support/integer.h"

#include <assert.h>

/* Up to this stride, one wide load and a shuffle beat a load for each lane. */
enum { MAX_SHUFFLED_STRIDE = 3 };
enum { LARGE_BYTES = 512 << 10, PREFETCHED_BYTES = 2048, LEAST_GAP_BYTES = 2 * CACHE_LINE_BYTES };

bool lanes_vary(Shape shape, const Position *p)
{
    return p->lanes > 1 && p->axis < shape.rank && shape.dim[p->axis] > 1;
}

static int64_t lane_stride(const Storage *s, const Position *p)
{
    return lanes_vary(s->shape, p) ? s->stride[p->axis] * p->step : 0;
}

/* The caller's tensor ends with its actual size, and not with its room. */
static bool may_read_beyond(const Storage *s)
{
    return s->region->kind == REGION_WORKSPACE || !is_open_shape(&s->shape);
}

static Node *load_strided(Kernel *k, const Storage *from, Index index, int64_t stride, int lanes)
{
    Buffer *buffer = kernel_buffer(k, from->region);
    DType dtype = from->encoding.dtype;
    LoopBuilder *lb = k->lb;
    Node *parts[MAX_LANES];
    int picks[MAX_LANES];

    assert(lanes <= MAX_LANES);
    if (stride == 0 || stride == 1)
        return code_load(lb, (Type){dtype, stride ? lanes : 1}, buffer, index);
    if (stride > 1 && stride <= MAX_SHUFFLED_STRIDE) {
        /* A whole number of vectors loads fastest, where the buffer has room for it. */
        int span = lanes * (int)stride;

        if (index_max(&index) + span > buffer->count || !may_read_beyond(from))
            span -= (int)stride - 1;
        for (int lane = 0; lane < lanes; lane++)
            picks[lane] = lane * (int)stride;
        return code_shuffle(lb, code_load(lb, (Type){dtype, span}, buffer, index), NULL, picks,
                            lanes);
    }
    for (int lane = 0; lane < lanes; lane++)
        parts[lane] = code_load(lb, (Type){dtype, 1}, buffer, index_offset(index, lane * stride));
    return code_join(lb, parts, lanes);
}

bool is_multiple(const Index *index, int64_t unit)
{
    for (int i = 0; i < index->term_count; i++)
        if (index->term[i].factor % unit != 0)
            return false;
    return index->constant % unit == 0;
}

/* The narrowest unsigned type with that many bits. */
static Type word_for(int bits)
{
    int bytes = 1;

    while (bytes * 8 < bits)
        bytes *= 2;
    return (Type){dtype_of(KIND_UNSIGNED, bytes), 1};
}

static Index plane_index(const Storage *s, const Position *p, int plane)
{
    return index_offset(storage_index(s, p->at), plane * s->plane_stride);
}

static Node *load_plane(Kernel *k, const Storage *from, const Position *position, int plane)
{
    LoopBuilder *lb = k->lb;
    Buffer *buffer = kernel_buffer(k, from->region);
    Index bit = plane_index(from, position, plane);
    int64_t stride = lane_stride(from, position);
    int lanes = stride ? position->lanes : 1;
    Type word = word_for(lanes), mask = {BOOL, lanes};

    if (lanes == 1 || (stride == 1 && 8 % lanes == 0 && is_multiple(&bit, lanes))) {
        Node *byte = code_load(lb, word, buffer, code_div(lb, bit, 8));
        Node *shift = code_index_value(lb, U8, code_mod(lb, bit, 8));

        return code_machine(lb, MACHINE_UNPACK_MASK, mask, code_binary(lb, OP_SHR, byte, shift),
                            NULL, NULL);
    }
    if (stride == 1 && is_multiple(&bit, 8) &&
        index_max(&bit) / 8 + dtype_size(word.dtype) <= buffer->count)
        return code_machine(lb, MACHINE_UNPACK_MASK, mask,
                            code_load(lb, word, buffer, code_div(lb, bit, 8)), NULL, NULL);

    Node *parts[MAX_LANES];
    for (int lane = 0; lane < lanes; lane++) {
        Position one = lane_of(position, lane);

        parts[lane] = load_plane(k, from, &one, plane);
    }
    return code_join(lb, parts, lanes);
}

static Node *decode_planes(Kernel *k, const Storage *from, const Position *position)
{
    Levels levels = from->encoding.levels;
    Type type = {from->dtype, lane_stride(from, position) ? position->lanes : 1};
    Node *value = code_const(k->lb, type, (Scalar){.i = levels.min});

    for (int plane = 0; plane < from->encoding.planes; plane++) {
        Scalar level = {.i = min_i64(levels.min + (plane + 1) * levels.step, levels.max)};

        value = code_select(k->lb, load_plane(k, from, position, plane),
                            code_const(k->lb, type, level), value);
    }
    return value;
}

/* A slice of a large tensor, such as a part of a concatenation, is short runs with gaps between
 * them. Processors fetch those too late, and the gaps as well. */
static void prefetch_later_run(Kernel *k, const Storage *s, const Position *position, Index index)
{
    int size = dtype_size(s->encoding.dtype);
    int64_t pitch = INT64_MAX;

    if (lane_stride(s, position) != 1 || !favours_speed(k->lowering->plan.options) ||
        region_bytes(s->region) < LARGE_BYTES || index.constant * size % CACHE_LINE_BYTES)
        return;
    for (int axis = 0; axis < s->shape.rank; axis++)
        if (axis != position->axis && s->shape.dim[axis] > 1 && s->stride[axis] > 0)
            pitch = min_i64(pitch, s->stride[axis]);

    int64_t run = s->shape.dim[position->axis] * size;
    if (pitch != INT64_MAX && run < PREFETCHED_BYTES && pitch * size >= run + LEAST_GAP_BYTES)
        code_prefetch(k->lb, kernel_buffer(k, s->region),
                      index_offset(index, ceil_div(PREFETCHED_BYTES, run) * pitch));
}

Node *load_elements(Kernel *k, const Storage *from, const Position *position)
{
    if (from->encoding.planes)
        return decode_planes(k, from, position);

    Index index = storage_index(from, position->at);

    prefetch_later_run(k, from, position, index);

    Node *held = load_strided(k, from, index, lane_stride(from, position), position->lanes);
    if (from->encoding.bias)
        held = code_with_number(k->lb, OP_SUB, code_cast(k->lb, held, I32), from->encoding.bias);
    return code_cast(k->lb, held, held_dtype(from->dtype));
}

Node *encode_elements(Kernel *k, const Storage *to, Node *elements)
{
    Node *held = code_cast(k->lb, elements, to->encoding.dtype);

    return to->encoding.bias ? code_with_number(k->lb, OP_ADD, held, to->encoding.bias) : held;
}

void store_elements(Kernel *k, const Storage *to, const Position *position, Node *elements)
{
    LoopBuilder *lb = k->lb;
    Buffer *buffer = kernel_buffer(k, to->region);
    Index index = storage_index(to, position->at);
    int64_t stride = lane_stride(to, position);
    Node *held = code_repeat(lb, encode_elements(k, to, elements), position->lanes);

    index = index_from(k, to->shift, index, 1, 0,
                       buffer->count - 1 - (position->lanes - 1) * max_i64(stride, 1));
    if (stride <= 1) {
        prefetch_later_run(k, to, position, index);
        code_store(lb, buffer, index, held);
        return;
    }
    for (int lane = 0; lane < position->lanes; lane++)
        code_store(lb, buffer, index_offset(index, lane * stride), code_lanes(lb, held, lane, 1));
}

void store_plane(Kernel *k, const Storage *to, const Position *position, int plane, Node *bits)
{
    LoopBuilder *lb = k->lb;
    Buffer *buffer = kernel_buffer(k, to->region);
    Index bit = plane_index(to, position, plane), byte = code_div(lb, bit, 8);
    int lanes = position->lanes, bytes = (int)ceil_div(lanes, 8);
    Type word = word_for(lanes);
    Node *packed =
        code_machine(lb, MACHINE_PACK_MASK, word, code_repeat(lb, bits, lanes), NULL, NULL);

    if (!is_multiple(&bit, 8)) {
        Node *shift = code_index_value(lb, U8, code_mod(lb, bit, 8));
        Node *above = code_binary(lb, OP_SHL, code_number(lb, word, UINT8_MAX), shift);
        Node *earlier = code_binary(lb, OP_AND, code_load(lb, word, buffer, byte),
                                    code_unary(lb, OP_NOT, above));

        packed = code_binary(lb, OP_OR, earlier, code_binary(lb, OP_SHL, packed, shift));
    }
    if (bytes < dtype_size(word.dtype))
        packed = code_lanes(lb, code_bitcast(lb, packed, U8), 0, bytes);
    code_store(lb, buffer, byte, packed);
}
