#include "passes/cores/flow.h"

#include "passes/lossy/lapack.h"
#include "support/integer.h"

#include <math.h>

/* Enough for a matrix product to run at full speed, and few enough to stay in the cache. */
enum { CHUNK = 256 };

/* Up to CHUNK rows from `first` on, counting through the positions of each run. */
static Rows chunk_at(Row *room, int64_t first, int64_t end, int64_t positions)
{
    int64_t count = min_i64(CHUNK, end - first);

    for (int64_t i = 0; i < count; i++)
        room[i] = (Row){(int32_t)((first + i) / positions), (int32_t)((first + i) % positions)};
    return (Rows){room, count};
}

static void gather_column(const Flow *flow, const Column *column, Rows rows, float *out)
{
    const Network *network = &flow->circuit->network;
    float pad = column->pads_lowest ? -INFINITY : 0;

    if (column->source == CROSSBAR_NONE) {
        for (int64_t r = 0; r < rows.count; r++)
            out[r] = pad;
        return;
    }

    const int32_t *route = network->routes.list.at[column->route].entries;
    const float *values = flow->values[column->source] + column->element;
    int64_t size = element_count(&network->subgraphs.at[column->source]);

    for (int64_t r = 0; r < rows.count; r++) {
        int32_t entry = route[rows.at[r].position];

        out[r] = entry < 0 ? pad : values[rows.at[r].run * size + entry];
    }
}

void gather_codes(const Flow *flow, const CrossbarAxon *axons, int64_t count, Rows rows, float *out)
{
    const Circuit *circuit = flow->circuit;

    for (const CrossbarAxon *axon = axons; axon < axons + count; axon++, out += rows.count) {
        if (axon->bus == CROSSBAR_NONE) {
            for (int64_t r = 0; r < rows.count; r++)
                out[r] = 0;
            continue;
        }

        const int32_t *route = circuit->network.routes.list.at[axon->route].entries;
        const uint8_t *codes = flow->codes.at[axon->bus] + axon->offset;
        const Bus *bus = &circuit->buses.at[axon->bus];
        int64_t size = bus->positions * bus->lines, stride = axon->stride;

        for (int64_t r = 0; r < rows.count; r++) {
            int32_t entry = route[rows.at[r].position];

            out[r] = (float)(entry < 0 ? axon->pad : codes[rows.at[r].run * size + entry * stride]);
        }
    }
}

/* out [sums, rows] from x [width, rows]; without weights, the maximum. */
static void combine(float *weights, Floats x, Floats out)
{
    if (weights) {
        multiply_floats((Floats){weights, out.rows, x.rows, false}, x, out, false);
        return;
    }
    for (int64_t k = 0; k < x.rows; k++)
        for (int64_t r = 0; r < x.columns; r++)
            if (k == 0 || x.at[k * x.columns + r] > out.at[r])
                out.at[r] = x.at[k * x.columns + r];
}

void flow_float(Flow *flow, int subgraph)
{
    const Subgraph *s = &flow->circuit->network.subgraphs.at[subgraph];
    int64_t total = flow->runs * s->positions, channels = channel_count(s);
    float *values = flow->values[subgraph] = NEW_ARRAY(float, total *channels);
    float *x = NEW_ARRAY(float, s->width *min_i64(CHUNK, total));
    float *sums = NEW_ARRAY(float, s->outputs *CHUNK);
    Row room[CHUNK];

    for (int64_t first = 0; first < total; first += CHUNK) {
        Rows rows = chunk_at(room, first, total, s->positions);

        for (int64_t g = 0, channel = 0; g < s->groups; g++, channel += s->outputs) {
            for (int64_t k = 0; k < s->width; k++)
                gather_column(flow, &s->columns[g * s->width + k], rows, x + k * rows.count);
            combine(s->weights ? s->weights + channel * s->width : NULL,
                    (Floats){x, s->width, rows.count, false},
                    (Floats){sums, s->outputs, rows.count, false});
            for (int64_t r = 0; r < rows.count; r++)
                for (int64_t o = 0; o < s->outputs; o++)
                    values[(first + r) * channels + channel + o] =
                        sums[o * rows.count + r] + (s->bias ? s->bias[channel + o] : 0);
        }
    }
    free(x);
    free(sums);
}

/* Sends the codes of one group's sums, [sums, rows], to `out`, [rows, the stage's lines]. */
static void cut_sums(const Circuit *circuit, const Stage *stage, int64_t group, Floats sums,
                     uint8_t *out)
{
    int64_t lines = circuit->buses.at[stage->bus].lines, copies = stage->copies;
    int64_t first = group * stage->sums * copies;
    const int32_t *table = stage->table ? stage->table->data : NULL;
    int32_t top = table ? CROSSBAR_TABLE_SIZE - 1 : top_code(&circuit->chip);

    for (int64_t r = 0; r < sums.columns; r++) {
        const CrossbarNeuron *neuron = stage->neurons + first;
        uint8_t *next = out + r * lines + first;

        for (int64_t o = 0; o < stage->sums; o++) {
            int32_t sum = (int32_t)sums.at[o * sums.columns + r];

            for (int64_t k = 0; k < copies; k++) {
                int32_t level = crossbar_cut(sum, neuron++, top);

                *next++ = (uint8_t)(table ? table[k * CROSSBAR_TABLE_SIZE + level] : level);
            }
        }
    }
}

