/* Seeded random numbers that are the same on every machine. */
#ifndef NNC_SUPPORT_RANDOM_H
#define NNC_SUPPORT_RANDOM_H

#include <stdint.h>

/* Any value is a good seed. */
typedef struct {
    uint64_t state;
} Random;

uint64_t random_bits(Random *random);
int64_t random_below(Random *random, int64_t limit);
double random_uniform(Random *random); /* in [0, 1) */
double random_normal(Random *random);

#endif
