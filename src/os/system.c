#include "os/system.h"

#include "os/path.h"

#include <string.h>

bool tg_add_folder_entry(tg_arena *arena, tg_strings *names, const char *name, tg_error *err) {
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
           tg_strings_add(arena, names, tg_arena_text(arena, name, strlen(name), err), err);
}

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
