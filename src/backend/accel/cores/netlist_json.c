#include "backend/accel/cores/netlist_json.h"

#include "passes/cores/graphs.h"
#include "support/json.h"

#include <inttypes.h>
#include <string.h>

/* Raise it for any change that would make a reader of the earlier format compute something else. */
enum { NETLIST_VERSION = 1 };

/* Starts item number `index` of an array on a line of its own. */
static void begin_item(Text *out, int64_t index, int depth)
{
    text_print(out, "%s\n%*s", index ? "," : "", 2 * depth, "");
}

/* There may be a hundred million weights, which printf() would take a minute over. */
static void append_integer(Text *out, bool after_comma, int32_t value)
{
    char digits[16], *end = digits + sizeof digits, *first = end;
    int64_t rest = llabs(value);

    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--first = '-';
    if (after_comma)
        *--first = ',';
    text_append(out, first, (size_t)(end - first));
}

/* Every `stride`th one, as an array. */
static void append_integers(Text *out, const void *first, int64_t count, int stride)
{
    text_append(out, "[", 1);
    for (int64_t i = 0; i < count; i++)
        append_integer(out, i > 0, ((const int32_t *)first)[i * stride]);
    text_append(out, "]", 1);
}

/* Releases the tensor. Nine digits tell any two floats apart. */
static void append_floats(Text *out, const char *key, Tensor *floats)
{
    text_print(out, ", \"%s\": [", key);
    for (int64_t i = 0; i < tensor_count(floats); i++)
        text_print(out, "%s%.9g", i ? "," : "", tensor_get_double(floats, i));
    text_print(out, "]");
    tensor_release(floats);
}

static void append_name(Text *out, const char *before, const char *name)
{
    text_print(out, "%s", before);
    if (name)
        append_json_string(out, name);
    else
        text_print(out, "null");
}

static const char *node_of(const Value *v)
{
    return v->origin->node ? v->origin->node : "";
}

static void append_chip(Text *out, const Chip *chip, const CrossbarChip *sized)
{
    text_print(out,
               ",\n    \"chip\": {\"fan_in\": %d, \"fan_out\": %d, \"weight_bits\": %d, "
               "\"io_bits\": %d, \"sum_bits\": %d, \"cores\": %d, \"mesh_columns\": %d, "
               "\"functions\": [\"relu\"",
               sized->fan_in, sized->fan_out, sized->weight_bits, sized->io_bits, sized->sum_bits,
               sized->cores, sized->mesh_columns);
#define X(name) text_print(out, "%s", chip->has_##name ? ", \"" #name "\"" : "");
    CHIP_FUNCTIONS(X)
#undef X
    text_print(out, "]}");
}

static void append_wiring(Text *out, const Netlist *net)
{
    text_print(out, ",\n    \"buses\": [");
    for (int i = 0; i < net->buses.count; i++) {
        begin_item(out, i, 3);
        text_print(out, "{\"positions\": %d, \"lines\": %d}", net->buses.at[i].positions,
                   net->buses.at[i].lines);
    }
    text_print(out, "],\n    \"routes\": [");
    for (int i = 0; i < net->routes.count; i++) {
        begin_item(out, i, 3);
        append_integers(out, net->entries.at + net->routes.at[i].first_entry,
                        net->routes.at[i].entries, 1);
    }
    text_print(out, "]");
}

static void append_tile(Text *out, const Netlist *net, const CrossbarTile *tile)
{
    const int8_t *weight = (const int8_t *)net->weights->data + tile->first_weight;

    text_print(out, "{\"first_sum\": %d, \"axons\": [", tile->first_sum);
    for (int i = 0; i < tile->axons; i++) {
        const CrossbarAxon *a = &net->axons.at[tile->first_axon + i];

        text_append(out, ",", i > 0);
        append_integers(out, (int32_t[]){a->bus, a->route, a->stride, a->offset, a->pad}, 5, 1);
    }
    text_print(out, "], \"weights\": [");
    for (int sum = 0; sum < tile->sums; sum++) {
        text_print(out, "%s[", sum ? "," : "");
        for (int i = 0; i < tile->axons; i++)
            append_integer(out, i > 0, *weight++);
        text_append(out, "]", 1);
    }
    text_print(out, "]}");
}

static void append_cores(Text *out, const Netlist *net, const CrossbarStage *stage)
{
    text_print(out, ",\n       \"cores\": [");
    for (int c = 0; c < stage->cores; c++) {
        const CrossbarCore *core = &net->cores.at[stage->first_core + c];

        begin_item(out, c, 4);
        text_print(out, "{\"place\": %d, \"tiles\": [", core->place);
        for (int t = 0; t < core->tiles; t++) {
            begin_item(out, t, 5);
            append_tile(out, net, &net->tiles.at[core->first_tile + t]);
        }
        text_print(out, "]}");
    }
    text_print(out, "]");
}

