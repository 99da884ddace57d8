#include "support/spelling.h"

#include "support/integer.h"

#include <ctype.h>
#include <string.h>

enum { COMPARED_LETTERS = 48 };

static int same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

int edit_distance(const char *a, const char *b)
{
    int n = (int)strnlen(a, COMPARED_LETTERS), m = (int)strnlen(b, COMPARED_LETTERS);
    int64_t cost[COMPARED_LETTERS + 1][COMPARED_LETTERS + 1];

    for (int i = 0; i <= n; i++)
        for (int j = 0; j <= m; j++) {
            int64_t best = i + j;

            if (i && j)
                best = min_i64(cost[i - 1][j - 1] + !same(a[i - 1], b[j - 1]),
                               min_i64(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                best = min_i64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    return (int)cost[n][m];
}

const char *nearest_word(const char *word, const char *const *known)
{
    const char *nearest = *known;

    for (; *known; known++)
        if (edit_distance(word, *known) < edit_distance(word, nearest))
            nearest = *known;
    return nearest;
}
