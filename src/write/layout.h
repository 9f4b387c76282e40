// Where everything goes in an output file, and the header that says so.
#ifndef TG_WRITE_LAYOUT_H
#define TG_WRITE_LAYOUT_H

#include "base/buffer.h"
#include "plan/plan.h"

typedef struct {
    char text[17]; // hexadecimal
} tg_fingerprint;

typedef struct {
    const tg_plan *plan;
    bool safetensors;
    const uint64_t *offsets; // where each entry's data starts in the file, and then the file's size
    uint64_t size;
} tg_layout;

bool tg_layout_make(tg_arena *arena, const tg_plan *plan, bool safetensors, tg_layout *layout,
                    tg_error *err);

// The size of the plan's GGUF file, without the cost of a layout.
uint64_t tg_layout_size(const tg_plan *plan);

// Writes all that comes before the first tensor into an empty buffer. A NULL fingerprint is zeros.
void tg_layout_header(const tg_layout *layout, const tg_fingerprint *fingerprint, tg_buffer *out);

#endif
