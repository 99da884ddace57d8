#include "passes/quantize/equalise.h"

#include "ir/formula.h"
#include "ir/rewrite.h"
#include "passes/quantize/calibrate.h"
#include "passes/quantize/rescale.h"
#include "passes/train/sensitivity.h"

#include <math.h>

/* A channel that is scaled up has less room for inputs beyond the samples. So it is scaled only
 * until its set's share of the network's relative error is this small. */
#define SUFFICIENT_ERROR 0.005
/* A set stays as it is unless this much error goes, and at least this share of its square. */
#define WORTHWHILE_ERROR 0.02
#define WORTHWHILE_SHARE 0.5
/* For a channel that the samples leave at 0. */
#define LARGEST_FACTOR 1024.0
/* A range that is short on one side, as after a swish, lets no channel grow on that side. So it is
 * also tried with that side at these shares of the other. */
static const double short_sides[] = {0, 0.125, 0.25, 0.5, 1};

/* A quantized value. The arrays are by channel. */
typedef struct {
    ScaledSet *set;
    int64_t channels; /* 1 if the set cannot be scaled */
    double steps;     /* between its lowest and its highest code */
    Range *ranges;    /* they hold 0 */
    const double *sensitivities;
} QuantizedChannels;
typedef LIST(QuantizedChannels) QuantizedValues;

static Range whole_range(const QuantizedChannels *site, const float *factors)
{
    Range whole = {0, 0};

    for (int64_t c = 0; c < site->channels; c++) {
        whole.low = fmin(whole.low, site->ranges[c].low * (factors ? factors[c] : 1));
        whole.high = fmax(whole.high, site->ranges[c].high * (factors ? factors[c] : 1));
    }
    return whole;
}

static double rounding_variance(const QuantizedChannels *site, Range range)
{
    return pow((range.high - range.low) / site->steps, 2) / 12;
}

/* The estimated square of the network's error from the quantizers of one set. */
static double noise_of(const QuantizedValues *sites, const ScaledSet *set, const float *factors)
{
    double sum = 0;

    for (const QuantizedChannels *site = sites->at; site < sites->at + sites->count; site++) {
        if (site->set != set)
            continue;

        double variance = rounding_variance(site, whole_range(site, factors));

        for (int64_t c = 0; c < site->channels; c++)
            sum += variance * site->sensitivities[c] / (factors ? factors[c] * factors[c] : 1);
    }
    return sum;
}

static double room_within(Range whole, Range own)
{
    return fmin(own.low < 0 ? whole.low / own.low : INFINITY,
                own.high > 0 ? whole.high / own.high : INFINITY);
}

static float *factors_for(const QuantizedValues *sites, const ScaledSet *set, double short_side)
{
    float *factors = NEW_ARRAY(float, set->channels);
    double *noise = NEW_ARRAY(double, set->channels);

    for (int64_t c = 0; c < set->channels; c++)
        factors[c] = LARGEST_FACTOR;
    for (const QuantizedChannels *site = sites->at; site < sites->at + sites->count; site++) {
        if (site->set != set)
            continue;

        Range whole = whole_range(site, NULL);
        double least = short_side * fmax(-whole.low, whole.high);

        whole = (Range){whole.low < 0 ? fmin(whole.low, -least) : 0,
                        whole.high > 0 ? fmax(whole.high, least) : 0};
        for (int64_t c = 0; c < set->channels; c++) {
            factors[c] = (float)fmin(factors[c], room_within(whole, site->ranges[c]));
            noise[c] += rounding_variance(site, whole) * site->sensitivities[c];
        }
    }
    for (int64_t c = 0; c < set->channels; c++)
        factors[c] = (float)fmax(
            fmin(factors[c], sqrt(noise[c] * (double)set->channels) / SUFFICIENT_ERROR), 1);
    deallocate(noise);
    return factors;
}

/* Returns the noise that is left. */
static double choose_factors(const QuantizedValues *sites, ScaledSet *set)
{
    double plain = noise_of(sites, set, NULL);
    double least = fmin(plain - pow(WORTHWHILE_ERROR, 2), plain * (1 - WORTHWHILE_SHARE));

    for (int i = 0; can_be_scaled(set) && i < COUNT_OF(short_sides); i++) {
        float *factors = factors_for(sites, set, short_sides[i]);
        double noise = noise_of(sites, set, factors);

        if (noise < least) {
            least = noise;
            deallocate(set->factors);
            set->factors = factors;
        } else {
            deallocate(factors);
        }
    }
    return set->factors ? least : plain;
}

