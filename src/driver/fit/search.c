/* A node's cost in each form comes from compiling the network with that width throughout. What the
 * nodes' costs leave out, such as the code, is learnt by measuring a design, and then the choice is
 * made again. */
#include "driver/fit/search.h"

#include "backend/llvm/jit.h"
#include "driver/transforms/transforms.h"
#include "support/context.h"
#include "support/progress.h"

#include <math.h>
#include <string.h>

enum { MOST_MEASUREMENTS = 6, DRAFT_RUNS = 8 };
/* The second layer that a train has takes code and scales, and time to requantize. */
enum { TRAIN_EXTRA_BYTES = 512 };
#define TRAIN_EXTRA_TIME 0.1
/* -Oz is several times slower. It is tried where code takes this share of the flash, and chosen if
 * it leaves at most this share of the error. */
#define TELLING_CODE_SHARE 0.05
#define WORTH_SLOW_CODE 0.8
/* From one size of the plotted frontier to the next. */
#define FRONTIER_STEP 0.9

static const LimitKind limit_of[COST_COUNT] = {
    [COST_FLASH] = LIMIT_FLASH, [COST_INSTRUCTIONS] = LIMIT_INSTRUCTIONS};

/* What all layers of a design share. */
typedef struct {
    int activations;
    bool has_floats; /* a layer may stay as it is */
} Style;

/* By rising error, and by falling need of RAM. */
static const Style styles[] = {{8, true}, {8, false}, {4, false}, {2, false}};
/* Floats take more RAM and time. They are tried where the activations' rounding causes more than
 * this error, and more than the weights' rounding. */
static const Style float_activations = {0, true};
#define TELLING_ACTIVATION_ERROR 0.05

DesignSearch begin_search(Compilation *c)
{
    DesignSearch s = {c->options, .examples = given_examples(c)};
    Request all = {"all", METHOD_INTEGER, .precision = {MAX_WEIGHT_BITS, styles[0].activations}};
    Equalised start = graph_for_requests(c->graph, (Requests){&all, 1}, &s.examples);

    s.graph = start.graph;
    s.activation_noise = start.noise;
    s.space = estimate_errors(s.graph, &s.examples, jit_executor);
    return s;
}

void end_search(DesignSearch *s)
{
    graph_free(s->graph);
    examples_free(&s->examples);
}

/* The most usual width, which `all` can stand for; or 0 if a layer stays float. */
static int usual_bits(const DesignSpace *space, const int *design)
{
    int counts[MAX_WEIGHT_BITS + 1] = {0}, usual = MAX_WEIGHT_BITS;

    for (int i = 0; i < space->count; i++)
        counts[forms[design[i]].bits]++;
    for (int bits = MAX_WEIGHT_BITS; bits > 0; bits--)
        usual = counts[bits] > counts[usual] ? bits : usual;
    return counts[0] ? 0 : usual;
}

static Options options_for(const DesignSearch *s, const int *design, Style style, CodeGoal goal)
{
    Options o = with_goal(*s->options, goal);
    int usual = usual_bits(&s->space, design);

    if (usual)
        LIST_PUSH(o.requests, (Request){"all", METHOD_INTEGER,
                                        .precision = {usual, .activations = style.activations}});
    for (int i = 0; i < s->space.count; i++) {
        const char *name = s->space.at[i].name;
        Form form = forms[design[i]];

        if (form.ratio > 1)
            LIST_PUSH(o.requests, (Request){name, METHOD_TENSOR_TRAIN,
                                            .train = {TT_RATIO, .value = form.ratio}});
        if (form.bits != usual)
            LIST_PUSH(o.requests,
                      (Request){name, METHOD_INTEGER,
                                .precision = {form.bits, .activations = style.activations}});
    }
    o.lowering.shrunk_layers = shrunk_layers(&o, context_arena());
    return o;
}

Graph *draft_design(const DesignSearch *s, const Options *design)
{
    int64_t runs = dataset_runs(&s->examples.inputs);
    Examples few = examples_slice(&s->examples, 0, runs < DRAFT_RUNS ? runs : DRAFT_RUNS);
    Graph *draft =
        draft_shrunk(s->graph, (Requests){design->requests.at, design->requests.count}, &few);

    examples_free(&few);
    return draft;
}

