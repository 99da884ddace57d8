#include "backend/llvm/targets.h"

#include "backend/llvm/machine.h"
#include "backend/llvm/x86_levels.h"
#include "support/context.h"
#include "support/diagnostic.h"
#include "support/text.h"

#include <fnmatch.h>
#include <llvm-c/Core.h>
#include <stdio.h>
#include <string.h>

/* A row without a triple is this machine. */
static const Target named_targets[] = {
    {.name = "native"},
    {"x86-64", "x86_64-pc-linux-gnu", "x86-64", .features = ""},
    {"x86-64-v2", "x86_64-pc-linux-gnu", "x86-64-v2", .features = ""},
    {"x86-64-v3", "x86_64-pc-linux-gnu", "x86-64-v3", .features = ""},
    {"x86-64-v4", "x86_64-pc-linux-gnu", "x86-64-v4", .features = ""},
    /* The A9's own scheduler spills register tiles, and its tuning splits each vmla in two. */
    {"armv7-neon", "armv7-unknown-linux-gnueabihf", "cortex-a9",
     .features = "+neon,+use-misched,-expand-fp-mlx,-vmlx-hazards"},
    {"aarch64", "aarch64-unknown-linux-gnu", "generic", .features = "+neon"},
    {"cortex-m0plus", "thumbv6m-unknown-none-eabi", "cortex-m0plus", .features = ""},
    {"cortex-m4", "thumbv7em-unknown-none-eabihf", "cortex-m4", .features = ""},
    /* Many an M7 has only the single-precision FPU. */
    {"cortex-m7", "thumbv7em-unknown-none-eabihf", "cortex-m7", .features = "-fp64"},
    {"cortex-m33", "thumbv8m.main-unknown-none-eabihf", "cortex-m33", .features = ""},
    {"cortex-m55", "thumbv8.1m.main-unknown-none-eabihf", "cortex-m55", .features = ""},
    {"riscv32", "riscv32-unknown-unknown-elf", "generic-rv32", .features = "+m,+a,+c"},
    {"riscv64", "riscv64-unknown-linux-gnu", "generic-rv64", .features = "+m,+a,+f,+d,+c"},
    {"wasm32", "wasm32-unknown-unknown", "generic",
     .features = "+simd128,+bulk-memory,+nontrapping-fptoint"},
};

bool triple_is(const Target *target, const char *patterns)
{
    for (const char *at = patterns; *at; at += strcspn(at, " "), at += *at == ' ') {
        char pattern[64];

        (void)snprintf(pattern, sizeof pattern, "%.*s", (int)strcspn(at, " "), at);
        if (fnmatch(pattern, target->triple, 0) == 0)
            return true;
    }
    return false;
}

static void add_features(Target *target, const char *features)
{
    for (const char *at = features; *at; at += strspn(at, ",")) {
        int length = (int)strcspn(at, ",");

        if (length < 2 || (*at != '+' && *at != '-'))
            reject_usage("--features takes a list such as +avx2,-fma, not '%s'", features);
        target->features = arena_format(context_arena(), "%s%s%.*s", target->features,
                                        *target->features ? "," : "", length, at);
        at += length;
    }
}

bool has_feature(const Target *target, const char *feature)
{
    char *more = format_string("%s%s+%s", target->features, *target->features ? "," : "", feature);
    bool included = machine_includes(target, target->cpu, more);

    deallocate(more);
    return included;
}

static void describe_x86(Target *t)
{
    bool wide = has_feature(t, "avx512bw,+avx512vl,+avx512dq");

    t->isa = ISA_X86;
    t->vector_bytes = wide ? 64 : has_feature(t, "avx2") ? 32 : has_feature(t, "sse2") ? 16 : 0;
    t->registers = t->word_bytes == 4 ? 8 : wide ? 32 : 16;
    t->fused_multiply_add = wide || has_feature(t, "fma");
    t->mask_registers = wide;
    t->converts_halves = has_feature(t, "f16c");
    t->byte_shuffle = t->vector_bytes > 16 || has_feature(t, "ssse3");
    t->byte_popcount = wide && has_feature(t, "avx512bitalg");
    t->word_popcount = wide && has_feature(t, "avx512vpopcntdq");
    t->permute_lanes = wide ? 16 : t->vector_bytes == 32 ? 4 : 0;
    t->lacks_rounding = t->vector_bytes == 16 && !has_feature(t, "sse4.1");
    if (t->vector_bytes)
        t->dot = has_feature(t, wide ? "avx512vnni" : "avxvnni") ? DOT_U8_I8 : DOT_I16;
}

