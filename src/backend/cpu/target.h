/* What the kernel generators need to know of a processor. */
#ifndef NNC_BACKEND_CPU_TARGET_H
#define NNC_BACKEND_CPU_TARGET_H

#include <stdbool.h>

typedef enum {
    ISA_OTHER,
    ISA_X86,
    ISA_ARMV7,
    ISA_AARCH64,
    ISA_WASM,
    ISA_HELIUM,
    /* microcontrollers without vectors */
    ISA_THUMB1,
    ISA_THUMB2,
    ISA_RISCV32
} Isa;

/* The widest MACHINE_DOT that is one or two instructions. */
typedef enum { DOT_NONE, DOT_I16, DOT_U8_I8, DOT_I8_I8 } DotProduct;

typedef enum { OBJECT_ELF, OBJECT_MACH_O, OBJECT_COFF, OBJECT_WASM } ObjectFormat;

typedef enum { FOR_ALL, FOR_FLOATS, FOR_INTEGERS } LevelUse;

/* Levels pack their weights as if for vectors this wide. */
enum { SHARED_VECTOR_BYTES = 64 };

typedef struct Target Target;

struct Target {
    const char *name;
    const char *triple, *cpu, *features; /* NULL for portable C */
    const char *abi;                     /* where the triple does not settle it; else NULL */
    ObjectFormat format;
    bool is_bare_metal;
    Isa isa;
    int vector_bytes;    /* 0 without vectors */
    int registers;       /* vector registers, or those that hold scalars */
    int float_registers; /* of a microcontroller that has them beside those */
    int word_bytes;      /* of a pointer */
    bool fused_multiply_add;
    bool mask_registers;
    bool converts_halves;   /* between float and float16, in one instruction */
    bool dual_multiply;     /* Arm's DSP extension */
    bool matrix_multiply;   /* Arm's i8mm */
    bool byte_shuffle;      /* MACHINE_LOOKUP is one instruction */
    bool byte_popcount;     /* so is MACHINE_POPCOUNT on vectors of uint8 */
    bool word_popcount;     /* and on vectors of uint32, or on a microcontroller's word */
    bool flushes_denormals; /* in vectors */
    bool lacks_rounding;    /* floor, ceil and round of floats would be calls, lane by lane */
    int permute_lanes;      /* how far MACHINE_PERMUTE reaches; 0 without it */
    DotProduct dot;

    /* One target may stand for several, of which its code picks one at run time. They are in rising
     * order, and end with one that has no name. */
    const Target *levels;
    /* Of a level: the one that chooses each layer's algorithm, so that all can share the weights.
     */
    const Target *lead;
    LevelUse use; /* and whether it is only for networks with integer products, or without */
};

/* The target itself, unless it is a level. */
const Target *lead_of(const Target *target);
/* Whether it is the level for processors that have nothing but SSE2. Few run its code, and every
 * file holds it, so that is kept short. */
bool is_fallback_level(const Target *target);

bool is_neon(const Target *target);
/* One whose memory is small, and about as fast in any order. */
bool is_microcontroller(const Target *target);
bool is_scalar_microcontroller(const Target *target);
/* Whether its kernels are ranked by their instructions, and keep their order. */
bool counts_instructions(const Target *target);
/* Whether several vectors are best joined before their comparisons are packed into bits. */
bool joins_masks(const Target *target);

/* One lane, and nothing special. */
const Target *portable_target(void);

#endif
