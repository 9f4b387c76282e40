// Metadata that its author may not mean to publish.
#ifndef TG_KEYS_PRIVATE_H
#define TG_KEYS_PRIVATE_H

#include "base/notice.h"
#include "tensor/metadata.h"

// Adds a note that names the keys which hold a workflow, a prompt or a local path, and the --unset
// that removes them. The keys of `set` are the user's own, and are passed over.
bool tg_note_private_keys(tg_arena *arena, const tg_metadata *metadata, const tg_metadata *set,
                          tg_notices *notices, tg_error *err);

#endif
