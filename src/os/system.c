#include "os/system.h"

#include "os/path.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

bool tg_add_folder_entry(tg_arena *arena, tg_strings *names, const char *name, tg_error *err) {
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
           tg_strings_add(arena, names, tg_arena_text(arena, name, strlen(name), err), err);
}

tg_file_id tg_file_id_of(uint64_t volume, uint64_t index, uint64_t created) {
    tg_file_id id;
    (void)snprintf(id.text, sizeof id.text, "%" PRIx64 ":%" PRIx64 ":%" PRIx64, volume, index,
                   created);
    return id;
}

bool tg_fail_output_locked(const tg_output *output, tg_error *err) {
    return tg_fail(err, TG_ERROR_EXISTS,
                   "%s: another run is writing it, as %s; wait for that run or choose another name",
                   output->path, tg_path_name(output->partial_path));
}

bool tg_fail_output_exists(const char *path, tg_error *err) {
    return tg_fail(err, TG_ERROR_EXISTS,
                   "%s: it appeared during the conversion, and was left alone", path);
}
