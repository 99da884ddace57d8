#include "passes/train/regression.h"

#include "ir/tensor_train.h"
#include "passes/train/slopes.h"
#include "support/integer.h"
#include "support/random.h"

#include <math.h>
#include <string.h>

/* A row is what the layer reads for one position of its output. The covariance is taken from so
 * many, which are gathered a chunk at a time. */
enum { LEAST_ROWS = 1 << 15, ROWS_PER_INPUT = 12, CHUNK_BYTES = 16 << 20, MOST_CHUNK_ROWS = 2048 };
/* A covariance matrix and its factor then take 512 MB. Wider layers get only the variances. */
enum { MOST_RELATED_INPUTS = 8192 };
/* The ridge, as a share of the mean variance, keeps the fit from trusting what few rows show. */
#define LEAST_DAMPING 0.01
#define DAMPING_PER_INPUT_AND_ROW 0.5
/* What an output counts where its activation function is flat. An error can carry it out of there.
 */
#define FLAT_WEIGHT 0.02F
/* Tokens that the samples lack still matter. */
#define EMBEDDING_DAMPING 1.0

Regression regression_of_weights(Tensor *weights)
{
    int64_t outputs = weights->shape.dim[0], inputs = tensor_count(weights) / outputs;
    Regression r = {weights, 1, outputs, inputs, .covariances = NEW(Covariance)};

    r.covariances[0] = unit_covariance(inputs);
    return r;
}

LayerInput layer_input(const Layer *layer, const Tensor *elements)
{
    return (LayerInput){elements,
                        layer->fill ? (float)tensor_get_double(layer->fill->tensor, 0) : 0};
}

/* Copies the window at one position of one image, for each channel. */
static void gather_window(const Layer *layer, LayerInput input, int64_t row, float *to)
{
    const Window *window = &layer->window;
    int64_t taps = modes_product(window->size, window->rank);
    int64_t area = modes_product(layer->input_size, window->rank);
    int64_t positions = modes_product(layer->output_size, window->rank);
    const float *image =
        (const float *)input.elements->data + row / positions * layer->inputs * area;

    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t offset = 0, stride = 1, position = row % positions, rest = tap;
        bool is_inside = true;

        for (int i = window->rank - 1; i >= 0; i--) {
            int64_t at = position % layer->output_size[i] * window->stride[i] +
                         rest % window->size[i] * window->dilation[i] - window->before[i];

            is_inside &= at >= 0 && at < layer->input_size[i];
            offset += at * stride;
            stride *= layer->input_size[i];
            position /= layer->output_size[i];
            rest /= window->size[i];
        }
        for (int64_t channel = 0; channel < layer->inputs; channel++)
            to[channel * taps + tap] = is_inside ? image[channel * area + offset] : input.fill;
    }
}

/* How much each output counts in a row. */
static void gather_weights(const Layer *layer, const Tensor *slopes, int64_t row, float *to)
{
    int64_t positions = modes_product(layer->output_size, layer->window.rank);
    const uint8_t *first = (const uint8_t *)slopes->data +
                           row / positions * layer->outputs * positions + row % positions;

    for (int64_t o = 0; o < layer->outputs; o++)
        to[o] = FLAT_WEIGHT + (1 - FLAT_WEIGHT) / FULL_SLOPE * (float)first[o * positions];
}

/* Sums over the rows so far. X is the changed input less `origin`, which keeps the floats' digits.
 * E is what the layer's outputs lose by the change of its input, and M how much each counts. */
typedef struct {
    const Layer *layer;
    Regression *r;
    const Tensor *slopes; /* without them, M is 1 */
    float share;          /* of the loss, that E stands for */
    int64_t width;        /* of a row: the inputs of all groups */
    bool is_related, has_loss;
    int64_t rows;
    float *origin;
    double *sums, *squares;
    float **grams; /* X' X, for each group */
    /* For each output: */
    double *counts, *losses; /* the sums of M, and of M E */
    float *counted;          /* M' X, in the shape of the weights; only with slopes */
    float *correlated;       /* (M E)' X, the same */
} Sums;

