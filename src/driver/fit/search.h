/* Searching for the design of least error whose real object meets the limits of --fit. */
#ifndef NNC_DRIVER_FIT_SEARCH_H
#define NNC_DRIVER_FIT_SEARCH_H

#include "driver/fit/needs.h"
#include "driver/pipeline.h"
#include "driver/report/figures.h"
#include "passes/shrink/designs.h"

typedef struct {
    Options options; /* that make it; they have requests, and perhaps -Os or -Oz */
    Needs needs;
    double error;            /* relative, as estimated before tuning */
    double activation_noise; /* the part of its square that the activations cause */
    double code_bytes;       /* the flash beyond its nodes' costs */
} MeasuredDesign;

/* It lasts as long as the context. */
typedef struct {
    const Options *options;
    Graph *graph;
    Examples examples;
    DesignSpace space;
    double activation_noise; /* the square of the error that 8-bit activations cause */
    LIST(MeasuredDesign) measured;
} DesignSearch;

DesignSearch begin_search(Compilation *c);
/* The best of the designs that leave so much of each limit spare, or else the nearest. */
MeasuredDesign search_design(DesignSearch *search, const int64_t spare[LIMIT_COUNT]);
/* A graph with the design's size and speed, but not its accuracy. */
Graph *draft_design(const DesignSearch *search, const Options *design);
/* Adds the least estimated error at each size of flash, for code as large as that of `chosen`. */
void trace_frontier(const DesignSearch *search, const MeasuredDesign *chosen, Plot *plot);
void end_search(DesignSearch *search);

#endif
