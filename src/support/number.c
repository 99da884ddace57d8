#include "support/number.h"

#include "support/integer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

bool parse_real(const char *text, size_t length, double *value)
{
    char *end;

    /* strtod() would also take leading spaces and hexadecimal. */
    if (!length || isspace((unsigned char)*text) || memchr(text, 'x', length) ||
        memchr(text, 'X', length))
        return false;
    *value = strtod(text, &end);
    return end == text + length;
}

static bool take_sign(const char **c, const char *end)
{
    if (*c == end || (**c != '-' && **c != '+'))
        return false;
    return *(*c)++ == '-';
}

static bool parse_exponent(const char *c, const char *end, int64_t *exponent)
{
    *exponent = 0;
    if (c == end)
        return true;
    if (tolower((unsigned char)*c++) != 'e')
        return false;

    bool negative = take_sign(&c, end);
    const char *first = c;
    for (; c < end && isdigit((unsigned char)*c); c++)
        *exponent = min_i64(*exponent * 10 + (*c - '0'), INT32_MAX);
    if (negative)
        *exponent = -*exponent;
    return c == end && c > first;
}

static bool append_digit(uint64_t *number, int digit)
{
    return !__builtin_mul_overflow(*number, 10, number) &&
           !__builtin_add_overflow(*number, digit, number);
}

static bool parse_whole(const char *c, const char *end, bool *negative, uint64_t *magnitude)
{
    *negative = take_sign(&c, end);

    const char *first = c, *point = NULL;
    int64_t exponent;
    for (; c < end && (isdigit((unsigned char)*c) || (*c == '.' && !point)); c++)
        if (*c == '.')
            point = c;
    if (c - first == (point != NULL) || !parse_exponent(c, end, &exponent))
        return false;

    int64_t whole_digits = (point ? point : c) - first + exponent;
    *magnitude = 0;
    for (; first < c; first++)
        if (first != point &&
            !(whole_digits-- > 0 ? append_digit(magnitude, *first - '0') : *first == '0'))
            return false;
    for (; whole_digits > 0 && *magnitude; whole_digits--)
        if (!append_digit(magnitude, 0))
            return false;
    return true;
}

bool parse_integer(const char *text, size_t length, int64_t *value)
{
    bool negative;
    uint64_t magnitude;

    if (!parse_whole(text, text + length, &negative, &magnitude) ||
        magnitude > (uint64_t)INT64_MAX + negative)
        return false;
    *value = (int64_t)(negative ? 0 - magnitude : magnitude);
    return true;
}

bool parse_unsigned(const char *text, size_t length, uint64_t *value)
{
    bool negative;

    return parse_whole(text, text + length, &negative, value) && !(negative && *value);
}
