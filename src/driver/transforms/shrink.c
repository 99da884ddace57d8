#include "backend/llvm/jit.h"
#include "driver/backend.h"
#include "driver/backends/processor.h"
#include "driver/report/text.h"
#include "driver/transforms/transforms.h"
#include "ir/rewrite.h"
#include "passes/exact/passes.h"
#include "passes/shrink/apply.h"
#include "passes/shrink/fit.h"
#include "passes/shrink/orient.h"
#include "passes/shrink/size.h"
#include "passes/shrink/slowdown.h"
#include "passes/shrink/spread.h"

#include <inttypes.h>
#include <math.h>

/* Timings this close are within their noise. */
#define NOTICEABLE_SLOWDOWN 1.2
/* Weights of 8 bits never cause this much. */
#define LARGE_ERROR_OF_BYTES 0.15

static Text describe_form(const Change *change)
{
    const TrainShape *train = &change->train.shape;
    Text form = {0};

    if (change->method == METHOD_FLOAT) {
        text_print(&form, "float, tuned");
    } else if (change->method != METHOD_TENSOR_TRAIN) {
        Precision precision = change->request.precision;

        text_print(&form, "%s, weights=%d,activations=%d",
                   change->method == METHOD_BINARY ? "binary" : "integer", precision.weights,
                   is_embedding(&change->layer) ? 0 : precision.activations);
        if (precision.group)
            text_print(&form, ",group=%" PRId64, precision.group);
    } else {
        char *modes = modes_text(train);

        text_print(&form, "train %s, ranks", modes);
        for (int k = 1; k < train->count; k++)
            text_print(&form, " %" PRId64, train->ranks[k]);
        deallocate(modes);
    }
    return form;
}

static void add_row(Table *table, const char *name, const char *form, Cost before, Cost after,
                    const double errors[1 + STAGE_COUNT])
{
    TABLE_ADD(table, text_cell(name), integer_cell(before.parameters),
              integer_cell(after.parameters), integer_cell(before.multiplies),
              integer_cell(after.multiplies), integer_cell(before.bytes), integer_cell(after.bytes),
              real_cell(errors[0]), real_cell(errors[1]), real_cell(errors[2]), text_cell(form));
}

/* `errors` is NULL for the layers of a loop, which are not measured one by one. */
static void add_rows(Table *table, const Changes *changes, double (*errors)[STAGE_COUNT])
{
    for (int i = 0; i < changes->count; i++) {
        const Change *change = &changes->at[i];
        Text form = describe_form(change);

        add_row(table, name_of_layer(&change->layer), form.bytes, size_before(change),
                size_after(change),
                (double[]){change->weight_error, errors ? errors[i][CALIBRATED] : NAN,
                           errors ? errors[i][TUNED] : NAN});
        deallocate(form.bytes);
    }
    for (int i = 0; i < changes->loops.count; i++)
        add_rows(table, &changes->loops.at[i].body, NULL);
}

/* For a processor, the bytes are those of the compiled code, with whatever its kernels add. */
static Cost written_size(const Compilation *c, Cost size)
{
    const Options *o = c->options;

    if (o->accelerator.family || o->kind == OUTPUT_HLS)
        return size;

    LowerOptions lowering = o->backend == &c_backend ? portable_lowering(o) : running_lowering(o);
    Lowered lowered = optimise_and_lower(c->graph, &lowering);

    size.bytes = program_constant_bytes(lowered.program);
    lowered_free(&lowered);
    return size;
}

/* `has_gained` tells whether tuning helped in any round. */
static void tell_quality(Compilation *c, const Shrunk *shrunk, bool has_gained)
{
    const Origin *model = IN_FILE(c->options->model);

    if (!shrunk->quality[CALIBRATED].runs) {
        warn(model, "accuracy is unmeasured; add --data=FILE to calibrate, tune and measure");
        return;
    }
    report_quality(&c->report, "calibrated", &shrunk->quality[CALIBRATED]);
    if (shrunk->steps)
        report_quality(&c->report,
                       arena_format(&c->report.arena, "tuned for %" PRId64 " steps", shrunk->steps),
                       &shrunk->quality[TUNED]);
    if (shrunk->quality[TUNED].runs && !has_gained)
        note(model, "tuning gained nothing here, so the calibrated network is kept; --tune=0 saves "
                    "its time");
    if (c->samples.count / c->samples.batch < 2)
        warn(model, "one run of samples leaves none to hold out, so these figures flatter");
}

static void warn_if_slower(const Compilation *c, const Change *change)
{
    const Origin *origin = change->layer.contract->origin;
    const char *advice = "raise the ratio, lower the rank, or let nnc choose the modes";

    if (change->train.slower) {
        warn(origin, "as a tensor train this layer is slower, by an estimated %.1f times; %s",
             tt_layer_cost(&change->layer, &change->train.shape).time /
                 layer_cost(&change->layer).time,
             advice);
    } else if (!c->options->target_name && !is_embedding(&change->layer)) {
        double slowdown = measure_slowdown(change, jit_executor);

        if (slowdown > NOTICEABLE_SLOWDOWN)
            warn(origin, "as a tensor train this layer measures %.1f times slower here; %s",
                 slowdown, advice);
    }
}

/* One round of changes, and what came of it. */
typedef struct {
    Changes changes;
    Shrunk shrunk;
    Cost size;
} Round;

