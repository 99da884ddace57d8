/* Fine-tuning: Adam moves a student's parameters until its outputs match given ones. */
#ifndef NNC_PASSES_TRAIN_TUNE_H
#define NNC_PASSES_TRAIN_TUNE_H

#include "passes/train/loss.h"

#define DEFAULT_RATE 0.03

typedef struct {
    Executor executor;
    int64_t steps;
    uint64_t seed;
    double rate; /* the largest step, as a share of a parameter's scale, if the default suits */
    const char *title; /* of the progress bar on a terminal; NULL for none */
    int threads; /* that share each batch; 0 is 1. Their executor's code must allocate nothing */
    bool may_give_up; /* before its last step */
} TuneOptions;

typedef struct {
    double loss;       /* the least, on the held-out runs */
    int64_t steps;     /* that were taken */
    int64_t best_step; /* 0 if tuning never helped */
} TuneResult;

/* As many steps as take some tens of seconds, judged by the graph's size and not by the clock. */
int64_t default_steps(const Student *student, int64_t runs);

/* Leaves the student in the best state seen, which may be the one it came in. Parameters that are
 * fixed, or that no output depends on, cost nothing. */
TuneResult tune(Student *student, const TrainingSet *set, const TuneOptions *options);

#endif
