/* A scan: a loop around its body, which is lowered as a routine of its own. */
#include "backend/cpu/generate.h"

#include "analysis/layer.h"

/* The caller's tensor, if that collected result is an output and can go straight there. */
static Storage *output_storage(Lowering *l, const Value *scan, int position)
{
    const Graph *graph = l->plan.graph;

    for (int k = 0; position >= scan->state_count && k < public_output_count(graph); k++) {
        const Value *v = graph->outputs.at[k].value;

        if (v->prim == PRIM_RESULT && v->arg[0] == scan && v->position == position &&
            !is_open_shape(&v->shape) && favours_speed(l->plan.options)) {
            l->plan.of[v->id].output = k;
            return home_storage(l, v);
        }
    }
    return NULL;
}

/* The scan's storage is an array, with one for each of its results. */
static Storage *scan_results(Lowering *l, const Value *scan)
{
    int count = scan->body->outputs.count;
    Storage *results = ARENA_ARRAY(&l->plan.arena, Storage, count);

    for (int i = 0; i < count; i++) {
        Value result = *scan->body->outputs.at[i].value;

        if (i >= scan->state_count)
            result.shape =
                shape_spliced(&(Builder){0}, result.shape, 0, 0, shape_of_size(scan_trips(scan)));

        Format format = row_major_format(&result);
        Storage *output = output_storage(l, scan, i);

        results[i] = output ? *output : *workspace_storage(l, &result, &format);
        if (i < scan->state_count)
            generate_copy(l, scan->arg[i], &results[i]);
    }
    return results;
}

/* A body takes whole tensors, without a halo. */
static Region *dense_region(Lowering *l, const Value *v)
{
    Format format = row_major_format(v);
    const Storage *storage = stage_value(l, v, &format);

    if (storage->region->count != shape_count(v->shape)) {
        storage = workspace_storage(l, v, &format);
        generate_copy(l, v, storage);
    }
    return storage->region;
}

static int64_t scan_multiplies(const Value *scan)
{
    int64_t multiplies = 0;

    FOR_EACH_VALUE (v, scan->body)
        multiplies += v->prim == PRIM_CONTRACT ? contract_multiplies(v)
                      : v->prim == PRIM_SCAN   ? scan_multiplies(v)
                                               : 0;
    return scan->trips * multiplies;
}

static void copy_state(Kernel *k, Region *next, const Storage *state)
{
    Storage from = *state;

    from.region = next;
    if (!is_open_shape(&state->shape)) {
        int lanes = vector_lanes(k->target, dtype_size(next->dtype));

        copy_region(k, next, state->region, favours_speed(k->lowering->plan.options) ? lanes : 1);
        return;
    }
    FOR_EACH_VECTOR (vector, k, state->shape, state->inner,
                     vector_lanes(k->target, dtype_size(next->dtype)))
        store_elements(k, state, &vector.position, load_elements(k, &from, &vector.position));
}

/* Whether each trip combines the only state with its own element of the only other argument, and
 * collects that state from before or after. */
static bool is_running_total(const Value *scan)
{
    const Graph *body = scan->body;

    if (scan->state_count != 1 || scan->arg_count != 2 || body->outputs.count != 2 ||
        is_open_shape(&scan->arg[0]->shape) || !shape_count(scan->arg[0]->shape))
        return false;

    const Value *before = body->inputs.at[1].value, *after = body->outputs.at[0].value;
    const Value *collected = body->outputs.at[1].value;

    if (!(is_map(after, OP_ADD) || is_map(after, OP_MUL)) || after->arg[0] != before ||
        (collected != before && collected != after))
        return false;

    const Value *element = after->arg[1];
    return element->prim == PRIM_GATHER && element->axis == 0 &&
           shape_equal(element->shape, before->shape) &&
           element->arg[0] == body->inputs.at[2].value &&
           element->arg[1] == body->inputs.at[0].value &&
           size_equal(scan_trips(scan), shape_size(&scan->arg[1]->shape, 0));
}

/* A call and a copy for each trip would take longer than its one operation. */
static void generate_running_total(Lowering *l, const Value *v, const Storage *results)
{
    const Value *after = v->body->outputs.at[0].value;
    Region *elements = dense_region(l, v->arg[1]), *state = results[0].region;
    Kernel k = kernel_begin(l, "running_total");
    Index row = index_scale(kernel_for(&k, scan_trips(v)), state->count);

    FOR_EACH_STRIP (strip, k.lb, state->count, vector_lanes(l->target, dtype_size(after->dtype))) {
        Type type = {state->dtype, strip.size};
        Node *terms[] = {kernel_load(&k, type, state, strip.first),
                         kernel_load(&k, type, elements, index_add(row, strip.first))};
        Node *total = apply(&k, after->op, after->dtype, terms);

        code_store(k.lb, kernel_buffer(&k, state), strip.first, total);
        code_store(k.lb, kernel_buffer(&k, results[1].region), index_add(row, strip.first),
                   v->body->outputs.at[1].value == after ? total : terms[0]);
    }
    kernel_end(&k);
}

void generate_scan(Lowering *l, const Value *v)
{
    Storage *results = l->plan.of[v->id].storage = scan_results(l, v);
    int inputs = v->body->inputs.count, outputs = v->body->outputs.count;
    int count = inputs + outputs + has_sizes(l->program) + 1;
    Region **regions = ARENA_ARRAY(&l->plan.arena, Region *, count);
    Address *pointers = ARENA_ARRAY(&l->plan.arena, Address, count);
    Region **next = regions + inputs;

    if (v->trips == 0)
        return;
    if (is_running_total(v)) {
        generate_running_total(l, v, results);
        return;
    }

    Routine body = lower_routine(l, v->body, l->plan.options->threads, ROUTINE_BODY);
    current_step(l)->multiplies += scan_multiplies(v);

    regions[0] = new_region(l, REGION_WORKSPACE, "trip", I64, 1);
    for (int i = 0; i < v->arg_count; i++)
        regions[1 + i] = i < v->state_count ? results[i].region : dense_region(l, v->arg[i]);
    for (int i = 0; i < outputs; i++) {
        next[i] = results[i].region;
        if (i < v->state_count)
            next[i] = new_region(l, REGION_WORKSPACE, "next", next[i]->dtype, next[i]->count);
    }
    if (has_sizes(l->program))
        next[outputs] = all_sizes(l);
    regions[count - 1] = new_region(l, REGION_WORKSPACE, "workspace", U8, body.workspace_bytes);

    Kernel k = kernel_begin(l, "scan");
    Index trip = kernel_for(&k, scan_trips(v));
    for (int i = 0; i < count; i++)
        pointers[i] = (Address){kernel_buffer(&k, regions[i]), index_const(0)};
    for (int i = v->state_count; i < outputs; i++)
        pointers[inputs + i].index = index_scale(trip, next[i]->count / results[i].shape.dim[0]);
    code_store(k.lb, pointers[0].buffer, index_const(0), code_index_value(k.lb, I64, trip));
    code_call(k.lb, body.function, pointers);
    for (int i = 0; i < v->state_count; i++)
        copy_state(&k, next[i], &results[i]);
    kernel_end(&k);
}
