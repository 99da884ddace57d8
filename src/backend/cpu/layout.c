/* Gives each stored value a format. A value starts with the inner axis that its kernel walks most
 * cheaply. Its first reader with a wish may change that; later ones may have to make a copy. */
#include "backend/cpu/contraction.h"

#include "support/integer.h"

/* Beyond this, planes take more room and time than they save. */
enum { MAX_POOLED_LEVELS = 4 };

static int inner_of(const Plan *plan, const Value *v)
{
    return plan->of[v->id].format.inner;
}

/* NULL for a value whose kernel takes any formats. */
static const Contraction *tiled_contraction(const Plan *plan, const Value *v)
{
    const Contraction *p = v ? plan->of[v->id].contraction : NULL;

    return p && p->arithmetic ? p : NULL;
}

static int inner_of_largest_argument(const Plan *plan, const Value *v)
{
    const Value *largest = NULL;

    for (int i = 0; i < v->arg_count; i++) {
        const Value *arg = v->arg[i];

        if (!is_const(arg) && arg->shape.rank == v->shape.rank &&
            (!largest || shape_count(arg->shape) > shape_count(largest->shape)))
            largest = arg;
    }
    return largest ? inner_of(plan, largest) : -1;
}

static int inner_through_reshape(const Plan *plan, const Value *v)
{
    const Value *x = v->arg[0];
    int64_t stride = shape_span(x->shape, inner_of(plan, x) + 1, x->shape.rank);

    for (int axis = 0; axis < v->shape.rank; axis++)
        if (v->shape.dim[axis] > 1 && shape_span(v->shape, axis + 1, v->shape.rank) == stride)
            return axis;
    return -1;
}

static int inner_through_loops(const Plan *plan, const Value *v)
{
    NestOperand x = v->prim == PRIM_VIEW
                        ? (NestOperand){.value = v->arg[0], .access = v->nest->access}
                        : operand_of(v, 0);

    for (int axis = v->shape.rank - 1; axis >= 0; axis--)
        if (operand_step(&x, axis, inner_of(plan, x.value)))
            return axis;
    return -1;
}

/* Lanes stay whole if they do not run along the gathered axis. */
static int inner_through_gather(const Plan *plan, const Value *v)
{
    const Value *x = v->arg[0];
    int inner = inner_of(plan, x);

    if (inner == v->axis || (is_rearrangement(x) && plan->of[x->id].stored))
        return -1;
    return inner < v->axis ? inner : inner + v->arg[1]->shape.rank - 1;
}

/* -1 where row-major order is as good as any. */
static int natural_inner(const Plan *plan, const Value *v)
{
    switch (v->prim) {
    case PRIM_MAP:
    case PRIM_THRESHOLD:
    case PRIM_PAD:
    case PRIM_CONCAT:
        return inner_of_largest_argument(plan, v);
    case PRIM_RESHAPE:
        return inner_through_reshape(plan, v);
    case PRIM_VIEW:
    case PRIM_REDUCE:
    case PRIM_CONTRACT:
        return inner_through_loops(plan, v);
    case PRIM_GATHER:
        return inner_through_gather(plan, v);
    case PRIM_INPUT:
    case PRIM_CONST:
    case PRIM_SIZES:
    case PRIM_MEASURE:
    case PRIM_RELAYOUT:
    case PRIM_SCATTER:
    case PRIM_SORT:
    case PRIM_SCAN:
    case PRIM_RESULT:
        break;
    }
    return -1;
}

/* Whether pooling can work on the planes of this operand. */
static bool pools_on_bits(const Plan *plan, const Value *v, const NestOperand *x)
{
    int inner = inner_of(plan, x->value);
    Levels levels = plan->levels[x->value->id];

    if (v->prim != PRIM_REDUCE || (v->reduction != REDUCE_MAX && v->reduction != REDUCE_MIN) ||
        !dtype_is_integer(v->dtype) || levels_count(levels) > MAX_POOLED_LEVELS ||
        inner >= v->shape.rank || v->shape.open[inner] || x->value->shape.open[inner] ||
        operand_step(x, inner, inner) != 1)
        return false;

    Encoding planes = plane_encoding(levels, 8);
    return !x->padding || (!is_padded(x, inner) && encoding_holds(&planes, (double)x->fill.i));
}

