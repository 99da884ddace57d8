#include "driver/option_values.h"

#include "backend/header.h"
#include "driver/settings.h"
#include "support/integer.h"
#include "support/number.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#define FIELD(Type) (*(Type *)((char *)o + option->offset))
#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

enum { DEFAULT_RATIO = 10, MOST_FPGA_UNITS = 1 << 27 };

static _Noreturn void reject_value(const Option *option, const char *expected, const char *text)
{
    reject_usage("%s takes %s, not '%s'", option->name, expected, text);
}

void read_flag(Options *o, const Option *option, const char *text)
{
    (void)text;
    FIELD(bool) = true;
}

void read_string(Options *o, const Option *option, const char *text)
{
    FIELD(const char *) = text;
}

void read_samples(Options *o, const Option *option, const char *text)
{
    SampleSource *source = &FIELD(SampleSource);

    source->data = text;
    LIST_PUSH(source->files, text);
}

void read_tensor_name(Options *o, const Option *option, const char *text)
{
    Strings *names = &FIELD(Strings);

    for (int i = 0; i < names->count; i++)
        if (strcmp(names->at[i], text) == 0)
            reject_usage("%s names the tensor '%s' more than once", option->name, text);
    LIST_PUSH(*names, text);
}

static _Noreturn void reject_range(const Option *option, const char *what, const char *text)
{
    const char *upper = option->max ? format_string(" to %" PRId64, option->max) : "";

    reject_value(option, format_string("%s from %" PRId64 "%s", what, option->min, upper), text);
}

void read_whole(Options *o, const Option *option, const char *text)
{
    char *end;

    errno = 0;
    int64_t value = FIELD(int64_t) = strtoll(text, &end, 10);
    if (*end || errno || value < option->min || (option->max && value > option->max))
        reject_range(option, "a whole number", text);
}

static double parse_fraction(const char *text, char **end)
{
    double value = strtod(text, end);

    return *end != text && **end == '/' ? value / strtod(*end + 1, end) : value;
}

void read_fraction(Options *o, const Option *option, const char *text)
{
    char *end;
    double value = parse_fraction(text, &end);

    if (*end || !isfinite(value))
        reject_value(option, "a number, or a fraction such as 1/255", text);
    if (option->max && (value < (double)option->min || value > (double)option->max))
        reject_range(option, "a number", text);
    FIELD(double) = value;
}

void read_channel_numbers(Options *o, const Option *option, const char *text)
{
    ChannelNumbers numbers = {0};
    char *end;

    for (const char *next = text; next; next = *end ? end + 1 : NULL) {
        double value = parse_fraction(next, &end);

        if (end == next || (*end && *end != ',') || !isfinite(value) ||
            numbers.count == MAX_SCALED_CHANNELS)
            reject_value(option, "a number, or a fraction such as 1/255, or one for each channel",
                         text);
        numbers.at[numbers.count++] = value;
    }
    /* No picture has two channels, but 0,5 may mean a half. */
    if (numbers.count == 2)
        reject_value(option, "a number with a decimal point, or one for each of 3 or 4 channels",
                     text);
    FIELD(ChannelNumbers) = numbers;
}

void read_above_zero(Options *o, const Option *option, const char *text)
{
    read_fraction(o, option, text);
    if (FIELD(double) <= 0)
        reject_value(option, "a number above 0", text);
}

/* The position of `text` among the words that follow it. */
#define CHOICE(option, text, ...) choice(option, text, (const char *[]){__VA_ARGS__ NULL})
static int choice(const Option *option, const char *text, const char *const *words)
{
    Text expected = {0};

    for (int i = 0; words[i]; i++)
        if (strcmp(text, words[i]) == 0)
            return i;
    for (int i = 0; words[i]; i++)
        text_print(&expected, "%s%s", i ? ", " : "one of ", words[i]);
    reject_value(option, expected.bytes, text);
}

#define NAME_OF_KIND(id, name, ending, description) name,
#define NAME_OF_SEARCH(id, name) name,

void read_emit(Options *o, const Option *option, const char *text)
{
    o->kind = CHOICE(option, text, OUTPUT_KINDS(NAME_OF_KIND));
}

