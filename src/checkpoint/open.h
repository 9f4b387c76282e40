// Opening whatever the user names as a checkpoint.
#ifndef TG_CHECKPOINT_OPEN_H
#define TG_CHECKPOINT_OPEN_H

#include "checkpoint/checkpoint.h"

// Opens a file, a shard, a shard index or a model folder, recognised by content. Reads headers
// only, and checks that every tensor is within its file. `arena` owns the result and its open
// files. `log` may be NULL.
const tg_checkpoint *tg_checkpoint_open(tg_arena *arena, tg_source_log *log, const char *path,
                                        tg_error *err);

#endif
