#include "ir/index.h"

#include <assert.h>
#include <stdlib.h>

Index index_const(int64_t constant)
{
    return (Index){.constant = constant};
}

Index index_of(const Atom *atom)
{
    return (Index){.term_count = 1, .term = {{atom, 1}}};
}

Index index_step(Index a, Index b, int64_t factor)
{
    Index sum = index_const(a.constant + b.constant * factor);

    for (int i = 0, j = 0; i < a.term_count || j < b.term_count;) {
        bool a_first =
            j == b.term_count || (i < a.term_count && a.term[i].atom->id < b.term[j].atom->id);
        struct IndexTerm term = {a_first ? a.term[i].atom : b.term[j].atom, 0};

        if (i < a.term_count && a.term[i].atom == term.atom)
            term.factor += a.term[i++].factor;
        if (!a_first)
            term.factor += b.term[j++].factor * factor;
        if (term.factor) {
            assert(sum.term_count < MAX_INDEX_TERMS);
            sum.term[sum.term_count++] = term;
        }
    }
    return sum;
}

Index index_add(Index a, Index b)
{
    return index_step(a, b, 1);
}

Index index_offset(Index a, int64_t constant)
{
    a.constant += constant;
    return a;
}

Index index_scale(Index a, int64_t factor)
{
    return index_step(index_const(0), a, factor);
}

bool index_same_terms(const Index *a, const Index *b)
{
    if (a->term_count != b->term_count)
        return false;
    for (int i = 0; i < a->term_count; i++)
        if (a->term[i].atom != b->term[i].atom || a->term[i].factor != b->term[i].factor)
            return false;
    return true;
}

bool index_equal(const Index *a, const Index *b)
{
    return a->constant == b->constant && index_same_terms(a, b);
}

static int64_t extreme(const Index *a, bool highest)
{
    int64_t sum = a->constant;

    for (const struct IndexTerm *term = a->term; term < a->term + a->term_count; term++)
        sum += term->factor * ((term->factor > 0) == highest ? term->atom->max : term->atom->min);
    return sum;
}

int64_t index_min(const Index *a)
{
    return extreme(a, false);
}

int64_t index_max(const Index *a)
{
    return extreme(a, true);
}

bool index_is_small(const Index *a)
{
    /* The margin covers the sum before its constant is added. */
    int64_t limit = INT32_MAX / 2;

    return index_min(a) > -limit && index_max(a) < limit && llabs(a->constant) < limit;
}
