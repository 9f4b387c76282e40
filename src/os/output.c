#include "os/output.h"

#include "os/path.h"
#include "os/system.h"

bool tg_fail_output_locked(const tg_output *output, tg_error *err) {
    return tg_fail(err, TG_ERROR_EXISTS,
                   "%s: another run is writing it, as %s; wait for that run or choose another name",
                   output->path, tg_path_name(output->partial_path));
}

bool tg_fail_output_exists(const tg_output *output, tg_error *err) {
    return tg_fail(err, TG_ERROR_EXISTS,
                   "%s: it appeared during the conversion; pass --force to replace it",
                   output->path);
}

tg_output *tg_output_create(tg_arena *arena, const char *path, tg_error *err) {
    tg_output *output = TG_NEW(arena, tg_output, 1, err);
    if (!output)
        return NULL;
    output->path = path;
    output->partial_path = tg_arena_format(arena, err, "%s" TG_PARTIAL_SUFFIX, path);
    if (!output->partial_path)
        return NULL;
    tg_output_clear_partial(output->partial_path);
    return tg_system_create(arena, output, err) ? output : NULL;
}