/* For each value, the least and then the largest of each channel, in each run. */
static Dataset probe_extremes(const Graph *graph, const ChannelsOf *values, int count,
                              const Dataset *inputs, Executor executor)
{
    Rewriter rw = rewrite_begin(graph);

    FOR_EACH_VALUE (v, graph)
        rewrite_copy(&rw, v);
    for (const ChannelsOf *c = values; c < values + count; c++)
        for (int side = 0; side < 2; side++)
            graph_add_output(rw.b.graph, "extremes",
                             build_reduce_axes(rewrite_at(&rw, c->value),
                                               side ? REDUCE_MAX : REDUCE_MIN,
                                               rewritten(&rw, c->value), position_axes(c), true));

    Graph *probed = rewrite_end(&rw);
    Dataset extremes = dataset_run(probed, inputs, executor);

    graph_free(probed);
    return extremes;
}

static Range *ranges_over_runs(const Tensor *lows, const Tensor *highs, int64_t channels)
{
    Range *ranges = NEW_ARRAY(Range, channels);

    for (int64_t i = 0, count = tensor_count(lows); i < count; i++) {
        Range *range = &ranges[i % channels];
        double low = tensor_get_double(lows, i), high = tensor_get_double(highs, i);

        if (isfinite(low) && isfinite(high))
            *range = (Range){fmin(range->low, low), fmax(range->high, high)};
    }
    return ranges;
}

static ChannelsOf channels_in_set(Value *v, const ScaledSet *set)
{
    ChannelsOf channels = {v, v->shape};

    for (int axis = 0; axis < v->shape.rank; axis++)
        if (!can_be_scaled(set) || axis != set->axis)
            shape_set(&channels.shape, axis, fixed_size(1));
    return channels;
}

/* Sensitivities take derivatives, which a loop makes slow and some scatters lack. */
static bool has_quick_derivatives(const Graph *graph)
{
    FOR_EACH_VALUE (v, graph)
        if (v->prim == PRIM_SCAN || v->prim == PRIM_SCATTER)
            return false;
    return true;
}

Equalised equalise(const Graph *graph, const Layer *layers, int count,
                   const QuantizedActivations *activations, const Dataset *inputs,
                   Executor executor)
{
    if (!activations->quantizers || !has_quick_derivatives(graph))
        return (Equalised){graph_copy(graph), 0};

    Rescaling rescaling = find_scaled_sets(graph, layers, count);
    LIST(ChannelsOf) values = {0};
    QuantizedValues sites = {0};
    Equalised result = {0};

    FOR_EACH_VALUE (v, graph) {
        int bits = activations->quantizers[v->id].bits;
        ScaledSet *set = scaled_set_of(&rescaling, v);

        if (!bits)
            continue;
        /* A grouped convolution without a bias is quantized before its groups are joined. */
        set->is_fixed |= can_be_scaled(set) && v->shape.dim[set->axis] != set->channels;
        LIST_PUSH(sites, (QuantizedChannels){set, .steps = ldexp(1, bits) - 1});
        LIST_PUSH(values, (ChannelsOf){.value = v});
    }
    for (int i = 0; i < sites.count; i++)
        values.at[i] = channels_in_set(values.at[i].value, sites.at[i].set);

    Dataset extremes = probe_extremes(graph, values.at, values.count, inputs, executor);
    Dataset sensitivities = channel_sensitivities(graph, values.at, values.count, inputs, executor);

    for (int i = 0; i < sites.count; i++) {
        QuantizedChannels *site = &sites.at[i];

        site->channels = shape_count(values.at[i].shape);
        site->ranges = ranges_over_runs(extremes.at[2 * i], extremes.at[2 * i + 1], site->channels);
        site->sensitivities = sensitivities.at[i]->data;
    }
    FOR_EACH_VALUE (v, graph)
        if (scaled_set_of(&rescaling, v) == &rescaling.sets[v->id])
            result.noise += choose_factors(&sites, &rescaling.sets[v->id]);
    result.graph = rescaled_graph(&rescaling);
    for (int i = 0; i < sites.count; i++)
        deallocate(sites.at[i].ranges);
    dataset_free(&extremes);
    dataset_free(&sensitivities);
    deallocate(sites.at);
    deallocate(values.at);
    rescaling_free(&rescaling);
    return result;
}
