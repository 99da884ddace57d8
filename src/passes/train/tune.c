#include "passes/train/tune.h"

#include "analysis/layer.h"
#include "ir/formula.h"
#include "ir/rewrite.h"
#include "passes/train/batch.h"
#include "passes/train/derive.h"
#include "support/integer.h"
#include "support/progress.h"
#include "support/random.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

enum {
    BATCH = 128,
    LEAST_BATCH = 4,
    MOST_EXTRA_MEMORY = 3,
    CHECKS = 20,
    LEAST_CHECK_INTERVAL = 10
};
enum { MIN_STEPS = 100, MAX_STEPS = 3000, MAX_EPOCHS = 100 };

/* Work is counted in multiplies of the forward pass. An element that a layer gives, with its
 * activation and pooling both ways, and a weight that Adam updates, cost about this many. */
#define ELEMENT_WORK 100.0
#define UPDATE_WORK 40.0
#define TOTAL_WORK 2.5e11

#define WARM_UP_SHARE 0.03
#define MOMENTUM_DECAY 0.9
#define VARIANCE_DECAY 0.99
#define EPSILON 1e-9
/* Added to each gradient, so that the moments of dead weights never decay into slow denormals. */
#define GRADIENT_FLOOR 1e-15

/* A rate is too high if its first steps raise the loss by more than the other steps can mend. Then
 * one this many times lower is tried, and so on. If none will do, those parameters rest. */
enum { RATE_DIVISOR = 3, TRIAL_STEPS = 5 };
static const struct {
    int trials;
    /* So many steps mend a doubled loss, and twice as many mend 2^power times the rise. */
    double steps, power;
} patience[RATE_COUNT] = {
    [RATE_SMOOTH] = {8, 450, 2}, [RATE_ROUNDED] = {6, 300, 2}, [RATE_BINARY] = {6, 100, 4}};

/* Finds the gradients for a share of each batch, on a thread of its own. */
typedef struct {
    Executable *code;
    const void **inputs;
    void **outputs;
    int status;
    pthread_t thread;
    bool has_thread;
} Worker;

enum { WEIGHTS, MOMENTUM, VARIANCE, STATE_PARTS };

typedef struct {
    Student *student;
    LIST(int) tuned;            /* the parameters that move */
    Dataset training, held_out; /* the loss graph's columns */
    Dataset parameters;         /* it holds no references */
    /* The update reads the workers' gradients, then the rates and each tuned parameter's parts. It
     * writes those parts to `next`, and then they swap with their old selves. */
    Dataset gradients, state, next;
    int64_t batch;
    LIST(Worker) workers;
    Executable *update;
    Runner validation;
    Random random;
    int64_t *order, cursor; /* of the training runs */
} Tuner;

/* The gradient of one or two samples is mostly noise, so a large network gets more memory. */
static int64_t batch_size(const Graph *graph, int batched, int64_t runs)
{
    int64_t within = batch_size_within(graph, batched, min_i64(BATCH, runs));

    return max_i64(within, min_i64(min_i64(LEAST_BATCH, runs), MOST_EXTRA_MEMORY * within));
}

int64_t default_steps(const Student *student, int64_t runs)
{
    int batched = student->graph->inputs.count - student->parameters.count;
    int64_t batch = batch_size(student->graph, batched, runs);
    double work = 1;

    FOR_EACH_VALUE (v, student->graph)
        if (v->prim == PRIM_CONTRACT)
            work += (double)batch *
                    ((double)contract_multiplies(v) + ELEMENT_WORK * (double)shape_count(v->shape));
    for (int i = 0; i < student->parameters.count; i++)
        work += UPDATE_WORK * (double)tensor_count(student->parameters.at[i].tensor);

    int64_t steps = min_i64((int64_t)(TOTAL_WORK / work), MAX_EPOCHS * runs / batch);
    return max_i64(MIN_STEPS, min_i64(steps, MAX_STEPS));
}

static Value *blend(Builder *b, Value *old, Value *fresh, double decay)
{
    return add(b, times(b, old, decay), times(b, fresh, 1 - decay));
}