static int plain_form(int bits)
{
    int f = 0;

    while (forms[f].bits != bits)
        f++;
    return f;
}

static void measure_form(DesignSearch *s, int f, Style style, CodeGoal goal)
{
    int *design = NEW_ARRAY(int, s->space.count);

    for (int i = 0; i < s->space.count; i++)
        design[i] = f;

    Options options = options_for(s, design, style, goal);
    Graph *draft = draft_design(s, &options);
    NeedsByNode nodes = measure_nodes(&options, draft);

    for (int i = 0; i < s->space.count; i++)
        for (CostKind k = 0; k < COST_COUNT; k++)
            s->space.at[i].costs[f][k] =
                (double)needs_of_node(&nodes, s->space.at[i].name).of[limit_of[k]];
    deallocate(nodes.at);
    graph_free(draft);
    deallocate(design);
}

static void measure_forms(DesignSearch *s, Style style, CodeGoal goal)
{
    Progress progress = progress_begin("measuring widths", FORM_COUNT);

    for (int f = 0; f < FORM_COUNT; f++) {
        progress_show(&progress, f, "%d bits", forms[f].bits);
        if (forms[f].ratio == 1)
            measure_form(s, f, style, goal);
        for (int i = 0; forms[f].ratio > 1 && i < s->space.count; i++) {
            const double *plain = s->space.at[i].costs[plain_form(forms[f].bits)];
            double *costs = s->space.at[i].costs[f], share = 1.0 / forms[f].ratio;

            costs[COST_FLASH] = share * plain[COST_FLASH] + TRAIN_EXTRA_BYTES;
            costs[COST_INSTRUCTIONS] = (share + TRAIN_EXTRA_TIME) * plain[COST_INSTRUCTIONS];
        }
    }
    progress_end(&progress);
}

/* The estimated square of the error that the activations' rounding causes. */
static double activation_noise(const DesignSearch *s, Style style)
{
    return style.activations
               ? ldexp(s->activation_noise, 2 * (styles[0].activations - style.activations))
               : 0;
}

static MeasuredDesign measure_design(DesignSearch *s, const int *design, Style style, CodeGoal goal)
{
    MeasuredDesign d = {options_for(s, design, style, goal),
                        .error = sqrt(design_error(&s->space, design) + activation_noise(s, style)),
                        .activation_noise = activation_noise(s, style)};
    Graph *draft = draft_design(s, &d.options);

    d.needs = measure_needs(&d.options, draft);
    d.code_bytes = (double)d.needs.of[LIMIT_FLASH] - design_cost(&s->space, design, COST_FLASH);
    graph_free(draft);
    LIST_PUSH(s->measured, d);
    return d;
}

static double fullness_with(const MeasuredDesign *d, const int64_t spare[LIMIT_COUNT],
                            LimitKind *kind)
{
    Needs needs = d->needs;

    for (LimitKind k = 0; k < LIMIT_COUNT; k++)
        needs.of[k] += spare[k];
    return fullness(&d->options, &needs, kind);
}

static bool fits(const MeasuredDesign *d, const int64_t spare[LIMIT_COUNT])
{
    return d->options.model && fullness_with(d, spare, &(LimitKind){0}) <= 1;
}

static MeasuredDesign better(MeasuredDesign a, MeasuredDesign b, const int64_t spare[LIMIT_COUNT])
{
    LimitKind kind;

    if (!a.options.model || !b.options.model)
        return a.options.model ? a : b;
    if (fits(&a, spare) && fits(&b, spare))
        return b.error < a.error ? b : a;
    return fullness_with(&b, spare, &kind) < fullness_with(&a, spare, &kind) ? b : a;
}

static bool lacks_ram(const MeasuredDesign *d, const int64_t spare[LIMIT_COUNT])
{
    return d->options.limits[LIMIT_RAM] &&
           d->needs.of[LIMIT_RAM] + spare[LIMIT_RAM] > d->options.limits[LIMIT_RAM];
}

/* Once a design has missed, the estimate of the rest never falls below what it showed. So the
 * choices settle. */
