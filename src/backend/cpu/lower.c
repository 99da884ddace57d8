/* Plans a graph, generates a step for each stored value, and calls them from one function. */
#include "analysis/rounding.h"
#include "backend/cpu/algorithm.h"
#include "backend/cpu/chain.h"
#include "backend/cpu/generate.h"
#include "backend/cpu/state.h"
#include "backend/cpu/tables.h"

#include "analysis/layer.h"
#include "backend/header.h"
#include "support/integer.h"

#include <assert.h>

bool favours_speed(const LowerOptions *options)
{
    return options->target->vector_bytes && !options->prefer_small &&
           !is_microcontroller(options->target);
}

static Storage *port_storage(Lowering *l, RegionKind kind, int position, const Value *v)
{
    const Plan *plan = &l->plan;

    if (plan->ports)
        return arena_copy(&l->plan.arena,
                          &plan->ports[kind == REGION_INPUT ? position : plan->graph->inputs.count],
                          1, sizeof(Storage));

    Region *region = new_region(l, kind, kind == REGION_INPUT ? "input" : "output", U8, 0);
    Format format = row_major_format(v);

    region->position = position;
    return storage_new(&l->plan.arena, v, &format, region);
}

Storage *home_storage(Lowering *l, const Value *v)
{
    ValuePlan *p = &l->plan.of[v->id];

    if (!p->home)
        p->home = p->joins         ? joined_storage(l, v)
                  : p->output >= 0 ? port_storage(l, REGION_OUTPUT, p->output, v)
                                   : fresh_storage(l, v, &p->format);
    return p->home;
}

static const char *step_kind(const Value *v)
{
    Pool pool;

    if (v->prim == PRIM_CONTRACT)
        return contraction_kind(v);
    if (v->prim == PRIM_REDUCE && match_pool((Value *)v, &pool) &&
        (pool.window.rank > 1 || v->shape.dim[2] > 1))
        return "pool";
    if (v->prim == PRIM_VIEW || v->prim == PRIM_RESHAPE)
        return "copy";
    return v->prim == PRIM_THRESHOLD ? "map" : primitive_name(v->prim);
}

void begin_step(Lowering *l, const Value *v, const char *kind)
{
    if (!l->plan.ports)
        LIST_PUSH(l->steps, (Step){.origin = v->origin, .kind = kind, .shape = v->shape});
}

static const Value *subject_of(const Lowering *l, const Value *v)
{
    return l->plan.of[v->id].anchor ? l->plan.of[v->id].anchor : v;
}

void begin_layer(Lowering *l, const Value *v)
{
    begin_step(l, subject_of(l, v), step_kind(subject_of(l, v)));
}

static void generate_step(Lowering *l, const Value *v)
{
    ValuePlan *p = &l->plan.of[v->id];
    const Contraction *contraction = l->plan.of[subject_of(l, v)->id].contraction;

    begin_layer(l, v);
    if (contraction)
        describe_contraction(&l->plan, contraction, l->program, current_step(l));

    Storage *to = p->overwrites ? l->plan.of[p->overwrites->id].storage : home_storage(l, v);
    if (shape_count(v->shape) == 0)
        l->steps.count--;
    else if (update_in_place(l, v, to))
        current_step(l)->kernel = "in place";
    else if (contraction)
        contraction->algorithm->generate(l, v, to);
    else if (v->prim == PRIM_PAD)
        generate_pad(l, v, to);
    else if (v->prim == PRIM_CONCAT)
        generate_concat(l, v, to, -1);
    else if (v->prim == PRIM_RELAYOUT)
        generate_relayout(l, v, to);
    else if (v->prim == PRIM_SIZES)
        generate_sizes(l, v, to);
    else if (v->prim == PRIM_MEASURE)
        generate_measure(l, v);
    else if (v->prim == PRIM_SCATTER)
        generate_scatter(l, v, to);
    else if (v->prim == PRIM_SORT)
        generate_sort(l, v, to);
    else
        generate_elements(l, v, to);
    check_follows_sizes(l, subject_of(l, v));
    p->storage = to;
}

static void generate_steps(Lowering *l)
{
    const Graph *graph = l->plan.graph;

    FOR_EACH_VALUE (v, graph) {
        ValuePlan *p = &l->plan.of[v->id];

        if (p->chain)
            generate_chain(l, p->chain);
        if (!p->stored || p->storage)
            continue;
        if (v->prim == PRIM_INPUT) {
            p->storage = port_storage(l, REGION_INPUT, v->position, v);
        } else if (v->prim == PRIM_RESULT) {
            p->storage = &l->plan.of[v->arg[0]->id].storage[v->position];
        } else if (p->is_alias) {
            p->storage = ARENA_NEW(&l->plan.arena, Storage);
            storage_reshape(l->plan.of[v->arg[0]->id].storage, v->shape, p->storage);
            p->storage->inner = p->format.inner;
        } else if (v->prim == PRIM_SCAN) {
            begin_step(l, v, "scan");
            generate_scan(l, v);
        } else if (p->last_of_rows) {
            begin_step(l, p->last_of_rows, "rows");
            generate_rows(l, v, p->last_of_rows);
        } else {
            generate_step(l, v);
        }
    }
    for (int k = 0; k < graph->outputs.count; k++) {
        const Value *v = graph->outputs.at[k].value;

        if (l->plan.of[v->id].output != k && shape_count(v->shape) > 0) {
            begin_step(l, v, "copy");
            generate_copy(l, v, port_storage(l, REGION_OUTPUT, k, v));
        }
    }
}

