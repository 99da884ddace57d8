#include "passes/shrink/shrink.h"

#include "passes/shrink/apply.h"
#include "passes/shrink/fit.h"
#include "support/integer.h"

#include <inttypes.h>
#include <math.h>

/* Layers of eight bits have little to gain, and get this share of the default steps. */
#define FINE_LAYERS_SHARE 0.2
/* Tuning such a network takes minutes, so it ends early where it gains nothing. */
enum { LARGE_NETWORK_MULTIPLIES = 100 << 20 };
enum { MEASURED_ELEMENTS = 16 << 20 };

typedef struct {
    const Graph *graph, *original;
    const Changes *changes;
    const ShrinkOptions *options;
    Student student;
    Value **image;        /* in the student's graph, by the id of a value of `graph` */
    int *first_parameter; /* of each change, and then their number */
    int64_t steps;
    bool has_gained;
} Distillation;

static void build_student(Distillation *d)
{
    Applier a = applier_begin(rewrite_begin(d->graph), d->changes);
    Arena *arena = &a.rw.b.graph->arena;
    int next = 0;

    d->first_parameter = ARENA_ARRAY(arena, int, d->changes->count + 1);
    FOR_EACH_VALUE (v, d->graph) {
        apply_value(&a, v);
        if (a.ending[v->id])
            d->first_parameter[++next] = a.student.parameters.count;
    }
    d->image = arena_copy(arena, a.rw.image, (size_t)d->graph->values.count, sizeof *a.rw.image);
    d->student = applier_end(&a);
}

/* The student with the images of the graph's `values` for outputs. Only the graph is the
 * caller's to free: the parameters are shared, so tuning this part tunes the whole. */
static Student student_for(const Distillation *d, const ValueList *values)
{
    Value **images = NEW_ARRAY(Value *, values->count);
    Student part = d->student;

    for (int i = 0; i < values->count; i++)
        images[i] = d->image[values->at[i]->id];
    part.graph = graph_with_outputs(d->student.graph, images, values->count);
    deallocate(images);
    return part;
}

/* Whether a value is a score for each class, for each sample of a run. */
static bool holds_scores(const Value *v)
{
    int rank = v->shape.rank;

    return (rank == 1 || rank == 2) && v->shape.dim[rank - 1] > 1;
}

static void check_labels(const Examples *examples, const Value *scores)
{
    int64_t classes = holds_scores(scores) ? scores->shape.dim[scores->shape.rank - 1] : 0;

    if (!classes || shape_count(scores->shape) != examples->batch * classes)
        reject(scores->origin,
               "the first output has no score for each class and sample; leave out --labels");
    for (int64_t i = 0; i < tensor_count(examples->labels); i++)
        if ((uint64_t)tensor_get_int(examples->labels, i) >= (uint64_t)classes)
            reject(scores->origin,
                   "a label is %" PRId64 ", but the model's classes are 0 to %" PRId64,
                   tensor_get_int(examples->labels, i), classes - 1);
}

/* The student's `values` are to give the teacher's `targets`. */
typedef struct {
    const Graph *teacher;
    ValueList values, targets;
    int change; /* the only one to tune, or NETWORK */
} Lesson;
enum { NETWORK = -1 };

/* Where not all runs fit in memory, those taken still hold out only runs that are held out of all.
 */
static void distil(Distillation *d, const Lesson *lesson)
{
    const Examples *all = d->options->examples;
    const ValueList *wanted = &lesson->targets;
    bool is_network = lesson->change == NETWORK;
    int64_t total = dataset_runs(&all->inputs);
    int64_t runs = runs_within_memory(wanted->at, wanted->count, total);
    int64_t skipped = held_out_runs(total) - held_out_runs(runs);
    Examples examples = examples_slice(all, max_i64(total - runs - skipped, 0), runs);
    TuneOptions tuning = d->options->tuning;
    Dataset targets = dataset_probe(lesson->teacher, wanted->at, wanted->count, &examples.inputs,
                                    tuning.executor);
    TrainingSet set = {&examples.inputs, &targets, is_network && holds_scores(wanted->at[0]),
                       is_network ? examples.labels : NULL};
    Student part = student_for(d, &lesson->values);

    if (set.labels)
        check_labels(&examples, wanted->at[0]);
    for (int i = 0; i < part.parameters.count; i++)
        part.parameters.at[i].fixed = !is_network && (i < d->first_parameter[lesson->change] ||
                                                      i >= d->first_parameter[lesson->change + 1]);
    tuning.may_give_up =
        tuning.steps == DEFAULT_STEPS && graph_size(d->graph).multiplies > LARGE_NETWORK_MULTIPLIES;
    if (tuning.steps == DEFAULT_STEPS)
        tuning.steps = (int64_t)ceil((double)default_steps(&part, runs) *
                                     (are_all_fine(d->changes) ? FINE_LAYERS_SHARE : 1) /
                                     (is_network ? 1 : d->changes->count));
    tuning.title = is_network ? "tuning" : wanted->at[0]->origin->node;

    TuneResult result = tune(&part, &set, &tuning);

    d->steps += result.steps;
    d->has_gained |= result.best_step > 0;
    graph_free(part.graph);
    dataset_free(&targets);
    examples_free(&examples);
}

static Lesson layer_lesson(const Distillation *d, int change)
{
    ValueList end = {&d->changes->at[change].end, 1, 1};

    return (Lesson){d->graph, end, end, change};
}

