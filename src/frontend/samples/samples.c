#include "frontend/samples/samples.h"

#include "frontend/read.h"
#include "frontend/samples/sample_file.h"
#include "support/integer.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum { LEAST_KEPT_RUNS = 16 };

static Shape without_first(Shape shape)
{
    return shape_slice(shape, 1, shape.rank);
}

/* Equal counts are not enough: 32x32x3 read as 3x32x32 would run, and give nonsense. */
static bool same_layout(Shape a, Shape b)
{
    a = shape_without_ones(a);
    b = shape_without_ones(b);
    return shape_equal(a, b) || ((a.rank == 1 || b.rank == 1) && shape_count(a) == shape_count(b));
}

static const char *layout_advice(Shape have, Shape want)
{
    return shape_count(have) == shape_count(want) ? "put the axes in the model's order"
                                                  : "resize the data, or set --shape if it is open";
}

/* `count` rows, each like `whole` without its batch axis. */
static Shape stacked_shape(Shape whole, int64_t batch, int64_t count)
{
    Shape row = whole.rank && whole.dim[0] == batch ? without_first(whole) : whole;
    Shape stacked = SHAPE(count);

    if (row.rank == MAX_RANK)
        row = SHAPE(shape_count(row));
    for (int axis = 0; axis < row.rank; axis++)
        stacked.dim[stacked.rank++] = row.dim[axis];
    return stacked;
}

static bool are_all(ChannelNumbers numbers, double number)
{
    return numbers.count == 1 && numbers.at[0] == number;
}

/* The elements from one channel to the next. Channels come before a picture's rows, or last. */
static int64_t channel_stride(Scaling scaling, Port input, const char *path)
{
    Shape shape = input.value->shape;
    int channels = (int)max_i64(scaling.scale.count, scaling.offset.count);

    if (min_i64(scaling.scale.count, scaling.offset.count) > 1 &&
        scaling.scale.count != scaling.offset.count)
        reject(IN_FILE(path), "--data-scale has %d numbers, but --data-offset has %d",
               scaling.scale.count, scaling.offset.count);
    if (shape.rank >= 3 && shape.dim[shape.rank - 3] == channels)
        return shape_span(shape, shape.rank - 2, shape.rank);
    if (channels > 1 && (!shape.rank || shape.dim[shape.rank - 1] != channels))
        reject(
            IN_FILE(path),
            "the data is scaled for %d channels, but input '%s' has the shape %s; give one number",
            channels, input.name, shape_text(shape).chars);
    return 1;
}

static double scaled_element(const Tensor *tensor, int64_t at, const Scaling *scaling,
                             int64_t stride)
{
    const ChannelNumbers *scale = &scaling->scale, *offset = &scaling->offset;

    return tensor_get_double(tensor, at) *
               scale->at[scale->count > 1 ? at / stride % scale->count : 0] +
           offset->at[offset->count > 1 ? at / stride % offset->count : 0];
}

static bool has_fractions(const Tensor *tensor, Scaling scaling, int64_t stride)
{
    for (int64_t at = 0, count = tensor_count(tensor); at < count; at++)
        if (fabs(fmod(scaled_element(tensor, at, &scaling, stride), 1)) > 0)
            return true;
    return false;
}

/* For a quantized input, whole numbers are its integers, and others are what those stand for. */
static bool needs_quantizing(const Tensor *tensor, const char *path, Port input, Scaling scaling)
{
    bool is_real =
        input.quant.scale && has_fractions(tensor, scaling, channel_stride(scaling, input, path));

    if (is_real)
        note(IN_FILE(path), "quantizing the data for input '%s', with scale %g and zero point %d",
             input.name, input.quant.scale, input.quant.zero_point);
    else if (input.quant.scale && tensor->dtype != input.value->dtype)
        note(IN_FILE(path),
             "the data has only whole numbers, so input '%s' takes them as quantized already; "
             "its zero point is %d, which --data-offset can add",
             input.name, input.quant.zero_point);
    return is_real;
}

