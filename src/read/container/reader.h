// The interface of a container's reader, and the functions that the readers share.
#ifndef TG_READ_CONTAINER_READER_H
#define TG_READ_CONTAINER_READER_H

#include "base/notice.h"
#include "read/container/limits.h"
#include "read/container/raw_tensor.h"
#include "tensor/metadata.h"

// The remedy for a file that breaks the rules of its format.
#define TG_DAMAGED "the file is damaged, download it again"

// Why an exponential moving average of the weights is left out, and how to get it instead.
#define TG_EMA_REASON "an EMA copy of the weights"
#define TG_EMA_ADVICE "; to convert the EMA copy instead, save it in a file of its own"

// The first bytes of a file, followed by zeros.
typedef struct {
    char bytes[512 + 1];
    size_t size;
} tg_head;

bool tg_head_read(const tg_source *file, tg_head *head, tg_error *err);

// What one file says about itself, apart from its tensors.
typedef struct {
    const tg_source *file;
    const char *prefix;  // put before its tensors' names, if it is a component of a pipeline
    uint64_t data_start; // the position from which its header counts offsets
    tg_metadata metadata;
} tg_file_header;

// A file whose header is being read, and where the results go.
typedef struct {
    tg_arena *arena;
    tg_file_header header;
    tg_raw_tensors *tensors; // may already hold those of other shards
    tg_notices *notices;
    tg_dropped_list *dropped;
} tg_reading;

typedef struct {
    const char *name;
    bool (*recognises)(const tg_head *head);
    // Fills in `reading->header` and adds the file's tensors. If it fails, what it has read so far
    // stays there to be shown, but the tensors' data must not be read.
    bool (*read)(tg_reading *reading, tg_error *err);
} tg_container_reader;

extern const tg_container_reader tg_safetensors_reader, tg_gguf_reader, tg_pytorch_reader;

// Adds a tensor of the current file, with a copy of its name. Checks the limits and that the name
// is new, but not the position of the data.
bool tg_reading_add(tg_reading *reading, tg_raw_tensor raw, tg_error *err);

// Fails with TG_ERROR_LIMIT if `count` of `what` is more than `limit`.
bool tg_check_limit(const char *path, const char *what, uint64_t count, uint64_t limit,
                    tg_error *err);

// Fails with TG_ERROR_TRUNCATED if the file is shorter than its header says.
bool tg_check_length(const tg_source *file, uint64_t expected, tg_error *err);

#endif
