/* The readers of options' values. */
#ifndef NNC_DRIVER_OPTION_VALUES_H
#define NNC_DRIVER_OPTION_VALUES_H

#include "driver/options.h"

/* Into the field at the option's offset: a bool, a string, an int64_t, and two kinds of double. */
OptionReader read_flag, read_string, read_whole, read_fraction, read_above_zero,
    read_channel_numbers;
/* Adds to the Strings there. */
OptionReader read_tensor_name;

/* Each for one option. */
OptionReader read_emit, read_report, read_shape, read_const, read_dim, read_size, read_state,
    read_name, read_search, read_partition, read_tt, read_binarize, read_quantize, read_fit,
    read_samples, read_tune_by, read_hls_arch, read_part, read_budget, read_fifo_depth;

#endif
