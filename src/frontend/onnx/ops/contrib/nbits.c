/* onnxruntime's operators on weights of 2, 4 or 8 bits, with a scale for each block. */
#include "frontend/import/sizes.h"
#include "frontend/onnx/ops/blocks.h"
#include "frontend/onnx/ops/contrib/contrib.h"
#include "frontend/tensor_data.h"

#include <string.h>

static int attr_bits(const Call *c)
{
    int64_t bits = attr_int(c, "bits", 4);

    if (bits != 2 && bits != 4 && bits != 8)
        refuse(c, "'bits' is %" PRId64 ", but must be 2, 4 or 8", bits);
    return (int)bits;
}

/* Exporters give these inputs as lists or as matrices. */
static Value *input_as(const Call *c, int position, Shape shape)
{
    Value *x = input(c, position);

    check_fixed(c, x, ~0U);
    if (shape_count(x->shape) != shape_count(shape))
        refuse(c, "input '%s' has the shape %s, but must have the elements of %s",
               input_name(c, position), shape_text(x->shape).chars, shape_text(shape).chars);
    return build_reshape(c->b, x, shape);
}

/* The unsigned numbers in an input of bytes, low bits first. Each row starts a new byte. */
static Value *unpacked_input(const Call *c, int position, Shape shape)
{
    int bits = attr_bits(c), last = shape.rank - 1;
    Shape packed = shape, filled = shape;

    packed.dim[last] = ceil_div(shape.dim[last] * bits, 8);
    filled.dim[last] = packed.dim[last] * 8 / bits;

    Value *x = input_as(c, position, packed);
    if (x->dtype != U8 || (bits < 8 && !is_const(x)))
        refuse(c, "input '%s' must be a constant of type uint8", input_name(c, position));
    if (bits == 8)
        return x;
    checked_bytes(c->b->origin, input_name(c, position), U8, filled);
    x = build_const(c->b, unpack_sub_bytes(bits == 4 ? U4 : U2, filled, x->tensor->data));
    return build_slice(c->b, x, last, 0, shape.dim[last], 1);
}

static Value *middle_codes(const Call *c, Shape shape)
{
    Tensor *codes = tensor_new(U8, shape);

    memset(codes->data, 1 << (attr_bits(c) - 1), tensor_bytes(codes));
    return build_const(c->b, codes);
}

/* Each block becomes bytes times a scale, such that its largest element is 127 scales. */
static Value *rounded_to_bytes(Builder *b, Value *x, int64_t block)
{
    Shape shape = x->shape, split = shape_with_axis(b, shape, shape.rank, block);

    split.dim[shape.rank - 1] /= block;
    x = build_reshape(b, x, split);

    Value *top = build_reduce_axes(b, REDUCE_MAX, build_unary(b, OP_ABS, x), last_axis(x), true);
    Value *inverse = masked(b, build_cast(b, top, BOOL), divide(b, number(b, x, INT8_MAX), top), 0);
    Value *codes = build_cast(b, build_unary(b, OP_ROUND, multiply(b, x, inverse)), I8);
    Value *scale = build_with_number(b, OP_DIV, top, INT8_MAX);

    return build_reshape(b, multiply(b, build_cast(b, codes, x->dtype), scale), shape);
}

/* The inputs of MatMulNBits. */
enum { X, W, SCALES, ZERO_POINTS, GROUPS, BIAS };

/* Whether these numbers of the inputs' blocks are the ones that they would have without g_idx. */
static bool fills_blocks(const Value *groups, Blocks blocks)
{
    for (int64_t i = 0; is_const(groups) && i < groups->shape.dim[0]; i++)
        if (tensor_get_int(groups->tensor, i) != i / blocks.size)
            return false;
    return is_const(groups);
}

/* As [outputs, inputs], in whole blocks; or with an `order` of the inputs, just those. */
static Value *dequantized_matrix(const Call *c, int64_t outputs, int64_t inputs, Blocks blocks,
                                 Value *order)
{
    Builder *b = c->b;
    Shape shape = SHAPE(outputs, round_up(inputs, blocks.size));
    Shape each = shape_of_blocks(shape, blocks);
    Value *codes = unpacked_input(c, W, shape), *scales = input_as(c, SCALES, each);
    Value *zeros = !input(c, ZERO_POINTS)               ? middle_codes(c, each)
                   : input(c, ZERO_POINTS)->dtype == U8 ? unpacked_input(c, ZERO_POINTS, each)
                                                        : input_as(c, ZERO_POINTS, each);

    if (!order)
        return dequantize_blocks(b, codes, scales, zeros, blocks);

    Value *groups = take(b, input(c, GROUPS), order, 0);
    codes = take(b, codes, order, 1);
    if (fills_blocks(groups, blocks))
        return dequantize_blocks(b, codes, scales, zeros, blocks);
    return dequantize_blocks(b, codes, take(b, scales, groups, 1), take(b, zeros, groups, 1),
                             (Blocks){1, 1});
}

