/* Integer arithmetic that C lacks. */
#ifndef NNC_SUPPORT_INTEGER_H
#define NNC_SUPPORT_INTEGER_H

#include <stdint.h>

static inline int64_t min_i64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* The divisor of these three is positive. */
static inline int64_t floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

static inline int64_t ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b > 0);
}

static inline int64_t round_up(int64_t a, int64_t unit)
{
    return ceil_div(a, unit) * unit;
}

static inline int64_t gcd_i64(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;

        a = b;
        b = rest;
    }
    return a < 0 ? -a : a;
}

#endif
