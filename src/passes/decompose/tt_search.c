/* A train's error follows from the singular values that it drops at each cut, and many trains share
 * their cuts. So each cut's spectrum is found once, as far as it is needed, and only the winning
 * train is decomposed. */
#include "passes/decompose/tt_search.h"

#include "passes/decompose/tt_svd.h"
#include "support/integer.h"
#include "support/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { FIRST_SPECTRUM_LENGTH = 16, SPECTRUM_GROWTH = 4, MAX_SEARCHED_CORES = 8, MIN_MAP_MODE = 8 };
/* Each cut costs passes over the weights, so layers above this size try fewer trains. */
enum { LARGE_LAYER = 32 << 20 };

/* A share of the squares below this is the rounding of the float weights. */
#define NEGLIGIBLE_SHARE 1e-13
/* Errors below this are all as good as each other. */
#define NEGLIGIBLE_ERROR 1e-5
/* Twice the speed is worth 7% more error, or 40% more parameters where the error is bounded. */
#define TIME_AGAINST_ERROR 0.1
#define TIME_AGAINST_PARAMETERS 0.5
/* The weights' error hides what a narrow bottleneck costs: a layer that passes on only a few
 * numbers loses what no tuning brings back. Up to the width below, twice as many are worth 15% more
 * error.
 */
#define BOTTLENECK_AGAINST_ERROR 0.2
enum { AMPLE_BOTTLENECK = 16 };
/* For the same reason, it grows ahead of the other ranks by this factor. */
#define BOTTLENECK_LEAD 1.6

typedef struct {
    Cut cut;
    int64_t known;
    double *shares;
} Spectrum;

typedef struct {
    TrainShape shape;
    double time;
    double score; /* lower is better; infinite if the goal is missed */
} Candidate;

typedef struct {
    const Layer *layer;
    const Tensor *weights;
    TrainRequest request;
    double time_limit;       /* ranks stop growing there */
    int64_t parameter_limit; /* and there */
    LIST(Spectrum) spectra;
    LIST(TrainShape) modes; /* the simplest last */
} RankSearch;

char *modes_text(const TrainShape *shape)
{
    Text text = {0};

    for (int k = 0; k < shape->count; k++)
        text_print(&text, "%s%" PRId64, k ? "x" : "", shape->inputs[k]);
    for (int k = 0; k < shape->count; k++)
        text_print(&text, "%s%" PRId64, k ? "x" : ":", shape->outputs[k]);
    return text.bytes;
}

/* The share of singular value `index` at the cut in front of `core`. */
static double share_at(RankSearch *s, const TrainShape *shape, int core, int64_t index)
{
    Cut cut = train_cut(shape, core);
    int at = 0;

    while (at < s->spectra.count && memcmp(&s->spectra.at[at].cut, &cut, sizeof cut) != 0)
        at++;
    if (at == s->spectra.count)
        LIST_PUSH(s->spectra, (Spectrum){.cut = cut});

    Spectrum *spectrum = &s->spectra.at[at];
    if (index >= spectrum->known) {
        int64_t wanted = max_i64(index * SPECTRUM_GROWTH, FIRST_SPECTRUM_LENGTH);

        if (s->request.goal == TT_RANK)
            wanted = max_i64((int64_t)s->request.value, index + 1);
        spectrum->known = min_i64(wanted, cut_full_rank(cut));
        spectrum->shares = reallocate(spectrum->shares, (size_t)spectrum->known, sizeof(double));
        cut_spectrum(s->weights, cut, spectrum->known, spectrum->shares);
    }
    return spectrum->shares[index];
}

static bool is_affordable(const RankSearch *s, const TrainShape *t)
{
    return train_parameters(t) <= s->parameter_limit &&
           tt_layer_cost(s->layer, t).time <= s->time_limit;
}

static bool can_grow(const RankSearch *s, TrainShape *t, int k)
{
    int64_t rank = ++t->ranks[k];
    bool fits = rank <= t->ranks[k - 1] * t->inputs[k - 1] * t->outputs[k - 1] &&
                rank <= t->ranks[k + 1] * t->inputs[k] * t->outputs[k] &&
                rank <= cut_full_rank(train_cut(t, k)) &&
                (s->request.goal != TT_RANK || (double)rank <= s->request.value) &&
                is_affordable(s, t);

    t->ranks[k]--;
    return fits;
}

