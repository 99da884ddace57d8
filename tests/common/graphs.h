/* Graphs and tensors for tests, from text. */
#ifndef NNC_TESTS_COMMON_GRAPHS_H
#define NNC_TESTS_COMMON_GRAPHS_H

#include "ir/print.h"

/* Starts the text of a graph of primitives. */
#define IR_HEADER "<opset_import: [\"" IR_DOMAIN "\" : 1]>\n"

/* The path of one of the fuzzer's seeds, and a Text that may hold NULs. */
#define SEED(name) SOURCE_ROOT "/tests/fuzz/seeds/" name
#define BYTES(literal) {literal, sizeof(literal) - 1, 0}

/* From any of the text formats; imported and verified, but not optimised. */
Graph *graph_from_text(const char *text);
/* Fails unless reading or importing the text rejects with a message that holds `expected`. */
void assert_text_rejected(const char *text, const char *expected);

/* As in "float[2] {1, 2}". */
Tensor *tensor_from_text(const char *text);
/* Fails unless the type, the shape and every bit are as the text has them. */
void assert_tensor_is(const Tensor *tensor, const char *text);

#endif
