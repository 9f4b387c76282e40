// Files on this machine.
#include "read/source/source.h"

static bool open_local(tg_arena *arena, tg_source *source, tg_error *err) {
    const tg_file *file = tg_file_open(arena, source->path, err);
    if (!file)
        return false;
    source->size = file->size;
    source->version = file->version;
    source->handle = file;
    return true;
}

static bool read_local(const tg_source *source, uint64_t offset, void *bytes, size_t size,
                       tg_error *err) {
    return tg_file_read(source->handle, offset, bytes, size, err);
}

const tg_source_backend tg_local_backend = {
    .open = open_local,
    .read = read_local,
    .probe = tg_path_probe,
    .list = tg_folder_list,
};

tg_source tg_source_of_file(const tg_file *file) {
    return (tg_source){file->path, file->size, file->version, &tg_local_backend, file, NULL};
}