/* `lost` is the original input less the changed one. */
static void add_losses(Sums *s, int64_t g, Submatrix x, Submatrix lost, const float *counts)
{
    const Regression *r = s->r;
    int64_t n = r->inputs, outputs = r->outputs / r->groups, first = g * outputs;
    const float *weights = (const float *)r->weights->data + first * n;
    float *errors = NEW_ARRAY(float, x.rows *outputs), *transposed = NEW_ARRAY(float, n *outputs);
    Submatrix e = {errors, x.rows, outputs, outputs};

    for (int64_t o = 0; o < outputs; o++)
        for (int64_t i = 0; i < n; i++)
            transposed[i * outputs + o] = weights[o * n + i];
    add_product(e, lost, false, (Submatrix){transposed, n, outputs, outputs});
    for (int64_t row = 0; row < x.rows; row++)
        for (int64_t o = 0; o < outputs; o++)
            s->losses[first + o] += errors[row * outputs + o] *=
                s->share * counts[row * r->outputs + first + o];
    if (s->is_related)
        add_product((Submatrix){s->correlated + first * n, outputs, n, n}, e, true, x);
    deallocate(errors);
    deallocate(transposed);
}

/* Overwrites both inputs. */
static void add_chunk(Sums *s, float *original, float *changed, float *counts, int64_t rows)
{
    const Regression *r = s->r;
    int64_t n = r->inputs, outputs = r->outputs / r->groups;

    for (int64_t row = 0; !s->rows && row < rows; row++)
        for (int64_t i = 0; i < s->width; i++)
            s->origin[i] += changed[row * s->width + i] / (float)rows;
    for (int64_t at = 0; at < rows * s->width; at += s->width) {
        for (int64_t i = 0; i < s->width; i++) {
            float x = changed[at + i] - s->origin[i];

            s->sums[i] += x;
            s->squares[i] += (double)x * x;
            original[at + i] -= changed[at + i];
            changed[at + i] = x;
        }
    }
    for (int64_t row = 0; row < rows; row++)
        for (int64_t o = 0; o < r->outputs; o++)
            s->counts[o] += counts[row * r->outputs + o];
    s->rows += rows;
    for (int64_t g = 0; g < r->groups; g++) {
        Submatrix x = {changed + g * n, rows, n, s->width};

        if (s->is_related)
            add_gram((Submatrix){s->grams[g], n, n, n}, x);
        if (s->slopes)
            add_product((Submatrix){s->counted + g * outputs * n, outputs, n, n},
                        (Submatrix){counts + g * outputs, rows, outputs, r->outputs}, true, x);
        if (s->has_loss)
            add_losses(s, g, x, (Submatrix){original + g * n, rows, n, s->width}, counts);
    }
}

/* Of more rows than are needed, one is drawn from each of equal stretches. */
static void add_rows(Sums *s, LayerInput original, LayerInput changed)
{
    const Layer *layer = s->layer;
    int64_t total = original.elements->shape.dim[0] * layer->rows *
                    modes_product(layer->output_size, layer->window.rank);
    int64_t count = min_i64(total, max_i64(LEAST_ROWS, ROWS_PER_INPUT * s->r->inputs));
    int64_t chunk = min_i64(
        ceil_div(CHUNK_BYTES / sizeof(float), max_i64(s->width, layer->outputs)), MOST_CHUNK_ROWS);
    float *rows[] = {NEW_ARRAY(float, chunk * s->width), NEW_ARRAY(float, chunk * s->width)};
    float *counts = NEW_ARRAY(float, chunk * layer->outputs);
    Random random = {0};

    for (int64_t i = 0; i < chunk * layer->outputs; i++)
        counts[i] = 1;
    for (int64_t first = 0; first < count; first += chunk) {
        int64_t size = min_i64(chunk, count - first);

        for (int64_t i = 0; i < size; i++) {
            int64_t from = (first + i) * total / count, to = (first + i + 1) * total / count;
            int64_t row = from + random_below(&random, to - from);

            gather_window(layer, original, row, rows[0] + i * s->width);
            gather_window(layer, changed, row, rows[1] + i * s->width);
            if (s->slopes)
                gather_weights(layer, s->slopes, row, counts + i * layer->outputs);
        }
        add_chunk(s, rows[0], rows[1], counts, size);
    }
    deallocate(rows[0]);
    deallocate(rows[1]);
    deallocate(counts);
}

