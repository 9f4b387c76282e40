#include "job/fingerprint.h"

#include "base/bytes.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    SAMPLE_SIZE = 1024,
    SAMPLE_COUNT = 64
};

static uint64_t hash_number(uint64_t hash, uint64_t number) {
    uint8_t bytes[8];
    tg_store_le(bytes, sizeof bytes, number);
    return tg_hash(hash, bytes, sizeof bytes);
}

static bool hash_samples(const tg_source *file, uint64_t *hash, tg_error *err) {
    *hash = hash_number(*hash, file->size);
    uint64_t stride = tg_max(file->size / SAMPLE_COUNT, SAMPLE_SIZE);
    for (uint64_t at = 0; at < file->size; at += stride) {
        uint8_t sample[SAMPLE_SIZE];
        size_t size = (size_t)tg_min(SAMPLE_SIZE, file->size - at);
        if (!tg_source_read(file, at, sample, size, err))
            return false;
        *hash = tg_hash(*hash, sample, size);
    }
    return true;
}

bool tg_fingerprint_sources(const tg_source_log *sources, uint64_t *hash, tg_error *err) {
    *hash = tg_hash(TG_HASH_START, TOGGUF_VERSION, strlen(TOGGUF_VERSION));
    bool ok = true;
    for (size_t i = 0; ok && i < sources->records.count; i++) {
        tg_arena arena = {0};
        const tg_source *file = tg_source_open(&arena, NULL, sources->records.items[i].path, err);
        ok = file && hash_samples(file, hash, err);
        tg_arena_free(&arena);
    }
    return ok;
}

bool tg_fingerprint_target(tg_target *target, uint64_t sources_hash, tg_encoding encoding,
                           tg_error *err) {
    tg_buffer header = {0};
    tg_layout_header(&target->layout, NULL, &header);
    bool ok = !header.failed || tg_fail_memory(err);
    uint64_t hash = tg_hash(sources_hash, header.bytes, header.size);
    hash = hash_number(hash_number(hash, encoding.effort), encoding.non_finite);
    tg_buffer_free(&header);
    (void)snprintf(target->fingerprint.text, sizeof target->fingerprint.text, "%016" PRIx64, hash);
    return ok;
}