void read_search(Options *o, const Option *option, const char *text)
{
    o->search.search = CHOICE(option, text, TETRIS_SEARCHES(NAME_OF_SEARCH));
}

void read_partition(Options *o, const Option *option, const char *text)
{
    o->search.hybrid = CHOICE(option, text, "baseline", "hybrid", );
}

void read_tune_by(Options *o, const Option *option, const char *text)
{
    static const TuneScope scopes[] = {TUNE_NETWORK, TUNE_LAYERS, TUNE_BOTH};

    o->tune_scope = scopes[CHOICE(option, text, "network", "layer", "both", )];
}

void read_hls_arch(Options *o, const Option *option, const char *text)
{
    o->architecture = CHOICE(option, text, "dataflow", "engine", );
}

void read_report(Options *o, const Option *option, const char *text)
{
    const char *dot = strrchr(text, '.');
    const ReportFormat *format = dot ? find_report_format(dot + 1) : NULL;

    if (!format)
        reject_value(option, "a file that ends in .json, .csv or .html", text);
    o->wants_report = true;
    o->draws_figures |= format->has_figures;
    LIST_PUSH(o->reports, (ReportFile){text, format});
}

void read_name(Options *o, const Option *option, const char *text)
{
    o->prefix = c_prefix(text);
    if (strcmp(o->prefix, text) != 0)
        reject_usage("%s=%s cannot start a name in C; try --name=%s", option->name, text,
                     o->prefix);
}

/* Reads up to `most` sizes with one of `separators` between them, and moves past them. Returns
 * their number, or 0 for another form. */
static int read_sizes(const char **text, const char *separators, int64_t *sizes, int most)
{
    for (int count = 0; count < most && isdigit((unsigned char)**text); ++*text) {
        char *end;

        errno = 0;
        sizes[count++] = strtoll(*text, &end, 10);
        *text = end;
        if (errno || !*end || !strchr(separators, *end))
            return errno ? 0 : count;
    }
    return 0;
}

/* `equals` ends the input's name in `text`. */
static InputOption *add_input(Options *o, const Option *option, const char *text,
                              const char *equals)
{
    if (!equals || equals == text)
        reject_usage("'%s' names no input; write %s=%s", text, option->name, option->argument);

    const char *input = arena_format(&o->arena, "%.*s", (int)(equals - text), text);
    for (int i = 0; i < o->inputs.count; i++)
        if (strcmp(o->inputs.at[i].input, input) == 0)
            reject_usage("--shape and --const name the input '%s' more than once", input);
    LIST_PUSH(o->inputs, (InputOption){.input = input});
    return &o->inputs.at[o->inputs.count - 1];
}

/* Nothing, or "scalar", is rank 0. */
void read_shape(Options *o, const Option *option, const char *text)
{
    const char *equals = strrchr(text, '=');
    Shape *shape = &add_input(o, option, text, equals)->shape;
    const char *at = equals + 1;

    if (!*at || strcmp(at, "scalar") == 0)
        return;
    shape->rank = read_sizes(&at, "x,", shape->dim, MAX_RANK);
    if (!shape->rank || *at)
        reject_value(option, format_string("up to %d sizes, as in %s", MAX_RANK, option->argument),
                     equals + 1);
}

void read_const(Options *o, const Option *option, const char *text)
{
    const char *equals = strchr(text, '=');

    add_input(o, option, text, equals)->file = equals + 1;
    if (!equals[1])
        reject_usage("--const=%s names no file or number", text);
}

static bool parse_bound(const char *text, size_t length, int64_t *bound)
{
    return parse_integer(text, length, bound) && *bound >= 0 && *bound <= INT32_MAX;
}

static DimensionRange parse_range(Options *o, const Option *option, const char *text, bool is_fixed)
{
    const char *equals = strrchr(text, '='), *min = equals ? equals + 1 : "";
    const char *dots = is_fixed ? NULL : strstr(min, ".."), *max = dots ? dots + 2 : min;
    DimensionRange range;

    if (equals == text ||
        !parse_bound(min, dots ? (size_t)(dots - min) : strlen(min), &range.min) ||
        !parse_bound(max, strlen(max), &range.max) || range.min > range.max)
        reject_value(option,
                     is_fixed ? "a name with a size, as in --size=length=128"
                              : "a name with a size or a range, as in --dim=length=1..512",
                     text);
    range.name = arena_format(&o->arena, "%.*s", (int)(equals - text), text);
    return range;
}

