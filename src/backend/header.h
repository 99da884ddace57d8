/* The C interface that the code of every back end offers. It needs only a program's inputs, outputs
 * and workspace_bytes. */
#ifndef NNC_BACKEND_HEADER_H
#define NNC_BACKEND_HEADER_H

#include "ir/loop.h"
#include "support/text.h"

/* Any text as a name that is legal and not reserved in C and C++, for free(). */
char *c_identifier(const char *text);
/* Appends any text so that it can stand in a one-line C comment. */
void append_comment_text(Text *out, const char *text);

/* The whole .h file. */
Text header_text(const Program *program, const char *prefix);
/* Appends the prototypes alone, with C linkage. They need <stddef.h> and <stdint.h>. */
void append_prototypes(Text *out, const Program *program, const char *prefix);
/* Appends C definitions of PREFIX_workspace_size() and, in terms of PREFIX_run(), of
 * PREFIX_invoke(). */
void append_wrappers(Text *out, const Program *program, const char *prefix);

#endif