static void report(const Lowering *l, Lowered *lowered)
{
    for (int i = 0; i < l->steps.count; i++)
        LIST_PUSH(lowered->steps, l->steps.at[i]);
    if (l->plan.options->probes)
        list_probes(l, lowered);
    for (int i = 0; i < l->regions.count; i++) {
        const Region *r = l->regions.at[i];

        if (r->kind == REGION_WORKSPACE && r->first_step >= 0 && r->count)
            LIST_PUSH(lowered->allocations, (Allocation){r->origin, r->offset, region_bytes(r),
                                                         r->first_step, r->last_step});
    }
}

void plan_values(Plan *plan, const Levels *input_levels)
{
    plan->levels = graph_levels_from(plan->graph, input_levels);
    plan->shows_rounding = find_visible_rounding(plan->graph);
    plan->of = NEW_ARRAY(ValuePlan, plan->graph->values.count);
    plan_fusion(plan);
    plan_layout(plan);
    plan_tied_tables(plan);
    plan_joins(plan);
    plan_rows(plan);
}

void forget_values(Plan *plan)
{
    deallocate(plan->of);
    deallocate(plan->levels);
    deallocate(plan->shows_rounding);
}

/* Plans the graph, or a copy in a better order that takes its place. */
static void plan_in_order(Plan *plan, Graph **graph)
{
    plan->graph = *graph;
    plan_values(plan, NULL);
    plan_liveness(plan);

    Graph *ordered = order_for_memory(plan);
    if (ordered) {
        forget_values(plan);
        graph_free(*graph);
        plan->graph = *graph = ordered;
        plan_values(plan, NULL);
        plan_liveness(plan);
    }
}

void lower_band(Lowering *l, const Graph *band, const Storage *ports, const Levels *levels)
{
    Plan outer = l->plan;
    Memo *memos = l->memos;
    LowerOptions options = *outer.options;

    options.no_winograd = true;
    l->plan = (Plan){band, &options, .ports = ports, .arena = outer.arena};
    l->memos = NEW_ARRAY(Memo, band->values.count);
    plan_values(&l->plan, levels);
    generate_steps(l);
    forget_values(&l->plan);
    deallocate(l->memos);
    outer.arena = l->plan.arena;
    l->plan = outer;
    l->memos = memos;
}

static Routine lower_graph(const Graph *source, const LowerOptions *options, Lowered *lowered,
                           RoutineKind kind)
{
    Graph *split = split_attention(source), *factored = factor_weights(split);
    Graph *graph = absorb_views(factored, options);
    Lowering l = {.plan.options = options, .target = options->target, .program = lowered->program};

    graph_free(split);
    graph_free(factored);
    l.program->threads = (int)max_i64(l.program->threads, options->threads);
    plan_in_order(&l.plan, &graph);
    l.memos = NEW_ARRAY(Memo, graph->values.count);

    Partition *chains = plan_chains(&l.plan);
    generate_steps(&l);
    chains_free(chains);
    place_states(&l);
    if (kind == ROUTINE_NETWORK)
        generate_extents(&l);

    Routine routine = generate_entry(&l, kind);
    if (kind == ROUTINE_NETWORK)
        report(&l, lowered);

    deallocate(l.memos);
    deallocate(l.steps.at);
    deallocate(l.calls.at);
    deallocate(l.regions.at);
    deallocate(l.size_regions.at);
    forget_values(&l.plan);
    arena_free(&l.plan.arena);
    graph_free(graph);
    return routine;
}

Routine lower_routine(Lowering *l, const Graph *graph, int threads, RoutineKind kind)
{
    LowerOptions options = *l->plan.options;
    int64_t bytes_before = program_constant_bytes(l->program);

    options.threads = threads;

    Routine routine = lower_graph(graph, &options, &(Lowered){.program = l->program}, kind);
    current_step(l)->weight_bytes += program_constant_bytes(l->program) - bytes_before;
    return routine;
}

Routine lower_network(const Graph *graph, const LowerOptions *options, Lowered *lowered)
{
    return lower_graph(graph, options, lowered, ROUTINE_NETWORK);
}

Lowered cpu_lower(const Graph *graph, const LowerOptions *options)
{
    Program *program = program_with_ports(graph);
    Lowered lowered = {.program = program};
    Graph *arranged = graph->states.count ? arrange_states(graph) : NULL;

    if (arranged) {
        program->state_bytes = state_offset(arranged, options->target, arranged->states.count);
        program->reset = generate_reset(program, arranged, options->target);
    }
    if (has_sizes(program)) {
        Graph *dense = with_dense_ports(arranged ? arranged : graph);

        graph_free(arranged);
        arranged = dense;
    }

    Routine entry = (options->target->levels ? lower_levels : lower_network)(
        arranged ? arranged : graph, options, &lowered);
    graph_free(arranged);
    assert(entry.function == program->functions.at[program->functions.count - 1]);
    program->workspace_bytes = entry.workspace_bytes;
    return lowered;
}

Routine cpu_lower_routine(Program *program, const Graph *graph, const LowerOptions *options)
{
    return lower_graph(graph, options, &(Lowered){.program = program}, ROUTINE_BODY);
}

void lowered_free(Lowered *lowered)
{
    program_free(lowered->program);
    deallocate(lowered->steps.at);
    deallocate(lowered->allocations.at);
    deallocate(lowered->probes.at);
}