/* Whether all that the layer computes passes through this one rank. */
static bool is_bottleneck(const TrainShape *t, int k)
{
    return train_cut(t, k).inputs_after == 1 && train_cut(t, k).outputs_before == 1;
}

/* Within an error bound, the rank whose next singular value keeps most for each added parameter.
 * Else the lowest, since nearly even ranks tune best. 0 if none can grow to any purpose. */
static int rank_to_grow(RankSearch *s, TrainShape *t, const double *kept)
{
    int best = 0;
    double best_gain = 0;

    for (int k = 1; k < t->count; k++) {
        if (!can_grow(s, t, k))
            continue;
        double share = share_at(s, t, k, t->ranks[k]);
        int64_t added = t->ranks[k - 1] * t->inputs[k - 1] * t->outputs[k - 1] +
                        t->ranks[k + 1] * t->inputs[k] * t->outputs[k];
        double lead = is_bottleneck(t, k) && t->ranks[k] < AMPLE_BOTTLENECK ? BOTTLENECK_LEAD : 1;
        double gain = s->request.goal == TT_ERROR ? share / kept[k] / (double)added
                                                  : lead / (double)t->ranks[k];

        if (share > NEGLIGIBLE_SHARE && gain > best_gain) {
            best = k;
            best_gain = gain;
        }
    }
    return best;
}

/* TT-SVD's error is at most the root of what the cuts drop together. */
static bool within_error(const RankSearch *s, const TrainShape *t, const double *kept)
{
    double dropped = 0;

    for (int k = 1; k < t->count; k++)
        dropped += 1 - kept[k];
    return s->request.goal == TT_ERROR && dropped <= s->request.value * s->request.value;
}

/* Singular values only fall, which tells how many more each cut needs at least. Giving up on that
 * spares finding long spectra. */
static bool is_out_of_reach(RankSearch *s, TrainShape t, const double *kept)
{
    if (s->request.goal != TT_ERROR)
        return false;
    for (int k = 1; k < t.count; k++) {
        double missing = 1 - kept[k] - pow(fmax(s->request.value, NEGLIGIBLE_ERROR), 2);
        double more = missing > 0 ? missing / share_at(s, &t, k, t.ranks[k] - 1) : 0;

        t.ranks[k] =
            (int64_t)fmin((double)t.ranks[k] + more, (double)cut_full_rank(train_cut(&t, k)));
    }
    return !is_affordable(s, &t);
}

double train_bottleneck(const TrainShape *t)
{
    int64_t least = AMPLE_BOTTLENECK;

    for (int k = 1; k < t->count; k++)
        if (is_bottleneck(t, k))
            least = min_i64(least, t->ranks[k]);
    return (double)least;
}

double train_score(const Layer *layer, const TrainShape *shape, double error)
{
    return error * pow(tt_layer_cost(layer, shape).time, TIME_AGAINST_ERROR) /
           pow(train_bottleneck(shape), BOTTLENECK_AGAINST_ERROR);
}

static Candidate choose_ranks(RankSearch *s, TrainShape t)
{
    double kept[MAX_CORES] = {0}, all_kept = 1;
    int k;

    if (!is_affordable(s, &t))
        return (Candidate){t, 0, INFINITY};
    for (k = 1; k < t.count; k++)
        kept[k] = share_at(s, &t, k, 0);
    while (!within_error(s, &t, kept) && !is_out_of_reach(s, t, kept) &&
           (k = rank_to_grow(s, &t, kept)))
        kept[k] += share_at(s, &t, k, t.ranks[k]++);
    for (k = 1; k < t.count; k++)
        all_kept *= kept[k];

    double time = tt_layer_cost(s->layer, &t).time, error = sqrt(fmax(1 - all_kept, 0));
    if (s->request.goal != TT_ERROR)
        return (Candidate){t, time, train_score(s->layer, &t, fmax(error, NEGLIGIBLE_ERROR))};
    if (error > fmax(s->request.value, NEGLIGIBLE_ERROR))
        return (Candidate){t, time, INFINITY};
    return (Candidate){t, time, (double)train_parameters(&t) * pow(time, TIME_AGAINST_PARAMETERS)};
}