void read_dim(Options *o, const Option *option, const char *text)
{
    DimensionRange range = parse_range(o, option, text, false);

    for (int i = 0; i < o->ranges.count; i++)
        if (strcmp(o->ranges.at[i].name, range.name) == 0)
            reject_usage("--dim names '%s' twice", range.name);
    LIST_PUSH(o->ranges, range);
}

void read_size(Options *o, const Option *option, const char *text)
{
    LIST_PUSH(o->sizes, parse_range(o, option, text, true));
}

void read_state(Options *o, const Option *option, const char *text)
{
    const char *equals = strchr(text, '=');

    if (!equals || equals == text || !equals[1])
        reject_value(option, "two names, as in --state=INPUT=OUTPUT", text);
    LIST_PUSH(o->states, (StateOption){arena_format(&o->arena, "%.*s", (int)(equals - text), text),
                                       equals + 1});
}

static TrainShape parse_modes(const char *text)
{
    const char *at = text;
    TrainShape modes = {0};
    int inputs = read_sizes(&at, "x", modes.inputs, MAX_CORES);

    modes.count = inputs && *at++ == ':' ? read_sizes(&at, "x", modes.outputs, MAX_CORES) : 0;
    if (!modes.count || *at)
        reject_usage("modes= takes the input modes, then the output modes, as in 4x7x4x7:4x8x4x8, "
                     "not '%s'",
                     text);
    if (modes.count != inputs || inputs < 2)
        reject_usage("modes=%s has %d input and %d output modes; give one of each for each of two "
                     "or more cores, with 1 where a core has none",
                     text, inputs, modes.count);
    for (int k = 0; k < modes.count; k++)
        if (min_i64(modes.inputs[k], modes.outputs[k]) < 1 ||
            max_i64(modes.inputs[k], modes.outputs[k]) > INT32_MAX)
            reject_usage("modes= takes sizes from 1 to %d, not '%s'", INT32_MAX, text);
    return modes;
}

static bool has_key(const Setting *setting, const char *key)
{
    return setting->value && strcmp(setting->key, key) == 0;
}

/* Returns the settings that follow LAYERS. */
static const Setting *add_request(Options *o, Request request, const char *text, const char *form)
{
    const Setting *settings = split_settings(text, &o->arena);

    request.layers = settings->text;
    if (!*request.layers)
        reject_usage("'%s' names no layers; write %s", text, form);
    LIST_PUSH(o->requests, request);
    return settings + 1;
}

static _Noreturn void reject_setting(const Setting *setting, const char *form)
{
    reject_usage("'%s' is no setting of %s; repeat the option for more layers", setting->key, form);
}

void read_tt(Options *o, const Option *option, const char *text)
{
    static const char form[] = "--tt=LAYERS[,ratio=R|rank=R|error=E][,modes=4x7x4x7:4x8x4x8]";
    const Setting *s =
        add_request(o, (Request){.method = METHOD_TENSOR_TRAIN, .train = {TT_RATIO, DEFAULT_RATIO}},
                    text, form);
    TrainRequest *train = &o->requests.at[o->requests.count - 1].train;

    for (int goals = 0; s->text; s++) {
        if (has_key(s, "modes")) {
            train->modes = parse_modes(s->value);
            continue;
        }
        if (!has_key(s, "ratio") && !has_key(s, "rank") && !has_key(s, "error"))
            reject_setting(s, form);
        if (goals++)
            reject_usage("%s takes only one of ratio=, rank= and error=", option->name);
        train->goal = has_key(s, "ratio") ? TT_RATIO : has_key(s, "rank") ? TT_RANK : TT_ERROR;
        train->value = train->goal == TT_ERROR
                           ? setting_number(s, 0, 1, false)
                           : setting_number(s, 1, INT32_MAX, train->goal == TT_RANK);
    }
}

