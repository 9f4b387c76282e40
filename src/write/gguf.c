// A GGUF file, version 3, little-endian:
//
//     "GGUF", u32 version, u64 tensor count, u64 key count
//     each key:    string, u32 type, value                 (a string is a u64 length, then bytes)
//     each tensor: string, u32 rank, u64 extents with the row length first, u32 type, u64 offset
//     padding to the alignment, then each tensor's data, padded likewise
#include "base/bytes.h"
#include "write/formats.h"

#include <string.h>

enum {
    VERSION = 3,
    DEFAULT_ALIGNMENT = 32,
    LARGEST_ALIGNMENT = 1 << 20
};

typedef struct {
    tg_buffer *out; // NULL to count only
    uint64_t size;
} sink;

static void put(sink *to, const void *bytes, size_t size) {
    to->size += size;
    if (to->out)
        tg_buffer_append(to->out, bytes, size);
}

static void put_integer(sink *to, size_t width, uint64_t value) {
    uint8_t bytes[8];
    tg_store_le(bytes, width, value);
    put(to, bytes, width);
}

static void put_string(sink *to, const char *text) {
    put_integer(to, 8, strlen(text));
    put(to, text, strlen(text));
}

static void put_pair(sink *to, const tg_pair *pair) {
    put_string(to, pair->key);
    put_integer(to, 4, pair->type);
    if (pair->type == TG_VALUE_STRING)
        put_integer(to, 8, pair->size);
    put(to, pair->bytes, pair->size);
}

static void put_tensor(sink *to, const tg_entry *entry, uint64_t offset) {
    put_string(to, entry->item->name);
    put_integer(to, 4, entry->stored_shape.rank);
    for (unsigned i = entry->stored_shape.rank; i-- > 0;)
        put_integer(to, 8, entry->stored_shape.extents[i]);
    put_integer(to, 4, (uint64_t)tg_type_of(entry->type)->gguf_id);
    put_integer(to, 8, offset);
}

uint64_t tg_gguf_alignment(const tg_plan *plan) {
    const tg_pair *pair = tg_metadata_find(&plan->metadata, TG_KEY_ALIGNMENT);
    if (!pair)
        return DEFAULT_ALIGNMENT;
    uint64_t value = pair->type == TG_VALUE_U32 ? tg_load_le(pair->bytes, 4) : 0;
    return (value & (value - 1)) == 0 && value >= 8 && value <= LARGEST_ALIGNMENT ? value : 0;
}

uint64_t tg_gguf_header(const tg_plan *plan, const char *fingerprint, tg_buffer *out) {
    const tg_metadata *metadata = &plan->metadata;
    const tg_pair *inherited = tg_metadata_find(metadata, TG_KEY_FINGERPRINT);
    sink to = {.out = out};
    put(&to, "GGUF", 4);
    put_integer(&to, 4, VERSION);
    put_integer(&to, 8, plan->entry_count);
    put_integer(&to, 8, metadata->pairs.count + (inherited ? 0 : 1));

    put_pair(&to,
             &(tg_pair){TG_KEY_FINGERPRINT, TG_VALUE_STRING, fingerprint, strlen(fingerprint)});
    for (size_t i = 0; i < metadata->pairs.count; i++)
        if (&metadata->pairs.items[i] != inherited)
            put_pair(&to, &metadata->pairs.items[i]);

    uint64_t alignment = tg_max(tg_gguf_alignment(plan), 1), offset = 0;
    for (size_t i = 0; i < plan->entry_count; i++) {
        put_tensor(&to, &plan->entries[i], offset);
        offset += tg_round_up(tg_entry_bytes(&plan->entries[i]), alignment);
    }
    if (out)
        tg_buffer_pad(out, (size_t)alignment, '\0');
    return tg_round_up(to.size, alignment);
}
