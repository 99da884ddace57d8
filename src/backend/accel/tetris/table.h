/* Networks written as CSV, a row a layer: nnc's own tables, and SCALE-Sim's topologies. */
#ifndef NNC_BACKEND_ACCEL_TETRIS_TABLE_H
#define NNC_BACKEND_ACCEL_TETRIS_TABLE_H

#include "backend/accel/tetris/network.h"

/* By the file's ending, or else by its header. */
bool is_layer_table(const char *path, const char *bytes, size_t length);
/* For a batch of one. `path` names the bytes in messages. */
TetrisNetwork parse_layer_table(const char *path, const char *bytes, size_t length);

#endif
