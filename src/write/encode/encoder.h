// Encoders turn an entry's values into the bytes of one or more tensors in the file, chunk by
// chunk.
#ifndef TG_WRITE_ENCODE_ENCODER_H
#define TG_WRITE_ENCODE_ENCODER_H

#include "write/encode/workspace.h"

enum {
    TG_MAX_ENCODER_OUTPUTS = 5
};

// One tensor in the file.
typedef struct {
    const char *name;
    tg_shape shape;
    tg_type type;
} tg_stored_tensor;

static inline uint64_t tg_stored_bytes(const tg_stored_tensor *stored) {
    return tg_type_bytes(stored->type, tg_shape_count(&stored->shape));
}

// What one chunk adds to one output: `size` bytes at `offset` within that tensor, perhaps none.
// They stay valid until the workspace is used again.
typedef struct {
    const void *bytes;
    uint64_t offset;
    size_t size;
} tg_encoded;

// Passes over all of an entry's values that must end before any chunk is encoded.
typedef struct {
    unsigned (*passes)(const tg_entry *entry, tg_encoding encoding);
    // Adds the chunk that was just read to the entry's state. Chunks come in any order, on any
    // thread.
    bool (*measure)(const tg_entry_chunk *chunk, unsigned pass, tg_error *err);
} tg_preparation;

typedef struct tg_encoder {

    // Every chunk is made of whole rows. The planner must not give it longer rows than TG_MAX_SPAN.
    bool whole_rows;
    // NULL, or adds the outputs that follow the entry's own tensor, such as its scales. That tensor
    // is the first, and may be changed. It may use `arena` for their names.
    bool (*list_outputs)(tg_arena *arena, const tg_entry *entry, tg_stored_tensor *outputs,
                         size_t *count, tg_error *err);
    // NULL, or makes what the entry's chunks share.
    void *(*new_state)(tg_arena *arena, const tg_entry *entry, tg_error *err);
    const tg_preparation *prepare; // NULL if each chunk can be encoded by itself
    // Reads a chunk into the workspace. A pass that only measures the values stops here.
    bool (*read)(const tg_entry_chunk *chunk, tg_value_stats *stats, tg_error *err);
    // Encodes the chunk that was just read, and fills those of `encoded`, one for each output and
    // zeroed, that it adds to.
    bool (*encode)(const tg_entry_chunk *chunk, tg_encoded *encoded, tg_error *err);
    // What the chunk that was just encoded decodes to, in the basis of its codes and up to a factor
    // for each `scale_span`. NULL if the entry's type has a kernel for that.
    void (*decode)(const tg_entry_chunk *chunk, float *values);
} tg_encoder;

extern const tg_encoder tg_copy_encoder, tg_repack_encoder, tg_integer_encoder, tg_float_encoder,
    tg_block_encoder, tg_kept_codes_encoder, tg_scaled_rows_encoder, tg_scaled_spans_encoder,
    tg_kept_layer_encoder, tg_layer_encoder;

static inline const tg_encoder *tg_encoder_of(const tg_entry *entry) {
    // In the order of tg_action.
    static const tg_encoder *const encoders[] = {&tg_copy_encoder,        &tg_repack_encoder,
                                                 &tg_integer_encoder,     &tg_float_encoder,
                                                 &tg_block_encoder,       &tg_kept_codes_encoder,
                                                 &tg_scaled_rows_encoder, &tg_scaled_spans_encoder,
                                                 &tg_kept_layer_encoder,  &tg_layer_encoder};
    return encoders[entry->action];
}

// The chunk's share of the entry's own tensor, held in `bytes`.
static inline tg_encoded tg_chunk_bytes(const tg_entry_chunk *chunk, const void *bytes) {
    tg_type type = chunk->entry->type;
    return (tg_encoded){bytes, tg_type_bytes(type, chunk->first),
                        (size_t)tg_type_bytes(type, chunk->count)};
}

#endif
