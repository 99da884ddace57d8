/* How the windows of a contraction slide over x, and where they meet its padding. */
#include "backend/cpu/algorithm.h"

#include "support/integer.h"

/* A clipped loop has a count that is hard to predict, and may take a flush in each trip. */
#define LEAST_SHARE_CLIPPED 0.015
enum { LEAST_TERMS_OF_A_TRIP = 24, LEAST_TERMS_OF_A_FLUSH = 256 };

bool window_loops(const Value *v, const NestOperand *x, int axis, int *sliding, int *tap)
{
    *sliding = *tap = NO_AXIS;
    for (int loop = 0; loop < loop_count(v); loop++) {
        int *role = loop < v->shape.rank ? sliding : tap;

        if (!operand_step(x, loop, axis))
            continue;
        if (*role != NO_AXIS)
            return false;
        *role = loop;
    }
    return true;
}

bool is_padded(const NestOperand *operand, int axis)
{
    return operand->padding && (operand->padding->before[axis] || operand->padding->after[axis]);
}

TapRange taps_inside(const Contraction *p, int axis, int64_t position)
{
    int64_t start = p->x.access->start[axis] - p->x.padding->before[axis];
    TapRange taps = {0};
    int sliding, tap;

    window_loops(p->value, &p->x, axis, &sliding, &tap);
    start += sliding == NO_AXIS ? 0 : position * p->x.access->step[sliding];
    for (int64_t i = extent_or_one(p, tap) - 1; i >= 0; i--) {
        int64_t at = start + (tap == NO_AXIS ? 0 : i * p->x.access->step[tap]);

        if (at >= 0 && at < p->x.value->shape.dim[axis])
            taps = (TapRange){i, taps.count + 1};
    }
    return taps;
}

/* All rows of a tile must have their windows at one position. */
static bool can_clip(const Contraction *p, int sliding, int tap)
{
    return sliding != NO_AXIS && sliding != p->column_axis && sliding != p->row_axis[0] &&
           (sliding != p->row_axis[1] || p->tile_rows[1] == 1) && tap != NO_AXIS &&
           p->terms / loop_extent(p->value, tap) >=
               (p->micro.flush_interval ? LEAST_TERMS_OF_A_FLUSH : LEAST_TERMS_OF_A_TRIP);
}

/* Lookups pass over their weights so fast that the second cache holds them up. */
static bool outruns_second_cache(const Contraction *p)
{
    const MicroKernel *m = &p->micro;
    int64_t steps = plane_steps(p) * plane_passes(m, &m->w_encoding);

    return p->arithmetic == &lookup_arithmetic &&
           extent_or_one(p, p->row_axis[0]) > p->tile_rows[0] &&
           steps * p->tile_vectors * type_bytes(m->weight_type) > NEAR_BYTES;
}

/* Padding that is not zero is made up for by the adjustments, which packed integers have. For
 * ARMv7, LLVM spills the sums inside a loop whose count it does not know. */
static bool may_clip(const Contraction *p)
{
    const MicroKernel *m = &p->micro;

    return p->x.padding && favours_speed(p->options) && !is_open(p->value) && !m->whole_window &&
           !m->has_panel && p->target->isa != ISA_ARMV7 &&
           (p->value->dtype == F32 ? p->x.fill.f == 0 : p->packed);
}

int clipped_axis(const Contraction *p)
{
    int sliding = NO_AXIS, tap;

    if (p->clipped_loop != NO_AXIS)
        window_loops(p->value, &p->x, p->x.access->axis[p->clipped_loop], &sliding, &tap);
    return sliding;
}

static double share_inside(const Contraction *p, int sliding, int tap)
{
    int64_t positions = loop_extent(p->value, sliding), inside = 0;

    for (int64_t i = 0; i < positions; i++)
        inside += taps_inside(p, p->x.access->axis[tap], i).count;
    return (double)inside / (double)(positions * loop_extent(p->value, tap));
}

static int best_loop_to_clip(const Contraction *p)
{
    double least = outruns_second_cache(p) ? 1 : 1 - LEAST_SHARE_CLIPPED;
    int best = NO_AXIS;

    for (int axis = 0; may_clip(p) && axis < p->x.value->shape.rank; axis++) {
        int sliding, tap;

        if (is_padded(&p->x, axis) && window_loops(p->value, &p->x, axis, &sliding, &tap) &&
            can_clip(p, sliding, tap) && share_inside(p, sliding, tap) < least) {
            least = share_inside(p, sliding, tap);
            best = tap;
        }
    }
    return best;
}

double clip_windows(Contraction *p)
{
    if (!p->follows_lead)
        p->clipped_loop = best_loop_to_clip(p);
    p->takes_taps_in_turn = p->clipped_loop != NO_AXIS && outruns_second_cache(p);
    return p->clipped_loop == NO_AXIS ? 1 : share_inside(p, clipped_axis(p), p->clipped_loop);
}
