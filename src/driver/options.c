#include "driver/options.h"

#include "driver/option_values.h"
#include "passes/quantize/fixed_point.h"
#include "support/spelling.h"

#include <string.h>

const struct OutputKindInfo output_kinds[] = {
#define X(id, name, ending, description) {name, ending, description},
    OUTPUT_KINDS(X)
#undef X
};

const char *const limit_names[] = {"flash", "ram", "instructions"};

#define INTO(reader, field) reader, offsetof(Options, field)

const Option option_table[] = {
    {"-o", "OUT", GROUP_OUTPUT, INTO(read_string, output),
     .help = "the file to write, or - for standard output; for run and\n"
             "eval, a folder that gets output_K.npy",
     .alias = "--output"},
    {"--emit", "KIND", GROUP_KIND, read_emit,
     .help = "the kind of output, where OUT's ending does not tell; for\n"
             "run, check and eval, verilog or hls to simulate that design"},
    {"--depfile", "FILE", GROUP_COMPILE, INTO(read_string, depfile),
     .help = "list the files read, as a rule for Make or Ninja"},
    {"--report", "FILE", GROUP_REPORT, read_report,
     .help = "write a report: .json, .csv or .html; may repeat"},

    {"--shape", "INPUT=1x3x32x32", GROUP_MODEL, read_shape,
     .help = "fix an input's shape; an open first dimension is else 1"},
    {"--dim", "NAME=N|MIN..MAX", GROUP_MODEL, read_dim,
     .help = "fix a dimension that the model names, or leave it open\nwithin a range; may repeat"},
    {"--size", "NAME=N", GROUP_MODEL, read_size,
     .help = "the size of an open dimension at which 'bench' and\n'check' run; may repeat"},
    {"--const", "INPUT=FILE", GROUP_MODEL, read_const,
     .help = "bind an input to a tensor, or a number, at compile time"},
    {"--state", "INPUT=OUTPUT", GROUP_MODEL, read_state,
     .help = "each call's OUTPUT is the next call's INPUT, which starts\nas zeros; may repeat"},
    {"--from", "TENSOR", GROUP_MODEL, INTO(read_tensor_name, from),
     .help = "cut the model: this becomes an input; may repeat"},
    {"--to", "TENSOR", GROUP_MODEL, INTO(read_tensor_name, to),
     .help = "cut the model: this becomes an output; may repeat"},

    {"--name", "PREFIX", GROUP_NAME, read_name,
     .help = "prefix of the symbols; default, the model file's stem"},
    {"--target", "TARGET", GROUP_TARGET, INTO(read_string, target_name),
     .help = "a named target or an LLVM triple; default, native"},
    {"--cpu", "CPU", GROUP_TARGET, INTO(read_string, cpu), .help = "LLVM's name for the processor"},
    {"--features", "LIST", GROUP_TARGET, INTO(read_string, features),
     .help = "LLVM's features to add or remove: +dotprod,-sve"},
    {"--via-c", NULL, GROUP_TARGET, INTO(read_flag, via_c),
     .help = "on an emulated microcontroller, run the C output as GCC\nbuilds it at -O2"},
    {"--threads", "N", GROUP_KERNEL, INTO(read_whole, threads), .min = 1, .max = 256,
     .help = "split large layers among N threads; default, 1"},
    {"--no-winograd", NULL, GROUP_KERNEL, INTO(read_flag, lowering.no_winograd),
     .help = "multiply 3x3 convolutions directly: slower, with smaller weights"},
    {"-Os", NULL, GROUP_KERNEL, INTO(read_flag, lowering.prefer_small),
     .help = "prefer small weights and workspace to speed"},
    {"-Oz", NULL, GROUP_KERNEL, INTO(read_flag, lowering.least_code),
     .help = "as -Os, and also the least code, however slow"},

    {"--accel", "NAME[,KEY=VALUE...]", GROUP_ACCELERATOR, INTO(read_string, accelerator.text),
     .help = "a simulated accelerator: a preset or a JSON file"},
    {"--search", "KIND", GROUP_SEARCH, read_search,
     .help = "of loop blockings: bypass (default), exhaustive or\nexhaustive-nobypass"},
    {"--partition", "KIND", GROUP_SEARCH, read_partition,
     .help = "of layers over engines: hybrid (default) or baseline"},

    {"--batch", "N", GROUP_SCHEDULE, INTO(read_whole, batch), .min = 1, .max = MAX_BATCH,
     .help = "default, the model's own; for a table, the machine's"},
    {"--simulate", NULL, GROUP_SCHEDULE, INTO(read_flag, simulate),
     .help = "also count DRAM accesses and hops in the simulator"},
    {"--sweep", NULL, GROUP_SCHEDULE, INTO(read_flag, sweep),
     .help = "try each split of area between elements and buffer"},

    {"--data", "FILE", GROUP_DATA, INTO(read_samples, samples),
     .help = "samples along axis 0: .npy, .npz, IDX, TensorProto, CSV or\n"
             "a folder of pictures; as INPUT=FILE it may repeat"},
    {"--labels", "FILE", GROUP_DATA, INTO(read_string, samples.labels),
     .help = "the class of each sample"},
    {"--data-scale", "X", GROUP_DATA, INTO(read_channel_numbers, samples.scaling.scale),
     .help = "multiply samples by X, such as 1/255; or by R,G,B"},
    {"--data-offset", "X", GROUP_DATA, INTO(read_channel_numbers, samples.scaling.offset),
     .help = "then add X"},
    {"--samples", "N", GROUP_DATA, INTO(read_whole, samples.limit), .min = 1,
     .help = "use only the first N samples"},
    {"--seed", "N", GROUP_DATA, INTO(read_whole, seed),
     .help = "the seed of every random choice; default, 0"},

    {"--test-data", "FILE", GROUP_EVAL, INTO(read_samples, test_samples),
     .help = "score all of these, and only calibrate and tune on --data"},
    {"--test-labels", "FILE", GROUP_EVAL, INTO(read_string, test_samples.labels),
     .help = "the class of each of them"},

    {"--tt", "LAYERS,...", GROUP_LOSSY, read_tt,
     .help = "make tensor trains of a node, a glob or all; then ratio=R\n"
             "(10), rank=R or error=E, and modes=4x7x4x7:4x8x4x8"},
    {"--binarize", "LAYERS,...", GROUP_LOSSY, read_binarize,
     .help = "binarize layers; then weights=K and activations=J bases,\n"
             "default 1 each; J=0 keeps float activations"},
    {"--quantize", "LAYERS,...", GROUP_LOSSY, read_quantize,
     .help = "make layers integer; then weights=B and activations=B bits,\n"
             "default 8 each, and group=N; activations=0 keeps floats"},
    {"--fit", "flash=N,ram=N", GROUP_LOSSY, read_fit,
     .help = "choose the passes that meet these limits, and instructions=N,\n"
             "with the least error; as in flash=32k,instructions=5M"},
    {"--fixed", "BITS", GROUP_LOSSY, INTO(read_whole, fixed_bits), .min = LEAST_FIXED_BITS,
     .max = MOST_FIXED_BITS, .help = "make float layers fixed point, calibrated on --data"},
    {"--engine-rounding", NULL, GROUP_LOSSY, INTO(read_flag, engine_rounding),
     .help = "round a binarized network as --hls-arch=engine does"},
    {"--tune", "STEPS", GROUP_TUNING, INTO(read_whole, tune_steps),
     .help = "steps of fine-tuning on --data; 0 only calibrates"},
    {"--tune-by", "WHAT", GROUP_TUNING, read_tune_by,
     .help = "network (end to end, the default), layer or both"},
    {"--tune-rate", "X", GROUP_TUNING, INTO(read_above_zero, tune_rate),
     .help = "multiply the learning rate by X"},

    {"--part", "PART", GROUP_FPGA, read_part,
     .help = "the FPGA; default, the smallest usual one that fits"},
    {"--clock-ns", "NS", GROUP_FPGA, INTO(read_fraction, hls.clock_ns), .min = 1, .max = 1000,
     .help = "the clock's period; default, 10"},
    {"--fps", "N", GROUP_FPGA, INTO(read_above_zero, hls.fps),
     .help = "take the smallest design that makes N runs a second;\n"
             "on crossbar cores, copy the busy ones"},
    {"--budget", "lut=N,...", GROUP_FPGA, read_budget,
     .help = "take the fastest design within lut=, bram= (of 18 kbit)\n"
             "and dsp=; default, 70% of the part"},
    {"--fifo-depth", "FIFO=N", GROUP_FPGA, read_fifo_depth,
     .help = "override a FIFO's depth; a deadlock is refused"},

    {"--host-floats", NULL, GROUP_HLS, INTO(read_flag, hls.host_floats),
     .help = "leave the float work at both ends to the host, and narrow\n"
             "the ports; Verilog designs always do"},
    {"--tlast", NULL, GROUP_HLS, INTO(read_flag, hls.tlast),
     .help = "end each output with TLAST, which a DMA engine needs;\n"
             "Verilog designs always do"},
    {"--convolvers", "N", GROUP_HLS, INTO(read_whole, hls.convolvers), .min = 1,
     .help = "the maps that the engine reads at once; default, 8"},
    {"--buffer-words", "N", GROUP_HLS, INTO(read_whole, hls.buffer_words), .min = 1,
     .help = "the size of the engine's two buffers; default, 2048"},
    /* Last of its group, since it alone means something without --emit=hls. */
    {"--hls-arch", "ARCH", GROUP_HLS, read_hls_arch,
     .help = "dataflow (a stage an operation, the default) or engine\n"
             "(one circuit for all layers, with streamed weights)"},

    {"-h", NULL, GROUP_GENERAL, INTO(read_flag, help),
     .help = "print help; after a command, on that command alone", .alias = "--help"},
    {"--version", NULL, GROUP_GENERAL, INTO(read_flag, version), .help = "print the version"},
    {NULL},
};
_Static_assert(COUNT_OF(option_table) <= 64, "Options.given has a bit for each option");