/* The first elements of `tensor`, as many as `shape` has. */
static Tensor *convert(Tensor *tensor, const char *path, Port input, Shape shape, Scaling scaling)
{
    bool is_scaled = !are_all(scaling.scale, 1) || !are_all(scaling.offset, 0);
    int64_t stride = channel_stride(scaling, input, path);
    DType dtype = input.value->dtype;

    if (tensor->dtype == dtype && !is_scaled)
        return tensor_alias(tensor, 0, shape);

    bool is_real = needs_quantizing(tensor, path, input, scaling);
    Tensor *result = tensor_new(dtype, shape);
    for (int64_t at = 0, count = shape_count(shape); at < count; at++) {
        double x = is_scaled ? scaled_element(tensor, at, &scaling, stride)
                             : tensor_get_double(tensor, at);

        if (is_real && !isnan(x)) {
            x = (double)roundf((float)x / input.quant.scale) + input.quant.zero_point;
            x = scalar_to_double(dtype, scalar_from_double(dtype, x));
        }
        tensor_set_double(result, at, x);
        if (!dtype_is_float(dtype) && tensor_get_double(result, at) != x)
            reject(IN_FILE(path),
                   "element %" PRId64 " %s %.9g, which %s cannot hold; save the data as %s", at,
                   is_scaled ? "scales to" : "is", x, dtype_name(dtype), dtype_name(dtype));
    }
    return result;
}

Tensor *fit_to_input(Tensor *tensor, const char *path, Port input, Scaling scaling)
{
    Shape have = tensor->shape, want = input.value->shape;

    if (!same_layout(have, want))
        reject(IN_FILE(path), "the data has shape %s, but input '%s' has %s; %s",
               shape_text(have).chars, input.name, shape_text(want).chars,
               same_layout(without_first(have), want) ? "'nnc eval' runs many samples"
                                                      : layout_advice(have, want));
    return convert(tensor, path, input, want, scaling);
}

/* Which of the files' samples are read: `count`, evenly spaced among the first `span`. */
typedef struct {
    int64_t count, span, total;
} SampleSelection;

static int64_t selected(SampleSelection selection, int64_t i)
{
    return (int64_t)((double)i * ((double)selection.span / (double)selection.count));
}

static void require_finite(const Tensor *all, SampleSelection selection, const char *path,
                           bool allows_nan)
{
    int64_t count = tensor_count(all), each = count / selection.count;

    for (int64_t at = 0; at < count; at++) {
        double x = tensor_get_double(all, at);

        if (isinf(x) || (isnan(x) && !allows_nan))
            reject(IN_FILE(path),
                   "element %" PRId64 " of sample %" PRId64 " is %s; mend or remove it", at % each,
                   selected(selection, at / each), isnan(x) ? "NaN" : "infinite");
    }
}

/* The position of the 1 in a row of 0s, or -1. */
static double one_hot_class(const Tensor *table, int64_t row, int64_t width)
{
    double found = -1;

    for (int64_t k = 0; k < width; k++) {
        double x = tensor_get_double(table, row * width + k);

        if (x != 0 && (x != 1 || found >= 0))
            return -1;
        if (x == 1)
            found = (double)k;
    }
    return found;
}

/* The output that holds each sample's class itself, or NULL. */
static const Port *class_output(const Graph *graph)
{
    for (int k = 0; k < graph->outputs.count; k++)
        if (graph->outputs.at[k].value->dtype == I64)
            return &graph->outputs.at[k];
    return NULL;
}

