// Tencent's fp8 checkpoints keep their scales in a second file. NAME_map.pt, beside NAME.pt, maps
// the name of each layer to one scale.
#include "read/quantized/scheme.h"

#include "os/path.h"
#include "read/checkpoint/folder.h"
#include "read/checkpoint/open.h"
#include "read/checkpoint/unwrap.h"

#include <string.h>

static const char *map_path(tg_arena *arena, const char *weights, tg_error *err) {
    const char *dot = strrchr(tg_path_name(weights), '.');
    size_t length = dot ? (size_t)(dot - weights) : strlen(weights);
    return tg_arena_format(arena, err, "%.*s" TG_SCALE_MAP_SUFFIX, (int)length, weights);
}

static bool join_entry(tg_layer blank, const tg_file_header *header, const tg_raw_tensor *scale,
                       tg_error *err) {
    const char *name =
        tg_arena_format(blank.arena, err, "%s%s.weight", header->prefix, scale->name);
    if (!name)
        return false;
    size_t position = tg_index_find(&blank.model->checkpoint->tensors.index, name);
    if (position == TG_NOT_FOUND || !tg_tensor_is_plain_fp8(&blank.model->tensors.items[position]))
        return tg_fail_tensor(err, TG_ERROR_MALFORMED, scale->file->path, scale->name,
                              "it is the scale of '%s', but %s has no unscaled fp8 weight of that "
                              "name; download both files from the same release",
                              name, header->file->path);
    tg_layer layer = tg_layer_at(blank, position);
    layer.tensor->stored_bytes += tg_raw_size(scale);
    tg_tensor_note_sidecar(layer.tensor, scale);
    return tg_scaled_join(&layer, scale, scale->type, err);
}

static bool join_map_of(tg_layer blank, const tg_file_header *header, tg_error *err) {
    const char *path = map_path(blank.arena, header->file->path, err);
    if (!path || tg_source_probe(path) != TG_PATH_FILE)
        return path != NULL;
    const tg_checkpoint *map =
        tg_checkpoint_open(blank.arena, blank.model->checkpoint->log, path, err);
    if (map)
        map = tg_checkpoint_unwrap(blank.arena, map, err);
    if (!map)
        return false;
    for (size_t i = 0; i < map->tensors.count; i++)
        if (!join_entry(blank, header, &map->tensors.items[i], err))
            return false;
    return tg_notice_add(blank.arena, &blank.model->notices, err, TG_NOTICE_SCALE_MAP,
                         "%s: the scales of its fp8 weights are read from %s", header->file->path,
                         path);
}

bool tg_scale_maps_join(tg_layer blank, tg_error *err) {
    const tg_checkpoint *checkpoint = blank.model->checkpoint;
    // The tensors of each file lie together, in the order of the headers.
    size_t next = 0;
    for (size_t i = 0; i < checkpoint->headers.count; i++) {
        const tg_file_header *header = &checkpoint->headers.items[i];
        bool unscaled = false;
        for (; next < checkpoint->tensors.count &&
               checkpoint->tensors.items[next].file == header->file;
             next++)
            unscaled |= tg_tensor_is_plain_fp8(&blank.model->tensors.items[next]);
        if (unscaled && !join_map_of(blank, header, err))
            return false;
    }
    return true;
}