Options options_default(void)
{
    return (Options){.kind = OUTPUT_NONE,
                     .search = {SEARCH_BYPASS, .hybrid = true},
                     .samples.scaling = UNSCALED,
                     .tune_scope = TUNE_NETWORK,
                     .tune_steps = DEFAULT_STEPS,
                     .tune_rate = 1,
                     .hls = {.clock_ns = 10, .convolvers = 8, .buffer_words = 2048}};
}

static bool is_long(const char *name)
{
    return name[1] == '-';
}

/* Whether `word` is this option. If so, `attached` is the value within the word, or NULL. */
static bool spells(const char *word, const char *name, bool takes_value, const char **attached)
{
    size_t length = name ? strlen(name) : 0;

    if (!name || strncmp(word, name, length) != 0)
        return false;
    *attached = word[length] ? word + length + is_long(name) : NULL;
    return !word[length] || (is_long(name) ? word[length] == '=' : takes_value);
}

void reject_unknown_word(const char *what, const char *word, const char *const *known)
{
    const char *nearest = nearest_word(word, known);

    if (2 * edit_distance(word, nearest) <= (int)strlen(nearest))
        reject_usage("unknown %s '%s'; did you mean '%s'?", what, word, nearest);
    reject_usage("unknown %s '%s'", what, word);
}

