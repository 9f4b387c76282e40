#include "read/quantized/config.h"

#include "base/text.h"
#include "tensor/prefixes.h"

#include <stdio.h>
#include <string.h>

enum {
    DEFAULT_ROTATION_GROUP = 256,
    MAX_CONFIG_BYTES = 65536,
};

// Looks a key up in the config, and then in its "params" object. Null counts as absent.
static const cJSON *setting(const cJSON *config, const char *key) {
    const cJSON *item = tg_json_member(config, key);
    if (!item || cJSON_IsNull(item))
        item = tg_json_member(tg_json_member(config, "params"), key);
    return cJSON_IsNull(item) ? NULL : item;
}

// The read_ functions below leave their result unchanged if the key is absent, and return false if
// its value is invalid.

static bool read_flag(const cJSON *config, const char *key, bool *flag) {
    const cJSON *item = setting(config, key);
    if (cJSON_IsTrue(item) || (cJSON_IsNumber(item) && item->valuedouble != 0))
        *flag = true;
    return !item || cJSON_IsBool(item) || cJSON_IsNumber(item);
}

static bool read_size(const cJSON *config, const char *key, uint64_t *size) {
    const cJSON *item = setting(config, key);
    return !item || tg_json_whole_number(item, size);
}

static bool read_true_shape(const cJSON *json, tg_layer_config *config) {
    const cJSON *shape = setting(json, "orig_shape");
    int rank = cJSON_GetArraySize(shape);
    if (!shape || rank < 2)
        return !shape || cJSON_IsArray(shape);
    return tg_json_whole_number(cJSON_GetArrayItem(shape, rank - 2), &config->rows) &&
           tg_json_whole_number(cJSON_GetArrayItem(shape, rank - 1), &config->columns);
}

bool tg_layer_config_read_tile_size(const cJSON *json, const char *key, tg_layer_config *config) {
    const cJSON *size = setting(json, key);
    bool pair = cJSON_IsArray(size) && cJSON_GetArraySize(size) == 2;
    if (!size)
        return true;
    return tg_json_whole_number(pair ? size->child : size, &config->tile_rows) &&
           tg_json_whole_number(pair ? size->child->next : size, &config->tile_columns) &&
           config->tile_rows > 0 && config->tile_columns > 0;
}

// Fills in `config`. Returns the first key whose value is invalid, or NULL.
static const char *read_settings(const cJSON *json, tg_layer_config *config) {
    // "quarot" is an earlier name for the same rotation.
    static const char *const flags[] = {"quarot", "convrot"};
    static const char *const groups[] = {"quarot_groupsize", "convrot_groupsize"};
    config->rotation_group = DEFAULT_ROTATION_GROUP;
    for (size_t i = 0; i < TG_COUNT(flags); i++) {
        if (!read_flag(json, flags[i], &config->rotated))
            return flags[i];
        if (!read_size(json, groups[i], &config->rotation_group))
            return groups[i];
    }
    config->full_precision = cJSON_IsTrue(setting(json, "full_precision_matrix_mult"));
    // Quantizers write -1 for "a whole row", which the scale's shape shows anyway.
    if (!cJSON_IsNumber(setting(json, "group_size")) && setting(json, "group_size"))
        return "group_size";
    if (!read_size(json, "group_size", &config->group_size))
        config->group_size = 0;
    // Like the group size, this may be a placeholder in a layer that has no tiles.
    if (!tg_layer_config_read_tile_size(json, "block_size", config))
        config->tile_rows = config->tile_columns = 0;
    return read_true_shape(json, config) ? NULL : "orig_shape";
}

// Q4_CR is `convrot_w4a4` under another name, whichever kernel its "backing" asks for. Without that
// key it is an earlier format with other sidecars.
static bool is_q4_cr(const cJSON *json, const char *format) {
    const char *backing = cJSON_GetStringValue(setting(json, "backing"));
    return strcmp(format, "int4_cr") == 0 && backing &&
           (strcmp(backing, "w4a4") == 0 || strcmp(backing, "w4a8") == 0);
}

