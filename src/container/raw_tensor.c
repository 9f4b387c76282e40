#include "container/raw_tensor.h"

#include <assert.h>
#include <string.h>

bool tg_raw_read(const tg_raw_tensor *raw, uint64_t offset, void *bytes, size_t size,
                 tg_error *err) {
    assert(offset + size <= tg_raw_size(raw));
    if (size == 0)
        return true;
    return raw->reader ? raw->reader(raw, offset, bytes, size, err)
                       : tg_source_read(raw->file, raw->offset + offset, bytes, size, err);
}

static bool read_from_memory(const tg_raw_tensor *raw, uint64_t offset, void *bytes, size_t size,
                             tg_error *err) {
    (void)err;
    memcpy(bytes, (const char *)raw->reader_state + offset, size);
    return true;
}

tg_raw_tensor *tg_raw_of_floats(tg_arena *arena, float *values, tg_shape shape,
                                const tg_source *file, tg_error *err) {
    tg_raw_tensor *raw = TG_NEW(arena, tg_raw_tensor, 1, err);
    if (!raw)
        return NULL;
    *raw =
        (tg_raw_tensor){.type = TG_F32, .shape = shape, .file = file, .reader = read_from_memory};
    raw->reader_state = values;
    return raw;
}
