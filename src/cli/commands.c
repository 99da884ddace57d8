#include "cli/commands.h"

#include "backend/llvm/targets.h"
#include "cli/outputs.h"

#include <stdio.h>
#include <string.h>

/* The options of the pipeline, which every command that compiles a model takes. */
#define PIPELINE                                                                                   \
    (TAKES(MODEL) | TAKES(CODE) | TAKES(ACCELERATOR) | TAKES(DATA) | TAKES(LOSSY) | TAKES(HLS) |   \
     TAKES(REPORT))

const Command commands[] = {
    {.name = "compile",
     .usage = "MODEL -o OUT",
     .help = "compile a model; code gets a header beside it",
     .examples = "  nnc model.onnx -o net.o\n"
                 "  nnc model.onnx --target=armv7-neon --name=net -o net.ll\n"
                 "  nnc model.onnx --shape=image=1x3x224x224 -o net.c --report=net.html\n",
     .groups = PIPELINE | TAKES(OUTPUT) | TAKES(COMPILE),
     .run = compile_command},
    {.name = "run",
     .usage = "run MODEL INPUT... [-o DIR]",
     .help = "compile in memory, run, and print or save the outputs",
     .examples = "  nnc run model.onnx image.npy --data-scale=1/255\n",
     .groups = PIPELINE | TAKES(OUTPUT),
     .takes_inputs = true,
     .run = run_command},
    {.name = "check",
     .usage = "check MODEL",
     .help = "compare compiled code with the test_data_set_N folders\n"
             "beside the model, or else with the interpreter",
     .examples = "  nnc check model.onnx --target=aarch64\n",
     .groups = PIPELINE,
     .run = check_command},
    {.name = "eval",
     .usage = "eval MODEL --data F [--labels F]",
     .help = "measure accuracy, and agreement with the untransformed\nmodel",
     .examples = "  nnc eval model.onnx --data=images.gz --labels=labels.gz --data-scale=1/255\n",
     .groups = PIPELINE | TAKES(OUTPUT) | TAKES(EVAL),
     .run = eval_command},
    {.name = "bench",
     .usage = "bench MODEL",
     .help = "measure latency, whole and by layer",
     .examples = "  nnc bench model.onnx --report=times.html\n",
     .groups = PIPELINE,
     .run = bench_command},
    {.name = "info",
     .usage = "info MODEL",
     .help = "list each layer's shape, arithmetic, multiplies and\n"
             "bytes, and why it is not binary",
     .examples = "  nnc info model.onnx\n",
     .groups = PIPELINE,
     .run = info_command},
    {.name = "schedule",
     .usage = "schedule MODEL --accel NAME",
     .help = "estimate cycles and energy on an accelerator of\n"
             "processing elements; MODEL may be a layer table",
     .examples = "  nnc schedule model.onnx --accel=tetris --batch=16 --report=costs.csv\n",
     .groups = (PIPELINE & ~(TAKES(CODE) | TAKES(HLS))) | TAKES(SCHEDULE),
     .run = schedule_command},
};
const int command_count = COUNT_OF(commands);

const Command *find_command(const char *name)
{
    for (int i = 0; i < command_count; i++)
        if (strcmp(commands[i].name, name) == 0)
            return &commands[i];
    return NULL;
}

void print_help_entry(const char *term, const char *lines)
{
    enum { TERM_WIDTH = 20 };

    printf("  %-*s", TERM_WIDTH, term);
    if (strlen(term) > TERM_WIDTH)
        printf("\n  %*s", TERM_WIDTH, "");
    for (;;) {
        int length = (int)strcspn(lines, "\n");

        printf("  %.*s\n", length, lines);
        if (!lines[length])
            return;
        lines += length + 1;
        printf("  %*s", TERM_WIDTH, "");
    }
}

static void print_targets(void)
{
    printf("\nTargets:\n ");
    for (int i = 0; target_name(i); i++)
        printf(" %s", target_name(i));
    printf("\n");
}

void print_help(const Command *command)
{
    const Command *first = command ? command : commands;
    const Command *end = command ? command + 1 : commands + command_count;
    unsigned groups = TAKES(GENERAL);

    for (const Command *c = first; c < end; c++) {
        printf("%s nnc %s [OPTION]...\n", c == first ? "Usage:" : "   or:", c->usage);
        groups |= c->groups;
    }
    printf("\nnnc compiles neural networks. MODEL is ONNX, as binary, JSON or text, or nnc's\n"
           "short JSON form.\n\nCommands:\n");
    for (const Command *c = first; c < end; c++)
        print_help_entry(c->name, c->help);
    print_options(groups);
    if (groups & TAKES(COMPILE))
        print_output_kinds();
    if (groups & TAKES(CODE))
        print_targets();
    if (groups & TAKES(ACCELERATOR))
        print_accelerators();
    printf("\nExamples:\n");
    for (const Command *c = first; c < end; c++)
        printf("%s", c->examples);
    printf("\nExit status:\n");
    print_help_entry("0", "done");
    print_help_entry("1", "the input is refused, or a check fails");
    print_help_entry("2", "wrong usage");
}
