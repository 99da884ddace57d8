#include "ir/tensor.h"

#include "ir/scalar.h"
#include "support/integer.h"

#include <assert.h>
#include <string.h>

/* Compiled code runs on tensors, and is faster where no vector straddles two cache lines. */
enum { MIN_ALIGNED_ELEMENTS = 1024 };

Tensor *tensor_adopt(DType dtype, Shape shape, void *data)
{
    Tensor *tensor = NEW(Tensor);

    *tensor =
        (Tensor){.dtype = dtype, .shape = shape_at_bounds(shape), .data = data, .references = 1};
    return tensor;
}

Tensor *tensor_new(DType dtype, Shape shape)
{
    size_t count = (size_t)shape_count(shape), size = (size_t)dtype_size(dtype);

    if (count < MIN_ALIGNED_ELEMENTS)
        return tensor_adopt(dtype, shape, allocate(count, size));

    char *block = allocate(count + CACHE_LINE_BYTES, size);
    Tensor *tensor = tensor_adopt(dtype, shape, block + (-(uintptr_t)block % CACHE_LINE_BYTES));

    tensor->owner = tensor_adopt(U8, SCALAR_SHAPE, block);
    return tensor;
}

Tensor *tensor_from_bytes(DType dtype, Shape shape, const void *bytes)
{
    Tensor *tensor = tensor_new(dtype, shape);

    if (tensor_bytes(tensor))
        memcpy(tensor->data, bytes, tensor_bytes(tensor));
    return tensor;
}

Tensor *tensor_scalar(DType dtype, double value)
{
    Tensor *tensor = tensor_new(dtype, SCALAR_SHAPE);

    tensor_set_double(tensor, 0, value);
    return tensor;
}

Tensor *tensor_retain(Tensor *tensor)
{
    tensor->references++;
    return tensor;
}

void tensor_release(Tensor *tensor)
{
    if (!tensor || --tensor->references > 0)
        return;
    if (tensor->owner)
        tensor_release(tensor->owner);
    else
        deallocate(tensor->data);
    deallocate(tensor);
}

Tensor *tensor_alias(Tensor *tensor, int64_t first, Shape shape)
{
    Tensor *alias = tensor_adopt(tensor->dtype, shape, NULL);

    assert(first >= 0 && shape_count(shape) <= tensor_count(tensor) - first);
    alias->data = (char *)tensor->data + first * dtype_size(tensor->dtype);
    alias->owner = tensor_retain(tensor->owner ? tensor->owner : tensor);
    return alias;
}

Tensor *tensor_cast(Tensor *tensor, DType dtype)
{
    if (tensor->dtype == dtype)
        return tensor_retain(tensor);

    Tensor *result = tensor_new(dtype, tensor->shape);
    int64_t total = tensor_count(tensor);
    Scalar in[ROW_LENGTH], out[ROW_LENGTH];

    for (int64_t at = 0; at < total; at += ROW_LENGTH) {
        int count = (int)min_i64(ROW_LENGTH, total - at);

        tensor_get_row(tensor, at, 1, count, in);
        scalar_apply_row(OP_CAST, tensor->dtype, dtype, (const Scalar *[]){in}, count, out);
        tensor_set_row(result, at, count, out);
    }
    return result;
}

int64_t tensor_count(const Tensor *tensor)
{
    return shape_count(tensor->shape);
}

size_t tensor_bytes(const Tensor *tensor)
{
    return (size_t)tensor_count(tensor) * (size_t)dtype_size(tensor->dtype);
}

bool tensor_identical(const Tensor *a, const Tensor *b)
{
    return a->dtype == b->dtype && shape_equal(a->shape, b->shape) &&
           (a->data == b->data || memcmp(a->data, b->data, tensor_bytes(a)) == 0);
}

void tensor_get_row(const Tensor *tensor, int64_t first, int64_t stride, int count, Scalar *row)
{
    switch (tensor->dtype) {
#define X(id, name, size, kind, Type)                                                              \
    case id: {                                                                                     \
        const Type *from = (const Type *)tensor->data + first;                                     \
                                                                                                   \
        for (int i = 0; i < count; i++) {                                                          \
            if (id == F16)                                                                         \
                row[i].f = half_to_float((uint16_t)from[i * stride]);                              \
            else if (kind == KIND_FLOAT)                                                           \
                row[i].f = (double)from[i * stride];                                               \
            else                                                                                   \
                row[i].i = id == BOOL ? from[i * stride] != 0 : (int64_t)from[i * stride];         \
        }                                                                                          \
        break;                                                                                     \
    }
        DTYPES(X)
#undef X
    }
}

void tensor_set_row(Tensor *tensor, int64_t first, int count, const Scalar *row)
{
    switch (tensor->dtype) {
#define X(id, name, size, kind, Type)                                                              \
    case id: {                                                                                     \
        Type *to = (Type *)tensor->data + first;                                                   \
                                                                                                   \
        for (int i = 0; i < count; i++) {                                                          \
            if (id == F16)                                                                         \
                to[i] = (Type)half_from_double(row[i].f);                                          \
            else                                                                                   \
                to[i] = kind == KIND_FLOAT ? (Type)row[i].f : (Type)row[i].i;                      \
        }                                                                                          \
        break;                                                                                     \
    }
        DTYPES(X)
#undef X
    }
}

Scalar tensor_get(const Tensor *tensor, int64_t at)
{
    Scalar value = {0};

    tensor_get_row(tensor, at, 0, 1, &value);
    return value;
}

void tensor_set(Tensor *tensor, int64_t at, Scalar value)
{
    tensor_set_row(tensor, at, 1, &value);
}

double tensor_get_double(const Tensor *tensor, int64_t at)
{
    return scalar_to_double(tensor->dtype, tensor_get(tensor, at));
}

void tensor_set_double(Tensor *tensor, int64_t at, double value)
{
    tensor_set(tensor, at, scalar_from_double(tensor->dtype, value));
}

int64_t tensor_get_int(const Tensor *tensor, int64_t at)
{
    Scalar value = tensor_get(tensor, at);

    return dtype_is_float(tensor->dtype) ? scalar_from_double(I64, value.f).i : value.i;
}
