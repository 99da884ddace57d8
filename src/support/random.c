#include "support/random.h"

#include <math.h>

/* SplitMix64, by Steele, Lea and Flood. */
uint64_t random_bits(Random *random)
{
    uint64_t z = random->state += 0x9e3779b97f4a7c15U;

    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9U;
    z = (z ^ z >> 27) * 0x94d049bb133111ebU;
    return z ^ z >> 31;
}

int64_t random_below(Random *random, int64_t limit)
{
    return (int64_t)(random_bits(random) % (uint64_t)limit);
}

double random_uniform(Random *random)
{
    return (double)(random_bits(random) >> 11) * 0x1p-53;
}

double random_normal(Random *random)
{
    double radius = sqrt(-2 * log(1 - random_uniform(random)));

    return radius * cos(2 * M_PI * random_uniform(random));
}