static void distil_network(Distillation *d)
{
    Lesson whole = {d->original, tuning_targets(d->graph), tuning_targets(d->original), NETWORK};
    Lesson last = layer_lesson(d, d->changes->count - 1);

    last.change = NETWORK;
    distil(d, whole.values.count ? &whole : &last);
    deallocate(whole.values.at);
    deallocate(whole.targets.at);
}

/* The held-out examples, with what the original makes of them. */
typedef struct {
    ValueList outputs, ends; /* of the graph, and of its changes */
    Examples examples;
    Dataset expected;
} ValidationSet;

static ValidationSet validation_set(const Distillation *d)
{
    ValidationSet validation = {0};
    Examples held_out = examples_held_out(d->options->examples);

    for (int i = 0; i < d->graph->outputs.count; i++)
        LIST_PUSH(validation.outputs, d->graph->outputs.at[i].value);
    for (int i = 0; i < d->changes->count; i++)
        LIST_PUSH(validation.ends, d->changes->at[i].end);
    validation.examples =
        examples_slice(&held_out, 0,
                       runs_within_memory(validation.outputs.at, validation.outputs.count,
                                          dataset_runs(&held_out.inputs)));
    validation.expected =
        dataset_run(d->original, &validation.examples.inputs, d->options->tuning.executor);
    examples_free(&held_out);
    return validation;
}

static Dataset run_student(const Distillation *d, const ValueList *values, const Dataset *inputs)
{
    Student part = student_for(d, values);
    Graph *frozen = student_freeze(&part);
    Dataset actual = dataset_run(frozen, inputs, d->options->tuning.executor);

    graph_free(frozen);
    graph_free(part.graph);
    return actual;
}

/* A layer gives many numbers in a run, so a few runs tell its error. */
static void measure_layers(const Distillation *d, const ValidationSet *validation, int stage,
                           Shrunk *result)
{
    const ValueList *ends = &validation->ends;
    int64_t elements = 1;

    for (int i = 0; i < ends->count; i++)
        elements += shape_count(ends->at[i]->shape);

    const Dataset *all = &validation->examples.inputs;
    Dataset inputs =
        dataset_slice(all, 0, min_i64(dataset_runs(all), ceil_div(MEASURED_ELEMENTS, elements)));
    Dataset actual = run_student(d, ends, &inputs);
    Dataset expected =
        dataset_probe(d->graph, ends->at, ends->count, &inputs, d->options->tuning.executor);

    for (int i = 0; i < ends->count; i++)
        result->layer_errors[i][stage] = relative_error(actual.at[i], expected.at[i]);
    dataset_free(&inputs);
    dataset_free(&actual);
    dataset_free(&expected);
}

static void validate(const Distillation *d, const ValidationSet *validation, int stage,
                     Shrunk *result)
{
    Dataset actual = run_student(d, &validation->outputs, &validation->examples.inputs);

    result->quality[stage] =
        compare_outputs(d->graph, &actual, &validation->expected, &validation->examples);
    dataset_free(&actual);
    if (validation->ends.count)
        measure_layers(d, validation, stage, result);
}

static void keep_calibrated_figures(const Distillation *d, Shrunk *result)
{
    result->quality[TUNED] = result->quality[CALIBRATED];
    for (int i = 0; i < d->changes->count; i++)
        result->layer_errors[i][TUNED] = result->layer_errors[i][CALIBRATED];
}

static void tune_and_measure(Distillation *d, Shrunk *result)
{
    ValidationSet validation = validation_set(d);

    validate(d, &validation, CALIBRATED, result);
    if (d->options->tuning.steps && d->changes->count) {
        for (int i = 0; d->options->scope & TUNE_LAYERS && i < d->changes->count; i++) {
            Lesson lesson = layer_lesson(d, i);

            distil(d, &lesson);
        }
        if (d->options->scope & TUNE_NETWORK)
            distil_network(d);
        if (d->has_gained)
            validate(d, &validation, TUNED, result);
        else
            keep_calibrated_figures(d, result);
    }
    deallocate(validation.outputs.at);
    deallocate(validation.ends.at);
    examples_free(&validation.examples);
    dataset_free(&validation.expected);
}

Shrunk shrink(const Graph *graph, Changes *changes, const ShrinkOptions *options)
{
    Distillation distillation = {graph, options->original ? options->original : graph, changes,
                                 .options = options};
    Shrunk result = {0};

    if (options->examples && options->tuning.steps)
        add_float_layers(graph, changes);
    for (int i = 0; i < changes->count; i++)
        changes->at[i].will_be_tuned = options->examples && options->tuning.steps;
    fit_changes(graph, changes, options->examples, options->tuning.executor);
    build_student(&distillation);
    result.layer_errors = allocate((size_t)changes->count, sizeof *result.layer_errors);
    for (int stage = 0; stage < STAGE_COUNT; stage++) {
        result.quality[stage] = (Quality){0, NAN, NAN, NAN, NAN};
        for (int i = 0; i < changes->count; i++)
            result.layer_errors[i][stage] = NAN;
    }
    if (options->examples)
        tune_and_measure(&distillation, &result);
    result.graph = student_freeze(&distillation.student);
    result.steps = distillation.steps;
    result.has_gained = distillation.has_gained;
    student_free(&distillation.student);
    return result;
}