static void run_stage(const Flow *flow, const Stage *stage, int64_t row_count, uint8_t *out)
{
    const Bus *bus = &flow->circuit->buses.at[stage->bus];
    int64_t size = stage->sums * stage->width;
    float *x = NEW_ARRAY(float, stage->width *CHUNK), *weights = NEW_ARRAY(float, size);
    float *sums = NEW_ARRAY(float, stage->sums *CHUNK);
    Row room[CHUNK];

    for (int64_t first = 0; first < row_count; first += CHUNK) {
        Rows rows = chunk_at(room, first, row_count, bus->positions);
        Floats result = {sums, stage->sums, rows.count, false};

        for (int64_t g = 0; g < stage->groups; g++) {
            const int8_t *whole = (const int8_t *)stage->weights->data + g * size;

            for (int64_t i = 0; i < size; i++)
                weights[i] = whole[i];
            gather_codes(flow, stage->axons + g * stage->width, stage->width, rows, x);
            combine(stage->operation == CROSSBAR_SUM ? weights : NULL,
                    (Floats){x, stage->width, rows.count, false}, result);
            cut_sums(flow->circuit, stage, g, result, out + first * bus->lines);
        }
    }
    free(x);
    free(weights);
    free(sums);
}

static int64_t bus_size(const Flow *flow, int bus)
{
    return flow->circuit->buses.at[bus].positions * flow->circuit->buses.at[bus].lines;
}

static void allocate_codes(Flow *flow, int bus, int64_t runs)
{
    while (flow->codes.count <= bus)
        LIST_PUSH(flow->codes, NULL);
    flow->codes.at[bus] = NEW_ARRAY(uint8_t, runs *bus_size(flow, bus));
}

/* Moves the subgraph's sources on by some runs, so that they line up with a batch. */
static void skip_runs(Flow *flow, const bool *is_source, int count, int64_t runs)
{
    for (int bus = 0; bus < count; bus++)
        if (is_source[bus])
            flow->codes.at[bus] += runs * bus_size(flow, bus);
}

/* Partial sums outnumber results many times, so they are kept only for a batch of runs. */
void flow_stages(Flow *flow, int first_stage)
{
    const Stage *first = &flow->circuit->stages.at[first_stage];
    const Stage *last = &flow->circuit->stages.at[flow->circuit->stages.count - 1];
    int64_t positions = flow->circuit->buses.at[last->bus].positions;
    int64_t batch = min_i64(ceil_div(CHUNK, positions), flow->runs);
    bool *is_source = NEW_ARRAY(bool, first->bus);

    for (const Stage *stage = first; stage <= last; stage++) {
        allocate_codes(flow, stage->bus, stage == last ? flow->runs : batch);
        for (int64_t i = 0; i < stage->groups * stage->width; i++)
            if (stage->axons[i].bus != CROSSBAR_NONE && stage->axons[i].bus < first->bus)
                is_source[stage->axons[i].bus] = true;
    }
    for (int64_t run = 0; run < flow->runs; run += batch) {
        int64_t count = min_i64(batch, flow->runs - run);

        for (const Stage *stage = first; stage <= last; stage++)
            run_stage(flow, stage, count * positions,
                      flow->codes.at[stage->bus] +
                          (stage == last ? run * bus_size(flow, last->bus) : 0));
        skip_runs(flow, is_source, first->bus, count);
    }
    skip_runs(flow, is_source, first->bus, -flow->runs);
    for (const Stage *stage = first; stage < last; stage++) {
        free(flow->codes.at[stage->bus]);
        flow->codes.at[stage->bus] = NULL;
    }
    free(is_source);
}

void flow_input(Flow *flow, int subgraph)
{
    const Subgraph *s = &flow->circuit->network.subgraphs.at[subgraph];
    const Coding *coding = &flow->circuit->codings[subgraph];
    const float *value = flow->values[subgraph];
    int top = top_code(&flow->circuit->chip);

    allocate_codes(flow, coding->bus, flow->runs);

    uint8_t *next = flow->codes.at[coding->bus];

    for (int64_t row = 0; row < flow->runs * s->positions; row++)
        for (int64_t channel = 0; channel < channel_count(s); channel++, value++)
            for (int k = 0; k < coding->copies; k++)
                *next++ = (uint8_t)encode_copy(&coding->encodings[channel], k, top, *value);
}

double decoded_at(const Flow *flow, int subgraph, int64_t run, int64_t element)
{
    const Coding *coding = &flow->circuit->codings[subgraph];
    const SignalEncoding *encoding = encoding_at(flow->circuit, subgraph, element);
    const uint8_t *codes =
        flow->codes.at[coding->bus] + run * bus_size(flow, coding->bus) + element * coding->copies;
    int sum = 0;

    for (int k = 0; k < coding->copies; k++)
        sum += codes[k];
    return encoding->offset + encoding->step * sum;
}

void flow_release(Flow *flow, int subgraph)
{
    uint8_t **codes = &flow->codes.at[flow->circuit->codings[subgraph].bus];

    free(flow->values[subgraph]);
    free(*codes);
    flow->values[subgraph] = NULL;
    *codes = NULL;
}

void flow_free(Flow *flow)
{
    for (int i = 0; i < flow->circuit->network.subgraphs.count; i++)
        flow_release(flow, i);
    free(flow->values);
    free(flow->codes.at);
}
