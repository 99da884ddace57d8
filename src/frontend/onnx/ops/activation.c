/* Activation functions, and the softmax family. */
#include "frontend/onnx/ops/activation.h"
#include "frontend/import/table.h"
#include "ir/formula.h"

#include <math.h>
#include <strings.h>

static const struct {
    const char *name;
    Activation defaults;
} activations[] = {
#define X(id, name, count, alpha, beta) {name, {ACTIVATION_##id, count, alpha, beta}},
    ACTIVATIONS(X)
#undef X
};

Activation named_activation(const Call *c, const char *name)
{
    for (int i = 0; i < COUNT_OF(activations); i++)
        if (strcasecmp(activations[i].name, name) == 0)
            return activations[i].defaults;
    refuse(c, "the activation '%s' is not supported", name);
}

/* For x <= 0. With t = tanh(x / 2) it is 2t / (1 - t), in which nothing cancels. */
static Value *exp_minus_one(Builder *b, Value *x)
{
    Value *t = build_unary(b, OP_TANH, times(b, build_with_number(b, OP_MIN, x, 0), 0.5));

    return divide(b, add(b, t, t), one_minus(b, t));
}

/* log(1 + x) for x from 0 to 1, which is 2 atanh(x / (2 + x)). Adding 1 would lose a small x. */
static Value *log_one_plus(Builder *b, Value *x)
{
    /* The series falls by a ninth or more a term, and unlike libm it runs on vectors. */
    enum { FLOAT_TERMS = 7 };
    Value *z = divide(b, x, plus(b, x, 2)), *square = multiply(b, z, z);
    Value *sum = number(b, x, 2.0 / (2 * FLOAT_TERMS - 1));

    if (x->dtype == F64)
        return times(b, build_unary(b, OP_ATANH, z), 2);
    for (int k = FLOAT_TERMS - 2; k >= 0; k--)
        sum = plus(b, multiply(b, sum, square), 2.0 / (2 * k + 1));
    return multiply(b, sum, z);
}

/* log(1 + exp(x)), in a form that cannot overflow. */
static Value *softplus(Builder *b, Value *x)
{
    Value *small = build_unary(b, OP_EXP, build_unary(b, OP_NEG, build_unary(b, OP_ABS, x)));

    return add(b, build_with_number(b, OP_MAX, x, 0), log_one_plus(b, small));
}

static Value *where_negative(Builder *b, Value *x, Value *replacement)
{
    return build_select(b, is_negative(b, x), replacement, x);
}

Value *activate(Builder *b, Activation a, Value *x)
{
    switch (a.kind) {
    case ACTIVATION_RELU:
        return build_with_number(b, OP_MAX, x, 0);
    case ACTIVATION_TANH:
        return build_unary(b, OP_TANH, x);
    case ACTIVATION_SIGMOID:
        return build_unary(b, OP_SIGMOID, x);
    case ACTIVATION_AFFINE:
        return plus(b, times(b, x, a.alpha), a.beta);
    case ACTIVATION_LEAKY_RELU:
        return where_negative(b, x, times(b, x, a.alpha));
    case ACTIVATION_THRESHOLDED_RELU:
        return masked(b, less(b, number(b, x, a.alpha), x), x, 0);
    case ACTIVATION_SCALED_TANH:
        return times(b, build_unary(b, OP_TANH, times(b, x, a.beta)), a.alpha);
    case ACTIVATION_HARD_SIGMOID:
        return build_clamp(b, plus(b, times(b, x, a.alpha), a.beta), 0, 1);
    case ACTIVATION_ELU:
        return where_negative(b, x, times(b, exp_minus_one(b, x), a.alpha));
    case ACTIVATION_SOFTSIGN:
        return divide(b, x, plus(b, build_unary(b, OP_ABS, x), 1));
    case ACTIVATION_SOFTPLUS:
        break;
    }
    return softplus(b, x);
}

static Value *simple(Call *c)
{
    Activation a = activations[c->variant].defaults;

    a.alpha = attr_float(c, "alpha", a.alpha);
    a.beta = attr_float(c, "beta", a.beta);
    return activate(c->b, a, input(c, 0));
}

static Value *celu(Call *c)
{
    double alpha = attr_float(c, "alpha", 1);
    Value *x = input(c, 0), *scaled = build_with_number(c->b, OP_DIV, x, alpha);
    Value *rise =
        alpha > 0 ? exp_minus_one(c->b, scaled) : plus(c->b, build_unary(c->b, OP_EXP, scaled), -1);

    return where_negative(c->b, x, times(c->b, rise, alpha));
}

static Value *selu(Call *c)
{
    Activation elu = {ACTIVATION_ELU, .alpha = attr_float(c, "alpha", 1.6732632423543772)};

    return times(c->b, activate(c->b, elu, input(c, 0)),
                 attr_float(c, "gamma", 1.0507009873554805));
}

/* 1 + tanh(u) is 2 sigmoid(2u), and 1 + erf(u) is erfc(-u). Those forms keep the negative tail. */
static Value *gelu(Call *c)
{
    Builder *b = c->b;
    Value *x = input(c, 0);

    if (attr_choice(c, "approximate", "none tanh")) {
        Value *cubic = add(b, x, times(b, multiply(b, multiply(b, x, x), x), 0.044715));

        return multiply(b, x, build_unary(b, OP_SIGMOID, times(b, cubic, 2 * sqrt(M_2_PI))));
    }
    return multiply(b, times(b, x, 0.5), build_unary(b, OP_ERFC, times(b, x, -M_SQRT1_2)));
}

