// Where each tensor goes in an output file, and the header that says so.
#ifndef TG_WRITE_CONTAINER_FILE_LAYOUT_H
#define TG_WRITE_CONTAINER_FILE_LAYOUT_H

#include "base/buffer.h"
#include "policy/plan/plan.h"
#include "write/encode/encoder.h"

// The value of TG_KEY_FINGERPRINT, in hexadecimal. command/job/fingerprint.h says what it
// covers.
typedef struct {
    char text[33];
} tg_fingerprint;

typedef struct {
    const tg_plan *plan;
    // The outputs of every entry's encoder, in order. Those of entry `i` run from `first_output[i]`
    // to before `first_output[i + 1]`.
    TG_LIST(tg_stored_tensor) outputs;
    size_t *first_output;
    uint64_t *offsets;  // where each output's data starts, from the end of the header
    uint64_t alignment; // what that data is padded to a multiple of
    uint64_t header_size, size;
} tg_file_layout;

// Where an output's data starts in the file.
static inline uint64_t tg_file_layout_position(const tg_file_layout *layout, size_t output) {
    return layout->header_size + layout->offsets[output];
}

// `name` is general.name, and may be NULL while it is not known.
bool tg_file_layout_make(tg_arena *arena, const tg_plan *plan, const char *name,
                         tg_file_layout *layout, tg_error *err);

// Writes all that comes before the first tensor into an empty buffer. A NULL fingerprint is zeros.
void tg_file_layout_header(const tg_file_layout *layout, const tg_fingerprint *fingerprint,
                           tg_buffer *out);

#endif
