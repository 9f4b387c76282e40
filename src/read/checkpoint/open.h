// Opening whatever the user names as a checkpoint.
#ifndef TG_READ_CHECKPOINT_OPEN_H
#define TG_READ_CHECKPOINT_OPEN_H

#include "read/checkpoint/checkpoint.h"

// Opens a file, a shard, a shard index or a model folder, recognised by content. Reads headers
// only, and checks that every tensor is within its file. `arena` owns the result and its open
// files. `log` may be NULL.
const tg_checkpoint *tg_checkpoint_open(tg_arena *arena, tg_source_log *log, const char *path,
                                        tg_error *err);

// The same, into a checkpoint of the caller's. After a failure, that still lists the headers,
// tensors and metadata that could be read, but the tensors' data must not be read.
bool tg_checkpoint_read(tg_arena *arena, tg_source_log *log, const char *path,
                        tg_checkpoint *checkpoint, tg_error *err);

#endif
