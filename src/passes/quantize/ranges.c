#include "passes/quantize/ranges.h"

#include "passes/quantize/format.h"

#include <math.h>

/* Samples leave this much uncertainty, over the root of their draws; and never more than 1. */
#define UNCERTAINTY 10.0
/* Full uncertainty adds this share to a range. With more, coarser levels cost more than clipping
 * saves.
 */
#define HEADROOM_PER_LEVEL 0.002
#define LEAST_HEADROOM 0.7
#define MOST_HEADROOM 1.5

/* Each end of a range is tried at so many places, each this much nearer to 0 than the last. */
enum { END_CANDIDATES = 96, END_ROUNDS = 2, MOST_CLIPPED_BITS = 4 };
#define END_SHRINKAGE 0.96
/* A range grows by this share, over the root of the runs that showed it. */
#define UNSEEN_ROOM 3.0
/* Codes of 16 bits can spare two, which is a factor of this. */
#define WIDE_CODES_ROOM 4

typedef struct {
    double middle, width, share;
} Bin;
typedef LIST(Bin) Bins;

static Bins occupied_bins(const Histogram *histogram)
{
    Bins bins = {0};
    double total = 0;

    for (int bin = 0; bin < HISTOGRAM_BINS; bin++)
        total += histogram->counts[bin];
    for (int bin = 0; bin < HISTOGRAM_BINS; bin++) {
        if (!histogram->counts[bin])
            continue;

        Range range = histogram_bin(bin);
        double low = fmax(range.low, histogram->extremes.low);
        double high = fmin(range.high, histogram->extremes.high);

        LIST_PUSH(bins, (Bin){(low + high) / 2, high - low, histogram->counts[bin] / total});
    }
    return bins;
}

static double error_of_bins(const Bins *bins, Range range, int64_t levels)
{
    double step = (range.high - range.low) / (double)(levels - 1), sum = 0;

    if (!(step > 0))
        return INFINITY;

    double lowest = rint(range.low / step), highest = lowest + (double)(levels - 1);

    for (const Bin *bin = bins->at; bin < bins->at + bins->count; bin++) {
        double code = rint(bin->middle / step), clipped = fmin(fmax(code, lowest), highest);
        double off = bin->middle - step * clipped;
        bool is_spread = code == clipped && 4 * bin->width > step;

        sum += bin->share * (is_spread ? step * step / 12 : off * off);
    }
    return sum;
}

Range least_error_range(const Histogram *histogram, int64_t levels)
{
    Bins bins = occupied_bins(histogram);
    Range best = histogram->extremes;
    double least = error_of_bins(&bins, best, levels);

    for (int turn = 0; turn < 2 * END_ROUNDS; turn++) {
        Range range = best;
        double *end = turn % 2 ? &range.low : &range.high;

        *end = turn % 2 ? histogram->extremes.low : histogram->extremes.high;
        for (int i = 0; i < END_CANDIDATES && *end != 0; i++, *end *= END_SHRINKAGE) {
            double error = error_of_bins(&bins, range, levels);

            if (error < least) {
                least = error;
                best = range;
            }
        }
    }
    deallocate(bins.at);
    return best;
}

/* An end that the samples reach again and again is a bound, as that of a clip or of pixels. */
static double with_headroom(const Histogram *histogram, double end, double extreme)
{
    int64_t reached = 0;

    for (int bin = 0; bin < HISTOGRAM_BINS; bin++)
        if (histogram->counts[bin] && histogram_bin(bin).low <= extreme &&
            extreme <= histogram_bin(bin).high)
            reached += histogram->counts[bin];
    return reached >= histogram->runs ? end
                                      : end * (1 + UNSEEN_ROOM / sqrt((double)histogram->runs));
}

Range range_with_headroom(const Histogram *histogram, int64_t levels)
{
    Range range = least_error_range(histogram, levels);

    if (levels <= MOST_TRAINED_LEVELS)
        return range;
    if (levels > UINT8_MAX + 1)
        return (Range){WIDE_CODES_ROOM * range.low, WIDE_CODES_ROOM * range.high};
    return (Range){with_headroom(histogram, range.low, histogram->extremes.low),
                   with_headroom(histogram, range.high, histogram->extremes.high)};
}

int least_error_fraction(const Histogram *histogram, int bits)
{
    Bins bins = occupied_bins(histogram);
    int widest = fraction_for(fmax(histogram->extremes.high, -histogram->extremes.low), bits),
        best = widest;
    double half = ldexp(1, bits - 1), least = INFINITY;

    for (int fraction = widest; fraction <= widest + MOST_CLIPPED_BITS; fraction++) {
        Range range = {ldexp(-half, -fraction), ldexp(half - 1, -fraction)};
        double error = error_of_bins(&bins, range, INT64_C(1) << bits);

        if (error < least) {
            least = error;
            best = fraction;
        }
    }
    deallocate(bins.at);
    return best;
}

Range likely_range(Moments m, Headroom headroom, int levels)
{
    /* Between the best clipping of a normal distribution and of Laplace's. */
    double reach = levels > MOST_TRAINED_LEVELS ? INFINITY : m.deviation * (1 + 0.6 * log2(levels));

    return (Range){m.mean - fmin((m.mean - m.extremes.low) * headroom.down, reach),
                   m.mean + fmin((m.extremes.high - m.mean) * headroom.up, reach)};
}

static double uncertainty_after(double draws)
{
    return fmin(UNCERTAINTY / sqrt(draws), 1);
}

Headroom plain_headroom(SampleSize sample_size)
{
    double share =
        fmin(fmax(HEADROOM_PER_LEVEL * sample_size.levels, LEAST_HEADROOM), MOST_HEADROOM);
    double factor = 1 + share * uncertainty_after(sample_size.runs);

    return (Headroom){factor, factor};
}

/* The factor that takes a distance at least as far as `least`. */
static double factor_to(double distance, double least)
{
    return distance > 0 ? fmax(least / distance, 1) : 1;
}

void share_headroom(const Moments *channels, const double *gains, int64_t count,
                    SampleSize sample_size, Headroom *headrooms)
{
    /* A map has many chances to activate a channel, but its neighbouring pixels are much alike. */
    double fall = 0, rise = 0,
           uncertainty = uncertainty_after(sample_size.runs * sqrt(sample_size.positions));

    for (int64_t c = 0; c < count; c++) {
        if (gains[c] > 0) {
            fall = fmax(fall, (channels[c].mean - channels[c].extremes.low) / gains[c]);
            rise = fmax(rise, (channels[c].extremes.high - channels[c].mean) / gains[c]);
        }
    }
    for (int64_t c = 0; c < count; c++) {
        const Moments *m = &channels[c];

        headrooms[c] = plain_headroom(sample_size);
        headrooms[c].down *= factor_to(m->mean - m->extremes.low, uncertainty * fall * gains[c]);
        headrooms[c].up *= factor_to(m->extremes.high - m->mean, uncertainty * rise * gains[c]);
    }
}