static tg_layer_config *parse_config(tg_arena *arena, const cJSON *json, const char *path,
                                     const char *name, tg_error *err) {
    tg_layer_config *config = TG_NEW(arena, tg_layer_config, 1, err);
    if (!config)
        return NULL;
    const cJSON *format = cJSON_IsObject(json) ? setting(json, "format") : json;
    const char *bad_key =
        format && !cJSON_IsString(format) ? "format" : read_settings(json, config);
    if (bad_key) {
        tg_error_set_tensor(err, TG_ERROR_MALFORMED, path, name,
                            "its quantization config has an invalid '%s'; quantize the model again",
                            bad_key);
        return NULL;
    }
    if (format && is_q4_cr(json, format->valuestring))
        config->format = "convrot_w4a4";
    else if (format)
        config->format = tg_arena_format(arena, err, "%s", format->valuestring);
    return format && !config->format ? NULL : config;
}

const cJSON *tg_config_tensor_parse(tg_arena *arena, const tg_raw_tensor *config_tensor,
                                    tg_error *err) {
    const char *path = config_tensor->file->path;
    if (!tg_check_limit(path, "bytes in a layer's config", tg_raw_size(config_tensor),
                        MAX_CONFIG_BYTES, err))
        return NULL;
    size_t size = (size_t)tg_raw_size(config_tensor);
    char *text = tg_arena_alloc(arena, size + 1, 1, err);
    if (!text || !tg_raw_read(config_tensor, 0, text, size, err))
        return NULL;
    // One quantizer wrote its configs through a format string, and doubled their braces.
    if (tg_starts_with(text, "{{") && tg_ends_with(text, "}}")) {
        text++;
        size -= 2;
    }
    const cJSON *json = tg_json_parse(arena, text, size, TG_JSON_PYTHON, "its JSON", err);
    if (!json && err->code != TG_ERROR_MEMORY)
        tg_error_set_tensor(err, err->code, path, config_tensor->name, "%s; " TG_DAMAGED,
                            err->message);
    return json;
}

const tg_layer_config *tg_layer_config_read(tg_arena *arena, const tg_raw_tensor *config_tensor,
                                            tg_error *err) {
    tg_arena scratch = {0};
    const cJSON *json = tg_config_tensor_parse(&scratch, config_tensor, err);
    const tg_layer_config *config =
        json ? parse_config(arena, json, config_tensor->file->path, config_tensor->name, err)
             : NULL;
    tg_arena_free(&scratch);
    return config;
}

static size_t find_weight(const tg_checkpoint *checkpoint, const tg_file_header *header,
                          const char *prefix, const char *layer, const char *suffix) {
    char name[2 * TG_MAX_NAME_BYTES];
    int length = snprintf(name, sizeof name, "%s%s%s%s", header->prefix, prefix, layer, suffix);
    return (size_t)length < sizeof name ? tg_index_find(&checkpoint->tensors.index, name)
                                        : TG_NOT_FOUND;
}

// Tools add these prefixes to tensor names, or strip them, without updating the table of layers.
static size_t find_layer(const tg_checkpoint *checkpoint, const tg_file_header *header,
                         const char *layer, const char *suffix) {
    const char *const *prefixes = tg_denoiser_prefixes;
    for (size_t stripped = 0; stripped < TG_DENOISER_PREFIX_COUNT; stripped++) {
        if (!tg_starts_with(layer, prefixes[stripped]))
            continue;
        for (size_t added = 0; added < TG_DENOISER_PREFIX_COUNT; added++) {
            size_t position = find_weight(checkpoint, header, prefixes[added],
                                          layer + strlen(prefixes[stripped]), suffix);
            if (position != TG_NOT_FOUND)
                return position;
        }
    }
    return TG_NOT_FOUND;
}

