/* Files of the source tree that are built into nnc, so that it needs nothing beside it. A local.am
 * adds one with "EMBEDDED_FILES += runtime/NAME". */
#ifndef NNC_SUPPORT_EMBEDDED_H
#define NNC_SUPPORT_EMBEDDED_H

#include "support/memory.h"

/* The text of a file, by its path from the top of the source tree. It must be one of them. */
NEVER_NULL const char *embedded_file(const char *path);

#endif
