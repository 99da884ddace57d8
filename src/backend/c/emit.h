/* From the loop IR to portable C. */
#ifndef NNC_BACKEND_C_EMIT_H
#define NNC_BACKEND_C_EMIT_H

#include "ir/loop.h"
#include "support/text.h"

/* One C99 file, also valid as C++, that does not need its header. The program was lowered for
 * portable_target(), and `prefix` comes from c_prefix(). */
Text c_emit(const Program *program, const char *prefix);

#endif
