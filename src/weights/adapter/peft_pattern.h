// The keys of PEFT's `alpha_pattern`, which are regular expressions.
#ifndef TG_WEIGHTS_ADAPTER_PEFT_PATTERN_H
#define TG_WEIGHTS_ADAPTER_PEFT_PATTERN_H

#include "base/buffer.h"

// Appends a glob that matches the same names of layers: to their end, and from their start or from
// just after a dot. False if the expression has something that a glob can't say.
bool tg_peft_pattern_to_glob(const char *expression, tg_buffer *glob);

#endif
