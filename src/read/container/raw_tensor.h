// A tensor as its container holds it: a named array of bytes, with no meaning attached yet.
#ifndef TG_READ_CONTAINER_RAW_TENSOR_H
#define TG_READ_CONTAINER_RAW_TENSOR_H

#include "read/source/source.h"
#include "tensor/shape.h"
#include "tensor/type.h"

typedef struct tg_raw_tensor tg_raw_tensor;

// Serves the bytes of a tensor that is not one plain run of bytes in its file. Any thread may call
// it.
typedef bool tg_raw_reader(const tg_raw_tensor *raw, uint64_t offset, void *bytes, size_t size,
                           tg_error *err);

struct tg_raw_tensor {
    const char *name;
    tg_type type;
    tg_shape shape; // as stored; a GGUF file may give the true one in its metadata
    const tg_source *file;
    uint64_t offset;       // of the first byte in the file; with a `reader`, only roughly
    tg_raw_reader *reader; // with `reader_state`, for checksummed, deflated or strided data
    void *reader_state;
};

// Tensors with unique names. Zeroed, it is empty.
typedef struct {
    tg_raw_tensor *items;
    size_t count, capacity;
    tg_index index; // name to position in `items`
} tg_raw_tensors;

// A tensor of the input that is left out.
typedef struct {
    const char *name;
    const char *reason;
} tg_dropped;

typedef TG_LIST(tg_dropped) tg_dropped_list;

static inline uint64_t tg_raw_size(const tg_raw_tensor *raw) {
    return tg_type_bytes(raw->type, tg_shape_count(&raw->shape));
}

static inline void tg_raw_prefetch(const tg_raw_tensor *raw, uint64_t offset, uint64_t size) {
    tg_source_prefetch(raw->file, raw->offset + offset, size);
}

// Reads `size` of the tensor's row-major bytes from `offset`. Any thread may call it.
bool tg_raw_read(const tg_raw_tensor *raw, uint64_t offset, void *bytes, size_t size,
                 tg_error *err);

// A tensor without a name whose values are in memory, and must outlive it. Messages about it name
// `file`.
tg_raw_tensor *tg_raw_of_floats(tg_arena *arena, float *values, tg_shape shape,
                                const tg_source *file, tg_error *err);

// Whether its rows can be q, k and v of `head_rows` each, for one head after another.
bool tg_raw_has_whole_heads(const tg_raw_tensor *raw, uint64_t head_rows);

// A view of such a tensor that has all of q, then all of k, then all of v.
const tg_raw_tensor *tg_raw_stack_heads(tg_arena *arena, const tg_raw_tensor *raw,
                                        uint64_t head_rows, tg_error *err);

#endif
