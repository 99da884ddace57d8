#include "passes/shrink/sweep.h"

#include "passes/shrink/apply.h"
#include "passes/train/batch.h"
#include "passes/train/sensitivity.h"
#include "support/integer.h"
#include "support/progress.h"

/* For the values that one sweep holds between two stretches. */
enum { MAX_HELD_BYTES = 320 << 20 };
enum { LEAST_RUNS = 64, MOST_RUNS = 8192, MOST_LOOP_TRIPS = 1 << 15 };
/* About ten seconds. */
#define MOST_MULTIPLIES 4e11

static const Changes no_changes;

/* A scan's results come to be with it. */
static int birth(const Value *v)
{
    return v->prim == PRIM_INPUT ? -1 : v->prim == PRIM_RESULT ? v->arg[0]->id : v->id;
}

static bool has_data(const Value *v)
{
    return !is_const(v) && v->prim != PRIM_SCAN;
}

static int *find_last_uses(const Graph *graph, const Changes *changes)
{
    int *last_use = NEW_ARRAY(int, graph->values.count);

    FOR_EACH_VALUE (v, graph)
        for (int i = 0; i < v->arg_count; i++)
            last_use[v->arg[i]->id] = v->id;
    for (const Change *c = changes->at; c < changes->at + changes->count; c++)
        last_use[c->layer.input->id] = (int)max_i64(last_use[c->layer.input->id], c->end->id);
    return last_use;
}

Dataset sweep_inputs(const Graph *graph, const Layer *layers, int count, const Examples *examples)
{
    int *last_use = find_last_uses(graph, &no_changes);
    int64_t most = 1,
            affordable = (int64_t)(MOST_MULTIPLIES / (double)(graph_size(graph).multiplies + 1));

    for (int i = 0; i < count; i++) {
        int cut = birth(layers[i].input);
        int64_t bytes = 0;

        FOR_EACH_VALUE (v, graph)
            if (has_data(v) && birth(v) <= cut && last_use[v->id] > cut)
                bytes += shape_count(v->shape) * dtype_size(v->dtype);
        most = max_i64(most, bytes);
    }
    deallocate(last_use);
    return calibration_set(examples, min_i64(ceil_div(MAX_HELD_BYTES, most),
                                             min_i64(max_i64(affordable, LEAST_RUNS), MOST_RUNS)));
}

Sweep sweep_begin(const Graph *graph, const Changes *changes, const Dataset *inputs,
                  Executor executor)
{
    changes = changes ? changes : &no_changes;

    Sweep s = {graph,
               changes,
               executor,
               0,
               NEW_ARRAY(Tensor *, graph->values.count),
               find_last_uses(graph, changes),
               NEW_ARRAY(int, graph->values.count)};

    for (int i = 0; i < inputs->count; i++)
        s.held[graph->inputs.at[i].value->id] = tensor_retain(inputs->at[i]);
    return s;
}

void sweep_expect(Sweep *s, const Value *v)
{
    s->visits[v->id]++;
}

/* The network's inputs cost nothing to keep, and every stretch needs an input to count its runs. */
static bool is_needed(const Sweep *s, const Value *v, int position)
{
    return s->last_use[v->id] >= position || s->visits[v->id] || v->prim == PRIM_INPUT;
}

/* Computes what comes to be before `end`. */
static void run_stretch(Sweep *s, int end)
{
    const Graph *graph = s->graph;
    Applier a = applier_begin(
        (Rewriter){graph, {graph_new(), NULL}, NEW_ARRAY(Value *, graph->values.count)},
        s->changes);
    Dataset inputs = {0};
    ValueList results = {0};

    FOR_EACH_VALUE (v, graph) {
        if (!s->held[v->id])
            continue;
        rewrite_replace(&a.rw, v, build_input(rewrite_at(&a.rw, v), "held", v->dtype, v->shape));
        LIST_PUSH(inputs, s->held[v->id]);
    }
    FOR_EACH_VALUE (v, graph) {
        if (is_const(v))
            rewrite_copy(&a.rw, v);
        if (is_const(v) || birth(v) < s->position || birth(v) >= end)
            continue;
        apply_value(&a, v);
        if (has_data(v) && !a.is_absorbed[v->id] && is_needed(s, v, end)) {
            LIST_PUSH(results, v);
            graph_add_output(a.rw.b.graph, "held", rewritten(&a.rw, v));
        }
    }

    Student student = applier_end(&a);
    Graph *stretch = student_freeze(&student);

    student_free(&student);

    Dataset outputs = dataset_run(stretch, &inputs, s->executor);

    for (int i = 0; i < results.count; i++)
        s->held[results.at[i]->id] = tensor_retain(outputs.at[i]);
    s->position = end;
    dataset_free(&outputs);
    graph_free(stretch);
    deallocate(inputs.at);
    deallocate(results.at);
}

