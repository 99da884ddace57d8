/* Decimal numbers in text. Each function takes all of the bytes, or returns false. */
#ifndef NNC_SUPPORT_NUMBER_H
#define NNC_SUPPORT_NUMBER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Also "inf", "infinity" and "nan". The byte after the text must not continue the number. */
bool parse_real(const char *text, size_t length, double *value);

/* Exact in any spelling: 12, 12.0 or 1.2e1. */
bool parse_integer(const char *text, size_t length, int64_t *value);
bool parse_unsigned(const char *text, size_t length, uint64_t *value);

#endif
