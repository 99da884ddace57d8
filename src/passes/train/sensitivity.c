/* The gradient of a sum of the outputs with random signs has, on average, the squared size of all
 * their gradients together. So one backward pass a sample serves every output and every layer. */
#include "passes/train/sensitivity.h"

#include "ir/formula.h"
#include "ir/rewrite.h"
#include "passes/train/batch.h"
#include "passes/train/derive.h"
#include "passes/train/loss.h"
#include "support/integer.h"

#include <math.h>

enum { LEAST_RUNS = 32, MOST_RUNS = 512 };
#define MOST_MULTIPLIES 5e10
/* This share of a layer's error is taken to be the same at all positions of a map, as neighbours
 * read similar inputs. Pooling does not average that part away. */
#define SHARED_ERROR 0.1

static Value *square(Builder *b, Value *x)
{
    return multiply(b, x, x);
}

unsigned position_axes(const ChannelsOf *channels)
{
    unsigned positions = 0;

    for (int axis = 0; axis < channels->shape.rank; axis++)
        positions |= (unsigned)(channels->shape.dim[axis] == 1) << axis;
    return positions;
}

static Value *build_summary(Builder *b, const ChannelsOf *channels, Value *gradient)
{
    unsigned positions = position_axes(channels);

    return add(b, times(b, sum_over(b, square(b, gradient), positions, true), 1 - SHARED_ERROR),
               times(b, square(b, sum_over(b, gradient, positions, true)), SHARED_ERROR));
}

/* Signs, scaled so that each of the outputs adds its relative error. */
static Tensor *random_signs(const Tensor *outputs, int count, Random *random)
{
    Tensor *signs = tensor_new(outputs->dtype, outputs->shape);
    double energy = pow(root_mean_square(outputs), 2) *
                    (double)(count * shape_span(outputs->shape, 1, outputs->shape.rank));
    double size = energy > 0 && isfinite(energy) ? 1 / sqrt(energy) : 0;

    for (int64_t i = 0; i < tensor_count(signs); i++)
        tensor_set_double(signs, i, random_below(random, 2) ? size : -size);
    return signs;
}

/* `graph` has the `count` values and then the targets for outputs. They become the summaries, and
 * it gains an input of signs for each target. */
static void add_backward_pass(Graph *graph, const ChannelsOf *values, int count)
{
    Builder b = {graph, values[0].value->origin};
    Value **sums = NEW_ARRAY(Value *, count), **gradients = NEW_ARRAY(Value *, count);
    Value *total = build_scalar(&b, F32, 0);

    for (int i = count; i < graph->outputs.count; i++) {
        Value *target = graph->outputs.at[i].value;
        Value *signs = build_input(&b, "signs", target->dtype, target->shape);

        total = add(&b, total, build_cast(&b, sum_all(&b, multiply(&b, target, signs)), F32));
    }
    for (int i = 0; i < count; i++)
        sums[i] = graph->outputs.at[i].value;
    build_gradients(&b, total, sums, count, gradients);
    graph->outputs.count = 0;
    for (int i = 0; i < count; i++)
        graph_add_output(graph, "summary", build_summary(&b, &values[i], gradients[i]));
    graph_prune(graph);
    deallocate(sums);
    deallocate(gradients);
}

static Tensor *mean_over_runs(const Tensor *summaries)
{
    int64_t runs = summaries->shape.dim[0], channels = tensor_count(summaries) / runs;
    Tensor *means = tensor_new(F64, SHAPE(channels));

    for (int64_t i = 0; i < runs * channels; i++)
        if (isfinite(tensor_get_double(summaries, i)))
            ((double *)means->data)[i % channels] += tensor_get_double(summaries, i) / (double)runs;
    return means;
}

Dataset channel_sensitivities(const Graph *graph, const ChannelsOf *values, int count,
                              const Dataset *inputs, Executor executor)
{
    int64_t affordable = (int64_t)(MOST_MULTIPLIES / (double)(graph_size(graph).multiplies + 1));
    int64_t runs =
        min_i64(dataset_runs(inputs), min_i64(max_i64(affordable, LEAST_RUNS), MOST_RUNS));
    ValueList probes = {0}, targets = tuning_targets(graph);
    Dataset columns = dataset_slice(inputs, 0, runs), result = {0};
    Random random = {0};

    if (!targets.count)
        LIST_PUSH(targets, values[count - 1].value);

    Dataset outputs = dataset_probe(graph, targets.at, targets.count, &columns, executor);

    for (int i = 0; i < count; i++)
        LIST_PUSH(probes, values[i].value);
    for (int i = 0; i < targets.count; i++) {
        LIST_PUSH(probes, targets.at[i]);
        LIST_PUSH(columns, random_signs(outputs.at[i], targets.count, &random));
    }

    Graph *probed = graph_with_outputs(graph, probes.at, probes.count);
    Graph *backward = unroll_all_scans(probed);

    add_backward_pass(backward, values, count);

    Dataset summaries = dataset_run(backward, &columns, executor);

    for (int i = 0; i < count; i++)
        LIST_PUSH(result, mean_over_runs(summaries.at[i]));
    graph_free(probed);
    graph_free(backward);
    dataset_free(&summaries);
    dataset_free(&outputs);
    dataset_free(&columns);
    deallocate(probes.at);
    deallocate(targets.at);
    return result;
}

Dataset layer_sensitivities(const Graph *graph, const Layer *layers, int count,
                            const Dataset *inputs, Executor executor)
{
    ChannelsOf *sums = NEW_ARRAY(ChannelsOf, count);

    for (int i = 0; i < count; i++)
        sums[i] = (ChannelsOf){layers[i].contract, layer_channel_shape(&layers[i])};

    Dataset result = channel_sensitivities(graph, sums, count, inputs, executor);

    deallocate(sums);
    return result;
}
