#include "job/naming.h"

#include "base/buffer.h"

#include "base/text.h"
#include "checkpoint/shards.h"
#include "os/file.h"
#include "os/path.h"

#include <string.h>

// A version such as the ".5" of "model-v1.5" is no extension.
static size_t without_extension(const char *name, size_t length) {
    size_t dot = length;
    while (dot > 0 && (name[dot - 1] | 0x20) >= 'a' && (name[dot - 1] | 0x20) <= 'z')
        dot--;
    return dot > 1 && dot < length && name[dot - 1] == '.' ? dot - 1 : length;
}

size_t tg_stem_length(const char *name) {
    tg_shard_number shard;
    if (tg_shard_number_find(name, &shard) && shard.start > 1)
        return shard.start - 1;
    size_t length =
        tg_is_index_name(name) ? (size_t)(strstr(name, ".index.") - name) : strlen(name);
    return without_extension(name, length);
}

static bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(tg_path_name(path), '.');
    return dot && tg_equal_ignoring_case(dot + 1, extension);
}

bool tg_names_safetensors(const char *path) {
    return has_extension(path, "safetensors") || has_extension(path, "sft");
}

static const char *replace(tg_arena *arena, const char *text, const char *field, const char *value,
                           size_t value_length, tg_error *err) {
    tg_buffer result = {0};
    for (const char *at; (at = strstr(text, field)) != NULL; text = at + strlen(field)) {
        tg_buffer_append(&result, text, (size_t)(at - text));
        tg_buffer_append(&result, value, value_length);
    }
    tg_buffer_text(&result, text);
    return tg_buffer_finish(&result, arena, err);
}

static bool means_folder(const char *output, bool prefer_folder) {
    const char *name = tg_path_name(output);
    if (*name == '\0' || tg_path_probe(output) == TG_PATH_FOLDER)
        return true;
    return prefer_folder && !has_extension(name, "gguf") && !tg_names_safetensors(name);
}

bool tg_output_pattern_make(tg_arena *arena, const char *input, const char *output,
                            bool prefer_folder, tg_output_pattern *pattern, tg_error *err) {
    static const char usual_name[] = "{name}-{type}.gguf";
    bool from_folder = tg_path_probe(input) == TG_PATH_FOLDER;
    if (from_folder)
        input = tg_folder_named_path(arena, input, err);
    if (!input)
        return false;

    const char *path = output;
    if (!output)
        path = tg_path_beside(arena, input, usual_name, err);
    else if (means_folder(output, prefer_folder))
        path = tg_path_join(arena, output, usual_name, err);
    if (!path)
        return false;
    const char *name = tg_path_name(input);
    pattern->makes_folders = prefer_folder || strstr(path, "{name}") || strstr(path, "{type}");
    pattern->path = replace(arena, path, "{name}", name,
                            from_folder ? strlen(name) : tg_stem_length(name), err);
    return pattern->path != NULL;
}

bool tg_output_pattern_has_type(const tg_output_pattern *pattern) {
    return strstr(pattern->path, "{type}") != NULL;
}

const char *tg_output_pattern_fill(tg_arena *arena, const tg_output_pattern *pattern,
                                   const char *type_name, tg_error *err) {
    return replace(arena, pattern->path, "{type}", type_name, strlen(type_name), err);
}