static const Option *find_option(const char *word, const char **attached)
{
    const char *known[2 * COUNT_OF(option_table)] = {NULL}, **next = known;

    for (const Option *o = option_table; o->name; o++) {
        if (spells(word, o->name, o->argument, attached) ||
            spells(word, o->alias, o->argument, attached))
            return o;
        *next++ = o->name;
        if (o->alias)
            *next++ = o->alias;
    }
    if (strncmp(word, "-O", 2) == 0)
        reject_usage("unknown option '%s'; nnc always optimises for speed, or with -Os for size",
                     word);
    reject_unknown_word("option", format_string("%.*s", (int)strcspn(word, "="), word), known);
}

int options_read(Options *options, const char *const *words)
{
    const char *value = NULL;
    const Option *option = find_option(words[0], &value);
    bool value_follows = option->argument && !value;

    if (value && !option->argument)
        reject_usage("%s takes no value", option->name);
    if (value_follows)
        value = words[1];
    if (option->argument && (!value || !*value))
        reject_usage("%s needs a value: %s%c%s", option->name, option->name,
                     is_long(option->name) ? '=' : ' ', option->argument);
    option->read(options, option, value);
    options->given |= UINT64_C(1) << (option - option_table);
    return 1 + value_follows;
}

bool is_for_fpga(const Options *options)
{
    return options->kind == OUTPUT_HLS || options->kind == OUTPUT_VERILOG;
}

bool is_given(const Options *options, const char *name)
{
    const char *value;

    return options->given >> (find_option(name, &value) - option_table) & 1;
}

const char *given_of(const Options *options, unsigned groups)
{
    for (int i = 0; option_table[i].name; i++)
        if (options->given >> i & groups >> option_table[i].group & 1)
            return option_table[i].name;
    return NULL;
}
