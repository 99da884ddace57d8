/* Attention makes a matrix of scores that is far larger than its inputs and its result. Here that
 * becomes a scan, which makes and uses up one block of the scores at a time. A graph is cut along
 * one axis, such as the heads. Its body is cut again when that is lowered, down to a few queries.
 */
#include "backend/cpu/plan.h"

#include "ir/formula.h"
#include "ir/rewrite.h"
#include "support/integer.h"

enum {
    MAX_WHOLE_BYTES = 1 << 20,
    BLOCK_BYTES = 256 << 10,
    /* Each block of queries packs the keys and the values anew. Tiles' heights divide this. */
    MIN_QUERIES = 96,
    /* The blocks of an open axis share it evenly, so they may be half as high as this. */
    MIN_OPEN_QUERIES = 2 * MIN_QUERIES,
    /* Up to this bound, blocks are slower than a whole head. */
    MAX_WHOLE_OPEN_QUERIES = 1024,
    WHOLE = -1
};

/* How a value relates to scores. */
typedef enum {
    OUTSIDE,
    BROADCAST, /* it comes from a map or a view that enlarges, as a mask does */
    SCORES     /* it comes from a product that enlarges */
} Role;

/* Block i has `height` positions along the axis, from i * height on. On an open axis that is the
 * most that it has. */
typedef struct {
    int axis;
    int64_t height;
} BlockCut;

typedef struct {
    bool is_inside; /* each block computes its own part of it */
    BlockCut cut;
    int uses; /* by values that are inside */
    Value *image;
} Member;

typedef struct {
    Rewriter *rw;
    const Role *roles;
    const int *uses;
    const Value *result;
    int side;        /* of the scores, among the result's arguments */
    Member *members; /* by id */
    int first;       /* the least id of those inside */
    Size trips;
    Size open_height; /* of every block, if the axis is open */
    LIST(Value *) captured;
} Blocking;

static bool enlarges(const Value *v)
{
    for (int i = 0; i < v->arg_count; i++)
        if (2 * shape_count(v->arg[i]->shape) > shape_count(v->shape))
            return false;
    return true;
}

static Role role_of(const Role *roles, const Value *v)
{
    if (v->prim == PRIM_CONTRACT)
        return enlarges(v) && !is_const(v->arg[0]) && !is_const(v->arg[1]) ? SCORES : OUTSIDE;
    if (!is_elementwise(v) && !is_rearrangement(v) && v->prim != PRIM_REDUCE)
        return OUTSIDE;

    Role role = enlarges(v) ? BROADCAST : OUTSIDE;
    for (int i = 0; i < v->arg_count; i++)
        if (roles[v->arg[i]->id] > role)
            role = roles[v->arg[i]->id];
    return role;
}

static bool cut_reshaped(Shape from, Shape to, BlockCut *cut)
{
    int64_t before = shape_span(to, 0, cut->axis), size = to.dim[cut->axis];
    int64_t elements = cut->height * shape_span(to, cut->axis + 1, to.rank);

    for (int axis = 0; axis < from.rank; axis++) {
        int64_t inside = shape_span(from, axis + 1, from.rank);

        if (from.dim[axis] > 1 && shape_span(from, 0, axis) == before) {
            *cut = (BlockCut){axis, elements / inside};
            return elements % inside == 0 && (!from.open[axis] || from.dim[axis] == size);
        }
    }
    return false;
}

/* Turns a cut of v into that of an argument. False if there is none. */
static bool cut_argument(const Value *v, int position, BlockCut *cut)
{
    Shape from = v->arg[position]->shape;

    if (cut->axis == WHOLE)
        return true;
    if (v->prim == PRIM_RESHAPE)
        return cut_reshaped(from, v->shape, cut);

    Access access = is_elementwise(v) ? access_broadcast(from) : v->nest->access[position];
    int axis = access.axis[cut->axis], loop = cut->axis, loops[MAX_LOOPS];
    bool is_aligned =
        v->shape.open[loop] ? access.start[axis] == 0 : from.dim[axis] == v->shape.dim[loop];

    *cut = access.step[loop] ? (BlockCut){axis, cut->height} : (BlockCut){WHOLE, 0};
    return !access.step[loop] || is_elementwise(v) ||
           (access.step[loop] == 1 && is_aligned && loops_on_axis(v, &access, axis, loops) == 1);
}

