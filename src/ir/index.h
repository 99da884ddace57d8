/* Affine expressions of loop counters: the addresses of the loop IR. */
#ifndef NNC_IR_INDEX_H
#define NNC_IR_INDEX_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_INDEX_TERMS = 28 };

/* A run-time integer of pointer width with known bounds: a loop counter, or made by code_atom(). */
typedef struct Atom {
    int id; /* unique in its function */
    int64_t min, max;
} Atom;

/* constant + the sum of factor * atom. Terms are sorted by atom id, and no factor is 0. */
typedef struct {
    int64_t constant;
    int term_count;
    struct IndexTerm {
        const Atom *atom;
        int64_t factor;
    } term[MAX_INDEX_TERMS];
} Index;

Index index_const(int64_t constant);
Index index_of(const Atom *atom);
Index index_add(Index a, Index b);
Index index_offset(Index a, int64_t constant);
Index index_scale(Index a, int64_t factor);
/* a + b * factor */
Index index_step(Index a, Index b, int64_t factor);
bool index_equal(const Index *a, const Index *b);
/* Whether they differ by a constant. */
bool index_same_terms(const Index *a, const Index *b);
int64_t index_min(const Index *a);
int64_t index_max(const Index *a);
/* Whether 32 bits are enough to compute it. */
bool index_is_small(const Index *a);

#endif