/* Splits `size` into factors, each as near as can be to an equal share. Returns the largest. */
static int64_t split_evenly(int64_t size, int count, int64_t *modes)
{
    int64_t largest = 0;

    for (int k = 0; k < count; k++) {
        double ideal = pow((double)size, 1.0 / (count - k));

        modes[k] = size;
        for (int64_t factor = (int64_t)sqrt((double)size); factor > 0 && k < count - 1; factor--)
            if (size % factor == 0 &&
                fabs(log((double)factor / ideal)) <= fabs(log((double)modes[k] / ideal)))
                modes[k] = factor;
        size /= modes[k];
        largest = max_i64(largest, modes[k]);
    }
    return largest;
}

/* Pads a size that has a large prime factor, until no mode is above twice an equal share. */
static void choose_modes(int64_t size, int count, int64_t *modes)
{
    while ((double)split_evenly(size, count, modes) > 2 * pow((double)size, 1.0 / count))
        size++;
}

static TrainShape unit_train(int count)
{
    TrainShape t = {.count = count, .ranks = {1}};

    for (int k = 0; k < count; k++)
        t.inputs[k] = t.outputs[k] = t.ranks[k + 1] = 1;
    return t;
}

static TrainShape low_rank_train(const Layer *layer)
{
    TrainShape t = unit_train(2);

    t.inputs[0] = layer->inputs * layer_taps(layer);
    t.outputs[1] = layer->outputs;
    return t;
}

bool find_low_rank_shape(const Layer *layer, const TrainRequest *request, TrainShape *shape)
{
    *shape = low_rank_train(layer);

    double affordable = (double)layer_weight_count(layer) / (double)train_parameters(shape);
    double rank = request->goal == TT_RANK ? request->value : affordable / request->value;

    shape->ranks[1] = min_i64((int64_t)rank, cut_full_rank(train_cut(shape, 1)));
    return !request->modes.count && request->goal != TT_ERROR && shape->ranks[1] > 0 &&
           (double)shape->ranks[1] < affordable;
}

/* The first `taking` of `count` cores share the inputs, and the last `giving` the outputs. */
static void add_dense_modes(RankSearch *s, int count, int taking, int giving)
{
    TrainShape t = unit_train(count);

    choose_modes(s->layer->inputs, taking, t.inputs);
    choose_modes(s->layer->outputs, giving, t.outputs + count - giving);
    for (int k = 0; k < count; k++)
        if (t.inputs[k] * t.outputs[k] == 1 && count > 2)
            return;
    LIST_PUSH(s->modes, t);
}

/* A flattened feature map has modes of its own, channels and positions, which tune better than an
 * even split. Two cores share the outputs, which leaves more parameters for the bottleneck. */
static bool add_feature_map_modes(RankSearch *s)
{
    const Value *input = s->layer->input;
    Shape map = input->prim == PRIM_RESHAPE ? input->arg[0]->shape : SCALAR_SHAPE;
    TrainShape t = unit_train(4);

    if (map.rank < 3 || shape_span(map, 1, map.rank) != s->layer->inputs)
        return false;
    t.inputs[0] = map.dim[1];
    t.inputs[1] = shape_span(map, 2, map.rank);
    choose_modes(s->layer->outputs, 2, t.outputs + 2);
    if (min_i64(t.inputs[0], t.inputs[1]) < MIN_MAP_MODE || t.outputs[2] == 1 || t.outputs[3] == 1)
        return false;
    LIST_PUSH(s->modes, t);
    return true;
}

/* Trains in which every core has inputs and outputs are the smallest, and suit matrices with that
 * structure. Those that take all inputs before they give any output are much faster. */
static void list_dense_modes(RankSearch *s)
{
    int64_t size = tensor_count(s->weights);
    bool large = size > LARGE_LAYER;

    for (int count = MAX_SEARCHED_CORES; count >= 2; count--)
        if (pow((double)size, 1.0 / count) >= 15 && (!large || count % 3 == 0))
            add_dense_modes(s, count, count, count);
    if (!large)
        add_dense_modes(s, 6, 3, 3);
    for (int taking = add_feature_map_modes(s) ? 1 : 2; taking >= 1; taking--)
        for (int giving = 2; giving >= 1; giving--)
            add_dense_modes(s, taking + giving, taking, giving);
}

/* Fewer channels before the window, after it, or both. */
static void list_conv_modes(RankSearch *s)
{
    int64_t taps = layer_taps(s->layer);

    for (int form = taps > 1 ? 2 : 0; form >= 0; form--) {
        TrainShape t = unit_train(form == 2 ? 3 : 2);

        t.inputs[0] = s->layer->inputs;
        t.inputs[form > 0] *= taps;
        t.outputs[t.count - 1] = s->layer->outputs;
        LIST_PUSH(s->modes, t);
    }
}