static void drop_unneeded(Sweep *s)
{
    FOR_EACH_VALUE (v, s->graph) {
        if (s->held[v->id] && !is_needed(s, v, s->position)) {
            tensor_release(s->held[v->id]);
            s->held[v->id] = NULL;
        }
    }
}

/* A stretch goes on to the last visit before the next layer, so that large values on the way, such
 * as a pool's input, are not held. */
static int stretch_end(const Sweep *s, const Value *v)
{
    int end = birth(v) + 1;

    for (int id = end; id < s->graph->values.count; id++) {
        const Value *next = graph_value(s->graph, id);

        if (next->prim == PRIM_CONTRACT || next->prim == PRIM_GATHER || next->prim == PRIM_SCAN)
            break;
        end = s->visits[id] ? id + 1 : end;
    }
    return end;
}

Tensor *sweep_to(Sweep *s, const Value *v)
{
    if (birth(v) >= s->position)
        run_stretch(s, stretch_end(s, v));

    Tensor *elements = tensor_retain(s->held[v->id]);

    s->visits[v->id]--;
    drop_unneeded(s);
    return elements;
}

void sweep_end(Sweep *s)
{
    FOR_EACH_VALUE (v, s->graph)
        tensor_release(s->held[v->id]);
    deallocate(s->held);
    deallocate(s->last_use);
    deallocate(s->visits);
}

void survey_layers(const Graph *graph, const Layer *layers, int count, const Examples *examples,
                   Executor executor, LayerVisitor *visit, void *context)
{
    Dataset inputs = sweep_inputs(graph, layers, count, examples);
    Dataset sensitivities = layer_sensitivities(graph, layers, count, &inputs, executor);
    Sweep sweep = sweep_begin(graph, NULL, &inputs, executor);
    Progress progress = progress_begin("weighing layers", count);

    for (int i = 0; i < count; i++)
        sweep_expect(&sweep, layers[i].input);
    for (int i = 0; i < count; i++) {
        Tensor *elements = sweep_to(&sweep, layers[i].input);
        LayerInput input = layer_input(&layers[i], elements);
        Regression regression = regress_layer(&layers[i], input, input, NULL, FIT_WEIGHTS);

        progress_show(&progress, i, "%s", name_of_layer(&layers[i]));
        visit(context, i, &regression, sensitivities.at[i]->data);
        regression_free(&regression);
        tensor_release(elements);
    }
    progress_end(&progress);
    sweep_end(&sweep);
    dataset_free(&sensitivities);
    dataset_free(&inputs);
}

/* The body, with those values collected after its own outputs. */
static Graph *collecting_body(const Graph *body, Value *const *values, int count)
{
    ValueList outputs = {0};

    for (int i = 0; i < body->outputs.count + count; i++)
        LIST_PUSH(outputs, i < body->outputs.count ? body->outputs.at[i].value
                                                   : values[i - body->outputs.count]);

    Graph *collecting = graph_with_outputs(body, outputs.at, outputs.count);

    deallocate(outputs.at);
    return collecting;
}

Dataset probe_loop(const Graph *graph, const Value *scan, Value *const *values, int count,
                   const Examples *examples, Executor executor)
{
    Rewriter rw = rewrite_begin(graph);
    Value **args = ARENA_ARRAY(&rw.b.graph->arena, Value *, scan->arg_count);

    for (int id = 0; id < scan->id; id++)
        rewrite_copy(&rw, graph_value(graph, id));
    for (int i = 0; i < scan->arg_count; i++)
        args[i] = rewritten(&rw, scan->arg[i]);

    Value *loop = build_scan(rewrite_at(&rw, scan), collecting_body(scan->body, values, count),
                             scan->trips, scan->state_count, args, scan->arg_count);

    for (int i = 0; i < count; i++)
        graph_add_output(rw.b.graph, "trips",
                         build_result(&rw.b, loop, scan->body->outputs.count + i));

    Graph *probed = rewrite_end(&rw);
    int64_t trips = runs_within_memory(values, count, MOST_LOOP_TRIPS);
    Dataset inputs = calibration_set(examples, ceil_div(trips, scan->trips));
    Dataset by_run = dataset_run(probed, &inputs, executor), by_trip = {0};

    for (int i = 0; i < count; i++)
        LIST_PUSH(by_trip,
                  tensor_alias(by_run.at[i], 0,
                               shape_of_runs(values[i], dataset_runs(&inputs) * scan->trips)));
    dataset_free(&by_run);
    dataset_free(&inputs);
    graph_free(probed);
    return by_trip;
}