void read_binarize(Options *o, const Option *option, const char *text)
{
    static const char form[] = "--binarize=LAYERS[,weights=K][,activations=J]";
    const Setting *s = add_request(
        o, (Request){.method = METHOD_BINARY, .precision = {.weights = 1, .activations = 1}}, text,
        form);
    Precision *bases = &o->requests.at[o->requests.count - 1].precision;

    (void)option;
    for (; s->text; s++) {
        if (has_key(s, "weights"))
            bases->weights = (int)setting_number(s, 1, MAX_BASES, true);
        else if (has_key(s, "activations"))
            bases->activations = (int)setting_number(s, 0, MAX_BASES, true);
        else
            reject_setting(s, form);
    }
}

void read_quantize(Options *o, const Option *option, const char *text)
{
    static const char form[] = "--quantize=LAYERS[,weights=B][,activations=B][,group=N]";
    const Setting *s = add_request(
        o, (Request){.method = METHOD_INTEGER, .precision = {.weights = 8, .activations = 8}}, text,
        form);
    Precision *bits = &o->requests.at[o->requests.count - 1].precision;

    for (; s->text; s++) {
        if (has_key(s, "weights"))
            bits->weights = (int)setting_number(s, 1, MAX_WEIGHT_BITS, true);
        else if (has_key(s, "activations"))
            bits->activations = (int)setting_number(s, 0, 16, true);
        else if (has_key(s, "group"))
            bits->group = (int64_t)setting_number(s, 1, INT32_MAX, true);
        else
            reject_setting(s, form);
    }
    if (bits->activations == 1 || (bits->activations > 8 && bits->activations < 16))
        reject_usage("%s takes activations of 2 to 8 bits, or 16, or 0 for floats%s", option->name,
                     bits->activations == 1 ? "; for one bit, use --binarize" : "");
}

/* k, M and G count in 1,024s for bytes, and in 1,000s for instructions. */
static int64_t read_limit(const Setting *s, LimitKind kind)
{
    static const char prefixes[] = "KMG";
    char *end;
    double value = strtod(s->value, &end);
    const char *prefix = *end ? strchr(prefixes, toupper((unsigned char)*end)) : NULL;

    if (prefix)
        value *= pow(kind == LIMIT_INSTRUCTIONS ? 1000 : 1024, (double)(prefix - prefixes + 1));
    end += prefix != NULL;
    if (kind != LIMIT_INSTRUCTIONS && (strcmp(end, "B") == 0 || strcmp(end, "iB") == 0))
        end += strlen(end);
    if (*end || !(value >= 1 && value < 0x1p60))
        reject_usage("%s= takes a number of at least 1, as in 4096, 32k or 1.5M, not '%s'", s->key,
                     s->value);
    return (int64_t)value;
}

void read_fit(Options *o, const Option *option, const char *text)
{
    for (const Setting *s = split_settings(text, &o->arena); s->text; s++) {
        LimitKind kind = 0;

        while (kind < LIMIT_COUNT && !has_key(s, limit_names[kind]))
            kind++;
        if (kind == LIMIT_COUNT)
            reject_value(option, "any of flash=N,ram=N,instructions=N", text);
        o->limits[kind] = read_limit(s, kind);
    }
}

void read_part(Options *o, const Option *option, const char *text)
{
    if (text[strspn(text, LETTERS_AND_DIGITS "-_")])
        reject_value(option, "a name such as xc7z020clg484-1", text);
    o->hls.part = text;
}

void read_budget(Options *o, const Option *option, const char *text)
{
    Resources *budget = &o->hls.budget;

    *budget = (Resources){0};
    for (const Setting *s = split_settings(text, &o->arena); s->text; s++) {
        int64_t *field = has_key(s, "lut")    ? &budget->lut
                         : has_key(s, "bram") ? &budget->bram
                         : has_key(s, "dsp")  ? &budget->dsp
                                              : NULL;
        if (!field)
            reject_value(option, "any of lut=N,bram=N,dsp=N", text);
        *field = (int64_t)setting_number(s, 1, MOST_FPGA_UNITS, true);
    }
}

void read_fifo_depth(Options *o, const Option *option, const char *text)
{
    for (const Setting *s = split_settings(text, &o->arena); s->text; s++) {
        if (!*s->key || !s->value)
            reject_value(option, "FIFO=WORDS, as in s7_in1=64", text);
        LIST_PUSH(o->fifo_depths,
                  (FifoDepth){s->key, (int64_t)setting_number(s, 1, MOST_FPGA_UNITS, true)});
    }
}