/* Adds the inputs and outputs of one parameter's update. */
static void build_adam(Builder *b, const Parameter *parameter, Value *gradient, Value *rate)
{
    Value *g = plus(b, gradient, GRADIENT_FLOOR), *next[STATE_PARTS];
    Value *weights = build_input(b, "weights", F32, g->shape);

    next[MOMENTUM] = blend(b, build_input(b, "momentum", F32, g->shape), g, MOMENTUM_DECAY);
    next[VARIANCE] =
        blend(b, build_input(b, "variance", F32, g->shape), multiply(b, g, g), VARIANCE_DECAY);

    Value *spread = plus(b, build_unary(b, OP_SQRT, next[VARIANCE]), EPSILON);
    Value *move = multiply(b, divide(b, next[MOMENTUM], spread), times(b, rate, parameter->scale));

    next[WEIGHTS] = subtract(b, weights, move);
    if (parameter->limit > 0)
        next[WEIGHTS] = build_clamp(b, next[WEIGHTS], -parameter->limit, parameter->limit);
    for (int part = 0; part < STATE_PARTS; part++)
        graph_add_output(b->graph, "next", next[part]);
}

static Parameter *tuned_parameter(const Tuner *t, int i)
{
    return &t->student->parameters.at[t->tuned.at[i]];
}

static Executable *compile_update(const Tuner *t, Executor executor)
{
    Builder b = {graph_new(), NULL};
    Value **sums = ARENA_ARRAY(&b.graph->arena, Value *, t->tuned.count);

    for (int i = 0; i < t->gradients.count; i++) {
        Value *share = build_input(&b, "gradient", F32, t->gradients.at[i]->shape);

        sums[i % t->tuned.count] = biased(&b, share, sums[i % t->tuned.count]);
    }

    Value *rates = build_input(&b, "rates", F32, SHAPE(RATE_COUNT));

    for (int i = 0; i < t->tuned.count; i++)
        build_adam(&b, tuned_parameter(t, i), sums[i],
                   element_at(&b, rates, 0, tuned_parameter(t, i)->kind));

    Executable *update = executor(b.graph);

    graph_free(b.graph);
    return update;
}

/* Takes `share` runs of each column, and then the parameters. */
static Graph *gradient_graph(const Tuner *t, const Graph *loss, int64_t share)
{
    Graph *graph = batch_graph(loss, t->training.count, share);
    Value *losses = graph->outputs.at[0].value;
    Builder b = {graph, losses->origin};
    int count = t->tuned.count;
    Value **weights = NEW_ARRAY(Value *, count), **gradients = NEW_ARRAY(Value *, count);

    for (int i = 0; i < count; i++)
        weights[i] = graph->inputs.at[t->training.count + t->tuned.at[i]].value;
    build_gradients(&b, times(&b, losses, 1 / (double)t->batch), weights, count, gradients);
    graph->outputs.count = 0;
    for (int i = 0; i < count; i++)
        graph_add_output(graph, "gradient", gradients[i]);
    graph_prune(graph);
    deallocate(weights);
    deallocate(gradients);
    return graph;
}

/* Each has its own code, since code owns its workspace. */
static void add_workers(Tuner *t, const Graph *loss, const TuneOptions *options)
{
    int64_t count = min_i64(max_i64(options->threads, 1), t->batch);

    t->batch -= t->batch % count;

    Graph *graph = gradient_graph(t, loss, t->batch / count);

    while (t->workers.count < count) {
        Worker worker = {options->executor(graph),
                         .inputs = NEW_ARRAY(const void *, graph->inputs.count),
                         .outputs = NEW_ARRAY(void *, t->tuned.count)};

        for (int i = 0; i < t->tuned.count; i++) {
            Tensor *gradient = tensor_new(F32, tuned_parameter(t, i)->tensor->shape);

            worker.outputs[i] = gradient->data;
            LIST_PUSH(t->gradients, gradient);
        }
        LIST_PUSH(t->workers, worker);
    }
    graph_free(graph);
}

static Tensor *tensor_copy(const Tensor *tensor)
{
    return tensor_from_bytes(tensor->dtype, tensor->shape, tensor->data);
}

static Tensor **state_part(const Tuner *t, int tuned, int part)
{
    return &t->state.at[1 + tuned * STATE_PARTS + part];
}

/* Starts from the student's parameters, with no momentum. */
static void reset_state_parts(Tuner *t)
{
    for (int i = 0; i < t->tuned.count; i++) {
        const Tensor *given = tuned_parameter(t, i)->tensor;

        for (int part = 0; part < STATE_PARTS; part++)
            memset((*state_part(t, i, part))->data, 0, tensor_bytes(given));
        memcpy((*state_part(t, i, WEIGHTS))->data, given->data, tensor_bytes(given));
    }
}