static Tensor *load_labels(const SampleSource *source, const Graph *graph,
                           SampleSelection selection)
{
    int64_t total = selection.total;
    const Port *chosen = class_output(graph);
    Tensor *table = read_classes(source->labels, (chosen ? chosen : graph->outputs.at)->classes);
    Tensor *labels = tensor_new(I64, SHAPE(selection.count));
    int64_t width = tensor_count(table) / total;

    if (tensor_count(table) != total && (!table->shape.rank || table->shape.dim[0] != total))
        reject(IN_FILE(source->labels),
               "the labels have shape %s, but %s has %" PRId64 " samples; "
               "give one label a sample",
               shape_text(table->shape).chars, source->data, total);
    for (int64_t k = 0; k < selection.count; k++) {
        int64_t i = selected(selection, k);
        double label = width == 1 ? tensor_get_double(table, i) : one_hot_class(table, i, width);

        if (!(label >= (chosen ? INT32_MIN : 0) && label <= INT32_MAX) || label != floor(label))
            reject(IN_FILE(source->labels),
                   "label %" PRId64 " is no class; give whole numbers from 0, or one-hot rows", i);
        tensor_set_double(labels, k, label);
    }
    tensor_release(table);
    return labels;
}

/* Sets how many samples the file holds, and how many the input takes. */
static Samples count_samples(Shape have, Port input, const char *path, bool has_state)
{
    Shape want = input.value->shape, sample = without_first(have);

    if (shape_count(have) == 0)
        reject(IN_FILE(path), "the file holds no samples");
    if (has_state && have.rank == want.rank + 2 && same_layout(without_first(sample), want))
        return (Samples){.count = have.dim[0], .batch = 1, .calls = have.dim[1]};
    if (have.rank && want.rank && want.dim[0] && same_layout(sample, without_first(want)))
        return (Samples){.count = have.dim[0], .batch = want.dim[0]};
    if (have.rank && same_layout(sample, want))
        return (Samples){.count = have.dim[0], .batch = 1};
    if (same_layout(have, want))
        return (Samples){.count = 1, .batch = 1};
    reject(IN_FILE(path), "each sample has shape %s, but input '%s' has %s; %s",
           shape_text(sample).chars, input.name, shape_text(want).chars,
           layout_advice(sample, want));
}

static size_t row_bytes(const Tensor *stacked)
{
    return tensor_bytes(stacked) / (size_t)stacked->shape.dim[0];
}

static char *row_of(const Tensor *stacked, int64_t row)
{
    return (char *)stacked->data + (size_t)row * row_bytes(stacked);
}

/* The file of INPUT=FILE if it is for this input, or NULL. */
static const char *file_named_for(const char *text, const char *input)
{
    size_t length = strlen(input);

    return strncmp(text, input, length) == 0 && text[length] == '=' ? text + length + 1 : NULL;
}

static Text input_names(const Graph *graph)
{
    Text names = {0};

    text_print(&names, "%s", public_input_count(graph) ? "" : "none");
    for (int i = 0; i < public_input_count(graph); i++)
        text_print(&names, "%s'%s'", i ? ", " : "", graph->inputs.at[i].name);
    return names;
}

/* Sets the file of each input that has one of its own, and returns the one for the others. */
static const char *assign_files(const SampleSource *source, const Graph *graph, const char **paths)
{
    const char *common = NULL;

    for (int f = 0; f < source->files.count; f++) {
        const char *text = source->files.at[f];
        int input = 0;

        while (input < public_input_count(graph) &&
               !file_named_for(text, graph->inputs.at[input].name))
            input++;
        if (input < public_input_count(graph))
            paths[input] = file_named_for(text, graph->inputs.at[input].name);
        else if (text[strcspn(text, "=/")] == '=' && access(text, F_OK) != 0)
            reject(IN_FILE(text), "there is no such file, and no input '%.*s'; the inputs are %s",
                   (int)strcspn(text, "="), text, input_names(graph).bytes);
        else
            common = text;
    }
    return common;
}

