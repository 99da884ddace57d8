/* A run's facts and tables, for the terminal and for --report as JSON, CSV and HTML. */
#ifndef NNC_CLI_REPORT_H
#define NNC_CLI_REPORT_H

#include "cli/options.h"
#include "support/json.h"
#include "support/text.h"

#include <stdio.h>

typedef struct {
    enum { CELL_TEXT, CELL_INTEGER, CELL_REAL } kind;
    const char *text; /* copied when the cell is added */
    int64_t integer;
    double real;
    int decimals; /* shown to people, or -1 for 4 significant digits; JSON and CSV get more */
} Cell;

Cell text_cell(const char *text); /* NULL is empty */
Cell integer_cell(int64_t value);
Cell real_cell(double value);
Cell fixed_cell(double value, int decimals);

/* Its constant strings must outlive the report. */
typedef struct {
    const char *key; /* in JSON */
    const char *title;
    Strings columns;
    LIST(Cell) cells; /* row by row */

    /* For HTML, and optional. */
    const char *caption;
    const char *bars; /* the columns to draw as bars too, between spaces */
    Text figure;      /* markup to show above the table: see append_html() */
    Arena arena;
} Table;

typedef struct {
    const char *key;
    Cell value;
} Fact;

/* It starts as {0}, with a title. */
typedef struct {
    const char *title;
    LIST(Fact) facts;
    LIST(Table *) tables;
    Text json_members; /* what is no table: each is ",\n" then "KEY": VALUE */
    Text graph_figure;
    Arena arena;
} Report;

/* Replaces any earlier fact with that key. */
void report_fact(Report *report, const char *key, Cell value);
/* `columns` are names in snake_case, between spaces. */
NEVER_NULL Table *report_table(Report *report, const char *key, const char *title,
                               const char *columns);
void report_free(Report *report);

/* Appends cells; a row ends when each column has one. */
#define TABLE_ADD(table, ...)                                                                      \
    table_add(table, (Cell[]){__VA_ARGS__}, sizeof((Cell[]){__VA_ARGS__}) / sizeof(Cell))
void table_add(Table *table, const Cell *cells, size_t count);
int table_rows(const Table *table);
Cell table_cell(const Table *table, int row, int column);
/* What a CSV report holds: the last table with the key "layers", or else the first of all. */
const Table *layer_table(const Report *report);

/* In aligned columns. */
void print_table(const Table *table, FILE *stream);

/* Text by value, so that it can stand in a call: printable(name).chars */
typedef struct {
    char chars[256];
} ShortText;
/* Cut to length, and without what could steer a terminal. */
ShortText printable(const char *text);
/* As people are shown it. */
ShortText cell_text(Cell cell);

/* Any bytes as HTML text or an attribute's value. */
void append_html(Text *out, const char *text);

/* A --report with an unknown ending is a wrong usage. */
void check_report_names(const Options *options);
bool wants_report(const Options *options, const char *ending);
void write_reports(const Report *report, const Options *options);
Text report_html(const Report *report);

#endif
