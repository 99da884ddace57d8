#include "passes/cores/map.h"

#include "passes/cores/maxima.h"
#include "passes/cores/sums.h"
#include "support/integer.h"
#include "support/progress.h"

#include <inttypes.h>
#include <math.h>

/* By default, a signal has about this many levels, and an output enough to keep close scores apart.
 */
enum { SIGNAL_LEVELS = 24, OUTPUT_LEVELS = 1000, MOST_DEFAULT_COPIES = 16 };
/* The pieces of a curve that the chip lacks. */
enum { FEWEST_RAMPS = 4 };
enum { MOST_ROWS = 1 << 14, MOST_SAMPLED_SUMS = 1 << 25, MOST_LIVE_BYTES = 1 << 30 };

static int64_t settle_copies(int64_t given, int64_t wanted, const char *key, const Chip *chip,
                             const Origin *blame)
{
    if (given > chip->fan_out)
        reject(blame,
               "%s=%" PRId64 " neurons do not fit in a core with fan_out=%" PRId64
               "; lower the one or raise the other",
               key, given, chip->fan_out);
    return given ? given : min_i64(min_i64(wanted, MAX_COPIES), chip->fan_out);
}

Chip settle_chip(Chip chip, const Origin *blame)
{
    int top = top_code(&chip);
    int sum_bits = 2 + (int)ceil(log2((double)(chip.fan_in * top)));

    if (chip.sum_bits < sum_bits)
        reject(blame,
               "sum_bits=%" PRId64 " cannot hold fan_in=%" PRId64 " signals of io_bits=%" PRId64
               "; sum_bits=%d would, or a lower fan_in",
               chip.sum_bits, chip.fan_in, chip.io_bits, sum_bits);
    if (2 * chip.sum_copies > chip.fan_in)
        reject(blame,
               "an adder with fan_in=%" PRId64
               " cannot take two partial sums of sum_copies=%" PRId64 "; sum_copies=%" PRId64
               " would fit",
               chip.fan_in, chip.sum_copies, chip.fan_in / 2);
    chip.copies =
        settle_copies(chip.copies, min_i64(ceil_div(SIGNAL_LEVELS, top), MOST_DEFAULT_COPIES),
                      "copies", &chip, blame);
    chip.sum_copies = settle_copies(chip.sum_copies, min_i64(chip.copies, chip.fan_in / 2),
                                    "sum_copies", &chip, blame);
    chip.output_copies =
        settle_copies(chip.output_copies, max_i64(chip.copies, ceil_div(OUTPUT_LEVELS, top)),
                      "output_copies", &chip, blame);
    return chip;
}

static bool chip_has(const Chip *chip, Curve curve)
{
    return (curve == CURVE_TANH && chip->has_tanh) || (curve == CURVE_SIGMOID && chip->has_sigmoid);
}

/* Only an output that no core reads can have many copies at little cost. */
static bool is_last(const Subgraph *s)
{
    return s->is_output && !s->last_reader;
}

static int choose_copies(const Circuit *circuit, const Subgraph *s)
{
    const Chip *chip = &circuit->chip;
    int64_t copies = is_last(s) ? chip->output_copies : chip->copies;
    Curve curve = s->activation.curve;

    if (s->kind == SUBGRAPH_MAX) {
        copies = 1;
        for (const Column *c = s->columns; c < s->columns + s->groups * s->width; c++)
            if (c->source != CROSSBAR_NONE)
                copies = max_i64(copies, circuit->codings[c->source].copies);
    }
    if (curve && !chip_has(chip, curve))
        copies = max_i64(copies, min_i64(FEWEST_RAMPS, chip->fan_out));
    return (int)copies;
}

static void check_subgraph(const Subgraph *s)
{
    if (s->is_padded && (s->activation.low > 0 || s->activation.high < 0))
        reject(s->origin, "this layer's result is clipped to a range without zero, and then padded "
                          "with zeros, which its codes cannot say; widen the range to zero");
}

/* As many as the values and codes that are wanted at one time can be kept for. */
static int64_t affordable_runs(const Circuit *circuit, int64_t runs)
{
    int count = circuit->network.subgraphs.count;
    int64_t *freed = NEW_ARRAY(int64_t, count), live = 0, most = 1;

    for (int i = 0; i < count; i++) {
        const Subgraph *s = &circuit->network.subgraphs.at[i];
        int64_t bytes = element_count(s) * ((int64_t)sizeof(float) + circuit->codings[i].copies);

        live += bytes;
        most = max_i64(most, live);
        freed[max_i64(s->last_reader, i)] += s->is_output ? 0 : bytes;
        live -= freed[i];
    }
    free(freed);
    return min_i64(runs, max_i64(MOST_LIVE_BYTES / most, 2));
}