static MeasuredDesign search_in_style(DesignSearch *s, Style style, CodeGoal goal,
                                      const int64_t spare[LIMIT_COUNT])
{
    size_t bytes = (size_t)s->space.count * sizeof(int);
    int *design = allocate(bytes, 1), *last = allocate(bytes, 1);
    double least_rest[COST_COUNT] = {-INFINITY, -INFINITY}, rest[COST_COUNT] = {0},
           budgets[COST_COUNT];
    MeasuredDesign best = {0};

    for (int i = 0; i < s->space.count; i++)
        s->space.at[i].errors[plain_form(0)] = style.has_floats ? 0 : INFINITY;
    for (int round = 0; round < MOST_MEASUREMENTS; round++) {
        for (CostKind k = 0; k < COST_COUNT; k++) {
            int64_t limit = s->options->limits[limit_of[k]];

            budgets[k] = limit ? (double)(limit - spare[limit_of[k]]) - rest[k] : INFINITY;
        }
        choose_design(&s->space, budgets, design);
        if (round && memcmp(design, last, bytes) == 0)
            break;
        memcpy(last, design, bytes);

        MeasuredDesign d = measure_design(s, design, style, goal);

        best = better(best, d, spare);
        for (CostKind k = 0; k < COST_COUNT; k++) {
            rest[k] = fmax((double)d.needs.of[limit_of[k]] - design_cost(&s->space, design, k),
                           least_rest[k]);
            least_rest[k] = round && !fits(&d, spare) ? rest[k] : least_rest[k];
        }
        if (round && lacks_ram(&best, spare))
            break;
    }
    deallocate(design);
    deallocate(last);
    return best;
}

static MeasuredDesign search_styles(DesignSearch *s, CodeGoal goal,
                                    const int64_t spare[LIMIT_COUNT])
{
    MeasuredDesign best = {0};

    for (int i = 0; i < COUNT_OF(styles); i++) {
        if (!i || styles[i].activations != styles[i - 1].activations)
            measure_forms(s, styles[i], goal);

        MeasuredDesign d = search_in_style(s, styles[i], goal, spare);
        bool saves_ram = i < 2 || d.needs.of[LIMIT_RAM] < best.needs.of[LIMIT_RAM];

        best = saves_ram ? better(best, d, spare) : best;
        if (!lacks_ram(&d, spare) || !saves_ram)
            break;
    }
    if (fits(&best, spare) &&
        s->activation_noise > fmax(pow(TELLING_ACTIVATION_ERROR, 2), pow(best.error, 2) / 2)) {
        measure_forms(s, float_activations, goal);
        best = better(best, search_in_style(s, float_activations, goal, spare), spare);
    }
    return best;
}

MeasuredDesign search_design(DesignSearch *s, const int64_t spare[LIMIT_COUNT])
{
    const int64_t *limits = s->options->limits;
    CodeGoal given = goal_of(s->options);
    MeasuredDesign best = search_styles(s, given == GOAL_SPEED ? GOAL_SIZE : given, spare);
    bool code_counts =
        limits[LIMIT_FLASH] && best.code_bytes > TELLING_CODE_SHARE * (double)limits[LIMIT_FLASH];

    /* Faster code may leave room for more bits, where instructions are what is short. */
    if (limits[LIMIT_INSTRUCTIONS] && given == GOAL_SPEED)
        best = better(best, search_styles(s, GOAL_SPEED, spare), spare);
    if (given == GOAL_LEAST_CODE || (fits(&best, spare) && !code_counts))
        return best;

    MeasuredDesign slow = search_styles(s, GOAL_LEAST_CODE, spare);

    return fits(&best, spare) && slow.error > WORTH_SLOW_CODE * best.error
               ? best
               : better(best, slow, spare);
}

void trace_frontier(const DesignSearch *s, const MeasuredDesign *chosen, Plot *plot)
{
    int *design = NEW_ARRAY(int, s->space.count);
    double budgets[COST_COUNT] = {INFINITY, INFINITY};

    for (bool fitted = true; fitted && budgets[COST_FLASH] >= 1;) {
        fitted = choose_design(&s->space, budgets, design);

        double bytes = design_cost(&s->space, design, COST_FLASH);

        LIST_PUSH(plot->frontier,
                  (PlotPoint){bytes + chosen->code_bytes,
                              sqrt(design_error(&s->space, design) + chosen->activation_noise)});
        budgets[COST_FLASH] = FRONTIER_STEP * bytes;
    }
    deallocate(design);
}
