// Encoders turn an entry's values into the bytes of one or more tensors in the file, chunk by
// chunk. The planner gives each entry its encoder.
#ifndef TG_WRITE_ENCODE_ENCODER_H
#define TG_WRITE_ENCODE_ENCODER_H

#include "write/encode/workspace.h"

enum {
    TG_MAX_ENCODER_OUTPUTS = 4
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
    unsigned (*passes)(tg_encoding encoding);
    // Adds the chunk that was just read to the entry's state. Chunks come in any order, on any
    // thread.
    bool (*measure)(const tg_entry_chunk *chunk, unsigned pass, tg_error *err);
} tg_preparation;

typedef struct tg_encoder {
    const char *action; // its name in JSON output
    // The values pass through f32 and are rounded, so the entry's type must hold their range.
    bool rounds;
    // Every chunk is made of whole rows. The planner must not give it longer rows than TG_MAX_SPAN.
    bool whole_rows;
    // NULL, or lists the outputs that follow the entry's own tensor, such as its scales. It may use
    // `arena` for their names.
    bool (*extra_outputs)(tg_arena *arena, const tg_entry *entry, tg_stored_tensor *outputs,
                          size_t *count, tg_error *err);
    // NULL, or makes what the entry's chunks share.
    void *(*new_state)(tg_arena *arena, const tg_entry *entry, tg_error *err);
    const tg_preparation *prepare; // NULL if each chunk can be encoded by itself
    // Reads a chunk into the workspace. A pass that only measures the values stops here.
    bool (*read)(const tg_entry_chunk *chunk, tg_value_stats *stats, tg_error *err);
    // Encodes the chunk that was just read, and fills those of `encoded`, one for each output and
    // zeroed, that it adds to.
    bool (*encode)(const tg_entry_chunk *chunk, tg_encoded *encoded, tg_error *err);
} tg_encoder;

// Whether an adapter changes the entry's values, and their source is no finer than the entry's
// type. See write/encode/dither.h.
bool tg_entry_may_erase(const tg_entry *entry);

// The stored bytes, unchanged. The source must have the entry's type, or be U8 for I8.
extern const tg_encoder tg_copy_encoder;
// int8 codes into Q8_0 blocks. The source must be TG_REPACK_YES.
extern const tg_encoder tg_repack_encoder;
// From one integer type to a signed one, exactly.
extern const tg_encoder tg_integer_encoder;
extern const tg_encoder tg_float_encoder;
extern const tg_encoder tg_block_encoder;
// ComfyUI's int8 and fp8 layers. The first is for a source that has the entry's codes throughout,
// the second quantizes whole rows, and the third spans of any length, which it reads more than
// once.
extern const tg_encoder tg_kept_codes_encoder, tg_scaled_rows_encoder, tg_scaled_spans_encoder;

// The size of the entry's own tensor.
static inline uint64_t tg_entry_bytes(const tg_entry *entry) {
    return tg_type_bytes(entry->type, tg_shape_count(&entry->tensor->shape));
}

// Whether the entry's type can take values of that range.
static inline bool tg_entry_holds(const tg_entry *entry, tg_range range) {
    return !entry->encoder->rounds || tg_type_holds(entry->type, range);
}

// The chunk's share of the entry's own tensor, held in `bytes`.
static inline tg_encoded tg_chunk_bytes(const tg_entry_chunk *chunk, const void *bytes) {
    tg_type type = chunk->entry->type;
    return (tg_encoded){bytes, tg_type_bytes(type, chunk->first),
                        (size_t)tg_type_bytes(type, chunk->count)};
}

#endif