NestOperand planned_operand(const Plan *plan, const Value *nest, int position)
{
    const Contraction *tiled = tiled_contraction(plan, nest);

    return tiled && position == tiled->x_position ? without_zero_padding(tiled)
                                                  : operand_of(nest, position);
}

Format operand_format(const Plan *plan, const Value *nest, int position)
{
    const Contraction *tiled = tiled_contraction(plan, nest);
    NestOperand operand = planned_operand(plan, nest, position);
    Format format = {.inner = -1, .encoding = plain_encoding(operand.value->dtype)};

    if (tiled) {
        format = position == tiled->x_position ? tiled->x_format : tiled->w_format;
    } else if (pools_on_bits(plan, nest, &operand)) {
        format.inner = inner_of(plan, operand.value);
        format.encoding =
            plane_encoding(plan->levels[operand.value->id], plane_unit(plan->options->target));
    }
    if (operand.padding)
        format.halo = *operand.padding;
    return format;
}

bool needs_format(const Plan *plan, const Value *nest, int position, Format *format)
{
    NestOperand operand = operand_of(nest, position);

    *format = operand_format(plan, nest, position);
    return tiled_contraction(plan, nest) || operand.padding;
}

static bool is_plain(const Encoding *encoding)
{
    return !encoding->planes && encoding->unit == 1;
}

static bool halo_covers(const Padding *has, const Padding *wanted)
{
    for (int axis = 0; axis < MAX_RANK; axis++)
        if (has->before[axis] < wanted->before[axis] || has->after[axis] < wanted->after[axis])
            return false;
    return true;
}

bool format_serves(const Format *has, const Format *wanted)
{
    return (wanted->inner < 0 || has->inner == wanted->inner) &&
           encoding_equal(&has->encoding, &wanted->encoding) &&
           halo_covers(&has->halo, &wanted->halo);
}

/* Bits are written a vector at a time, so only along the axis that the kernel vectorises. */
static bool can_write(const Plan *plan, const Value *v, const Format *format)
{
    const Contraction *tiled = tiled_contraction(plan, plan->of[v->id].anchor);

    if (!format->encoding.planes)
        return true;
    return v->prim != PRIM_PAD && v->prim != PRIM_CONCAT && v->prim != PRIM_RELAYOUT &&
           v->prim != PRIM_SIZES && (!tiled || tiled->column_axis == format->inner);
}

static void request(Plan *plan, const Value *v, Format wanted)
{
    ValuePlan *p = &plan->of[v->id];
    Padding *halo = &p->format.halo, wanted_halo = wanted.halo;

    if (!p->stored || p->bare)
        return;
    if (!p->settled && can_write(plan, v, &wanted)) {
        p->format.inner = wanted.inner < 0 ? p->format.inner : wanted.inner;
        p->format.encoding = wanted.encoding;
        if (wanted.encoding.planes && tiled_contraction(plan, p->anchor))
            fit_tile_to_bits(plan->of[p->anchor->id].contraction);
    }
    p->settled = true;

    /* Units count from the first element, so a halo must not lie along them. */
    wanted.halo = *halo;
    int inner = p->format.inner;
    if (!format_serves(&p->format, &wanted) ||
        (!is_plain(&wanted.encoding) && (wanted_halo.before[inner] || wanted_halo.after[inner])))
        return;
    for (int axis = 0; axis < v->shape.rank; axis++) {
        halo->before[axis] = max_i64(halo->before[axis], wanted_halo.before[axis]);
        halo->after[axis] = max_i64(halo->after[axis], wanted_halo.after[axis]);
    }
}

