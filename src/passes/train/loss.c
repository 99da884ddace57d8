#include "passes/train/loss.h"

#include "ir/formula.h"
#include "ir/rewrite.h"

#include <math.h>

/* Softening both sides lets the teacher's likelier wrong classes count too. */
#define TEMPERATURE 2.0
/* Beside the classes' divergence, the squared error keeps the scores themselves close. */
#define SQUARED_WEIGHT_BESIDE_CLASSES 0.3
#define LABEL_WEIGHT 0.5
#define LEAST_SPREAD 0.05

static Value *mean_of(Builder *b, Value *x, int64_t count)
{
    return times(b, sum_all(b, x), 1 / (double)(count ? count : 1));
}

static int64_t class_count(const Value *scores)
{
    return scores->shape.dim[scores->shape.rank - 1];
}

static Value *mean_over_rows(Builder *b, Value *x)
{
    return mean_of(b, x, shape_count(x->shape) / class_count(x));
}

/* Kullback-Leibler, from the teacher's classes to the student's. */
static Value *divergence(Builder *b, Value *scores, Value *target)
{
    Value *student = log_softmax(b, times(b, scores, 1 / TEMPERATURE), last_axis(scores));
    Value *teacher = log_softmax(b, times(b, target, 1 / TEMPERATURE), last_axis(target));
    Value *terms = multiply(b, build_unary(b, OP_EXP, teacher), subtract(b, teacher, student));

    return times(b, mean_over_rows(b, terms), TEMPERATURE * TEMPERATURE);
}

static Value *cross_entropy(Builder *b, Value *scores, Value *labels)
{
    Value *right = equal(b, labels, build_iota(b, I64, class_count(scores)));
    Value *terms =
        multiply(b, build_cast(b, right, F32), log_softmax(b, scores, last_axis(scores)));

    return times(b, mean_over_rows(b, terms), -1);
}

/* Relative to the targets' size, so that several outputs count alike. */
static Value *squared_error(Builder *b, Value *output, Value *target, double size)
{
    Value *error = times(b, subtract(b, output, target), size > 0 ? 1 / size : 1);

    return mean_of(b, multiply(b, error, error), shape_count(output->shape));
}

/* Scores may share a large offset, which tells nothing. Rows that are level keep their size. */
static double spread_of_rows(const Tensor *scores)
{
    int64_t count = tensor_count(scores), classes = scores->shape.dim[scores->shape.rank - 1];
    double size = root_mean_square(scores), offsets = 0;

    for (int64_t first = 0; first < count; first += classes) {
        double sum = 0;

        for (int64_t i = first; i < first + classes; i++)
            sum += tensor_get_double(scores, i);
        offsets += sum * sum / (double)classes;
    }
    return fmax(sqrt(fmax(size * size - offsets / (double)count, 0)), LEAST_SPREAD * size);
}

/* The divergence heeds only a sample's likely classes. With fewer samples than classes, it would
 * fit those at the cost of the others. */
static bool shows_most_classes(const Tensor *scores)
{
    int64_t classes = scores->shape.dim[scores->shape.rank - 1];

    return tensor_count(scores) / classes >= classes;
}

/* Adds an input for one run of `data`, and takes over the tensor. */
static Value *build_column(Builder *b, Dataset *columns, Tensor *data)
{
    LIST_PUSH(*columns, data);
    return build_input(b, arena_format(&b->graph->arena, "column%d", columns->count), data->dtype,
                       shape_without_axis(data->shape, 0));
}

Graph *loss_graph(const Student *student, const TrainingSet *set, Dataset *columns)
{
    const Graph *in = student->graph;
    int given = set->inputs->count, count = in->outputs.count;
    Rewriter rw = {in, {graph_new(), NULL}, NEW_ARRAY(Value *, in->values.count)};
    Builder *b = rewrite_at(&rw, in->outputs.at[0].value);
    Value *labels = NULL;

    for (int i = 0; i < given; i++)
        rewrite_replace(&rw, in->inputs.at[i].value,
                        build_column(b, columns, tensor_retain(set->inputs->at[i])));
    for (int i = 0; i < count; i++)
        build_column(b, columns, tensor_cast(set->targets->at[i], F32));
    if (set->classifies && set->labels) {
        Shape shape = set->targets->at[0]->shape;

        shape.dim[shape.rank - 1] = 1;
        labels = build_column(b, columns, tensor_alias(set->labels, 0, shape));
    }
    for (const Port *p = in->inputs.at + given; p < in->inputs.at + in->inputs.count; p++)
        rewrite_replace(&rw, p->value, build_input(b, p->name, F32, p->value->shape));
    FOR_EACH_VALUE (v, in)
        rewrite_copy(&rw, v);
    rewrite_at(&rw, in->outputs.at[0].value);

    Value *loss = build_scalar(b, F32, 0);
    for (int i = 0; i < count; i++) {
        Value *output = build_cast(b, rewritten(&rw, in->outputs.at[i].value), F32);
        Value *target = b->graph->inputs.at[given + i].value;
        double size =
            (i == 0 && set->classifies ? spread_of_rows : root_mean_square)(set->targets->at[i]);
        /* Scores below 1 show little confidence, which labels should be able to overrule. */
        Value *term = squared_error(b, output, target, i == 0 && labels ? fmax(size, 1) : size);

        if (i == 0 && set->classifies && (labels || shows_most_classes(set->targets->at[0])))
            term = add(b, times(b, term, SQUARED_WEIGHT_BESIDE_CLASSES),
                       divergence(b, output, target));
        if (i == 0 && labels)
            term = add(b, term, times(b, cross_entropy(b, output, labels), LABEL_WEIGHT));
        loss = add(b, loss, term);
    }
    graph_add_output(b->graph, "loss", loss);
    return rewrite_end(&rw);
}

static Value *without_reshapes(Value *v)
{
    while (v->prim == PRIM_RESHAPE)
        v = v->arg[0];
    return v;
}

/* The argument of v, if v is a reduction of that kind; else NULL. */
static Value *reduced_by(Value *v, Reduction reduction)
{
    v = without_reshapes(v);
    return v->prim == PRIM_REDUCE && v->reduction == reduction ? v->arg[0] : NULL;
}

/* Whether v is the sum of exp(x). */
static bool sums_exponentials(Value *v, const Value *x)
{
    Value *terms = reduced_by(v, REDUCE_SUM);

    return terms && is_map(terms, OP_EXP) && terms->arg[0] == x;
}

Value *scores_behind(Value *output)
{
    Value *v = without_reshapes(is_map(output, OP_CAST) ? output->arg[0] : output), *inner = NULL;

    if (reduced_by(v, REDUCE_ARGMAX))
        return scores_behind(v->arg[0]);
    if (is_map(v, OP_DIV) && is_map(v->arg[0], OP_EXP) &&
        sums_exponentials(v->arg[1], v->arg[0]->arg[0]))
        inner = v->arg[0]->arg[0];
    if (is_map(v, OP_SUB) && is_map(v->arg[1], OP_LOG) &&
        sums_exponentials(v->arg[1]->arg[0], v->arg[0]))
        inner = v->arg[0];
    if (!inner)
        return output;
    return is_map(inner, OP_SUB) && reduced_by(inner->arg[1], REDUCE_MAX) == inner->arg[0]
               ? inner->arg[0]
               : inner;
}

ValueList tuning_targets(const Graph *graph)
{
    ValueList targets = {0};

    for (int i = 0; i < graph->outputs.count; i++) {
        Value *output = scores_behind(graph->outputs.at[i].value);

        if (dtype_is_float(output->dtype))
            LIST_PUSH(targets, output);
    }
    return targets;
}
