#include "container/raw_tensor.h"

#include <assert.h>

bool tg_raw_read(const tg_raw_tensor *raw, uint64_t offset, void *bytes, size_t size,
                 tg_error *err) {
    assert(offset + size <= tg_raw_size(raw));
    if (size == 0)
        return true;
    return raw->reader ? raw->reader(raw, offset, bytes, size, err)
                       : tg_source_read(raw->file, raw->offset + offset, bytes, size, err);
}