static bool read_entries(tg_arena *arena, const tg_checkpoint *checkpoint,
                         const tg_file_header *header, const cJSON *layers, tg_layer_table *table,
                         tg_error *err) {
    const char *path = header->file->path;
    if (!cJSON_IsObject(layers))
        return tg_fail(err, TG_ERROR_MALFORMED,
                       "%s: " TG_LAYER_TABLE_KEY " has no 'layers'; quantize the model again",
                       path);
    for (const cJSON *entry = layers->child; entry; entry = entry->next) {
        size_t position = find_layer(checkpoint, header, entry->string, ".weight");
        if (position != TG_NOT_FOUND) {
            table->by_tensor[position] = parse_config(arena, entry, path, entry->string, err);
            if (!table->by_tensor[position])
                return false;
        } else if (!table->unmatched) {
            table->unmatched = tg_arena_format(arena, err, "%s", entry->string);
            if (!table->unmatched)
                return false;
        }
    }
    return true;
}

static const tg_layer_config *parse_gguf_config(tg_arena *arena, const char *path,
                                                const tg_pair *pair, tg_error *err) {
    if (pair->type != TG_VALUE_STRING) {
        tg_error_set(err, TG_ERROR_MALFORMED, "%s: %s is not text; " TG_DAMAGED, path, pair->key);
        return NULL;
    }
    tg_arena scratch = {0};
    const cJSON *json =
        tg_json_parse(&scratch, pair->bytes, pair->size, TG_JSON_PYTHON, pair->key, err);
    if (!json && err->code != TG_ERROR_MEMORY)
        tg_error_set(err, err->code, "%s: %s; " TG_DAMAGED, path, err->message);
    const char *name = pair->key + strlen(TG_KEY_LAYER_CONFIG);
    tg_layer_config *config = json ? parse_config(arena, json, path, name, err) : NULL;
    // Early Q8_CR files say "convrot" but hold unrotated codes, and their loader reads them so.
    if (config && !cJSON_IsTrue(setting(json, "weight_rotated")))
        config->rotated = false;
    tg_arena_free(&scratch);
    return config;
}

static bool read_gguf_keys(tg_arena *arena, const tg_checkpoint *checkpoint, tg_layer_table *table,
                           tg_error *err) {
    const tg_file_header *header = checkpoint->headers.items;
    for (size_t i = 0; i < checkpoint->metadata.pairs.count; i++) {
        const tg_pair *pair = &checkpoint->metadata.pairs.items[i];
        if (!tg_starts_with(pair->key, TG_KEY_LAYER_CONFIG))
            continue;
        const char *name = pair->key + strlen(TG_KEY_LAYER_CONFIG);
        size_t position = find_layer(checkpoint, header, name, "");
        if (position == TG_NOT_FOUND) {
            table->unmatched = name;
            continue;
        }
        table->by_tensor[position] = parse_gguf_config(arena, header->file->path, pair, err);
        if (!table->by_tensor[position])
            return false;
    }
    return true;
}

bool tg_layer_table_read(tg_arena *arena, const tg_checkpoint *checkpoint, tg_layer_table *table,
                         tg_error *err) {
    *table = (tg_layer_table){
        .by_tensor = TG_NEW(arena, const tg_layer_config *, checkpoint->tensors.count, err)};
    bool ok = table->by_tensor != NULL;
    if (checkpoint->container == TG_GGUF)
        return ok && read_gguf_keys(arena, checkpoint, table, err);
    for (size_t i = 0; ok && i < checkpoint->headers.count; i++) {
        const tg_file_header *header = &checkpoint->headers.items[i];
        const char *text = tg_metadata_string(&header->metadata, TG_LAYER_TABLE_KEY);
        if (!text)
            continue;
        tg_arena scratch = {0};
        const cJSON *json =
            tg_json_parse(&scratch, text, strlen(text), TG_JSON_PYTHON, TG_LAYER_TABLE_KEY, err);
        if (!json && err->code != TG_ERROR_MEMORY)
            tg_error_set(err, err->code, "%s: %s; " TG_DAMAGED, header->file->path, err->message);
        ok = json &&
             read_entries(arena, checkpoint, header, tg_json_member(json, "layers"), table, err);
        tg_arena_free(&scratch);
    }
    return ok;
}
