// The parts of a GGUF header that gguf.c and gguf_map.c both read.
#ifndef TG_READ_CONTAINER_GGUF_FIELDS_H
#define TG_READ_CONTAINER_GGUF_FIELDS_H

#include "read/container/stream.h"
#include "tensor/metadata.h"

// Reads from the start of the file, and checks the version and both counts.
bool tg_gguf_read_counts(tg_stream *stream, uint64_t *tensor_count, uint64_t *key_count,
                         tg_error *err);

// Fills in the key, which must not be among `earlier`, and the type. The value comes next.
bool tg_gguf_read_key(tg_arena *arena, tg_stream *stream, const tg_metadata *earlier, tg_pair *pair,
                      tg_error *err);

bool tg_gguf_read_value_type(tg_stream *stream, const char *key, tg_value_type *type,
                             tg_error *err);

bool tg_gguf_find_alignment(const char *path, const tg_metadata *metadata, uint64_t *alignment,
                            tg_error *err);

#endif
