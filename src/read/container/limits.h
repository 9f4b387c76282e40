// The most that the readers accept. Each limit is far above what published models need, and low
// enough that a file is refused before it costs much time or memory. docs/inputs.md lists
// them, with the limits on JSON (read/json/parse.h) and on shapes (tensor/shape.h).
#ifndef TG_READ_CONTAINER_LIMITS_H
#define TG_READ_CONTAINER_LIMITS_H

enum {
    // A safetensors or GGUF header, a shard index, a zip directory or a pickle.
    TG_MAX_HEADER_BYTES = 32 << 20,
    TG_MAX_TENSORS = 150000,
    TG_MAX_METADATA_KEYS = 150000,
    TG_MAX_NAME_BYTES = 1024,
    // Pickles: nested containers, and values built or remembered.
    TG_MAX_PICKLE_DEPTH = 256,
    TG_MAX_PICKLE_VALUES = 2500000,
    // Deflate reaches about 1,030 to 1 on zeros, so a larger stated size can't be right.
    TG_MAX_INFLATION = 1040,
};

// A deflated storage, and the range of storage that a strided tensor spans, are held in memory
// whole.
#define TG_MAX_HELD_BYTES (UINT64_C(4) << 30)

#endif