/* GPTQ may put any inputs together in a block. In this order they are neighbours again, as narrow
 * kernels need them. NULL if the node does not say. */
static Value *order_by_block(const Call *c, int64_t inputs)
{
    if (!input(c, GROUPS))
        return NULL;

    Value *groups = build_slice(c->b, input_of_rank(c, GROUPS, 1, 1), 0, 0, inputs, 1);
    return build_sort(c->b, groups, inputs, false);
}

/* Accuracy level 4 allows the input to be rounded to bytes. These are the cases in which
 * onnxruntime does that on x86-64, and results differ by a percent if they are not followed. */
static bool rounds_input(const Call *c, int64_t block)
{
    return attr_int(c, "accuracy_level", 0) == 4 &&
           (attr_bits(c) > 2 || (block >= 32 && block <= 128)) &&
           (!input(c, ZERO_POINTS) || input(c, ZERO_POINTS)->dtype == U8);
}

static Value *matmul_nbits(Call *c)
{
    Builder *b = c->b;
    int64_t inputs = attr_size(c, "K"), outputs = attr_size(c, "N");
    Blocks blocks = {1, attr_size(c, "block_size")};
    Value *x = input_of_rank(c, X, 1, MAX_RANK - 1);
    int last = x->shape.rank - 1;

    if (attr_int(c, "weight_prepacked", 0))
        refuse(c, "its weights are laid out for a GPU; quantize the model for a CPU");
    if (!size_is(shape_size(&x->shape, last), inputs))
        refuse(c, "'K' is %" PRId64 ", but the input has the shape %s", inputs,
               shape_text(x->shape).chars);

    Value *order = order_by_block(c, inputs);
    Value *w = dequantized_matrix(c, outputs, inputs, blocks, order);
    if (order)
        x = take(b, x, order, last);
    else if (rounds_input(c, blocks.size))
        x = rounded_to_bytes(b, window_of(b, x, last, 0, w->shape.dim[1], number(b, x, 0)),
                             blocks.size);
    else
        w = build_slice(b, w, 1, 0, inputs, 1);

    /* x times the transpose of w, without a copy of that. */
    Shape shape = x->shape;
    Nest nest = {SHAPE(w->shape.dim[1]), {access_identity(last)}};
    shape.dim[last] = outputs;
    access_set(&nest.access[0], last + 1, last, 1);
    access_set(&nest.access[1], last, 0, 1);
    access_set(&nest.access[1], last + 1, 1, 1);
    return biased(b, build_contract(b, x, w, x->dtype, shape, &nest),
                  input_of_shape(c, BIAS, SHAPE(outputs)));
}

/* The table is dequantized whole. A back end finds its codes again, as it does a layer's. */
static Value *gather_block_quantized(Call *c)
{
    enum { TABLE, INDICES, TABLE_SCALES, TABLE_ZEROS };
    Builder *b = c->b;
    Value *codes = input_of_rank(c, TABLE, 1, MAX_RANK), *zeros = input(c, TABLE_ZEROS);
    Shape shape = codes->shape;
    int axis = checked_axis(c, attr_int(c, "gather_axis", 0), shape.rank);
    Blocks blocks = {checked_axis(c, attr_int(c, "quantize_axis", 1), shape.rank),
                     checked_size(c, "block_size", attr_int(c, "block_size", 128), 1)};
    bool is_packed = codes->dtype == U8;

    check_fixed(c, codes, ~0U);
    if (is_packed) {
        shape.dim[shape.rank - 1] *= 8 / attr_bits(c);
        codes = unpacked_input(c, TABLE, shape);
    }

    Shape each = shape_of_blocks(shape, blocks);
    Value *scales = input_of_shape(c, TABLE_SCALES, each);
    if (!is_packed)
        zeros = input_of_shape(c, TABLE_ZEROS, each);
    else
        zeros = zeros ? unpacked_input(c, TABLE_ZEROS, each) : middle_codes(c, each);

    Value *table = dequantize_blocks(b, codes, build_cast(b, scales, F32), zeros, blocks);
    Value *rows = EXPAND_AS(WITH_ATTRIBUTES(c, INT_ATTRIBUTE("axis", axis)), "Gather", table,
                            input(c, INDICES));
    return build_cast(b, rows, scales->dtype);
}

static const Operator rows[] = {
    {"GatherBlockQuantized", 1, "IIHi", 1, gather_block_quantized,
     .attributes = "bits block_size gather_axis quantize_axis"},
    {"MatMulNBits", 1, "FIFnif", 1, matmul_nbits,
     .attributes = "K N accuracy_level bits block_size weight_prepacked",
     .limits = "Weights of 2 or 4 bits are constant, and not prepacked"},
};

const OperatorTable nbits_operators = OPEN_OPERATOR_TABLE("onnxruntime's weight-only quantization",
                                                          CONTRIB_DOMAIN, rows, EVERY_OPERATOR);
