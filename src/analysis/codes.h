/* Float weights as small integers times scales. They are found by value, so it does not matter how
 * a model spells them, nor what has been folded into them. */
#ifndef NNC_ANALYSIS_CODES_H
#define NNC_ANALYSIS_CODES_H

#include "analysis/levels.h"

/* A scale times a code, with a batch norm folded in, has been rounded twice; so has the weight that
 * we take the scale from. */
#define WEIGHT_TOLERANCE (5 * 0x1p-24F)
/* A weight that was folded from q + x - x, or from 2 k / n - 1, has the rounding of larger numbers.
 * One may be this far off, if those of its scale as a whole keep to the tolerance above. */
#define STRAY_TOLERANCE 0x1p-15F
enum { LARGEST_CODE = 255, MAX_GROUP = 256 };

/* The largest scale of which the weights are multiples that span at most LARGEST_CODE steps with
 * zero. It is 1 if they are all zero, and 0 if there is none. */
float common_scale(const float *weights, int64_t count);
/* For sizes below 2^22. It is much faster than rintf(). */
static inline float nearest_whole(float x)
{
    float shifted = x + 0x1.8p23F;

    return shifted - 0x1.8p23F;
}

/* Which weights may share a scale. */
typedef struct {
    unsigned axes; /* all that differ only on these, by bit */
    int grouped;   /* or else groups of neighbours along this one of them; or -1 */
} ScaleSharing;

/* A weight is (code - zero point) * scale. */
typedef struct {
    Shape shape, scale_shape;
    int axis;
    int64_t group; /* along `axis`, where the last may be shorter; 0 without groups */
    int8_t *codes;
    Levels levels; /* of the codes and the zero points */
    float *scales;
    int8_t *zero_points; /* NULL unless they save a bit */
} Codes;

/* Of a float tensor, in the arena; or NULL. */
const Codes *find_codes(Arena *arena, const Tensor *weights, ScaleSharing sharing);
/* The `group` that those would have, judging by the first weights; or NO_CODES. */
enum { NO_CODES = -1 };
int64_t sampled_group(const Tensor *weights, ScaleSharing sharing);

/* Weights whose zero points are not whole numbers. Each is a multiple of its scale, plus an offset
 * that it shares as it does the scale. */
typedef struct {
    Tensor *multiples, *offsets;
    int64_t group; /* as in Codes */
} OffsetWeights;

/* The caller releases the tensors. They are NULL if the weights are not so. */
OffsetWeights split_offsets(const Tensor *weights, ScaleSharing sharing);

/* Where the scale and the zero point of a weight are. Both positions are row-major. */
int64_t scale_position(const Codes *codes, int64_t weight);
/* The fewest bits that tell these levels apart, at least 1. */
int levels_bits(Levels levels);

/* Whether all elements of a float tensor are finite, and exact in that format. */
bool fits_float16(const Tensor *tensor);
bool fits_bfloat16(const Tensor *tensor);

#endif