/* Modes may pad the size, if none of them could be smaller. */
static void check_modes(const RankSearch *s, const int64_t *modes, int64_t size, const char *side)
{
    int count = s->request.modes.count;
    int64_t product = modes_product(modes, count), fitting[MAX_CORES];
    bool fits = product >= size;
    Text example = {0};

    for (int k = 0; k < count; k++)
        fits = fits && product - product / modes[k] < size;
    if (fits)
        return;
    choose_modes(size, count, fitting);
    for (int k = 0; k < count; k++)
        text_print(&example, "%s%" PRId64, k ? "x" : "", fitting[k]);
    reject(s->layer->contract->origin,
           "the modes do not fit: the %s modes multiply to %" PRId64 ", and the layer has %" PRId64
           " %ss; try %s, or leave out modes=",
           side, product, size, side, example.bytes);
}

static void list_modes(RankSearch *s)
{
    const TrainShape *given = &s->request.modes;

    /* The digits of a token's number mean nothing, so more cores would find no structure in it. */
    if (!given->count &&
        (is_embedding(s->layer) || (s->request.has_plain_cores && !s->layer->window.rank))) {
        LIST_PUSH(s->modes, low_rank_train(s->layer));
        return;
    }
    if (!given->count) {
        (s->layer->window.rank ? list_conv_modes : list_dense_modes)(s);
        return;
    }
    check_modes(s, given->inputs, s->layer->inputs, "input");
    check_modes(s, given->outputs, s->layer->outputs, "output");

    TrainShape t = unit_train(given->count);
    memcpy(t.inputs, given->inputs, sizeof t.inputs);
    memcpy(t.outputs, given->outputs, sizeof t.outputs);
    t.inputs[t.count - 1] *= layer_taps(s->layer);
    LIST_PUSH(s->modes, t);
}

static Candidate best_candidate(RankSearch *s)
{
    Candidate best = {s->modes.at[0], 0, INFINITY};
    bool bounded = s->request.goal == TT_ERROR;

    s->parameter_limit = s->request.goal == TT_RATIO
                             ? (int64_t)((double)tensor_count(s->weights) / s->request.value)
                             : INT64_MAX;
    for (int i = 0; i < s->modes.count; i++) {
        Candidate c = choose_ranks(s, s->modes.at[i]);
        bool smaller = train_parameters(&c.shape) < train_parameters(&best.shape);

        if (c.score < best.score || (isinf(best.score) && smaller))
            best = c;
        /* A train this much larger would not make up for it by its speed. */
        if (bounded && !isinf(best.score))
            s->parameter_limit = 8 * train_parameters(&best.shape);
    }
    return best;
}

static Candidate search(RankSearch *s)
{
    Candidate best = {.score = INFINITY};

    /* A rank or modes that the user chose are not held back for speed's sake. */
    s->time_limit = layer_cost(s->layer).time;
    if (s->modes.count > 1 && s->request.goal != TT_RANK)
        best = best_candidate(s);
    s->time_limit = INFINITY;
    /* Meeting the bound then takes nearly full ranks, and the simplest train wastes least. */
    if (isinf(best.score) && s->request.goal == TT_ERROR) {
        s->modes.at[0] = s->modes.at[s->modes.count - 1];
        s->modes.count = 1;
    }
    return isinf(best.score) ? best_candidate(s) : best;
}

bool find_train(const Layer *layer, const TrainRequest *request, Train *train)
{
    Tensor *weights = layer_weights(layer);
    RankSearch s = {layer, weights, *request, .time_limit = INFINITY};

    list_modes(&s);

    Candidate best = search(&s);
    bool found = !isinf(best.score);

    *train = (Train){best.shape, .slower = best.time > layer_cost(layer).time};
    if (found)
        train->error = tt_svd(weights, &train->shape, train->cores);
    for (int i = 0; i < s.spectra.count; i++)
        deallocate(s.spectra.at[i].shares);
    deallocate(s.spectra.at);
    deallocate(s.modes.at);
    tensor_release(weights);
    return found;
}

void train_free(Train *train)
{
    for (int k = 0; k < train->shape.count; k++) {
        tensor_release(train->cores[k]);
        train->cores[k] = NULL;
    }
}
