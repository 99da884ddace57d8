#include "backend/cpu/lower.h"
#include "backend/llvm/jit.h"
#include "backend/llvm/targets.h"
#include "passes/exact/optimise.h"

Executable *jit_executor(const Graph *graph)
{
    const Target *target = native_target();
    Graph *optimised = optimise(graph, 0);
    Lowered lowered = cpu_lower(optimised, &(LowerOptions){.target = target});
    Executable *executable = jit_compile(lowered.program, target, NULL);

    lowered_free(&lowered);
    graph_free(optimised);
    return executable;
}
