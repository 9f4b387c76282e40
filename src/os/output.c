#include "os/output.h"

#include "os/system.h"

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
