/* Row-major data. Tensors are shared by counting references, so a shared one is never changed. */
#ifndef NNC_IR_TENSOR_H
#define NNC_IR_TENSOR_H

#include "ir/dtype.h"
#include "ir/shape.h"
#include "support/memory.h"

enum { CACHE_LINE_BYTES = 64 };

typedef struct Tensor {
    DType dtype;
    Shape shape;
    void *data;
    int references;
    struct Tensor *owner; /* of the data, if that is another tensor */
    int64_t grown_from;   /* if folded: the element count of the largest constant behind it */
} Tensor;

/* Each function that returns a tensor gives the caller one reference. */
NEVER_NULL Tensor *tensor_new(DType dtype, Shape shape); /* zeros */
NEVER_NULL Tensor *tensor_from_bytes(DType dtype, Shape shape, const void *bytes);
NEVER_NULL Tensor *tensor_scalar(DType dtype, double value);
/* Takes over `data`, which is from allocate(). */
NEVER_NULL Tensor *tensor_adopt(DType dtype, Shape shape, void *data);
NEVER_NULL Tensor *tensor_retain(Tensor *tensor);
void tensor_release(Tensor *tensor); /* NULL is allowed */
/* Shares the elements from `first` on. */
NEVER_NULL Tensor *tensor_alias(Tensor *tensor, int64_t first, Shape shape);
NEVER_NULL Tensor *tensor_cast(Tensor *tensor, DType dtype);

int64_t tensor_count(const Tensor *tensor);
size_t tensor_bytes(const Tensor *tensor);
bool tensor_identical(const Tensor *a, const Tensor *b);

Scalar tensor_get(const Tensor *tensor, int64_t at);
void tensor_set(Tensor *tensor, int64_t at, Scalar value);
double tensor_get_double(const Tensor *tensor, int64_t at);
void tensor_set_double(Tensor *tensor, int64_t at, double value);
int64_t tensor_get_int(const Tensor *tensor, int64_t at);

/* Elements first, first + stride, ... in one call, which is several times faster. */
void tensor_get_row(const Tensor *tensor, int64_t first, int64_t stride, int count, Scalar *row);
void tensor_set_row(Tensor *tensor, int64_t first, int count, const Scalar *row);
/* A good length for such rows: a few of them fit in the first-level cache. */
enum { ROW_LENGTH = 512 };

#endif