static void add_state(Tuner *t, const Graph *loss)
{
    int *uses = graph_use_counts(loss);

    LIST_PUSH(t->state, tensor_new(F32, SHAPE(RATE_COUNT)));
    for (int i = 0; i < t->student->parameters.count; i++) {
        const Parameter *parameter = &t->student->parameters.at[i];

        LIST_PUSH(t->parameters, parameter->tensor);
        if (parameter->fixed || !uses[loss->inputs.at[t->training.count + i].value->id])
            continue;
        LIST_PUSH(t->tuned, i);
        for (int part = 0; part < STATE_PARTS; part++) {
            LIST_PUSH(t->state, tensor_new(F32, parameter->tensor->shape));
            LIST_PUSH(t->next, tensor_new(F32, parameter->tensor->shape));
        }
    }
    reset_state_parts(t);
    deallocate(uses);
}

/* All of them, as tuning has left them so far. */
static const Dataset *current_parameters(Tuner *t)
{
    for (int i = 0; i < t->tuned.count; i++)
        t->parameters.at[t->tuned.at[i]] = *state_part(t, i, WEIGHTS);
    return &t->parameters;
}

static Tuner tuner_begin(Student *student, const TrainingSet *set, const TuneOptions *options)
{
    Tuner t = {.student = student, .random = {options->seed}};
    Examples all = {0};
    Graph *loss = loss_graph(student, set, &all.inputs);

    t.training = calibration_set(&all, INT64_MAX);
    t.held_out = examples_held_out(&all).inputs;
    t.cursor = dataset_runs(&t.training);
    t.batch = batch_size(loss, t.training.count, t.cursor);
    add_state(&t, loss);
    t.validation = runner_new(loss, t.held_out.count, dataset_runs(&t.held_out), options->executor);
    if (t.tuned.count && options->steps) {
        add_workers(&t, loss, options);
        t.update = compile_update(&t, options->executor);
    }
    graph_free(loss);
    examples_free(&all);
    return t;
}

static void tuner_end(Tuner *t)
{
    for (Worker *w = t->workers.at; w < t->workers.at + t->workers.count; w++) {
        w->code->destroy(w->code);
        deallocate(w->inputs);
        deallocate(w->outputs);
    }
    if (t->update)
        t->update->destroy(t->update);
    runner_free(&t->validation);
    dataset_free(&t->training);
    dataset_free(&t->held_out);
    dataset_free(&t->gradients);
    dataset_free(&t->state);
    dataset_free(&t->next);
    deallocate(t->parameters.at);
    deallocate(t->workers.at);
    deallocate(t->tuned.at);
    deallocate(t->order);
}

static Dataset next_batch(Tuner *t)
{
    int64_t runs = dataset_runs(&t->training);

    if (t->cursor + t->batch > runs) {
        deallocate(t->order);
        t->order = shuffled_runs(runs, &t->random);
        t->cursor = 0;
    }
    t->cursor += t->batch;
    return dataset_pick(&t->training, t->order + t->cursor - t->batch, t->batch);
}

static void *work(void *worker)
{
    Worker *w = worker;

    w->status = w->code->run(w->code, w->inputs, w->outputs);
    return NULL;
}

/* A worker whose thread cannot start takes its turn on this one. */
static void find_gradients(Tuner *t, const Dataset *batch)
{
    const Dataset *parameters = current_parameters(t);
    int status = 0;

    for (int k = 0; k < t->workers.count; k++) {
        Worker *w = &t->workers.at[k];

        for (int i = 0; i < batch->count; i++)
            w->inputs[i] = (const char *)batch->at[i]->data +
                           tensor_bytes(batch->at[i]) / (size_t)t->workers.count * (size_t)k;
        for (int i = 0; i < parameters->count; i++)
            w->inputs[batch->count + i] = parameters->at[i]->data;
        w->has_thread = k > 0 && pthread_create(&w->thread, NULL, work, w) == 0;
    }
    for (Worker *w = t->workers.at; w < t->workers.at + t->workers.count; w++) {
        if (w->has_thread)
            pthread_join(w->thread, NULL);
        else
            work(w);
        status |= w->status;
    }
    require_indices_in_range(status);
}

