#include "backend/accel/tetris/prelude.h"

#include "backend/header.h"
#include "support/embedded.h"

#include <ctype.h>
#include <inttypes.h>

#define COUNTS_PROTOTYPE                                                                           \
    "const char *%s_layer_counts(const void *workspace, int layer, int64_t *dram, int64_t *hops)"

/* "1, 2, 3" between two texts. */
static void append_numbers(Text *out, const char *before, const int64_t *numbers, int count,
                           const char *after)
{
    text_print(out, "%s", before);
    for (int i = 0; i < count; i++)
        text_print(out, "%s%" PRId64, i ? ", " : "", numbers[i]);
    text_print(out, "%s", after);
}

#define APPEND(out, before, after, ...)                                                            \
    append_numbers(out, before, (int64_t[]){__VA_ARGS__}, COUNT_OF(((int64_t[]){__VA_ARGS__})),    \
                   after)

static void append_area(Text *out, const SimRange *axis)
{
    APPEND(out, "{{", "}, ", axis[SIM_ROWS].first, axis[SIM_ROWS].end);
    APPEND(out, "{", "}}},\n", axis[SIM_COLUMNS].first, axis[SIM_COLUMNS].end);
}

static void append_partition(Text *out, const SimLayer *layer, int call)
{
    text_print(out, "static const SimShare sim_shares%d[] = {\n", call);
    for (int engine = 0; engine < layer->machine.mesh * layer->machine.mesh; engine++) {
        const SimShare *share = &layer->shares[engine];

        APPEND(out, "    {{", "}, ", share->groups.first, share->groups.end);
        APPEND(out, "{", "}, ", share->outputs.first, share->outputs.end);
        append_area(out, share->axis);
    }
    text_print(out, "};\nstatic const SimHome sim_homes%d[] = {\n", call);
    for (const SimHome *home = layer->homes; home < layer->homes + layer->home_count; home++) {
        APPEND(out, "    {", ", ", home->vault);
        APPEND(out, "{", "}, ", home->channels.first, home->channels.end);
        append_area(out, home->axis);
    }
    text_print(out, "};\n");
}

static void append_shape(Text *out, const SimShape *shape)
{
    APPEND(out, "    .shape = {", ", {", shape->operation, shape->images, shape->addends,
           shape->groups, shape->inputs, shape->outputs);
    for (const SimAxis *axis = shape->axis; axis < shape->axis + SIM_AXES; axis++)
        APPEND(out, axis > shape->axis ? ", {" : "{", "}", axis->input, axis->output, axis->filter,
               axis->stride, axis->dilation, axis->before);
    text_print(out, "}},\n");
}

static void append_dataflow(Text *out, const SimUnit *unit, const SimBlocking *blocking)
{
    const bool *buffered = blocking->buffered;

    APPEND(out, "    .unit = {", ", ", unit->groups, unit->inputs, unit->outputs, unit->folds);
    append_numbers(out, "{", unit->words, SIM_STREAMS, "}, ");
    append_numbers(out, "{", unit->register_words, SIM_STREAMS, "}},\n    .blocking = {{");
    for (int level = 0; level < SIM_LEVELS; level++)
        append_numbers(out, level ? ", {" : "{", blocking->factor[level], SIM_LOOPS, "}");
    for (int level = 0; level < SIM_REGISTERS; level++) {
        const int *order = blocking->order[level];

        APPEND(out, level ? ", {" : "}, {{", "}", order[0], order[1], order[2]);
    }
    APPEND(out, "}, {", "}},\n", buffered[SIM_FILTERS], buffered[SIM_IFMAPS], buffered[SIM_OFMAPS]);
}

static void append_call(Text *out, const SimLayer *layer, int call)
{
    const SimMachine *machine = &layer->machine;

    append_partition(out, layer, call);
    text_print(out, "static const SimLayer sim_layer%d = {\n", call);
    APPEND(out, "    .machine = {", "},\n", machine->mesh, machine->buffer_words,
           machine->register_words, machine->accumulates);
    APPEND(out, "    .type = ", ",\n", layer->type);
    append_shape(out, &layer->shape);
    append_dataflow(out, &layer->unit, &layer->blocking);
    text_print(out,
               "    .shares = sim_shares%d,\n"
               "    .homes = sim_homes%d,\n"
               "    .home_count = %d};\n\n"
               "static int " CALL_FUNCTION "(const void *ifmaps, const void *second, "
               "const void *padding, void *ofmaps,\n"
               "                     void *scratch, void *counts)\n"
               "{\n"
               "    SimTensors tensors = {ifmaps, second, padding, ofmaps};\n\n"
               "    return sim_layer(&sim_layer%d, &tensors, scratch, counts);\n"
               "}\n",
               call, call, layer->home_count, call, call);
}

/* No longer than C99 promises to take. A question mark could start a trigraph. */
static void append_c_string(Text *out, const char *text)
{
    enum { MAX_LENGTH = 4095 };

    text_print(out, "\"");
    for (int i = 0; text[i] && i < MAX_LENGTH; i++) {
        unsigned char c = (unsigned char)text[i];

        if (c < 0x80 && isprint(c) && c != '"' && c != '\\' && c != '?')
            text_print(out, "%c", c);
        else
            text_print(out, "\\%03o", c);
    }
    text_print(out, "\"");
}

static const char *name_of(const Offload *offload, int call)
{
    return layer_label(&offload->network.layers.at[offload->calls.at[call].layer]);
}

static void append_counts_function(Text *out, const Offload *offload, const char *prefix)
{
    text_print(out, "\n" COUNTS_PROTOTYPE "\n{\n    static const char *const names[] = {\n",
               prefix);
    for (int call = 0; call < offload->calls.count; call++) {
        text_print(out, "        ");
        append_c_string(out, name_of(offload, call));
        text_print(out, ",\n");
    }
    text_print(out,
               "        NULL};\n\n"
               "    if (layer < 0 || layer >= %d)\n"
               "        return NULL;\n"
               "    *dram = ((const SimCounts *)workspace)[layer].dram;\n"
               "    *hops = ((const SimCounts *)workspace)[layer].hops;\n"
               "    return names[layer];\n"
               "}\n",
               offload->calls.count);
}

Text simulator_prelude(const Offload *offload, const SimLayer *layers, const char *prefix)
{
    Text out = {0};

    if (offload->calls.count)
        text_print(&out, "#define SIM_LINKAGE static\n");
    text_print(&out, "%s\n%s", embedded_file("runtime/tetris.h"),
               offload->calls.count ? embedded_file("runtime/tetris.c") : "");
    for (int call = 0; call < offload->calls.count; call++) {
        text_print(&out, "\n/* ");
        append_comment_text(&out, name_of(offload, call));
        text_print(&out, " */\n");
        append_call(&out, &layers[call], call);
    }
    append_counts_function(&out, offload, prefix);
    return out;
}

Text simulator_declarations(const char *prefix)
{
    Text out = {0};

    text_print(
        &out,
        "/* After a run: the words that an accelerator layer moved to and from DRAM, and their\n"
        " * hops over the mesh. Returns the layer's name, or NULL after the last; the first is 0. "
        "*/\n" COUNTS_PROTOTYPE ";\n",
        prefix);
    return out;
}
