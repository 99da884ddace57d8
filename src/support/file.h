/* Reading whole files, and writing a run's outputs all or not at all. */
#ifndef NNC_SUPPORT_FILE_H
#define NNC_SUPPORT_FILE_H

#include "support/text.h"

Text read_file(const char *path);

/* Outputs are staged beside their destination and renamed by outputs_commit(). Exit or a fatal
 * signal before then removes them. The path "-" is standard output. */
void output_write(const char *path, const void *bytes, size_t length);
/* The name of an empty staged file, for another program to fill. */
const char *output_stage(const char *path);
/* Makes a folder, which is removed again if the run fails. */
void output_folder(const char *path);
void outputs_commit(void);

/* The name of an empty file that is removed at exit, and ends in `suffix`. */
const char *scratch_file(const char *suffix);

#endif