/* The mean of an output, with these weights on the changed input. */
static double mean_output(const Regression *r, const Tensor *weights, int64_t output)
{
    double sum = 0;

    for (int64_t i = output * r->inputs; i < (output + 1) * r->inputs; i++)
        sum += (double)((const float *)weights->data)[i] * r->input_means[i];
    return sum;
}

static Covariance group_covariance(const Sums *s, int64_t g)
{
    int64_t n = s->r->inputs;
    const double *means = s->sums + g * n;
    double rows = (double)s->rows, total = 0;
    float *variances = NEW_ARRAY(float, n), *gram = s->grams[g];

    for (int64_t i = 0; i < n; i++)
        total += variances[i] = (float)(s->squares[g * n + i] / rows - means[i] * means[i]);

    double damping = LEAST_DAMPING + DAMPING_PER_INPUT_AND_ROW * (double)(gram ? n : 1) / rows;
    double ridge = total > 1e-30 ? damping * total / (double)n : 1;

    if (!gram)
        return covariance_of_variances(n, variances, ridge);
    deallocate(variances);
    for (int64_t i = 0; i < n; i++)
        for (int64_t j = 0; j <= i; j++)
            gram[i * n + j] = (float)(gram[i * n + j] / rows - means[i] * means[j]);
    return covariance_of_matrix(n, gram, ridge);
}

/* Adds to the weights those that best give M E. Each output would need a covariance of its own,
 * over the rows in which it counts. That of all rows is larger, so this step never overshoots. */
static void make_up_for_loss(const Sums *s)
{
    Regression *r = s->r;
    int64_t n = r->inputs, outputs = r->outputs / r->groups;
    Tensor *fitted = tensor_adopt(F32, r->weights->shape, s->correlated);

    for (int64_t o = 0; o < r->outputs; o++) {
        const float *means = r->input_means + o * n, *origin = s->origin + o / outputs * n;
        float *row = s->correlated + o * n;

        for (int64_t i = 0; i < n; i++)
            row[i] = (float)((row[i] - s->losses[o] * (means[i] - origin[i])) / (double)s->rows);
    }
    for (int64_t g = 0; g < r->groups; g++)
        divide_by_covariance(&r->covariances[g], s->correlated + g * outputs * n, outputs);
    for (int64_t i = 0; i < r->outputs * n; i++)
        s->correlated[i] += ((const float *)r->weights->data)[i];
    tensor_release(r->weights);
    r->weights = fitted;
}

static void require_finite(const Sums *s, double sum)
{
    if (!isfinite((float)sum))
        reject(s->layer->contract->origin,
               "the samples make this layer compute a NaN or an infinity; check --data and "
               "--data-scale");
}

static void find_means(Sums *s)
{
    Regression *r = s->r;
    int64_t n = r->inputs, outputs = r->outputs / r->groups;

    for (int64_t i = 0; i < s->width; i++) {
        require_finite(s, s->squares[i]);
        s->sums[i] /= (double)s->rows;
    }
    for (int64_t o = 0; o < r->outputs; o++) {
        int64_t first = o / outputs * n;

        for (int64_t i = 0; i < n; i++)
            r->input_means[o * n + i] =
                s->origin[first + i] +
                (float)(s->slopes ? s->counted[o * n + i] / s->counts[o] : s->sums[first + i]);
        require_finite(s, s->losses[o]);
        r->output_means[o] = mean_output(r, r->weights, o) + s->losses[o] / s->counts[o];
    }
}

