#include "policy/detect/head_order.h"

#include "base/pattern.h"
#include "os/path.h"
#include "read/json/parse.h"
#include "read/source/json_file.h"
#include "read/source/source.h"

#include <string.h>

enum {
    LARGEST_CONFIG = 1 << 20
};

// The model's family, if that has such tensors. --arch does not change how they are stored.
static const tg_family *find_family(const tg_description *description) {
    for (size_t i = 0; i < description->submodels.count; i++)
        if (description->submodels.items[i].detected->head_by_head.head_rows > 0)
            return description->submodels.items[i].detected;
    return NULL;
}

static bool is_in_shard(const tg_tensor *tensor) {
    return tg_glob_matches("*-of-*.*", tg_path_name(tensor->raw->file->path));
}

// A single file in the publisher's folder may be its shards joined, or another release.
static bool refuse_if_in_doubt(tg_arena *arena, tg_model *model, const tg_tensor *tensor,
                               const tg_head_order *order, tg_error *err) {
    const char *file = tensor->raw->file->path;
    const char *path = tg_path_beside(arena, file, "config.json", err);
    if (!path || !order->config_class || tg_source_probe(path) != TG_PATH_FILE)
        return path != NULL;
    const cJSON *config = tg_json_load(arena, model->checkpoint->log, path, LARGEST_CONFIG, err);
    const char *name = cJSON_GetStringValue(tg_json_member(config, "_class_name"));
    if (!name || strcmp(name, order->config_class) != 0)
        return config != NULL;
    return tg_notice_add(
        arena, &model->notices, err, TG_NOTICE_ROW_ORDER,
        "%s: tensor '%s': the config beside it is the publisher's, whose shards hold q, k and v "
        "head by head, while single files usually hold them in the runtimes' order; convert the "
        "shards, or move a single-file release out of this folder",
        file, tensor->name);
}

static bool reorder(tg_arena *arena, tg_model *model, const tg_head_order *order, tg_error *err) {
    size_t count = 0;
    for (tg_tensor *tensor = model->tensors.items;
         tensor < model->tensors.items + model->tensors.count; tensor++) {
        if (!tg_patterns_match(&order->patterns, tensor->name))
            continue;
        if (!is_in_shard(tensor))
            return refuse_if_in_doubt(arena, model, tensor, order, err);
        if (tensor->plain_type == TG_TYPE_NONE ||
            !tg_raw_has_whole_heads(tensor->raw, order->head_rows))
            return tg_notice_add(
                arena, &model->notices, err, TG_NOTICE_ROW_ORDER,
                "%s: tensor '%s': the publisher's shards hold q, k and v head by head, and togguf "
                "can't reorder this one; convert the BF16 shards, or a single-file release",
                tensor->raw->file->path, tensor->name);
        tensor->raw = tg_raw_stack_heads(arena, tensor->raw, order->head_rows, err);
        if (!tensor->raw)
            return false;
        count++;
    }
    return count == 0 || tg_notice_add(arena, &model->notices, err, TG_NOTICE_REPAIRED,
                                       "%s: its shards hold q, k and v head by head, so %zu "
                                       "tensors are put in the runtimes' order",
                                       model->checkpoint->path, count);
}

const tg_model *tg_restore_head_order(tg_arena *arena, const tg_model *model,
                                      const tg_description *description, tg_error *err) {
    const tg_family *family =
        model->checkpoint->container == TG_GGUF ? NULL : find_family(description);
    if (!family)
        return model;
    tg_model *copy = tg_model_copy(arena, model, err);
    return copy && reorder(arena, copy, &family->head_by_head, err) ? copy : NULL;
}