static SampleFile *open_files(const SampleSource *source, const Graph *graph)
{
    int count = public_input_count(graph), unnamed = 0;
    const char **paths = NEW_ARRAY(const char *, count),
               *common = assign_files(source, graph, paths);
    SampleFile *files = NEW_ARRAY(SampleFile, count);

    for (int i = 0; i < count; i++)
        unnamed += !paths[i];
    if (!count || (unnamed && !common) || (unnamed > 1 && !is_archive(common)))
        reject(IN_FILE(source->data),
               "each input needs samples, and the model has %s; give an .npz with an array for "
               "each, or repeat the option as INPUT=FILE, or bind inputs with --const=INPUT=FILE",
               input_names(graph).bytes);
    for (int i = 0, position = 0; i < count; i++) {
        Port input = graph->inputs.at[i];

        files[i] = open_samples(paths[i] ? paths[i] : common,
                                (SampleTarget){input.name, paths[i] ? 0 : position++,
                                               paths[i] ? 1 : unnamed, input.value->shape});
    }
    deallocate(paths);
    return files;
}

static Samples count_all_samples(const SampleFile *files, const Graph *graph)
{
    Samples first =
        count_samples(files->shape, graph->inputs.at[0], files->path, graph->states.count);

    for (int i = 1; i < public_input_count(graph); i++) {
        Samples own =
            count_samples(files[i].shape, graph->inputs.at[i], files[i].path, graph->states.count);

        if (own.count != first.count || own.batch != first.batch || own.calls != first.calls)
            reject(IN_FILE(files[i].path),
                   "input '%s' has %" PRId64 " samples and takes %" PRId64
                   " at once, but '%s' has %" PRId64 " and takes %" PRId64
                   "; give each input the same number",
                   graph->inputs.at[i].name, own.count, own.batch, graph->inputs.at[0].name,
                   first.count, first.batch);
    }
    return first;
}

static SampleSelection select_samples(const SampleSource *source, const SampleFile *files,
                                      const Graph *graph, const Samples *samples)
{
    int64_t total = samples->count, span = source->limit ? min_i64(total, source->limit) : total,
            bytes = 0;

    if (source->limit > total)
        warn(IN_FILE(files->path), "the file has only %" PRId64 " samples", total);
    for (int i = 0; i < public_input_count(graph); i++)
        bytes += shape_count(files[i].shape) / total * dtype_size(graph->inputs.at[i].value->dtype);

    int64_t affordable =
        max_i64(source->most_bytes / max_i64(bytes, 1), LEAST_KEPT_RUNS * samples->batch);

    return (SampleSelection){source->most_bytes ? min_i64(span, affordable) : span, span, total};
}

static Tensor *read_selected(const SampleFile *file, SampleSelection selection)
{
    int64_t each = shape_count(file->shape) / selection.total;

    if (selection.count == selection.span)
        return read_elements(file, 0, selection.count * each);

    Tensor *all = tensor_new(file->dtype, SHAPE(selection.count, each));

    for (int64_t i = 0; i < selection.count; i++) {
        Tensor *sample = read_elements(file, selected(selection, i) * each, each);

        memcpy(row_of(all, i), sample->data, row_bytes(all));
        tensor_release(sample);
    }
    return all;
}

/* Among several inputs, token numbers and masks are not to be scaled with the pixels. */
static Tensor *load_input(const SampleSource *source, const SampleFile *file, const Graph *graph,
                          int position, const Samples *samples, SampleSelection selection)
{
    Port input = graph->inputs.at[position];
    bool is_real = dtype_is_float(input.value->dtype);
    bool is_scaled = public_input_count(graph) == 1 || is_real || input.quant.scale;
    Shape shape = samples->calls
                      ? SHAPE(selection.count, samples->calls, shape_count(input.value->shape))
                      : stacked_shape(input.value->shape, samples->batch, selection.count);
    Tensor *given = read_selected(file, selection);
    Tensor *all = convert(given, file->path, input, shape, is_scaled ? source->scaling : UNSCALED);

    tensor_release(given);
    require_finite(all, selection, file->path, source->allows_nan);
    if (file->pictures.count && is_real && are_all(source->scaling.scale, 1))
        note(IN_FILE(file->path),
             "the pixels go from 0 to 255; if the model expects another range, "
             "add --data-scale and --data-offset");
    return all;
}

