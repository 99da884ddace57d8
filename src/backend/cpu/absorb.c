/* Folds views and reshapes into the loops that read them. A flattened feature map can then stay
 * channels last, because the dense layer's weights are packed in whatever order its loops run. */
#include "backend/cpu/plan.h"

#include "analysis/loop_roles.h"
#include "backend/cpu/fixed_point.h"
#include "backend/cpu/narrow.h"
#include "backend/cpu/tables.h"
#include "ir/rewrite.h"
#include "ir/walk.h"

/* A contraction or a reduction being reworked. */
typedef struct {
    Shape shape;
    Nest nest;
    Value *arg[2];
    bool may_split;
} NestDraft;

static int draft_loops(const NestDraft *d)
{
    return d->shape.rank + d->nest.reduced.rank;
}

static int64_t draft_extent(const NestDraft *d, int loop)
{
    return loop < d->shape.rank ? d->shape.dim[loop] : d->nest.reduced.dim[loop - d->shape.rank];
}

static void absorb_view(NestDraft *d, int side)
{
    d->nest.access[side] = access_through_view(d->arg[side], &d->nest.access[side], draft_loops(d));
    d->arg[side] = d->arg[side]->arg[0];
}

/* Makes a reduced loop two: itself, with `inner` times fewer iterations, and a new last one. */
static bool split_loop(NestDraft *d, int loop, int64_t inner)
{
    Shape *reduced = &d->nest.reduced;
    int added = draft_loops(d);

    if (!d->may_split || loop < d->shape.rank || reduced->rank == MAX_RANK || inner < 2 ||
        draft_extent(d, loop) % inner != 0 || reduced->open[loop - d->shape.rank])
        return false;
    reduced->dim[loop - d->shape.rank] /= inner;
    shape_append(reduced, fixed_size(inner));
    for (int side = 0; side < 2; side++) {
        Access *access = &d->nest.access[side];

        access_set(access, added, access->axis[loop], access->step[loop]);
        access->step[loop] *= inner;
    }
    return true;
}

/* Lanes can then run along that axis as it lies, which beats any other order of the source. */
static bool keeps_part_of_last_axis(const NestDraft *d, const Access *access, Shape source,
                                    int axis)
{
    for (int loop = 0; axis == source.rank - 1 && loop < d->shape.rank; loop++)
        if (access->axis[loop] == axis && access->step[loop] == 1)
            return true;
    return false;
}

/* Whether an open loop walks each open axis, as the builders want it. */
static bool follows_open_axes(const NestDraft *d, const Access *access, const Shape *source)
{
    for (int axis = 0; axis < source->rank; axis++) {
        bool is_followed = !source->open[axis];

        for (int loop = 0; !is_followed && loop < draft_loops(d); loop++)
            is_followed = access->axis[loop] == axis && access->step[loop] > 0 &&
                          (loop < d->shape.rank ? d->shape.open[loop]
                                                : d->nest.reduced.open[loop - d->shape.rank]);
        if (!is_followed)
            return false;
    }
    return true;
}

