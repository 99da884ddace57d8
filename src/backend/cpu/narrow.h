/* Weights that are stored in fewer bits than their type has, and widened in the kernel.
 *
 * One vector's weights for one step are a record: some vectors of words, each word holding fields
 * of one column; then, if the step has its own, a vector of float scales and one of zero points. */
#ifndef NNC_BACKEND_CPU_NARROW_H
#define NNC_BACKEND_CPU_NARROW_H

#include "backend/cpu/arithmetic.h"

/* The weights of a sum may share a scale. False if the layer reads an axis in two roles. */
bool sharing_of_sums(const Value *contract, int side, int depth_loop, ScaleSharing *sharing);
/* Of an oriented contraction's weights, or NULL. */
const Codes *find_layer_codes(Arena *arena, const Contraction *p);

/* Signed or unsigned fields for the layer's codes or integer weights.
 * Their width is a power of two unless `any_width`. False if no byte holds those. */
bool choose_fields(const Contraction *p, bool is_signed, bool any_width, NarrowFormat *format);
/* A format of 16 bits that holds the layer's float weights, or NOT_NARROW. */
NarrowKind choose_short_floats(const Contraction *p);
/* For kernels that leave an integer layer's field at the top of an element of `dtype`, and mask the
 * rest. Sets the gain that this has. False unless the weights are signed or odd, in 4 bits. */
bool choose_top_fields(const Contraction *p, DType dtype, NarrowFormat *format);
/* The bits of that field of an element that has the given weight. */
uint32_t top_field_bits(const NarrowFormat *format, int32_t weight, int field);
/* A field of each element, times the gain. `words` may have several elements in a lane. */
Node *top_fields(LoopBuilder *lb, const NarrowFormat *format, Node *words, int field);

int fields_per_word(const NarrowFormat *format);
/* Sets the depth, the weights' type, and the unit of x. False if x cannot be read so. */
bool configure_records(const Contraction *p, MicroKernel *m, int depth);
int64_t record_bytes(const NarrowFormat *format, int lanes, int depth);
/* That of a weight, by its position. It makes up for the gain. */
float stored_scale(const NarrowFormat *format, int64_t weight);
void pack_record(const MicroKernel *m, const WeightBlock *block, void *record);

/* The parts of a tile's record. Zero points are int32, and NULL if there are none. */
Node *record_words(const Tile *t, const StepOffsets *step, int vector, Index number);
/* Shifted left by so many bytes, or right if that is negative, and filled up with any bits. It is
 * a load at that distance, which needs the margin. */
Node *shifted_record_words(const Tile *t, const StepOffsets *step, int vector, Index number,
                           int bytes);
Node *record_scales(const Tile *t, const StepOffsets *step, int vector);
Node *record_zero_points(const Tile *t, const StepOffsets *step, int vector);

/* The float of a word that is float16 or bfloat16. */
Node *widen_short_float(LoopBuilder *lb, const Contraction *p, Node *word);

/* One weight, without its column's scale if the sum gets that. The other operands are int32: where
 * its record starts in `weights`, its lane, and its channel within the step. */
Node *read_weight(LoopBuilder *lb, const Contraction *p, Buffer *weights, Node *record, Node *lane,
                  Node *channel);

#endif