/* Spread evenly over the taught runs, at random positions. */
static Rows choose_rows(const Flow *flow, const Subgraph *s, Random *random)
{
    int64_t total = flow->taught * s->positions;
    int64_t count =
        min_i64(total, min_i64(MOST_ROWS, ceil_div(MOST_SAMPLED_SUMS, channel_count(s))));
    Row *rows = NEW_ARRAY(Row, count);

    for (int64_t i = 0; i < count; i++) {
        int64_t first = i * total / count, end = (i + 1) * total / count;
        int64_t row = first + random_below(random, end - first);

        rows[i] = (Row){(int32_t)(row / s->positions), (int32_t)(row % s->positions)};
    }
    return (Rows){rows, count};
}

/* [channels, rows] */
static float *sample_values(const Flow *flow, int subgraph, Rows rows)
{
    const Subgraph *s = &flow->circuit->network.subgraphs.at[subgraph];
    int64_t channels = channel_count(s);
    float *sample = NEW_ARRAY(float, channels *rows.count);

    for (int64_t r = 0; r < rows.count; r++) {
        const float *row = flow->values[subgraph] +
                           (rows.at[r].run * s->positions + rows.at[r].position) * channels;

        for (int64_t c = 0; c < channels; c++) {
            if (!isfinite(row[c]))
                reject(s->origin, "the samples make this value infinite or NaN, which no signal "
                                  "can carry; check the weights, --data and --data-scale");
            sample[c * rows.count + r] = row[c];
        }
    }
    return sample;
}

/* A sum trains its own encodings, once it has fitted their widths to its weights. */
static void start_encodings(const Subgraph *s, const SumTask *task, SignalEncoding *encodings)
{
    int64_t channels = channel_count(s), rows = task->rows.count;

    for (int64_t c = 0; c < channels; c++) {
        Sample z = {task->sums + c * rows, s->is_uniform ? channels * rows : rows};

        if (s->is_uniform && c) {
            encodings[c] = encodings[0];
            continue;
        }
        encodings[c] = first_encoding(&task->format, z);
        if (s->is_uniform || s->kind == SUBGRAPH_INPUT) {
            train_encoding(&encodings[c], &task->format, z);
            encodings[c].slack = 1;
        }
    }
}

/* Returns the steps of tuning. */
static int64_t fit_subgraph(Flow *flow, int index, int64_t steps, Random *random)
{
    const Chip *chip = &flow->circuit->chip;
    const Subgraph *s = &flow->circuit->network.subgraphs.at[index];
    Coding *coding = &flow->circuit->codings[index];
    Rows rows = choose_rows(flow, s, random);
    float *sample = sample_values(flow, index, rows);
    SumTask task = {index,
                    {s->activation, coding->copies, top_code(chip), s->is_padded,
                     chip_has(chip, s->activation.curve)},
                    (int)chip->sum_copies,
                    rows,
                    sample,
                    steps};

    start_encodings(s, &task, coding->encodings);
    steps = s->kind == SUBGRAPH_SUM ? map_sum(flow, &task) : 0;
    free(sample);
    free(rows.at);
    return steps;
}

static void read_input(Flow *flow, int index, const Dataset *inputs, Executor executor)
{
    const Network *network = &flow->circuit->network;
    Dataset probed =
        dataset_probe(network->graph, &network->subgraphs.at[index].input, 1, inputs, executor);
    int64_t count = tensor_count(probed.at[0]);

    flow->values[index] = NEW_ARRAY(float, count);
    for (int64_t i = 0; i < count; i++)
        flow->values[index][i] = (float)tensor_get_double(probed.at[0], i);
    dataset_free(&probed);
}

static int64_t first_judged(const Flow *flow)
{
    return min_i64(flow->taught, flow->runs - 1);
}

/* Applies the activation to the float values, and compares the codes with them. */
static double finish_values(const Flow *flow, int index)
{
    const Subgraph *s = &flow->circuit->network.subgraphs.at[index];
    int64_t elements = element_count(s);
    float *values = flow->values[index];
    double error = 0, size = 0;

    for (int64_t i = 0; i < flow->runs * elements; i++)
        values[i] = (float)apply_activation(&s->activation, values[i]);
    for (int64_t run = first_judged(flow); run < flow->runs; run++) {
        for (int64_t i = 0; i < elements; i++) {
            double wanted = values[run * elements + i],
                   miss = decoded_at(flow, index, run, i) - wanted;

            error += miss * miss;
            size += wanted * wanted;
        }
    }
    return error == 0 ? 0 : sqrt(error / size);
}

