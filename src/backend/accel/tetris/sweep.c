#include "backend/accel/tetris/sweep.h"

#include <math.h>

static double elements(const TetrisMachine *engine)
{
    return (double)(engine->pe_rows * engine->pe_columns);
}

static double words(const TetrisMachine *engine)
{
    return (double)engine->buffer_words + elements(engine) * (double)engine->register_words;
}

AreaModel area_model(void)
{
    const TetrisMachine *a = &planar_engine, *b = &vault_engine;
    double determinant = elements(a) * words(b) - elements(b) * words(a);

    return (AreaModel){(a->area_mm2 * words(b) - b->area_mm2 * words(a)) / determinant,
                       (elements(a) * b->area_mm2 - elements(b) * a->area_mm2) / determinant};
}

double buffer_energy_exponent(void)
{
    return log(planar_engine.buffer_energy / vault_engine.buffer_energy) /
           log((double)planar_engine.buffer_words / (double)vault_engine.buffer_words);
}

bool rebalance(const TetrisMachine *machine, int64_t side, TetrisMachine *result)
{
    AreaModel area = area_model();

    *result = *machine;
    result->pe_rows = result->pe_columns = side;
    result->buffer_words = 0;

    double spare = machine->area_mm2 / engine_count(machine) - elements(result) * area.element;
    double buffer_words = round(spare / area.word - words(result));

    if (buffer_words < 1)
        return false;
    result->buffer_words = (int64_t)buffer_words;
    result->buffer_energy *=
        pow(buffer_words / fmax(1, (double)machine->buffer_words), buffer_energy_exponent());
    return true;
}
