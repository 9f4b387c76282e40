#include "read/checkpoint/open.h"

#include "os/path.h"
#include "read/checkpoint/folder.h"
#include "read/checkpoint/pipeline.h"
#include "read/checkpoint/shards.h"
#include "read/source/remote.h"

#include <string.h>

// In a Hugging Face cache, the folder that names the model is two above the files.
static const char *find_folder_name(tg_arena *arena, const char *path, tg_error *err) {
    bool is_address = tg_path_is_address(path);
    const char *config = tg_path_beside(arena, path, "config.json", err);
    if (!config || (is_address && !(path = tg_remote_local_path(arena, path, err))))
        return NULL;
    // Finding the name of "." takes a listing of its parent, so it is done only for a model folder.
    bool is_model = !is_address && tg_source_probe(config) == TG_PATH_FILE;
    const char *names[3];
    for (size_t i = 0; i < TG_COUNT(names); i++) {
        path = tg_path_beside(arena, path, "", err);
        path = path ? (is_model ? tg_folder_named_path : tg_path_trim)(arena, path, err) : NULL;
        if (!path)
            return NULL;
        names[i] = tg_path_name(path);
    }
    return strcmp(names[1], "snapshots") == 0 ? names[2] : names[0];
}

static bool add_path(tg_arena *arena, tg_checkpoint *checkpoint, const char *path, tg_error *err) {
    if (tg_source_probe(path) != TG_PATH_FOLDER)
        return tg_checkpoint_add_model(arena, checkpoint, path, "", err);
    bool is_pipeline;
    return tg_folder_is_pipeline(arena, path, &is_pipeline, err) &&
           (is_pipeline ? tg_checkpoint_add_pipeline(arena, checkpoint, path, err)
                        : tg_checkpoint_add_folder(arena, checkpoint, path, "", err));
}

bool tg_checkpoint_read(tg_arena *arena, tg_source_log *log, const char *path,
                        tg_checkpoint *checkpoint, tg_error *err) {
    *checkpoint = (tg_checkpoint){
        .path = tg_arena_format(arena, err, "%s", path), .folder_name = "", .log = log};
    if (!checkpoint->path || !add_path(arena, checkpoint, path, err))
        return false;
    if (checkpoint->tensors.count == 0)
        return tg_fail(err, TG_ERROR_NOT_A_MODEL,
                       "%s: it holds no tensors; pass the file that has the model's weights", path);
    checkpoint->folder_name = find_folder_name(arena, checkpoint->headers.items[0].file->path, err);
    return checkpoint->folder_name != NULL;
}

const tg_checkpoint *tg_checkpoint_open(tg_arena *arena, tg_source_log *log, const char *path,
                                        tg_error *err) {
    tg_checkpoint *checkpoint = TG_NEW(arena, tg_checkpoint, 1, err);
    return checkpoint && tg_checkpoint_read(arena, log, path, checkpoint, err) ? checkpoint : NULL;
}
