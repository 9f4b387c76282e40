#include "os/output.h"

#include "os/file.h"
#include "os/path.h"
#include "os/system.h"

tg_output *tg_output_create(tg_arena *arena, const char *path, tg_error *err) {
    tg_output *output = TG_NEW(arena, tg_output, 1, err);
    if (!output)
        return NULL;
    output->path = path;
    output->partial_path = tg_arena_format(arena, err, "%s" TG_PARTIAL_SUFFIX, path);
    output->finished_path = tg_arena_format(arena, err, "%s" TG_FINISHED_SUFFIX, path);
    output->folder = tg_path_beside(arena, path, ".", err);
    if (!output->partial_path || !output->finished_path || !output->folder)
        return NULL;
    tg_output_clear_partial(output->partial_path);
    return tg_system_create(arena, output, err) ? output : NULL;
}

tg_file tg_output_as_file(const tg_output *output, uint64_t size) {
    return (tg_file){.path = output->path, .size = size, .handle = output->handle};
}

bool tg_output_commit(tg_output *output, bool replace, tg_error *err) {
    if (!tg_system_owns(output))
        return tg_fail_output_locked(output, err);
    output->kept = true;
    bool regular = tg_path_probe(output->path) == TG_PATH_FILE && !tg_path_is_link(output->path);
    if (tg_system_rename(output, output->path, replace && regular, err))
        return tg_system_sync_name(output, err);
    tg_error second;
    if (tg_system_rename(output, output->finished_path, false, &second))
        return tg_fail(err, err->code, "%s\nThe finished file is kept as %s; rename it yourself",
                       err->message, output->finished_path);
    return tg_fail(err, err->code,
                   "%s\nThe finished file is kept as %s; rename it before the next run, which "
                   "would remove it",
                   err->message, output->partial_path);
}
