#include "backend/accel/tetris/machine.h"

#include "support/memory.h"

#include <math.h>

/* Bandwidths assume 6.4 GB/s a channel and 8 GB/s a vault, at 500 MHz. */
#define PLANAR(n)                                                                                  \
    {.mesh = n,                                                                                    \
     .pe_rows = 16,                                                                                \
     .pe_columns = 16,                                                                             \
     .word_bits = 16,                                                                              \
     .buffer_words = 288028,                                                                       \
     .register_words = 512,                                                                        \
     .batch = 16,                                                                                  \
     .op_energy = 2,                                                                               \
     .dram_energy = 240,                                                                           \
     .buffer_energy = 28,                                                                          \
     .array_energy = 4,                                                                            \
     .register_energy = 1,                                                                         \
     .hop_energy = 40,                                                                             \
     .idle_energy = 320 * n * n,                                                                   \
     .dram_words_per_cycle = 6.4 * n * n,                                                          \
     .area_mm2 = 8.5 * n * n,                                                                      \
     .clock_mhz = 500}
#define STACKED(n, adds)                                                                           \
    {.mesh = n,                                                                                    \
     .pe_rows = 14,                                                                                \
     .pe_columns = 14,                                                                             \
     .word_bits = 16,                                                                              \
     .buffer_words = 66516,                                                                        \
     .register_words = 256,                                                                        \
     .accumulates = adds,                                                                          \
     .batch = 16,                                                                                  \
     .op_energy = 2,                                                                               \
     .dram_energy = 80,                                                                            \
     .buffer_energy = 14,                                                                          \
     .array_energy = 4,                                                                            \
     .register_energy = 0.6,                                                                       \
     .hop_energy = 40,                                                                             \
     .idle_energy = 200 * n * n,                                                                   \
     .dram_words_per_cycle = 8 * n * n,                                                            \
     .area_mm2 = 3.5 * n * n,                                                                      \
     .clock_mhz = 500}

const TetrisMachine planar_engine = PLANAR(1), vault_engine = STACKED(1, 1);

/* Its energies are multiples of one multiply-add's. */
static const TetrisMachine eyeriss_isca16 = {.mesh = 1,
                                             .pe_rows = 16,
                                             .pe_columns = 16,
                                             .word_bits = 16,
                                             .buffer_words = 65536,
                                             .register_words = 256,
                                             .batch = 16,
                                             .op_energy = 1,
                                             .dram_energy = 200,
                                             .buffer_energy = 6,
                                             .array_energy = 2,
                                             .register_energy = 1,
                                             .dram_words_per_cycle = INFINITY};

static const TetrisMachine eyeriss_chip = {.mesh = 1,
                                           .pe_rows = 12,
                                           .pe_columns = 14,
                                           .word_bits = 16,
                                           .buffer_words = 55296,
                                           .register_words = 261,
                                           .batch = 4,
                                           .op_energy = 2,
                                           .dram_energy = 460,
                                           .buffer_energy = 15,
                                           .array_energy = 4,
                                           .register_energy = 1,
                                           .idle_energy = 150,
                                           .dram_words_per_cycle = INFINITY,
                                           .clock_mhz = 200};

static const MachinePreset presets[] = {
    {"tetris", &(const TetrisMachine)STACKED(4, 1)},
    {"tetris-1", &vault_engine},
    {"3d-16", &(const TetrisMachine)STACKED(4, 0)},
    {"3d-1", &(const TetrisMachine)STACKED(1, 0)},
    {"2d-1", &planar_engine},
    {"2d-4", &(const TetrisMachine)PLANAR(2)},
    {"eyeriss-isca16", &eyeriss_isca16},
    {"eyeriss-chip", &eyeriss_chip},
};

#define WHOLE(key, field, min, max) {key, offsetof(TetrisMachine, field), true, min, max}
#define REAL(key, field) {key, offsetof(TetrisMachine, field), false, 0, 1e12}

static const MachineParameter parameters[] = {
    WHOLE("mesh_n", mesh, 1, MAX_MESH),
    WHOLE("pe_rows", pe_rows, 1, 4096),
    WHOLE("pe_cols", pe_columns, 1, 4096),
    WHOLE("word_bits", word_bits, 1, 64),
    WHOLE("gbuf_words", buffer_words, 0, 1e12),
    WHOLE("regfile_words", register_words, 1, 1e6),
    WHOLE("accumulate", accumulates, 0, 1),
    WHOLE("batch", batch, 1, MAX_BATCH),
    REAL("e_op_pj", op_energy),
    REAL("e_dram_pj", dram_energy),
    REAL("e_gbuf_pj", buffer_energy),
    REAL("e_inter_pe_pj", array_energy),
    REAL("e_regfile_pj", register_energy),
    REAL("e_hop_pj", hop_energy),
    REAL("e_idle_pj_per_cycle_whole_machine", idle_energy),
    {"dram_words_per_cycle_total", offsetof(TetrisMachine, dram_words_per_cycle), false, 1e-6,
     INFINITY},
    REAL("clock_mhz", clock_mhz),
    REAL("area_mm2", area_mm2),
};

const MachineFamily tetris_family = {
    sizeof(TetrisMachine), parameters, COUNT_OF(parameters), presets, COUNT_OF(presets), NULL};