Samples load_samples(const SampleSource *source, const Graph *graph)
{
    SampleFile *files = open_files(source, graph);
    Samples samples = count_all_samples(files, graph);
    SampleSelection selection = select_samples(source, files, graph, &samples);

    samples.count = selection.count;
    samples.is_thinned = selection.count < selection.span;
    if (samples.is_thinned)
        note(IN_FILE(files->path),
             "using %" PRId64 " of %" PRId64 " samples, to keep within memory", selection.count,
             selection.span);
    for (int i = 0; i < public_input_count(graph); i++) {
        LIST_PUSH(samples.inputs, load_input(source, &files[i], graph, i, &samples, selection));
        close_samples(&files[i]);
    }
    deallocate(files);
    if (source->labels)
        samples.labels = load_labels(source, graph, selection);
    return samples;
}

void samples_free(Samples *samples)
{
    for (int i = 0; i < samples->inputs.count; i++)
        tensor_release(samples->inputs.at[i]);
    deallocate(samples->inputs.at);
    tensor_release(samples->labels);
    *samples = (Samples){0};
}

static Tensor *new_stacked_output(Port output, const Samples *samples)
{
    const Value *v = output.value;

    if (samples->batch > 1 && (!v->shape.rank || v->shape.dim[0] != samples->batch))
        reject(v->origin,
               "output '%s' has shape %s, with no row for each of %" PRId64 " samples; "
               "set a batch of 1 with --shape",
               output.name, shape_text(v->shape).chars, samples->batch);
    return tensor_new(v->dtype, stacked_shape(v->shape, samples->batch, samples->count));
}

/* `next` has room for a pointer to each input. */
static bool run_batch(Executable *code, const Samples *samples, char *const *inputs,
                      const void **next, void *const *results)
{
    size_t calls = (size_t)max_i64(samples->calls, 1);

    if (samples->calls)
        reset_state(code);
    for (size_t call = 0; call < calls; call++) {
        for (int i = 0; i < samples->inputs.count; i++)
            next[i] = inputs[i] + call * (row_bytes(samples->inputs.at[i]) / calls);
        if (code->run(code, next, results) != 0)
            return false;
    }
    return true;
}

void run_samples(Executable *code, const Graph *graph, const Samples *samples, Tensor **outputs)
{
    int count = public_output_count(graph);
    size_t batch = (size_t)samples->batch;
    Arena arena = {0};
    Tensor *const *all = samples->inputs.at;
    char **inputs = ARENA_ARRAY(&arena, char *, samples->inputs.count);
    const void **next = ARENA_ARRAY(&arena, const void *, samples->inputs.count);
    void **results = ARENA_ARRAY(&arena, void *, count);

    for (int i = 0; i < samples->inputs.count; i++)
        inputs[i] = arena_allocate(&arena, batch, row_bytes(all[i]));
    for (int k = 0; k < count; k++) {
        outputs[k] = new_stacked_output(graph->outputs.at[k], samples);
        results[k] = arena_allocate(&arena, batch, row_bytes(outputs[k]));
    }
    for (int64_t first = 0; first < samples->count; first += samples->batch) {
        /* A short last batch is filled up with what the one before it left. */
        size_t rows = (size_t)min_i64(samples->batch, samples->count - first);

        for (int i = 0; i < samples->inputs.count; i++)
            memcpy(inputs[i], row_of(all[i], first), rows * row_bytes(all[i]));
        if (!run_batch(code, samples, inputs, next, results))
            reject(NULL, "the batch at sample %" PRId64 " puts an index out of range", first);
        for (int k = 0; k < count; k++)
            memcpy(row_of(outputs[k], first), results[k], rows * row_bytes(outputs[k]));
    }
    arena_free(&arena);
}
