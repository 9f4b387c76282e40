#include "command/job/model_name.h"

#include "base/pattern.h"
#include "os/path.h"
#include "policy/family/mix.h"
#include "read/checkpoint/shards.h"
#include "read/source/remote.h"
#include "read/source/source.h"

#include <string.h>

#define VARIANT "{,.fp16,.bf16,.fp32,.fp8,.ema,.non_ema}"
#define PART_FOLDERS                                                                               \
    "{transformer,transformer_?,unet,vae,text_encoder,text_encoder_?,image_encoder,controlnet,{"   \
    "high,low}_noise_model,checkpoint-*}"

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

// A publisher's "_fp8" or "_int8" stays, since it tells that release from the one in 16 bits. Only
// togguf's own spelling of those is a file's type.
size_t tg_length_without_type(const char *stem) {
    for (const char *at = stem + (*stem != '\0'); *at; at++) {
        const tg_mix *mix = strchr("-_.", *at) ? tg_mix_find(at + 1) : NULL;
        if (mix && (!tg_mix_is_scaled(mix) || (*at == '-' && strcmp(at + 1, mix->name) == 0)))
            return (size_t)(at - stem);
    }
    return strlen(stem);
}

bool tg_is_in_hub_cache(const char *resolved) {
    return tg_glob_matches("*/{models,datasets,spaces}--*/{snapshots,blobs,refs}{,/*}", resolved);
}

// A path that ends in the name of the folder above `path`, or is empty. `local` is false for a path
// that stands for an address.
static const char *above(tg_arena *arena, const char *path, bool local, tg_error *err) {
    const char *folder = tg_path_beside(arena, path, "", err);
    if (!folder)
        return NULL;
    return local ? tg_folder_named_path(arena, folder, err) : tg_path_trim(arena, folder, err);
}

static const char *name_of_folder(tg_arena *arena, const char *folder, bool local, tg_error *err) {
    const char *name = tg_path_name(folder), *parent = above(arena, folder, local, err);
    if (!parent)
        return NULL;
    const char *parent_name = tg_path_name(parent);
    // The cache has models--OWNER--NAME/snapshots/COMMIT, and a hub's page
    // OWNER/NAME/resolve/REVISION.
    if (tg_glob_matches(local ? "snapshots" : "resolve", parent_name)) {
        const char *top = above(arena, parent, local, err);
        const char *repository = top ? tg_path_name(top) : NULL;
        if (!top || !local)
            return repository;
        if (tg_glob_matches("{models,datasets,spaces}--?*", repository)) {
            const char *owner = strstr(repository, "--") + 2, *end = strstr(owner, "--");
            return end && end[2] ? end + 2 : owner;
        }
    }
    if (!*parent_name || !tg_glob_matches(PART_FOLDERS, name))
        return name;
    const char *model = name_of_folder(arena, parent, local, err);
    return model ? tg_arena_format(arena, err, "%s-%s", model, name) : NULL;
}

const char *tg_model_name(tg_arena *arena, const char *input, bool is_folder, tg_error *err) {
    bool local = !tg_path_is_address(input);
    // An address is named as if it had been downloaded.
    const char *path = !local      ? tg_remote_local_path(arena, input, err)
                       : is_folder ? tg_folder_named_path(arena, input, err)
                                   : input;
    if (!path)
        return NULL;
    if (is_folder)
        return name_of_folder(arena, path, local, err);
    const char *name = tg_path_name(path);
    const char *stem = tg_arena_text(arena, name, tg_stem_length(name), err);
    if (!stem)
        return NULL;
    // In "{name}/model.gguf", the stem of "...ckpt" would lead to another folder.
    if (!tg_glob_matches("{model,pytorch_model,diffusion_pytorch_model}" VARIANT, stem))
        return tg_glob_matches("{.,..}", stem) ? name : stem;
    const char *folder = above(arena, path, local, err),
               *config = tg_path_beside(arena, input, "config.json", err);
    const char *model = folder && config ? name_of_folder(arena, folder, local, err) : NULL;
    if (!model)
        return NULL;
    // The folder of a lone model.safetensors may be Downloads, and that of an address its server.
    bool own_folder =
        model != tg_path_name(folder) ||
        (local ? tg_source_probe(config) == TG_PATH_FILE : tg_path_name(folder) != folder);
    return *model && own_folder ? model : stem;
}
