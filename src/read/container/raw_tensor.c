#include "read/container/raw_tensor.h"
#include "base/bytes.h"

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

bool tg_raw_has_whole_heads(const tg_raw_tensor *raw, uint64_t head_rows) {
    return raw->shape.rank > 0 && tg_raw_size(raw) > 0 && !tg_type_is_block(raw->type) &&
           raw->shape.extents[0] % (3 * head_rows) == 0;
}

typedef struct {
    tg_raw_tensor view;
    const tg_raw_tensor *stored;
    uint64_t heads;
} stacked_heads;

static bool read_stacked(const tg_raw_tensor *raw, uint64_t offset, void *bytes, size_t size,
                         tg_error *err) {
    const stacked_heads *state = raw->reader_state;
    uint64_t unit = tg_raw_size(raw) / (3 * state->heads); // one head's q, k or v
    for (size_t done = 0, length; done < size; done += length) {
        uint64_t index = (offset + done) / unit, within = (offset + done) % unit;
        uint64_t stored_index = index % state->heads * 3 + index / state->heads;
        length = (size_t)tg_min(unit - within, size - done);
        if (!tg_raw_read(state->stored, stored_index * unit + within, (char *)bytes + done, length,
                         err))
            return false;
    }
    return true;
}

const tg_raw_tensor *tg_raw_stack_heads(tg_arena *arena, const tg_raw_tensor *raw,
                                        uint64_t head_rows, tg_error *err) {
    stacked_heads *state = TG_NEW(arena, stacked_heads, 1, err);
    if (!state)
        return NULL;
    *state = (stacked_heads){*raw, raw, raw->shape.extents[0] / (3 * head_rows)};
    state->view.reader = read_stacked;
    state->view.reader_state = state;
    return &state->view;
}