/* A band's ports lie as its chain has them. A result that its kernel cannot write so is copied. */
static void adopt_port(Plan *plan, const Value *v)
{
    ValuePlan *p = &plan->of[v->id];
    bool is_input = v->prim == PRIM_INPUT;
    const Storage *port = &plan->ports[is_input ? v->position : plan->graph->inputs.count];
    Format format = {.inner = port->inner, .encoding = port->encoding};

    if (is_input || can_write(plan, v, &format))
        p->format = format;
    else
        p->output = -1;
}

static void lay_out(Plan *plan, Value *v)
{
    ValuePlan *p = &plan->of[v->id];

    if (v->prim == PRIM_CONTRACT)
        p->contraction = plan_contraction(plan, v);

    const Contraction *tiled = tiled_contraction(plan, p->anchor ? p->anchor : v);
    int inner = tiled ? tiled->column_axis : natural_inner(plan, v);

    p->natural_inner = inner < v->shape.rank ? inner : -1;
    p->format = row_major_format(v);
    p->bare = p->output >= 0 || is_const(v) || v->prim == PRIM_INPUT || v->prim == PRIM_RESULT ||
              v->prim == PRIM_SCATTER || v->prim == PRIM_SORT;
    if (!p->bare && inner >= 0 && inner < v->shape.rank && v->shape.dim[inner] > 1)
        p->format.inner = inner;
    if (plan->ports && (v->prim == PRIM_INPUT || p->output >= 0))
        adopt_port(plan, v);

    for (int i = 0; i < v->arg_count; i++) {
        if (v->prim == PRIM_SCAN || (v->prim == PRIM_GATHER && is_rearrangement(v->arg[i]))) {
            request(plan, v->arg[i], row_major_format(v->arg[i]));
        } else if (v->prim == PRIM_CONTRACT || v->prim == PRIM_REDUCE) {
            NestOperand operand = operand_of(v, i);

            if (tiled_contraction(plan, v) || operand.padding || pools_on_bits(plan, v, &operand))
                request(plan, operand.value, operand_format(plan, v, i));
        }
    }
}

static bool is_stored_row_major(const Plan *plan, const Value *v)
{
    const ValuePlan *p = &plan->of[v->id];
    Format format = row_major_format(v);

    return p->stored && format_serves(&format, &p->format);
}

/* A reshape between row-major values moves nothing. If it is an output, its argument's kernel
 * writes there. */
static void find_alias(Plan *plan, const Value *v)
{
    if (v->prim != PRIM_RESHAPE || plan->ports || !is_stored_row_major(plan, v) ||
        !is_stored_row_major(plan, v->arg[0]))
        return;

    ValuePlan *p = &plan->of[v->id], *source = &plan->of[v->arg[0]->id];
    if (p->output >= 0) {
        if (source->bare || source->is_alias || source->output >= 0)
            return;
        source->output = p->output;
    }
    p->is_alias = true;
}

void plan_layout(Plan *plan)
{
    const Graph *graph = plan->graph;

    FOR_EACH_VALUE (v, graph)
        plan->of[v->id].output = -1;
    for (int k = graph->outputs.count - 1; k >= 0; k--) {
        const Value *v = graph->outputs.at[k].value;

        if (!is_const(v) && v->prim != PRIM_INPUT && v->prim != PRIM_RESULT)
            plan->of[v->id].output = k;
    }
    FOR_EACH_VALUE (v, graph) {
        const ValuePlan *p = &plan->of[v->id];

        if (v->prim == PRIM_RESHAPE && p->stored && plan->of[v->arg[0]->id].anchor)
            plan->of[plan->of[v->arg[0]->id].anchor->id].is_row_major = true;
        if (p->output >= 0 && p->anchor && favours_speed(plan->options))
            plan->of[p->anchor->id].is_row_major = true;
    }
    FOR_EACH_VALUE (v, graph)
        if (plan->of[v->id].needed || v->prim == PRIM_INPUT)
            lay_out(plan, v);
    FOR_EACH_VALUE (v, graph)
        find_alias(plan, v);
}
