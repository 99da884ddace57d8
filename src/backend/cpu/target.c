#include "backend/cpu/target.h"

const Target *portable_target(void)
{
    static const Target portable = {.name = "portable C", .registers = 16, .word_bytes = 8};

    return &portable;
}

const Target *lead_of(const Target *target)
{
    return target->lead ? target->lead : target;
}

bool is_fallback_level(const Target *target)
{
    return target->lead && !target->byte_shuffle;
}

bool is_neon(const Target *target)
{
    return target->vector_bytes && (target->isa == ISA_ARMV7 || target->isa == ISA_AARCH64);
}

bool is_microcontroller(const Target *target)
{
    return target->is_bare_metal && target->isa != ISA_X86 && !is_neon(target);
}

bool is_scalar_microcontroller(const Target *target)
{
    return target->isa == ISA_THUMB1 || target->isa == ISA_THUMB2 || target->isa == ISA_RISCV32;
}

bool counts_instructions(const Target *target)
{
    return is_scalar_microcontroller(target) || target->isa == ISA_HELIUM;
}

bool joins_masks(const Target *target)
{
    return target->vector_bytes && target->isa != ISA_HELIUM;
}
