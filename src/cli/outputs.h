/* The kinds of file that nnc compiles to. */
#ifndef NNC_CLI_OUTPUTS_H
#define NNC_CLI_OUTPUTS_H

#include "cli/pipeline.h"

typedef struct {
    const char *name;   /* for --emit */
    const char *ending; /* or NULL */
    const char *help;
    /* Stages the output, and fills in the job's summary and any header to go beside it. */
    void (*write)(Job *job, const char *path);
    bool needs_processor; /* so a simulated accelerator cannot give it */
} OutputKind;

/* From --emit, or else the ending of -o. */
const OutputKind *choose_output_kind(const Options *options);
void print_output_kinds(void);

/* Stages the text, and frees it. */
void write_text(const char *path, Text text);

#endif