/* The registers are those that two pointers leave. LLVM gives Thumb-1 code only the low eight. */
static void describe_cortex_m(Target *t)
{
    t->isa = has_feature(t, "thumb2") ? ISA_THUMB2 : ISA_THUMB1;
    t->registers = t->isa == ISA_THUMB2 ? 12 : 6;
    t->float_registers = has_feature(t, "vfp2sp") ? 32 : 0;
    t->dual_multiply = has_feature(t, "dsp");
}

static void describe_helium(Target *t)
{
    t->isa = ISA_HELIUM;
    t->vector_bytes = 16;
    t->registers = 8;
    t->fused_multiply_add = t->flushes_denormals = has_feature(t, "mve.fp");
}

static void describe_arm(Target *t)
{
    /* LLVM would else pass floats in integer registers, without a word. */
    if (triple_is(t, "*eabihf*") && !has_feature(t, "vfp2sp"))
        reject_usage("'%s' passes floats in an FPU, which this processor lacks; end the triple in "
                     "eabi, or name an FPU in --features",
                     t->name);
    /* Before ARMv7, an unaligned load may give rotated bytes. */
    if (!has_feature(t, "v7"))
        add_features(t, "+strict-align");
    t->lacks_rounding = !has_feature(t, "fp-armv8d16sp");
    if (has_feature(t, "mve"))
        describe_helium(t);
    else if (has_feature(t, "mclass"))
        describe_cortex_m(t);
    if (!has_feature(t, "neon"))
        return;
    t->isa = ISA_ARMV7;
    t->vector_bytes = 16;
    t->byte_popcount = t->flushes_denormals = true;
}

static void describe_aarch64(Target *t)
{
    t->registers = 32;
    t->fused_multiply_add = true;
    if (!has_feature(t, "neon"))
        return;
    t->isa = ISA_AARCH64;
    t->vector_bytes = 16;
    t->converts_halves = true;
    t->byte_shuffle = t->byte_popcount = true;
    t->dot = has_feature(t, "dotprod") ? DOT_I8_I8 : DOT_NONE;
    t->matrix_multiply = has_feature(t, "i8mm");
}

static void describe_wasm(Target *t)
{
    if (!has_feature(t, "simd128"))
        return;
    t->isa = ISA_WASM;
    t->vector_bytes = 16;
    t->byte_shuffle = t->byte_popcount = true;
    t->dot = DOT_I16;
}

static void describe_risc(Target *t)
{
    t->registers = 32;
    t->fused_multiply_add = true;
}

/* Floats are passed in registers where there are any, as a C compiler with these features does. */
static void describe_riscv(Target *t)
{
    const char *floats = has_feature(t, "d")   ? "d"
                         : has_feature(t, "f") ? "f"
                         : has_feature(t, "e") ? "e"
                                               : "";

    describe_risc(t);
    if (t->is_bare_metal && t->word_bytes == 4) {
        t->isa = ISA_RISCV32;
        t->registers = *floats == 'e' ? 9 : 25;
        t->float_registers = has_feature(t, "f") ? 32 : 0;
        t->word_popcount = has_feature(t, "zbb");
    }
    t->abi = arena_format(context_arena(), "%s%s", t->word_bytes == 8 ? "lp64" : "ilp32", floats);
}

static const struct Architecture {
    const char *prefix; /* of the triple */
    void (*describe)(Target *);
    const char *cpu; /* for a bare triple */
} architectures[] = {
    {"x86_64", describe_x86, "x86-64"},
    {"i686", describe_x86, "pentium4"},
    {"aarch64", describe_aarch64, "generic"},
    {"arm64", describe_aarch64, "generic"},
    {"arm", describe_arm, "generic"},
    {"thumb", describe_arm, "generic"},
    {"riscv64", describe_riscv, "generic-rv64"},
    {"riscv32", describe_riscv, "generic-rv32"},
    {"wasm32", describe_wasm, "generic"},
    {"powerpc64le", describe_risc, "ppc64le"},
    {"loongarch64", describe_risc, "la464"},
};

#define BARE_METAL "*-*-none* *-*-unknown* *-*-elf"

/* What C compilers take a triple to imply, and LLVM does not. The first match counts. */
static const struct {
    const char *triples, *cpu, *features;
} conventions[] = {
    {"arm64* aarch64*", NULL, ""},
    {"*v6m-*eabihf *v7m-*eabihf *v8m.base-*eabihf", NULL, ""}, /* these have no FPU */
    {"*v7em-*eabihf", "cortex-m4", ""},
    {"*m.main-*eabihf *v8r-*eabihf", NULL, "+fp-armv8d16sp"},
    {"*v7*eabihf* *v8*eabihf* *v9*eabihf*", NULL, "+vfp3d16"},
    {"arm-*eabihf* thumb-*eabihf*", "arm1176jzf-s", "+vfp2"},
    {"*eabihf*", NULL, "+vfp2"},
    {"*v7*-android* *v7*-windows* *v7*-ios*", NULL, "+neon"},
    /* Start-up code for soft float leaves any FPU switched off. */
    {"arm* thumb*", NULL, "-fpregs"},
    {"riscv*-*-none* riscv*-*-unknown* riscv*-*-elf", NULL, "+m,+a,+c"},
    {"riscv*", NULL, "+m,+a,+f,+d,+c"},
    {"*", NULL, ""},
};

