/* A square mesh of engines, each with processing elements, a buffer and its own memory. */
#ifndef NNC_BACKEND_ACCEL_TETRIS_MACHINE_H
#define NNC_BACKEND_ACCEL_TETRIS_MACHINE_H

#include "backend/accel/parameter.h"

#include <stdint.h>

enum { MAX_MESH = 16, MAX_BATCH = 1000000 };

/* Sizes are in words, and energies in picojoules for each word or operation. */
typedef struct {
    int64_t mesh, pe_rows, pe_columns, word_bits, buffer_words, register_words;
    int64_t accumulates; /* 1 if the memory adds partial sums itself */
    int64_t batch;       /* for layer tables, which state none */
    double op_energy, dram_energy, buffer_energy, array_energy, register_energy, hop_energy;
    double idle_energy, dram_words_per_cycle, area_mm2; /* of all engines together */
    double clock_mhz;                                   /* this and the area are 0 if unknown */
} TetrisMachine;

extern const MachineFamily tetris_family;

/* The paper's two engines: beside a channel of LPDDR3, and under a vault of a memory cube. */
extern const TetrisMachine planar_engine, vault_engine;

static inline int engine_count(const TetrisMachine *machine)
{
    return (int)(machine->mesh * machine->mesh);
}

#endif