static void take_step(Tuner *t, const double shares[RATE_COUNT], double rate)
{
    Dataset batch = next_batch(t);

    find_gradients(t, &batch);
    for (RateKind kind = 0; kind < RATE_COUNT; kind++)
        tensor_set_double(t->state.at[0], kind, shares[kind] * rate);
    dataset_execute(t->update, &t->gradients, &t->state, &t->next);
    for (int i = 0; i < t->next.count; i++) {
        Tensor *old = t->state.at[1 + i];

        t->state.at[1 + i] = t->next.at[i];
        t->next.at[i] = old;
    }
    dataset_free(&batch);
}

/* For moments that start at zero. */
static double adam_correction(int64_t step)
{
    return sqrt(1 - pow(VARIANCE_DECAY, (double)step)) / (1 - pow(MOMENTUM_DECAY, (double)step));
}

/* A short rise, and half a cosine. */
static double share_of_rate(int64_t step, int64_t steps)
{
    double done = (double)step / (double)(steps + 1);

    return fmin(done / WARM_UP_SHARE, 1) * (1 + cos(M_PI * done)) / 2;
}

static double held_out_loss(Tuner *t)
{
    Dataset losses = runner_run(&t->validation, &t->held_out, current_parameters(t));
    int64_t runs = dataset_runs(&losses);
    double sum = 0;

    for (int64_t run = 0; run < runs; run++)
        sum += tensor_get_double(losses.at[0], run);
    dataset_free(&losses);
    return sum / (double)runs;
}

static void keep_state(Tuner *t)
{
    for (int i = 0; i < t->tuned.count; i++) {
        tensor_release(tuned_parameter(t, i)->tensor);
        tuned_parameter(t, i)->tensor = tensor_copy(*state_part(t, i, WEIGHTS));
    }
}

/* Most rates that are too high show it in one step. But small batches can also lead astray step by
 * step. */
static bool is_tolerable(Tuner *t, const double shares[RATE_COUNT], double tolerated)
{
    bool holds = true;

    for (int step = 1; holds && step <= TRIAL_STEPS; step++) {
        take_step(t, shares, DEFAULT_RATE * adam_correction(step));
        if (step == 1 || step == TRIAL_STEPS)
            holds = held_out_loss(t) <= tolerated;
    }
    reset_state_parts(t);
    return holds;
}

/* The share of the default rate that suits this network. Adam moves all of a layer's weights at
 * once, so wide layers and small errors need far less than the default. */
static double suitable_share(Tuner *t, RateKind kind, int64_t steps, double loss)
{
    double shares[RATE_COUNT] = {0};
    double tolerated = loss * (1 + pow((double)steps / patience[kind].steps, patience[kind].power));
    bool has_any = false;

    for (int i = 0; i < t->tuned.count; i++)
        has_any |= tuned_parameter(t, i)->kind == kind;
    for (int trial = 0; has_any && trial < patience[kind].trials; trial++) {
        shares[kind] = pow(RATE_DIVISOR, -trial);
        if (is_tolerable(t, shares, tolerated))
            return shares[kind];
    }
    return 0;
}

/* A long run may raise the loss for most of its time. A short one has a rate that does not. */
static bool is_futile(TuneResult so_far, const TuneOptions *options)
{
    return options->may_give_up && options->steps <= MIN_STEPS && !so_far.best_step &&
           2 * so_far.steps >= options->steps && so_far.steps >= 2 * LEAST_CHECK_INTERVAL;
}

TuneResult tune(Student *student, const TrainingSet *set, const TuneOptions *options)
{
    Tuner t = tuner_begin(student, set, options);
    int64_t steps = t.update ? options->steps : 0;
    int64_t interval = max_i64(steps / CHECKS, LEAST_CHECK_INTERVAL);
    TuneResult result = {.loss = held_out_loss(&t)};
    double shares[RATE_COUNT] = {0}, total = 0;

    for (RateKind kind = 0; steps && result.loss > 0 && kind < RATE_COUNT; kind++)
        total += shares[kind] = suitable_share(&t, kind, steps, result.loss);

    Progress progress = progress_begin(options->title, steps);

    for (int64_t step = 1; total > 0 && step <= steps && !is_futile(result, options); step++) {
        result.steps = step;
        take_step(&t, shares, options->rate * share_of_rate(step, steps) * adam_correction(step));
        if ((steps - step) % interval == 0) {
            double loss = held_out_loss(&t);

            if (loss < result.loss) {
                result.loss = loss;
                result.best_step = step;
                keep_state(&t);
            }
        }
        progress_show(&progress, step, "loss %.4g", result.loss);
    }
    progress_end(&progress);
    tuner_end(&t);
    return result;
}