static bool is_inside(const Blocking *g, const Value *user, int position)
{
    if (user->prim == PRIM_CONTRACT)
        return user == g->result && position == g->side;
    return g->roles[user->arg[position]->id] != OUTSIDE;
}

static bool cuts_open_axis(const Blocking *g)
{
    return g->result->shape.open[g->members[g->result->id].cut.axis];
}

static bool cut_arguments(Blocking *g, const Value *v)
{
    for (int i = 0; i < v->arg_count; i++) {
        const Value *arg = v->arg[i];
        Member *m = &g->members[arg->id];
        BlockCut cut = g->members[v->id].cut;

        if (!cut_argument(v, i, &cut) || arg->shape.rank == MAX_RANK || !shape_count(arg->shape) ||
            (cut.axis != WHOLE && arg->shape.open[cut.axis] && !cuts_open_axis(g)))
            return false;
        if (!is_inside(g, v, i))
            continue;
        if (cut.axis != WHOLE && !arg->shape.open[cut.axis] && cuts_open_axis(g))
            return false;
        if (m->is_inside && (m->cut.axis != cut.axis || m->cut.height != cut.height))
            return false;
        *m = (Member){true, cut, m->uses + 1, NULL};
        g->first = (int)min_i64(g->first, arg->id);
    }
    return true;
}

/* False unless every score is computed in just one block, and is needed nowhere else. */
static bool try_cut(Blocking *g, BlockCut cut)
{
    for (int id = g->first; id < g->result->id; id++)
        g->members[id] = (Member){0};
    g->first = g->result->id;
    g->members[g->first] = (Member){true, cut, 0, NULL};
    for (int id = g->result->id; id >= g->first; id--) {
        const Value *v = graph_value(g->rw->in, id);
        const Member *m = &g->members[id];

        if (!m->is_inside)
            continue;
        if (v != g->result && g->roles[id] == SCORES &&
            (m->cut.axis == WHOLE || m->uses != g->uses[id]))
            return false;
        if (!cut_arguments(g, v))
            return false;
    }
    return true;
}

/* Prefers a height that leaves no rest. A reshape may need one that is much greater. */
static bool choose_height(Blocking *g, int axis, int64_t bytes)
{
    int64_t size = g->result->shape.dim[axis];
    bool is_batch = g->result->nest->access[1 - g->side].step[axis] != 0;
    bool is_open = g->result->shape.open[axis];
    int64_t least = is_open ? MIN_OPEN_QUERIES : is_batch ? 1 : MIN_QUERIES;
    int64_t height = max_i64(size * BLOCK_BYTES / bytes, least);

    if (size < 2 * height)
        return false;
    if (is_open)
        return !is_batch && size > MAX_WHOLE_OPEN_QUERIES && try_cut(g, (BlockCut){axis, height});
    for (int64_t even = height; even <= size / 2; even++) {
        if (even == 2 * height && try_cut(g, (BlockCut){axis, height}))
            return true;
        if (size % even == 0 && try_cut(g, (BlockCut){axis, even}))
            return true;
    }
    return try_cut(g, (BlockCut){axis, height});
}

static bool choose_cut(Blocking *g)
{
    const Value *v = g->result;

    g->side = shape_count(v->arg[1]->shape) > shape_count(v->arg[0]->shape);

    const Value *scores = v->arg[g->side];
    int64_t bytes = shape_count(scores->shape) * (int64_t)sizeof(float);

    if (g->roles[scores->id] != SCORES || bytes <= MAX_WHOLE_BYTES || v->shape.rank == MAX_RANK ||
        is_const(v->arg[1 - g->side]) || 2 * shape_count(v->shape) > shape_count(scores->shape))
        return false;
    for (int axis = 0; axis < v->shape.rank; axis++)
        if (choose_height(g, axis, bytes))
            return true;
    return false;
}

/* The trip's positions on an open axis. The last block repeats the last position to be full. */
static Value *open_positions(const Blocking *g, Builder *b, Value *trip)
{
    Size size = shape_size(&g->result->shape, g->members[g->result->id].cut.axis);
    Value *first = with_size(b, OP_MUL, build_cast(b, trip, I32), g->open_height);

    return with_size(b, OP_MIN, add(b, first, build_iota_sized(b, I32, g->open_height)),
                     size_offset(size, -1));
}