static Value *hard_swish(Call *c)
{
    Activation gate = {ACTIVATION_HARD_SIGMOID, .alpha = 1.0 / 6, .beta = 0.5};

    return multiply(c->b, input(c, 0), activate(c->b, gate, input(c, 0)));
}

static Value *swish(Call *c)
{
    Value *x = input(c, 0), *scaled = times(c->b, x, attr_float(c, "alpha", 1));

    return multiply(c->b, x, build_unary(c->b, OP_SIGMOID, scaled));
}

static Value *swiglu(Call *c)
{
    return multiply(c->b, swish(c), input_of_shape(c, 1, input(c, 0)->shape));
}

static Value *mish(Call *c)
{
    return multiply(c->b, input(c, 0), build_unary(c->b, OP_TANH, softplus(c->b, input(c, 0))));
}

static Value *prelu(Call *c)
{
    Value *x = input(c, 0);

    check_broadcasts_to(c, input(c, 1), x->shape);
    return where_negative(c->b, x, multiply(c->b, x, input(c, 1)));
}

static Value *shrink(Call *c)
{
    Builder *b = c->b;
    DType dtype = input(c, 0)->dtype;
    Value *x = build_cast(b, input(c, 0), dtype_is_float(dtype) ? dtype : F64);
    double limit = attr_float(c, "lambd", 0.5), bias = attr_float(c, "bias", 0);
    Value *is_high = less(b, number(b, x, limit), x);
    Value *is_low = build_with_number(b, OP_LT, x, -limit);
    Value *high = masked(b, is_high, plus(b, x, -bias), 0);

    return build_cast(b, build_select(b, is_low, plus(b, x, bias), high), dtype);
}

/* Before opset 13 these operators took all the axes from `axis` on as one. */
static unsigned softmax_axes(const Call *c)
{
    int rank = input(c, 0)->shape.rank, axis = attr_axis(c, c->opset < 13 ? 1 : -1, rank);

    return axis_range(axis, c->opset < 13 ? rank : axis + 1);
}

static Value *softmax_operator(Call *c)
{
    return softmax(c->b, input(c, 0), softmax_axes(c));
}

static Value *log_softmax_operator(Call *c)
{
    return log_softmax(c->b, input(c, 0), softmax_axes(c));
}

static Value *hardmax(Call *c)
{
    Builder *b = c->b;
    Value *x = input(c, 0);
    unsigned axes = softmax_axes(c);
    Shape row = x->shape;

    if (!shape_count(x->shape))
        return x;
    for (int i = 0; i < row.rank; i++)
        if (!(axes >> i & 1))
            shape_set(&row, i, fixed_size(1));

    Value *places = build_reshape(b, build_iota_sized(b, I32, shape_total(&row, 0, row.rank)), row);
    Value *first = build_reduce_axes(b, REDUCE_ARGMAX, x, axes, true);
    return build_cast(b, equal(b, places, build_cast(b, first, I32)), x->dtype);
}

static const Operator rows[] = {
    {"Celu", 12, "F", 1, celu, .attributes = "alpha"},
    {"Elu", 1, "F", 1, simple, ACTIVATION_ELU, .attributes = "alpha"},
    {"Gelu", 20, "F", 1, gelu, .attributes = "approximate"},
    {"HardSigmoid", 1, "F", 1, simple, ACTIVATION_HARD_SIGMOID, .attributes = "alpha beta"},
    {"HardSwish", 14, "F", 1, hard_swish, .variant = 0},
    {"Hardmax", 1, "F", 1, hardmax, .attributes = "axis"},
    {"LeakyRelu", 1, "F", 1, simple, ACTIVATION_LEAKY_RELU, .attributes = "alpha"},
    {"LogSoftmax", 1, "F", 1, log_softmax_operator, .attributes = "axis"},
    {"Mish", 18, "F", 1, mish, .variant = 0},
    {"PRelu", 7, "NN", 1, prelu, .variant = 0},
    {"Relu", 1, "N", 1, simple, .variant = ACTIVATION_RELU},
    {"Selu", 6, "F", 1, selu, .attributes = "alpha gamma"},
    {"Shrink", 9, "N", 1, shrink, .attributes = "bias lambd"},
    {"Sigmoid", 1, "F", 1, simple, .variant = ACTIVATION_SIGMOID},
    {"Softmax", 1, "F", 1, softmax_operator, .attributes = "axis"},
    {"Softplus", 1, "F", 1, simple, .variant = ACTIVATION_SOFTPLUS},
    {"Softsign", 1, "F", 1, simple, .variant = ACTIVATION_SOFTSIGN},
    {"SwiGLU", 28, "FF", 1, swiglu, .attributes = "alpha"},
    {"Swish", 24, "F", 1, swish, .attributes = "alpha"},
    {"Tanh", 1, "F", 1, simple, .variant = ACTIVATION_TANH},
    {"ThresholdedRelu", 10, "F", 1, simple, ACTIVATION_THRESHOLDED_RELU, .attributes = "alpha"},
};

const OperatorTable activation_operators =
    OPEN_OPERATOR_TABLE("Activations", ONNX_DOMAIN, rows, EVERY_OPERATOR);
