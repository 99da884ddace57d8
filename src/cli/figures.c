#include "cli/figures.h"

#include "cli/report.h"

#include <inttypes.h>
#include <math.h>

/* In pixels. Labels are measured by a generous width for one character. */
enum { ROW_HEIGHT = 24, DOT_X = 90, CHARACTER_WIDTH = 8 };
enum { PLAN_WIDTH = 1000, PLAN_HEIGHT = 280, PLAN_MARGIN = 20 };

typedef struct {
    const Value *last; /* the node's result */
    bool contracts;
    int latest_user; /* the last row to which an arc was drawn from here */
} Row;

static int row_y(int row)
{
    return row * ROW_HEIGHT + ROW_HEIGHT / 2;
}

/* Neighbours are joined by a straight line, and longer arcs bow out further. */
static void draw_arc(Text *svg, int from, int to)
{
    int bow = (int)fmin(DOT_X, 22 * log2(to - from));

    text_print(svg, "<path class=\"edge\" d=\"M%d %dC%d %d %d %d %d %d\"/>\n", DOT_X, row_y(from),
               DOT_X - bow, row_y(from), DOT_X - bow, row_y(to), DOT_X, row_y(to));
}

/* Returns the width of the label in characters. */
static int draw_row(Text *svg, const Graph *graph, const Row *row, int position)
{
    const Value *v = row->last;
    bool is_input = v->prim == PRIM_INPUT;
    const char *name = is_input ? graph->inputs.at[v->position].name : v->origin->node;
    const char *op = is_input || !v->origin->op ? primitive_name(v->prim) : v->origin->op;

    text_print(svg, "<circle class=\"%s\" cx=\"%d\" cy=\"%d\" r=\"5\"/>",
               row->contracts ? "solid" : "hollow", DOT_X, row_y(position));
    text_print(svg, "<text x=\"%d\" y=\"%d\">", DOT_X + 14, row_y(position) + 4);

    append_html(svg, op);
    text_print(svg, "<tspan class=\"faint\" x=\"%d\">%s %s</tspan><tspan x=\"%d\">", DOT_X + 200,
               dtype_name(v->dtype), shape_text(v->shape).chars, DOT_X + 380);

    size_t start = svg->length;
    append_html(svg, name ? name : "");

    int width = (int)(svg->length - start);
    text_print(svg, "</tspan></text>\n");
    return width;
}

void draw_graph(Text *svg, const Graph *graph)
{
    int *row_of = NEW_ARRAY(int, graph->values.count);
    Row *rows = NEW_ARRAY(Row, graph->values.count);
    Text marks = {0};
    int count = 0, widest = 0;

    FOR_EACH_VALUE (v, graph) {
        if (is_const(v))
            continue;
        if (!count || v->prim == PRIM_INPUT || rows[count - 1].last->origin != v->origin)
            count++;

        int row = row_of[v->id] = count - 1;
        rows[row].last = v;
        rows[row].contracts |= v->prim == PRIM_CONTRACT;
        for (int i = 0; i < v->arg_count; i++) {
            int from = row_of[v->arg[i]->id];

            if (!is_const(v->arg[i]) && from != row && rows[from].latest_user != row) {
                rows[from].latest_user = row;
                draw_arc(&marks, from, row);
            }
        }
    }
    for (int row = 0; row < count; row++)
        widest = (int)fmax(widest, draw_row(&marks, graph, &rows[row], row));
    if (count)
        text_print(svg,
                   "<svg role=\"img\" aria-label=\"Graph\" width=\"%d\" height=\"%d\">\n%s</svg>\n",
                   DOT_X + 380 + CHARACTER_WIDTH * widest, count * ROW_HEIGHT, marks.bytes);
    free(marks.bytes);
    free(rows);
    free(row_of);
}

void draw_memory_plan(Text *svg, const Lowered *lowered)
{
    int64_t bytes = lowered->program->workspace_bytes;
    int steps = lowered->steps.count;

    if (!bytes || !steps)
        return;

    double across = (double)PLAN_WIDTH / steps, down = PLAN_HEIGHT / (double)bytes;
    text_print(svg, "<svg role=\"img\" aria-label=\"Memory plan\" viewBox=\"-1 -%d %d %d\">\n",
               PLAN_MARGIN, PLAN_WIDTH + 2, PLAN_HEIGHT + 2 * PLAN_MARGIN);
    text_print(svg,
               "<text class=\"faint\" y=\"-6\">step 0, byte 0</text>\n"
               "<text class=\"faint\" x=\"%d\" y=\"%d\" text-anchor=\"end\">step %d, byte %" PRId64
               "</text>\n<rect class=\"edge\" width=\"%d\" height=\"%d\"/>\n",
               PLAN_WIDTH, PLAN_HEIGHT + 15, steps - 1, bytes, PLAN_WIDTH, PLAN_HEIGHT);
    for (int i = 0; i < lowered->allocations.count; i++) {
        const Allocation *a = &lowered->allocations.at[i];

        text_print(
            svg, "<rect class=\"box\" x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\"><title>",
            across * a->first_step, down * (double)a->offset,
            across * (a->last_step - a->first_step + 1), down * (double)a->bytes);
        append_html(svg, a->origin && a->origin->node ? a->origin->node : "scratch");
        text_print(svg, ": %" PRId64 " bytes</title></rect>\n", a->bytes);
    }
    text_print(svg, "</svg>\n");
}
