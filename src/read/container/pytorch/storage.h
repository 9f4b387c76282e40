// The bytes of PyTorch's tensors. A tensor is a view of a storage, which is a member of the zip
// archive: it may start anywhere in it, share it with others, and step through it in any order.
#ifndef TG_READ_CONTAINER_PYTORCH_STORAGE_H
#define TG_READ_CONTAINER_PYTORCH_STORAGE_H

#include "read/container/pytorch/zip.h"
#include "read/container/raw_tensor.h"

// The cache of deflated and strided data, which the tensors of one file share.
typedef struct tg_storage_cache tg_storage_cache;
typedef struct tg_storage tg_storage;

tg_storage_cache *tg_storage_cache_new(tg_arena *arena, tg_error *err);

// Keeps a copy of `member`, which has not been located yet.
tg_storage *tg_storage_new(tg_arena *arena, tg_storage_cache *cache, const tg_zip_member *member,
                           tg_error *err);

// Sets up `raw`, whose name, type and shape are already set, to read its values from `storage`.
// `first` and the strides count values. Fails if the view does not fit within the storage.
bool tg_storage_attach(tg_arena *arena, tg_storage *storage, uint64_t first,
                       const uint64_t strides[TG_MAX_RANK], tg_raw_tensor *raw, tg_error *err);

#endif
