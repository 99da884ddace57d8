/* The limits of a chip of crossbar cores. */
#ifndef NNC_PASSES_CORES_CHIP_H
#define NNC_PASSES_CORES_CHIP_H

#include <stdbool.h>
#include <stdint.h>

enum { MAX_COPIES = 64, MAX_CHIP_CORES = 1 << 22 };

/* What a chip may have besides ReLU. */
#define CHIP_FUNCTIONS(X) X(tanh) X(sigmoid) X(max_pool)

typedef struct {
    int64_t fan_in, fan_out, weight_bits, io_bits, sum_bits;
    int64_t cores, mesh_columns; /* 0 for as many as it takes, in a square */
    /* The neurons that carry a signal, a partial sum and an output; 0 lets the mapping choose. */
    int64_t copies, sum_copies, output_copies;
    /* For a signal without an activation, and the partial sums of an output; never given. */
    int64_t signed_copies, output_sum_copies;
#define X(name) int64_t has_##name;
    CHIP_FUNCTIONS(X)
#undef X
} Chip;

static inline int top_code(const Chip *chip)
{
    return (1 << chip->io_bits) - 1;
}

/* Whether partial sums, with three copies or more, can spare two for their rare extremes. */
static inline bool allows_tails(const Chip *chip)
{
    return chip->io_bits >= 6 && chip->weight_bits >= 7;
}

/* The lowest is one further from zero. */
static inline int top_weight(const Chip *chip)
{
    return (1 << (chip->weight_bits - 1)) - 1;
}

#endif