static const struct Architecture *find_architecture(const char *triple)
{
    for (int i = 0; i < COUNT_OF(architectures); i++)
        if (strncmp(triple, architectures[i].prefix, strlen(architectures[i].prefix)) == 0)
            return &architectures[i];
    return NULL;
}

const char *target_name(int position)
{
    return position < COUNT_OF(named_targets) ? named_targets[position].name : NULL;
}

static _Noreturn void reject_unknown(const char *name)
{
    Text choices = {0};

    for (int i = 0; target_name(i); i++)
        text_print(&choices, "%s, ", target_name(i));
    text_print(&choices, "or an LLVM triple that starts with");
    for (int i = 0; i < COUNT_OF(architectures); i++)
        text_print(&choices, "%s %s", i ? "," : "", architectures[i].prefix);
    reject_usage("unknown target '%s'; choose %s", name, choices.bytes);
}

static Target find_target(const char *name)
{
    for (int i = 0; target_name(i); i++)
        if (strcmp(name, target_name(i)) == 0)
            return named_targets[i];

    const struct Architecture *architecture = find_architecture(name);
    if (!architecture || !strchr(name, '-'))
        reject_unknown(name);

    Target target = {.name = arena_format(context_arena(), "%s", name),
                     .triple = keep_message(LLVMNormalizeTargetTriple(name))};
    int row = 0;

    while (!triple_is(&target, conventions[row].triples))
        row++;
    target.cpu = conventions[row].cpu ? conventions[row].cpu : architecture->cpu;
    target.features = conventions[row].features;
    return target;
}

static void describe_system(Target *t)
{
    t->format = triple_is(t, "wasm*")   ? OBJECT_WASM
                : triple_is(t, "*-elf") ? OBJECT_ELF
                : triple_is(t, "*-macho *-darwin* *-macos* *-ios* *-tvos* *-watchos* *-xros*")
                    ? OBJECT_MACH_O
                : triple_is(t, "*-windows* *-uefi* *-coff") ? OBJECT_COFF
                                                            : OBJECT_ELF;
    t->is_bare_metal = t->format != OBJECT_WASM && triple_is(t, BARE_METAL);
}

static void describe(Target *target)
{
    const struct Architecture *architecture = find_architecture(target->triple);
    LLVMTargetMachineRef machine = machine_new(target);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    bool big_endian = LLVMByteOrder(layout) == LLVMBigEndian;

    target->word_bytes = (int)LLVMPointerSize(layout);
    target->registers = 16;
    LLVMDisposeTargetData(layout);
    release_deferred(machine);
    if (big_endian)
        reject_usage("'%s' is big-endian; choose a little-endian --target", target->triple);
    if (architecture)
        architecture->describe(target);
}

static const Target *resolve(const char *name, const char *cpu, const char *features)
{
    Target target = find_target(name);

    llvm_start();
    if (!target.triple) {
        target.triple = keep_message(LLVMGetDefaultTargetTriple());
        target.cpu = keep_message(LLVMGetHostCPUName());
        target.features = cpu ? "" : keep_message(LLVMGetHostCPUFeatures());
    }
    describe_system(&target);
    if (cpu)
        target.cpu = arena_format(context_arena(), "%s", cpu);
    if (features)
        add_features(&target, features);
    if (cpu || features) {
        machine_validate(&target);
        target.name = arena_format(context_arena(), "%s (%s%s%s)", name, cpu ? cpu : "",
                                   cpu && features ? ", " : "", features ? features : "");
    }
    describe(&target);
    if (strcmp(target.name, "x86-64") == 0)
        target.levels = x86_levels(&target);
    return arena_copy(context_arena(), &target, 1, sizeof target);
}

static void forget_native(void *native)
{
    deallocate(native);
}

const Target *native_target(void)
{
    const Target **native = context_state(forget_native, sizeof(const Target *));

    if (!*native)
        *native = resolve(target_name(0), NULL, NULL);
    return *native;
}

const Target *target_resolve(const char *name, const char *cpu, const char *features)
{
    if (!name)
        name = target_name(0);
    if (strcmp(name, target_name(0)) == 0 && !cpu && !features)
        return native_target();
    return resolve(name, cpu, features);
}
