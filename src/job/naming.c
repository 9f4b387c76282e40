#include "job/naming.h"

#include "base/buffer.h"
#include "base/pattern.h"
#include "base/text.h"
#include "checkpoint/shards.h"
#include "os/file.h"
#include "os/path.h"
#include "source/remote.h"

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

bool tg_names_gguf(const char *path) {
    return has_extension(path, "gguf");
}

static bool means_folder(const char *output, bool prefer_folder) {
    const char *name = tg_path_name(output);
    if (*name == '\0' || tg_path_probe(output) == TG_PATH_FOLDER)
        return true;
    return prefer_folder && !tg_names_gguf(name) && !tg_names_safetensors(name);
}

static bool has_field(const tg_output_pattern *pattern, const char *field) {
    return strstr(pattern->path + pattern->literal_length, field) != NULL;
}

static const char *name_of(tg_arena *arena, const char *input, bool is_folder, tg_error *err) {
    const char *name = tg_path_name(input);
    const char *stem =
        tg_arena_text(arena, name, is_folder ? strlen(name) : tg_stem_length(name), err);
    // In "{name}/model.gguf", the stem of "...ckpt" would lead to another folder.
    return stem && tg_glob_matches("{.,..}", stem) ? name : stem;
}

bool tg_output_pattern_make(tg_arena *arena, const char *input, const tg_settings *settings,
                            bool prefer_folder, tg_output_pattern *pattern, tg_error *err) {
    static const char usual_name[] = "{name}-{type}";
    const char *output = settings->output;
    if (output && strcmp(output + settings->output_literal_length, "-") == 0)
        return tg_fail(err, TG_ERROR_USAGE,
                       "--output can't be '-': an output is written out of order, so it can't go "
                       "to standard output; name a file");
    bool from_folder = tg_source_probe(input) == TG_PATH_FOLDER;
    if (tg_path_is_address(input)) {
        // It is named as if it had been downloaded to the working folder.
        input = tg_remote_local_path(arena, input, err);
        input = input ? tg_path_name(input) : NULL;
    } else if (from_folder) {
        input = tg_folder_named_path(arena, input, err);
    }
    if (!input)
        return false;

    *pattern =
        (tg_output_pattern){.path = output, .literal_length = settings->output_literal_length};
    if (!output) {
        pattern->path = tg_path_beside(arena, input, usual_name, err);
        pattern->literal_length = (size_t)(tg_path_name(input) - input);
    } else if (means_folder(output, prefer_folder)) {
        pattern->path = tg_path_join(arena, output, usual_name, err);
    }
    pattern->adds_extension = pattern->path != output;
    pattern->name = name_of(arena, input, from_folder, err);
    if (!pattern->path || !pattern->name)
        return false;
    pattern->makes_folders =
        prefer_folder || has_field(pattern, "{name}") || has_field(pattern, "{type}");
    pattern->shown = tg_output_pattern_fill(arena, pattern, "{type}", TG_GGUF, err);
    return pattern->shown != NULL;
}

bool tg_output_pattern_for_component(tg_arena *arena, tg_output_pattern *pattern,
                                     const char *component, bool safetensors, tg_error *err) {
    if (!has_field(pattern, "{name}"))
        return tg_fail(err, TG_ERROR_USAGE,
                       "%s: each component needs a name of its own; put {name} in the name, or end "
                       "it with a slash to name a folder",
                       pattern->shown);
    const char *path = pattern->path;
    if (safetensors && !tg_names_safetensors(path)) {
        size_t length = strlen(path) - (tg_names_gguf(path) ? strlen(".gguf") : 0);
        pattern->path = tg_arena_format(arena, err, "%.*s.safetensors", (int)length, path);
        pattern->adds_extension = false;
    }
    pattern->name = tg_arena_format(arena, err, "%s-%s", pattern->name, component);
    if (!pattern->path || !pattern->name)
        return false;
    pattern->shown = tg_output_pattern_fill(arena, pattern, "{type}", TG_GGUF, err);
    return pattern->shown != NULL;
}

bool tg_output_pattern_has_type(const tg_output_pattern *pattern) {
    return has_field(pattern, "{type}");
}

const char *tg_output_pattern_fill(tg_arena *arena, const tg_output_pattern *pattern,
                                   const char *type_name, tg_container container, tg_error *err) {
    tg_buffer path = {0};
    tg_buffer_append(&path, pattern->path, pattern->literal_length);
    for (const char *at = pattern->path + pattern->literal_length; *at;) {
        const char *value = tg_starts_with(at, "{name}")   ? pattern->name
                            : tg_starts_with(at, "{type}") ? type_name
                                                           : NULL;
        tg_buffer_append(&path, value ? value : at, value ? strlen(value) : 1);
        at = value ? strchr(at, '}') + 1 : at + 1;
    }
    if (pattern->adds_extension)
        tg_buffer_text(&path, container == TG_GGUF ? ".gguf" : ".safetensors");
    return tg_buffer_finish(&path, arena, err);
}
