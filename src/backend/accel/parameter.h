/* The numbers that describe a simulated machine, as tables, so that they can be set by name. */
#ifndef NNC_BACKEND_ACCEL_PARAMETER_H
#define NNC_BACKEND_ACCEL_PARAMETER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    const char *key;
    size_t offset; /* in the machine's struct, of an int64_t if `whole` and else of a double */
    bool whole;
    double min, max;
} MachineParameter;

typedef struct {
    const char *name;
    const void *machine;
} MachinePreset;

/* Machines that share a struct and a back end. */
typedef struct {
    size_t machine_bytes;
    const MachineParameter *parameters;
    int parameter_count;
    const MachinePreset *presets;
    int preset_count;
    /* What a file may list as "functions", then NULL; or NULL. Each sets its parameter, if any. */
    const char *const *functions;
} MachineFamily;

#endif
