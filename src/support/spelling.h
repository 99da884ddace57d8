/* Suggestions for misspelt words. */
#ifndef NNC_SUPPORT_SPELLING_H
#define NNC_SUPPORT_SPELLING_H

/* How many letters must be added, dropped, changed or swapped. Letter case is free. */
int edit_distance(const char *a, const char *b);
/* The first of the nearest in `known`, which ends with NULL. */
const char *nearest_word(const char *word, const char *const *known);

#endif