static bool absorb_reshape(NestDraft *draft, int side)
{
    NestDraft d = *draft;
    Value *source = d.arg[side]->arg[0];
    /* An input is row-major and reshapes for nothing, so short loops would only waste lanes. */
    d.may_split &= source->prim != PRIM_INPUT;
    const Access *old = &d.nest.access[side];
    Access new = {0};
    int64_t old_stride[MAX_RANK], stride[MAX_RANK], reach[MAX_RANK] = {0};
    int64_t first = access_first(old, d.arg[side]->shape);

    shape_strides(d.arg[side]->shape, old_stride);
    shape_strides(source->shape, stride);
    for (int axis = 0; axis < source->shape.rank; axis++)
        reach[axis] = new.start[axis] = first / stride[axis] % source->shape.dim[axis];

    for (int loop = 0; loop < draft_loops(&d);) {
        if (old->step[loop] < 0)
            return false;
        if (old->step[loop] == 0) {
            loop++;
            continue;
        }
        int64_t distance = old->step[loop] * old_stride[old->axis[loop]];
        int axis = 0;

        while (axis < source->shape.rank - 1 && stride[axis] > distance)
            axis++;
        int64_t step = distance / stride[axis], size = source->shape.dim[axis];
        if (distance % stride[axis] != 0)
            return false;
        if (reach[axis] + (draft_extent(&d, loop) - 1) * step < size) {
            reach[axis] += (draft_extent(&d, loop) - 1) * step;
            new.axis[loop] = axis;
            new.step[loop++] = step;
        } else if (size % step != 0 || draft_extent(&d, loop) <= size / step ||
                   keeps_part_of_last_axis(&d, &new, source->shape, axis) ||
                   !split_loop(&d, loop, size / step)) {
            return false;
        }
    }
    if (!follows_open_axes(&d, &new, &source->shape))
        return false;
    d.nest.access[side] = new;
    d.arg[side] = source;
    *draft = d;
    return true;
}

static void absorb_operand(NestDraft *d, int side)
{
    while (shape_count(d->arg[side]->shape) > 0) {
        if (d->arg[side]->prim == PRIM_VIEW)
            absorb_view(d, side);
        else if (d->arg[side]->prim != PRIM_RESHAPE || !absorb_reshape(d, side))
            return;
    }
}

/* Kernels find groups of weights only along a loop that has their axis to itself. */
static bool has_grouped_weights(const Value *v)
{
    int side = v->prim == PRIM_CONTRACT ? weights_side(v) : NO_WEIGHTS;
    ScaleSharing sharing;

    return side != NO_WEIGHTS && sharing_of_sums(v, side, loop_count(v) - 1, &sharing) &&
           sampled_group(v->arg[side]->tensor, sharing) > 0;
}

static Value *rebuild(Rewriter *rw, const Target *target, const Value *v)
{
    bool positional = v->prim == PRIM_REDUCE && finds_position(v->reduction);
    NestDraft d = {
        .shape = v->shape, .nest = *v->nest, .may_split = !positional && !has_grouped_weights(v)};

    for (int side = 0; side < v->arg_count; side++) {
        d.arg[side] = rewritten(rw, v->arg[side]);
        absorb_operand(&d, side);
    }
    if (v->prim == PRIM_REDUCE && is_microcontroller(target))
        d.arg[0] = pad_before_widening(rewrite_at(rw, v), d.arg[0]);
    if (v->prim == PRIM_REDUCE)
        return build_reduce(rewrite_at(rw, v), v->reduction, d.arg[0], d.shape, &d.nest);
    return build_contract(rewrite_at(rw, v), d.arg[0], d.arg[1], v->dtype, d.shape, &d.nest);
}

Graph *absorb_views(const Graph *graph, const LowerOptions *options)
{
    Rewriter rw = rewrite_begin(graph);
    LevelsAnalysis *levels = levels_begin(rw.b.graph);

    FOR_EACH_VALUE (v, graph) {
        Value *expanded = expand_rounding_shift(&rw, levels, lead_of(options->target), v);

        if (!expanded)
            expanded = expand_rounding_cast(&rw, levels, lead_of(options->target), v);
        if (!expanded)
            expanded = gather_narrow(&rw, v);
        if (expanded) {
            rewrite_replace(&rw, v, expanded);
        } else if (accumulates(v) && shape_count(v->shape) > 0 &&
                   shape_count(v->nest->reduced) > 0) {
            Value *image =
                separate_groups(&rw.b, levels, options->target, rebuild(&rw, options->target, v));

            if (favours_speed(options)) {
                image = sum_in_parts(&rw.b, separate_phases(&rw.b, separate_pool(&rw.b, image)));
                image = spread_large_pairs(&rw.b, options->target, image);
            }
            rewrite_replace(&rw, v, image);
        } else {
            rewrite_copy(&rw, v);
        }
    }
    levels_end(levels);
    return rewrite_end(&rw);
}