static void carry_out(Compilation *c, const Graph *graph, const ShrinkOptions *how, Round *round)
{
    round->shrunk = shrink(graph, &round->changes, how);
    round->size = changed_graph_size(graph, &round->changes);
    for (int i = 0; i < round->changes.count; i++)
        if (round->changes.at[i].method == METHOD_TENSOR_TRAIN)
            warn_if_slower(c, &round->changes.at[i]);
}

static bool rounds_activations(const Changes *changes)
{
    for (const Change *c = changes->at; c < changes->at + changes->count; c++)
        if (c->method == METHOD_INTEGER && !is_embedding(&c->layer) &&
            c->request.precision.activations == 8)
            return true;
    return false;
}

static void tell_rounds(Compilation *c, const Round *rounds, int count)
{
    Table *table = report_table(&c->report, "lossy", "Lossy changes",
                                "layer parameters new_parameters multiplies new_multiplies bytes "
                                "new_bytes weight_error error tuned_error form");
    const Round *last = &rounds[count - 1];

    for (int i = 0; i < count; i++)
        add_rows(table, &rounds[i].changes, rounds[i].shrunk.layer_errors);
    add_row(
        table, "total", NULL, graph_size(c->original), written_size(c, last->size),
        (double[]){NAN, last->shrunk.quality[CALIBRATED].error, last->shrunk.quality[TUNED].error});
    remark_table(table);
    tell_quality(c, &last->shrunk, rounds[0].shrunk.has_gained || last->shrunk.has_gained);
    /* After a round of tensor trains, the error includes theirs. */
    if (count == 1 && are_all_fine(&last->changes) && rounds_activations(&last->changes) &&
        fmin(last->shrunk.quality[CALIBRATED].error, last->shrunk.quality[TUNED].error) >
            LARGE_ERROR_OF_BYTES)
        warn(IN_FILE(c->options->model),
             "8-bit activations are too coarse for this network; try activations=16 or 0, at "
             "least in the layers where the error first rises");
}

/* A copy in float32, with batch norms folded into the layers, so that nothing lies between a sum
 * and its requantization. */
static Graph *graph_for_quantizing(const Graph *graph)
{
    Graph *wide = widen_halves(graph), *simple = simplify(wide), *folded = fold_scales(simple);

    graph_free(wide);
    graph_free(simple);
    return folded;
}

Graph *draft_shrunk(const Graph *graph, Requests requests, const Examples *examples)
{
    Changes first = choose_changes(graph, requests, (ChoiceContext){.is_quiet = true});
    bool has_second_round = defer_quantization(&first);

    draft_changes(graph, &first, examples, jit_executor);

    Graph *draft = changed_graph(graph, &first);

    if (has_second_round) {
        Graph *trains = draft;
        Changes second = choose_changes(trains, requests,
                                        (ChoiceContext){.decomposed = &first, .is_quiet = true});

        draft_changes(trains, &second, examples, jit_executor);
        draft = changed_graph(trains, &second);
        changes_free(&second);
        graph_free(trains);
    }
    changes_free(&first);
    return draft;
}

static bool quantizes(Requests requests)
{
    for (int i = 0; i < requests.count; i++)
        if (requests.at[i].method == METHOD_INTEGER)
            return true;
    return false;
}

Equalised graph_for_requests(const Graph *graph, Requests requests, const Examples *examples)
{
    Graph *turned = put_weights_last(graph, requests);

    if (!quantizes(requests))
        return (Equalised){turned, 0};

    Graph *folded = graph_for_quantizing(turned);

    graph_free(turned);
    if (!examples)
        return (Equalised){folded, 0};

    Equalised equalised = equalise_for(folded, requests, examples, jit_executor);

    graph_free(folded);
    return equalised;
}

void shrink_layers(Compilation *c)
{
    const Options *o = c->options;
    Requests requests = {o->requests.at, o->requests.count};

    if (!requests.count)
        return;

    Examples examples = o->samples.data ? given_examples(c) : (Examples){0};
    ShrinkOptions how = {o->samples.data ? &examples : NULL, given_tuning(o), o->tune_scope, NULL};
    Graph *graph = graph_for_requests(c->graph, requests, how.examples).graph;

    require_matches(graph, requests, IN_FILE(o->model));

    double *ratios = how.examples ? spread_ratios(graph, requests, &examples, jit_executor) : NULL;
    Round rounds[2] = {
        {.changes = choose_changes(graph, requests, (ChoiceContext){.ratios = ratios})}};
    int count = is_unchanged(&rounds[0].changes) ? 0 : 1 + defer_quantization(&rounds[0].changes);

    if (count)
        carry_out(c, graph, &how, &rounds[0]);
    if (count == 2) {
        how.original = graph;
        rounds[1].changes = choose_changes(rounds[0].shrunk.graph, requests,
                                           (ChoiceContext){.decomposed = &rounds[0].changes});
        carry_out(c, rounds[0].shrunk.graph, &how, &rounds[1]);
    }
    if (count) {
        replace_graph(c, rounds[count - 1].shrunk.graph);
        tell_rounds(c, rounds, count);
    } else {
        warn(IN_FILE(o->model), "no layer was changed");
    }
    if (count == 2)
        graph_free(rounds[0].shrunk.graph);
    for (int i = 0; i < count; i++) {
        deallocate(rounds[i].shrunk.layer_errors);
        changes_free(&rounds[i].changes);
    }
    deallocate(ratios);
    examples_free(&examples);
    graph_free(graph);
}