static int64_t map_subgraph(Flow *flow, int index, const Dataset *inputs, const TuneOptions *tuning)
{
    Circuit *circuit = flow->circuit;
    Subgraph *s = &circuit->network.subgraphs.at[index];
    Coding *coding = &circuit->codings[index];
    int first_stage = circuit->stages.count;
    int64_t steps = 0;

    coding->encodings = NEW_ARRAY(SignalEncoding, channel_count(s));
    if (s->kind == SUBGRAPH_INPUT)
        read_input(flow, index, inputs, tuning->executor);
    else
        flow_float(flow, index);
    if (s->kind == SUBGRAPH_MAX)
        map_maximum(circuit, index);
    else
        steps = fit_subgraph(flow, index, tuning->steps, &(Random){tuning->seed + (uint64_t)index});
    if (s->kind == SUBGRAPH_INPUT) {
        coding->bus = add_bus(circuit, s->positions, channel_count(s) * coding->copies);
        flow_input(flow, index);
    } else {
        coding->bus = circuit->buses.count - 1;
        flow_stages(flow, first_stage);
    }
    coding->error = finish_values(flow, index);
    free(s->weights);
    s->weights = NULL;
    for (const Column *c = s->columns; c < s->columns + s->groups * s->width; c++) {
        const Subgraph *source = c->source < 0 ? NULL : &circuit->network.subgraphs.at[c->source];

        if (source && source->last_reader == index && !source->is_output)
            flow_release(flow, c->source);
    }
    return steps;
}

/* A result on the held-out runs, by the chip or by the float network. A constant one is zeros. */
static Tensor *judged_result(const Flow *flow, const Result *result, bool on_chip)
{
    int64_t first = first_judged(flow), count = shape_count(result->value->shape);
    int64_t classes = result->value->shape.rank && count
                          ? result->value->shape.dim[result->value->shape.rank - 1]
                          : 1;
    Tensor *tensor = tensor_new(F32, SHAPE(flow->runs - first, count / classes, classes));
    float *next = tensor->data;

    for (int64_t run = first; result->wires && run < flow->runs; run++) {
        for (int64_t i = 0; i < count; i++, next++) {
            Wire wire = ((const Wire *)result->wires->data)[i];
            int source = wire_source(wire);

            if (wire < 0)
                continue;

            int64_t size = element_count(&flow->circuit->network.subgraphs.at[source]);

            *next = on_chip ? (float)decoded_at(flow, source, run, wire_element(wire))
                            : flow->values[source][run * size + wire_element(wire)];
        }
    }
    return tensor;
}

static Quality judge(const Flow *flow, const Examples *examples)
{
    const Network *network = &flow->circuit->network;
    Examples held_out = examples_held_out(examples);
    Dataset actual = {0}, expected = {0};

    for (int i = 0; i < network->graph->outputs.count; i++) {
        LIST_PUSH(actual, judged_result(flow, &network->results[i], true));
        LIST_PUSH(expected, judged_result(flow, &network->results[i], false));
    }

    Quality quality = compare_outputs(network->graph, &actual, &expected, held_out.labels);

    dataset_free(&actual);
    dataset_free(&expected);
    examples_free(&held_out);
    return quality;
}

Mapping map_network(Network network, const Chip *chip, const Examples *examples,
                    const TuneOptions *tuning)
{
    int count = network.subgraphs.count;
    Mapping mapping = {.circuit = {*chip, network, NEW_ARRAY(Coding, count)}};
    Circuit *circuit = &mapping.circuit;

    for (int i = 0; i < count; i++) {
        check_subgraph(&network.subgraphs.at[i]);
        circuit->codings[i].copies = choose_copies(circuit, &network.subgraphs.at[i]);
    }
    mapping.runs = affordable_runs(circuit, dataset_runs(&examples->inputs));

    Examples used = examples_slice(examples, 0, mapping.runs);
    Flow flow = {circuit, mapping.runs, mapping.runs - held_out_runs(mapping.runs),
                 .values = NEW_ARRAY(float *, count)};
    Progress progress = progress_begin("mapping", count);

    for (int i = 0; i < count; i++) {
        progress_show(&progress, i, "subgraph %d of %d", i + 1, count);
        mapping.steps += map_subgraph(&flow, i, &used.inputs, tuning);
    }
    progress_end(&progress);
    mapping.quality = judge(&flow, &used);
    flow_free(&flow);
    examples_free(&used);
    return mapping;
}