/* An input's variance is about how often its token occurs. */
static Regression regress_embedding(const Layer *layer, const Tensor *indices)
{
    Regression r = regression_of_weights(layer_weights(layer));
    float *shares = NEW_ARRAY(float, r.inputs);
    int64_t count = tensor_count(indices);

    for (int64_t i = 0; i < count; i++)
        if ((uint64_t)tensor_get_int(indices, i) < (uint64_t)r.inputs)
            shares[tensor_get_int(indices, i)] += 1 / (float)count;
    covariance_free(r.covariances);
    r.covariances[0] =
        covariance_of_variances(r.inputs, shares, EMBEDDING_DAMPING / (double)r.inputs);
    return r;
}

Regression regress_layer(const Layer *layer, LayerInput original, LayerInput changed,
                         const Tensor *slopes, FitDepth depth)
{
    if (is_embedding(layer))
        return regress_embedding(layer, changed.elements);

    int64_t n = layer_weight_count(layer) / layer->outputs, width = layer->groups * n;
    Regression r = {layer_weights(layer),
                    layer->groups,
                    layer->outputs,
                    n,
                    NEW_ARRAY(Covariance, layer->groups),
                    NEW_ARRAY(float, layer->outputs *n),
                    NEW_ARRAY(double, layer->outputs)};
    Arena arena = {0};
    Sums s = {layer,
              &r,
              slopes,
              depth == FIT_WEIGHTS_HALFWAY ? 0.5F : 1,
              width,
              depth != FIT_MEANS && n <= MOST_RELATED_INPUTS,
              .origin = ARENA_ARRAY(&arena, float, width),
              .sums = ARENA_ARRAY(&arena, double, width),
              .squares = ARENA_ARRAY(&arena, double, width),
              .counts = ARENA_ARRAY(&arena, double, r.outputs),
              .losses = ARENA_ARRAY(&arena, double, r.outputs),
              .counted = slopes ? ARENA_ARRAY(&arena, float, r.outputs *n) : NULL,
              .grams = ARENA_ARRAY(&arena, float *, layer->groups)};

    s.has_loss = !tensor_identical(original.elements, changed.elements);
    s.correlated = s.has_loss && s.is_related ? NEW_ARRAY(float, r.outputs *n) : NULL;
    for (int64_t g = 0; s.is_related && g < r.groups; g++)
        s.grams[g] = NEW_ARRAY(float, n *n);
    add_rows(&s, original, changed);
    find_means(&s);
    for (int64_t g = 0; g < r.groups; g++)
        r.covariances[g] = depth != FIT_MEANS ? group_covariance(&s, g) : unit_covariance(n);
    if (s.correlated)
        make_up_for_loss(&s);
    arena_free(&arena);
    return r;
}

void regression_free(Regression *r)
{
    for (int64_t g = 0; g < r->groups; g++)
        covariance_free(&r->covariances[g]);
    tensor_release(r->weights);
    deallocate(r->covariances);
    deallocate(r->input_means);
    deallocate(r->output_means);
}

void correct_bias(const Regression *r, const Tensor *weights, float *bias)
{
    for (int64_t o = 0; o < r->outputs; o++)
        bias[o] += (float)(r->output_means[o] - mean_output(r, weights, o));
}

void weight_errors(const Regression *r, const Tensor *weights, double *variances)
{
    int64_t n = r->inputs, outputs = r->outputs / r->groups;
    float *change = NEW_ARRAY(float, r->outputs *n);

    for (int64_t i = 0; i < r->outputs * n; i++)
        change[i] = ((const float *)weights->data)[i] - ((const float *)r->weights->data)[i];
    for (int64_t g = 0; g < r->groups; g++)
        whiten(&r->covariances[g], change + g * outputs * n, outputs);
    for (int64_t o = 0; o < r->outputs; o++) {
        variances[o] = 0;
        for (int64_t i = o * n; i < (o + 1) * n; i++)
            variances[o] += (double)change[i] * change[i];
    }
    deallocate(change);
}