static void append_stage(Text *out, const Circuit *circuit, const Netlist *net, int index)
{
    const CrossbarStage *stage = &net->stages.at[index];
    const Stage *source = &circuit->stages.at[index];
    const int32_t *neurons = (const int32_t *)(net->neurons.at + stage->first_neuron);
    int lines = net->buses.at[stage->bus].lines;

    text_print(out,
               "{\"subgraph\": %d, \"role\": \"%s\", \"operation\": \"%s\", \"bus\": %d, "
               "\"copies\": %d,\n       \"bias\": ",
               source->subgraph, source->role, stage->operation == CROSSBAR_MAX ? "max" : "sum",
               stage->bus, stage->copies);
    append_integers(out, neurons, lines, 2);
    text_print(out, ",\n       \"shift\": ");
    append_integers(out, neurons + 1, lines, 2);
    text_print(out, ",\n       \"tables\": [");
    for (int64_t k = 0; source->table && k < stage->copies; k++) {
        text_append(out, ",", k > 0);
        append_integers(out, net->tables.at + stage->first_table + k * CROSSBAR_TABLE_SIZE,
                        CROSSBAR_TABLE_SIZE, 1);
    }
    text_print(out, "]");
    append_cores(out, net, stage);
    text_print(out, "}");
}

/* Whether a value is the model's input, but for its shape and its type. */
static bool is_plain_input(const Value *v)
{
    while (v->prim == PRIM_RESHAPE || (is_map(v, OP_CAST) && v->dtype == F32))
        v = v->arg[0];
    return v->prim == PRIM_INPUT;
}

static void append_encoder(Text *out, const Circuit *circuit, int subgraph)
{
    const Value *v = circuit->network.subgraphs.at[subgraph].input;
    HostScaling scaling = encoder_scaling(circuit, subgraph);

    append_name(out, ", \"after_node\": ", is_plain_input(v) ? NULL : node_of(v));
    append_floats(out, "addend", scaling.addends);
    append_floats(out, "factor", scaling.factors);
}

static void append_decoder(Text *out, const Circuit *circuit, int subgraph)
{
    HostScaling scaling = decoder_scaling(circuit, subgraph);

    append_floats(out, "addend", scaling.addends);
    append_floats(out, "factor", scaling.factors);
}

static void append_coders(Text *out, const Circuit *circuit, bool encode)
{
    text_print(out, ",\n    \"%s\": [", encode ? "encoders" : "decoders");
    for (int i = 0, count = 0; i < circuit->network.subgraphs.count; i++) {
        const Subgraph *s = &circuit->network.subgraphs.at[i];

        if (encode ? s->kind != SUBGRAPH_INPUT : !s->is_output)
            continue;
        begin_item(out, count++, 3);
        text_print(out, "{\"bus\": %d, \"copies\": %d", circuit->codings[i].bus,
                   circuit->codings[i].copies);
        (encode ? append_encoder : append_decoder)(out, circuit, i);
        text_print(out, "}");
    }
    text_print(out, "]");
}

static void append_output(Text *out, const Circuit *circuit, const Port *port, const Result *result)
{
    Shape shape = result->value->shape;

    append_name(out, "{\"name\": ", port->name);
    append_name(out,
                ", \"before_node\": ", result->value == port->value ? NULL : node_of(port->value));
    text_print(out, ", \"shape\": [");
    for (int axis = 0; axis < shape.rank; axis++)
        text_print(out, "%s%" PRId64, axis ? "," : "", shape.dim[axis]);
    text_print(out, "], \"elements\": [");
    for (int64_t i = 0; i < shape_count(shape); i++) {
        Wire wire = ((const Wire *)result->wires->data)[i];

        text_append(out, ",", i > 0);
        if (wire < 0)
            text_print(out, "null");
        else
            text_print(out, "[%d,%d]", circuit->codings[wire_source(wire)].bus, wire_element(wire));
    }
    text_print(out, "]}");
}

void append_netlist_json(Text *out, const Circuit *circuit, const Netlist *net)
{
    const Network *network = &circuit->network;

    text_print(out, "{\n    \"version\": %d", NETLIST_VERSION);
    append_chip(out, &circuit->chip, &net->chip);
    append_wiring(out, net);
    append_coders(out, circuit, true);
    text_print(out, ",\n    \"stages\": [");
    for (int i = 0; i < net->stages.count; i++) {
        begin_item(out, i, 3);
        append_stage(out, circuit, net, i);
    }
    text_print(out, "]");
    append_coders(out, circuit, false);
    text_print(out, ",\n    \"outputs\": [");
    for (int i = 0, count = 0; i < network->graph->outputs.count; i++) {
        if (!network->results[i].wires)
            continue;
        begin_item(out, count++, 3);
        append_output(out, circuit, &network->graph->outputs.at[i], &network->results[i]);
    }
    text_print(out, "]\n  }");
}
