#include "driver/fit/fit.h"

#include "driver/fit/search.h"
#include "driver/report/figures.h"
#include "driver/transforms/transforms.h"
#include "support/context.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

/* Fitted weights and ranges can compile to other code than a draft's. This is kept spare for that.
 */
enum { SPARE_FLASH = 96, MOST_ATTEMPTS = 3 };
#define SPARE_INSTRUCTIONS_SHARE 0.005

static bool is_within_limits(const MeasuredDesign *d)
{
    return fullness(&d->options, &d->needs, &(LimitKind){0}) <= 1;
}

/* The fastest code from `goal` on that fits, or else the nearest. */
static MeasuredDesign choose_goal(const Options *options, const Graph *graph, CodeGoal goal)
{
    MeasuredDesign nearest = {0};
    double least = INFINITY;

    for (; goal <= GOAL_LEAST_CODE && least > 1; goal++) {
        MeasuredDesign d = {.options = with_goal(*options, goal)};

        d.needs = measure_needs(&d.options, graph);

        double share = fullness(options, &d.needs, &(LimitKind){0});

        if (share < least) {
            least = share;
            nearest = d;
        }
    }
    return nearest;
}

/* As a shell takes it. */
static void append_word(Text *line, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_=,./:+@";
    bool is_quoted = word[strspn(word, plain)];

    text_print(line, "%s%s", line->length ? " " : "", is_quoted ? "'" : "");
    for (const char *c = word; *c; c++)
        text_print(line, *c == '\'' ? "'\\%c'" : "%c", *c);
    text_print(line, "%s", is_quoted ? "'" : "");
}

static const char *choices_text(const Options *o, Arena *arena)
{
    Text line = {0};

    text_print(&line, "%s", "");
    for (const Request *r = o->requests.at; r < o->requests.at + o->requests.count; r++) {
        Text word = {0};

        text_print(&word, "%s=", method_option(r->method));
        /* A comma would end the name, and ? matches it. */
        for (const char *c = r->layers; *c; c++)
            text_print(&word, "%c", *c == ',' ? '?' : *c);
        if (r->method == METHOD_TENSOR_TRAIN)
            text_print(&word, ",ratio=%g", r->train.value);
        else
            text_print(&word, ",weights=%d", r->precision.weights);
        if (r->method == METHOD_INTEGER && r->precision.activations != 8)
            text_print(&word, ",activations=%d", r->precision.activations);
        append_word(&line, word.bytes);
        deallocate(word.bytes);
    }
    if (o->lowering.prefer_small)
        append_word(&line, o->lowering.least_code ? "-Oz" : "-Os");
    return text_keep(arena, line);
}

static _Noreturn void reject_nearest(Compilation *c, const MeasuredDesign *d, const Graph *graph,
                                     const char *advice)
{
    static const char *const parts[LIMIT_COUNT] = {"bytes of weights", "bytes of workspace",
                                                   "instructions"};
    NeedsByNode nodes = measure_nodes(&d->options, graph);
    NodeNeeds largest = {.name = ""};
    const char *choices = choices_text(&d->options, &c->report.arena);
    LimitKind kind;

    fullness(&d->options, &d->needs, &kind);
    for (int i = 0; i < nodes.count; i++)
        if (nodes.at[i].of[kind] > largest.of[kind])
            largest = nodes.at[i];
    reject(IN_FILE(c->options->model),
           "nothing fits %s=%" PRId64 ": the nearest design%s%s%s needs %s; the layer most in the "
           "way is '%s', with %" PRId64 " %s; %s",
           limit_names[kind], d->options.limits[kind], *choices ? " (" : "", choices,
           *choices ? ")" : "", needs_text(&d->options, &d->needs), largest.name, largest.of[kind],
           parts[kind], advice);
}

static void adopt(Compilation *c, const Options *options)
{
    c->options = arena_copy(context_arena(), options, 1, sizeof *options);
}

static void tell_choice(Compilation *c, const MeasuredDesign *d)
{
    const char *choices = choices_text(&d->options, &c->report.arena);
    char *needs = needs_text(&d->options, &d->needs);

    remark("fits%s in %s, with %s", d->options.requests.count ? "" : " exactly", needs,
           *choices ? choices : "no further options");
    report_fact(&c->report, "fit_options", text_cell(choices));
    deallocate(needs);
}

