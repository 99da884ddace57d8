/* nnc eval MODEL --data F [--labels F] */
#include "backend/llvm/jit.h"
#include "backend/llvm/targets.h"
#include "cli/commands.h"
#include "cli/execute.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

/* Each output is stacked: a row a sample. */
static int64_t row_width(const Tensor *stacked)
{
    return tensor_count(stacked) / stacked->shape.dim[0];
}

/* ArgMax and TopK give int64, best first. Rows of narrower integers are quantised scores. */
static bool holds_classes(const Tensor *output)
{
    return output->dtype == I64 ? row_width(output) >= 1
                                : !dtype_is_float(output->dtype) && row_width(output) == 1;
}

/* The output that tells the class, or -1. */
static int class_output(const Tensors *outputs)
{
    for (int k = 0; k < outputs->count; k++)
        if (holds_classes(outputs->at[k]))
            return k;
    for (int k = 0; k < outputs->count; k++)
        if (row_width(outputs->at[k]) > 1)
            return k;
    return -1;
}

/* -1, which is no class, where a score is NaN. */
static int64_t class_of(const Tensor *output, int64_t sample)
{
    int64_t width = row_width(output), row = sample * width, best = 0;

    if (holds_classes(output))
        return tensor_get_int(output, row);
    for (int64_t k = 0; k < width; k++) {
        double score = tensor_get_double(output, row + k);

        if (isnan(score))
            return -1;
        if (score > tensor_get_double(output, row + best))
            best = k;
    }
    return best;
}

static void tell_share(Job *job, const char *key, const char *words, int64_t part, int64_t whole)
{
    double share = (double)part / (double)whole;

    printf("%s: %" PRId64 " of %" PRId64 " (%.2f%%)\n", words, part, whole, 100 * share);
    report_fact(&job->report, key, real_cell(share));
}

static void tell_accuracy(Job *job, const Tensors *outputs, const char *key, const char *words)
{
    const Samples *samples = &job->samples;
    const char *labels = job->options->test_data ? job->options->test_labels : job->options->labels;
    int k = class_output(outputs);
    int64_t correct = 0;

    if (k < 0)
        reject(IN_FILE(job->options->model),
               "no output holds a class or a score for each class; "
               "leave out --labels, and save the outputs with -o DIR");
    for (int64_t i = 0; i < samples->count; i++) {
        int64_t label = tensor_get_int(samples->labels, i), classes = row_width(outputs->at[k]);

        if (!holds_classes(outputs->at[k]) && label >= classes)
            reject(IN_FILE(labels),
                   "label %" PRId64 " is %" PRId64 ", but the model's "
                   "classes are 0 to %" PRId64,
                   i, label, classes - 1);
        correct += class_of(outputs->at[k], i) == label;
    }
    tell_share(job, key, words, correct, samples->count);
}

/* The norm of the difference over the norm of the reference, over all outputs. */
static double relative_error(const Tensors *outputs, const Tensors *reference)
{
    double error = 0, size = 0;

    for (int k = 0; k < outputs->count; k++) {
        for (int64_t at = 0, count = tensor_count(outputs->at[k]); at < count; at++) {
            double expected = tensor_get_double(reference->at[k], at);
            double difference = tensor_get_double(outputs->at[k], at) - expected;

            error += difference * difference;
            size += expected * expected;
        }
    }
    return error == 0 ? 0 : sqrt(error / size);
}

static void tell_agreement(Job *job, const Tensors *outputs, const Tensors *reference)
{
    int k = class_output(outputs);
    int64_t same = 0;
    double error = relative_error(outputs, reference);

    for (int64_t i = 0; k >= 0 && i < job->samples.count; i++)
        same += class_of(outputs->at[k], i) == class_of(reference->at[k], i);
    if (k >= 0)
        tell_share(job, "agreement", "agreement with the untransformed model", same,
                   job->samples.count);
    printf("relative error of the outputs: %.3g\n", error);
    report_fact(&job->report, "relative_error", real_cell(error));
}

/* Destroys `code`. */
static Tensors run_all(Executable *code, const Graph *graph, const Samples *samples)
{
    int count = graph->outputs.count;
    Tensors outputs = {NEW_ARRAY(Tensor *, count), count, count};

    run_samples(code, graph, samples, outputs.at);
    code->destroy(code);
    return outputs;
}

/* Where nothing lossy was asked for, the reference leaves out the exact passes, so that the two
 * sides are not the same code. */
static Executable *compile_reference(const Job *job, bool is_changed)
{
    if (is_changed)
        return jit_executor(job->original);

    Lowered lowered = cpu_lower(job->original, &(LowerOptions){.target = native_target()});
    Executable *code = jit_compile(lowered.program, native_target(), NULL);
    lowered_free(&lowered);
    return code;
}

/* Once the transforms are done with --data, the test set takes its place. */
static const Samples *scored_samples(Job *job)
{
    const Options *o = job->options;
    SampleSource tests = {o->test_data, o->test_labels, .scaling = {o->data_scale, o->data_offset}};

    if (!o->test_data)
        return job_samples(job);
    samples_free(&job->samples);
    job->samples = load_samples(&tests, job->original);
    return &job->samples;
}

void eval_command(const Options *options)
{
    if (options->test_labels && !options->test_data)
        usage_error("--test-labels needs --test-data=FILE");
    if (!options->data && !options->test_data)
        usage_error("'nnc eval' needs samples; add --data=FILE");
    if (options->output && strcmp(options->output, "-") == 0)
        usage_error("'nnc eval' saves outputs in a folder; write -o DIR");

    Job *job = job_start(options);
    const Samples *samples = scored_samples(job);
    bool is_changed = job_is_transformed(job) || chosen_simulator(options);
    Tensors outputs = run_all(job_executable(job), job->graph, samples), reference = {0};

    if (job_is_transformed(job) && !options->test_data)
        note(IN_FILE(options->data), "the transforms were fitted to these same samples; for an "
                                     "unbiased figure, add others with --test-data=FILE");
    report_fact(&job->report, "samples", integer_cell(samples->count));
    if (samples->labels)
        tell_accuracy(job, &outputs, "accuracy", "accuracy");
    if (is_changed || !samples->labels) {
        reference = run_all(compile_reference(job, is_changed), job->original, samples);
        if (samples->labels)
            tell_accuracy(job, &reference, "untransformed_accuracy", "untransformed accuracy");
        tell_agreement(job, &outputs, &reference);
    }
    if (options->output)
        save_outputs(options->output, &outputs);
    tensors_free(&outputs);
    tensors_free(&reference);
    job_finish(job);
}
