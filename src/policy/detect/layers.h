// The numbered blocks that most of a network is made of.
#ifndef TG_POLICY_DETECT_LAYERS_H
#define TG_POLICY_DETECT_LAYERS_H

#include <stdbool.h>

// The first word of the name that is a number, or NULL.
const char *tg_find_block_number(const char *name);

// Whether the word before `number` says that it counts blocks, as in `blocks.3` or `layer.3`.
bool tg_counts_blocks(const char *name, const char *number);

// `blocks.3.attn.weight` and `layers.3.weight` are in a block. `time_embed.2.weight` is only the
// third step of one module.
bool tg_is_in_numbered_block(const char *name);

#endif