/* One block of a value that is outside: the trip's, or without a trip what all trips leave. */
static Value *block_of(Blocking *g, Builder *b, Value *trip, const Value *v, BlockCut cut)
{
    Builder *outer = &g->rw->b;
    Value *x = rewritten(g->rw, v);
    int64_t covered = g->trips.max * cut.height;

    if (!trip)
        return cut.axis == WHOLE
                   ? x
                   : build_slice(b, x, cut.axis, covered, x->shape.dim[cut.axis] - covered, 1);
    if (is_const(x) && cut.axis == WHOLE)
        return build_like(b, x, NULL);
    if (cut.axis != WHOLE && !cuts_open_axis(g))
        x = build_reshape(outer, build_slice(outer, x, cut.axis, 0, covered, 1),
                          shape_spliced(b, x->shape, cut.axis, 1, SHAPE(g->trips.max, cut.height)));
    LIST_PUSH(g->captured, x);
    x = build_input(b, "outer", x->dtype, x->shape);
    if (cut.axis == WHOLE)
        return x;
    return build_gather(b, x, cuts_open_axis(g) ? open_positions(g, b, trip) : trip, cut.axis);
}

static Value *build_block(Blocking *g, Builder *b, Value *trip)
{
    for (int id = g->first; id <= g->result->id; id++) {
        const Value *v = graph_value(g->rw->in, id);
        Member *m = &g->members[id];
        Value like = *v, *args[3];

        if (!m->is_inside)
            continue;
        b->origin = v->origin;
        for (int i = 0; i < v->arg_count; i++) {
            BlockCut cut = m->cut;

            cut_argument(v, i, &cut);
            args[i] = is_inside(g, v, i) ? g->members[v->arg[i]->id].image
                                         : block_of(g, b, trip, v->arg[i], cut);
        }
        if (m->cut.axis != WHOLE && cuts_open_axis(g))
            shape_set(&like.shape, m->cut.axis, g->open_height);
        else if (m->cut.axis != WHOLE)
            like.shape.dim[m->cut.axis] =
                trip ? m->cut.height : v->shape.dim[m->cut.axis] - g->trips.max * m->cut.height;
        m->image = build_like(b, &like, args);
    }
    return g->members[g->result->id].image;
}

/* The blocks of all trips, one after another along the axis. */
static Value *build_trips(Blocking *g, int axis, Size height)
{
    Builder *b = rewrite_at(g->rw, g->result), body = {graph_new(), b->origin};
    Shape shape = g->result->shape;
    Value *trip = build_input(&body, "trip", I64, (Shape){0});

    g->captured.count = 0;
    graph_add_output(body.graph, "block", build_block(g, &body, trip));
    shape_set(&shape, axis, size_multiply(g->trips, height));

    Value *scan = build_scan_sized(b, body.graph, g->trips, 0, g->captured.at, g->captured.count);
    return build_reshape(b, move_axis(b, build_result(b, scan, 0), 0, axis), shape);
}

static Value *build_blocks(Blocking *g)
{
    Builder *b = &g->rw->b;
    BlockCut cut = g->members[g->result->id].cut;
    Size size = shape_size(&g->result->shape, cut.axis), height = fixed_size(cut.height);

    if (size.open) {
        g->trips = size_ceil_divide(size, cut.height);

        Size parts = size_greater(g->trips, fixed_size(1));
        g->open_height =
            size_lesser(height, size_divide(size_add(size, size_offset(parts, -1)), parts));
        return build_slice_sized(b, build_trips(g, cut.axis, g->open_height), cut.axis,
                                 fixed_size(0), size, 1);
    }
    g->trips = size_divide(size, height);

    Value *y = build_trips(g, cut.axis, height);
    return size.max % cut.height ? joined(b, y, build_block(g, b, NULL), cut.axis) : y;
}

Graph *split_attention(const Graph *graph)
{
    Rewriter rw = rewrite_begin(graph);
    Role *roles = NEW_ARRAY(Role, graph->values.count);
    int *uses = graph_use_counts(graph);
    Blocking g = {&rw, roles, uses, .members = NEW_ARRAY(Member, graph->values.count)};

    FOR_EACH_VALUE (v, graph) {
        roles[v->id] = role_of(roles, v);
        g.result = v;
        if (v->prim == PRIM_CONTRACT && choose_cut(&g))
            rewrite_replace(&rw, v, build_blocks(&g));
        else
            rewrite_copy(&rw, v);
    }
    deallocate(g.captured.at);
    deallocate(g.members);
    deallocate(uses);
    deallocate(roles);
    return rewrite_end(&rw);
}