static void add_design(Table *table, const MeasuredDesign *d, bool is_chosen, Arena *arena)
{
    TABLE_ADD(table, integer_cell(d->needs.of[LIMIT_FLASH]), integer_cell(d->needs.of[LIMIT_RAM]),
              d->options.limits[LIMIT_INSTRUCTIONS] ? integer_cell(d->needs.of[LIMIT_INSTRUCTIONS])
                                                    : text_cell(NULL),
              real_cell(d->error),
              text_cell(is_chosen             ? "chosen"
                        : is_within_limits(d) ? "fits"
                                              : "too large"),
              text_cell(choices_text(&d->options, arena)));
}

static void tell_designs(Compilation *c, const DesignSearch *search, const MeasuredDesign *chosen)
{
    Table *table =
        report_table(&c->report, "designs", "Designs that were measured",
                     "flash_bytes ram_bytes instructions estimated_error outcome options");
    Plot plot = {.limit = (double)c->options->limits[LIMIT_FLASH],
                 .chosen = {(double)chosen->needs.of[LIMIT_FLASH], chosen->error}};

    for (const MeasuredDesign *d = search->measured.at;
         d < search->measured.at + search->measured.count; d++) {
        add_design(table, d, false, &c->report.arena);
        LIST_PUSH(plot.measured, (PlotPoint){(double)d->needs.of[LIMIT_FLASH], d->error});
    }
    add_design(table, chosen, true, &c->report.arena);
    table->caption = "Errors are estimates for the rounding, before tuning. The line shows "
                     "the least error that each size of flash allows.";
    if (!c->options->draws_figures)
        return;
    trace_frontier(search, chosen, &plot);
    draw_error_plot(&table->figure, &plot);
}

static void leave_more_spare(int64_t spare[LIMIT_COUNT], const MeasuredDesign *draft,
                             const MeasuredDesign *real)
{
    for (LimitKind k = 0; k < LIMIT_COUNT; k++)
        if (real->options.limits[k] && real->needs.of[k] > real->options.limits[k])
            spare[k] += real->needs.of[k] - draft->needs.of[k];
}

static void fit_with_loss(Compilation *c, const MeasuredDesign *exact)
{
    const Options *given = c->options;
    DesignSearch search = begin_search(c);
    int64_t spare[LIMIT_COUNT] = {
        [LIMIT_FLASH] = SPARE_FLASH,
        [LIMIT_INSTRUCTIONS] =
            (int64_t)(SPARE_INSTRUCTIONS_SHARE * (double)given->limits[LIMIT_INSTRUCTIONS])};

    if (!search.space.count)
        reject_nearest(c, exact, c->graph,
                       "the model has no float layer to shrink, so raise the limit");
    for (int attempt = 1;; attempt++) {
        MeasuredDesign draft = search_design(&search, spare);

        if (!is_within_limits(&draft))
            reject_nearest(c, &draft, draft_design(&search, &draft.options), "raise the limit");
        adopt(c, &draft.options);
        replace_graph(c, c->original);
        shrink_layers(c);

        MeasuredDesign real = choose_goal(&draft.options, c->graph, goal_of(given));

        real.error = draft.error;
        real.activation_noise = draft.activation_noise;
        real.code_bytes = draft.code_bytes;
        if (is_within_limits(&real)) {
            adopt(c, &real.options);
            tell_designs(c, &search, &real);
            tell_choice(c, &real);
            break;
        }
        if (attempt == MOST_ATTEMPTS)
            reject_nearest(c, &real, c->graph, "raise the limit");
        note(NULL, "that design came out larger than its draft, so a smaller one follows");
        leave_more_spare(spare, &draft, &real);
    }
    end_search(&search);
}

void fit_to_limits(Compilation *c)
{
    const Options *o = c->options;

    if (!is_given(o, "--fit"))
        return;

    MeasuredDesign exact = choose_goal(o, c->graph, goal_of(o));

    if (is_within_limits(&exact)) {
        adopt(c, &exact.options);
        tell_choice(c, &exact);
    } else if (o->samples.data) {
        fit_with_loss(c, &exact);
    } else {
        reject_nearest(
            c, &exact, c->graph,
            "without samples only exact means are used, so add --data=FILE or raise the limit");
    }
}
