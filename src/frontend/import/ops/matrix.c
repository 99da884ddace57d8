/* Products of matrices. */
#include "frontend/import/formula.h"
#include "frontend/import/ops/einsum.h"
#include "frontend/import/table.h"

static Value *product(Call *c, Value *x, Value *y)
{
    if (x->dtype != y->dtype)
        refuse(c, "the inputs have the types %s and %s, but must have one type",
               dtype_name(x->dtype), dtype_name(y->dtype));
    return build_cast(c->b, build_matmul(c->b, x, y), x->dtype);
}

static Value *matmul(Call *c)
{
    return product(c, input(c, 0), input(c, 1));
}

static Value *matrix_input(Call *c, int position, const char *transposed)
{
    Value *x = input_of_rank(c, position, 2, 2);

    return attr_int(c, transposed, 0) ? move_axis(c->b, x, 0, 1) : x;
}

static Value *scaled(Call *c, Value *x, const char *name)
{
    double factor = attr_float(c, name, 1);

    if (!dtype_is_float(x->dtype) &&
        scalar_to_double(I64, scalar_from_double(I64, factor)) != factor)
        refuse(c, "'%s' is %g, but integer matrices need a whole number", name, factor);
    return times(c->b, x, factor);
}

static Value *gemm(Call *c)
{
    Value *x = matrix_input(c, 0, "transA"), *w = matrix_input(c, 1, "transB");
    Value *y = scaled(c, product(c, x, w), "alpha"), *bias = input(c, 2);

    if (!bias || attr_float(c, "beta", 1) == 0)
        return y;
    check_broadcasts_to(c, bias, y->shape);
    return add(c->b, y, scaled(c, bias, "beta"));
}

static const Operator rows[] = {
    {"Einsum", 12, "N*", 1, expand_einsum, .attributes = "equation"},
    {"Gemm", 1, "NNn", 1, gemm, .attributes = "alpha beta transA transB"},
    {"MatMul", 1, "NN", 1, matmul, .variant = 0},
};

const OperatorTable matrix_operators = OPERATOR_TABLE("Matrices", ONNX_DOMAIN, rows);
