/* The commands, and the help on them. */
#ifndef NNC_CLI_COMMANDS_H
#define NNC_CLI_COMMANDS_H

#include "cli/options.h"

typedef struct Command {
    const char *name;
    const char *usage, *help;
    const char *examples; /* each line ends with a newline */
    unsigned groups;      /* of options: TAKES(MODEL) | ... */
    bool takes_inputs;    /* operands after the model */
    /* Stages its outputs, and rejects what it cannot do. */
    void (*run)(const Options *options);
} Command;

/* The first is the one that runs when none is named. */
extern const Command commands[];
extern const int command_count;
/* NULL if there is none. */
const Command *find_command(const char *name);

/* On one command, or on all if it is NULL. */
void print_help(const Command *command);
/* A term and, in a column to its right, some lines on it. */
void print_help_entry(const char *term, const char *lines);

void compile_command(const Options *options);
void run_command(const Options *options);
void check_command(const Options *options);
void eval_command(const Options *options);
void bench_command(const Options *options);
void info_command(const Options *options);
void schedule_command(const Options *options);

#endif
