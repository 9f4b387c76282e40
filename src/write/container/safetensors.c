// A safetensors file: a u64 length, that much JSON, then the tensors' data with no gaps.
#include "base/json_writer.h"
#include "write/container/format.h"

static void put_metadata(tg_buffer *json, const tg_metadata *metadata, const char *fingerprint) {
    tg_json_open(json, "__metadata__", '{');
    tg_json_string(json, TG_KEY_FINGERPRINT, fingerprint);
    for (size_t i = 0; i < metadata->pairs.count; i++) {
        const tg_pair *pair = &metadata->pairs.items[i];
        if (pair->type == TG_VALUE_STRING)
            tg_json_string(json, pair->key, pair->bytes);
    }
    tg_json_close(json, '}');
}

static uint64_t alignment_of(const tg_metadata *metadata) {
    (void)metadata;
    return 1;
}

static void write_header(const tg_header *header, tg_buffer *out) {
    tg_buffer json = {0};
    tg_json_open(&json, NULL, '{');
    put_metadata(&json, header->metadata, header->fingerprint);
    for (size_t i = 0; i < header->tensor_count; i++) {
        const tg_stored_tensor *tensor = &header->tensors[i];
        const uint64_t span[] = {header->offsets[i], header->offsets[i] + tg_stored_bytes(tensor)};
        tg_json_open(&json, tensor->name, '{');
        tg_json_string(&json, "dtype", tg_type_name(tensor->type));
        tg_json_integers(&json, "shape", tensor->shape.extents, tensor->shape.rank);
        tg_json_integers(&json, "data_offsets", span, 2);
        tg_json_close(&json, '}');
    }
    tg_json_close(&json, '}');
    tg_buffer_pad(&json, 8, ' ');

    tg_buffer_le(out, 8, json.size);
    tg_buffer_append(out, json.bytes, json.size);
    out->failed |= json.failed;
    tg_buffer_free(&json);
}

const tg_format tg_safetensors_format = {alignment_of, write_header};
