#include "scheme/open.h"

#include "base/text.h"
#include "checkpoint/open.h"
#include "checkpoint/unwrap.h"
#include "container/adapter.h"
#include "scheme/scheme.h"

#include <string.h>

// The length of STEM in a name that is STEM + "weight", or TG_NOT_FOUND.
static size_t weight_stem_length(const char *name) {
    bool weight = strcmp(name, "weight") == 0 || tg_ends_with(name, ".weight");
    return weight ? strlen(name) - strlen("weight") : TG_NOT_FOUND;
}

// Gives the model a plain tensor for each raw one.
static bool start_plain(tg_arena *arena, tg_model *model, tg_error *err) {
    size_t count = model->checkpoint->tensors.count;
    model->tensors.items = TG_NEW(arena, tg_tensor, count, err);
    if (!model->tensors.items)
        return false;
    model->tensors.count = model->tensors.capacity = count;
    for (size_t i = 0; i < count; i++)
        model->tensors.items[i] = tg_tensor_plain(&model->checkpoint->tensors.items[i]);
    return true;
}

static bool join_layers(tg_layer blank, const tg_layer_table *table, tg_error *err) {
    for (size_t i = 0; i < blank.model->tensors.count; i++) {
        tg_layer layer = blank;
        layer.tensor = &blank.model->tensors.items[i];
        layer.stem_length = weight_stem_length(layer.tensor->name);
        if (layer.stem_length == TG_NOT_FOUND)
            continue;
        layer.declared = table->by_tensor[i] != NULL;
        if (layer.declared)
            layer.config = *table->by_tensor[i];
        if (!tg_layer_join(&layer, err))
            return false;
        // A rotation can't be seen in the data, so a config that matches no layer must not be
        // ignored.
        if (table->unmatched && !layer.declared && layer.tensor->scheme != &tg_plain_scheme)
            return tg_layer_fail(&layer, err, TG_ERROR_MALFORMED,
                                 "it is quantized but not declared, while " TG_LAYER_TABLE_KEY
                                 " declares '%s', which is not there; the tensors were renamed, "
                                 "so use the file from before the renaming",
                                 table->unmatched);
    }
    return true;
}

// Takes the sidecars and the dropped tensors out of the model.
static bool remove_sidecars_and_dropped(tg_arena *arena, tg_model *model, const bool *claimed,
                                        tg_error *err) {
    size_t kept = 0;
    for (size_t i = 0; i < model->tensors.count; i++) {
        const tg_raw_tensor *raw = model->tensors.items[i].raw;
        if (claimed[i])
            continue;
        const char *reason = tg_leftover_drop_reason(model->checkpoint, raw);
        if (reason) {
            tg_dropped *dropped = TG_PUSH(arena, &model->dropped, err);
            if (!dropped)
                return false;
            *dropped = (tg_dropped){raw->name, reason};
        } else if (tg_leftover_check(model->checkpoint, raw, err)) {
            model->tensors.items[kept++] = model->tensors.items[i];
        } else {
            return false;
        }
    }
    model->tensors.count = kept;
    return kept > 0 || tg_fail(err, TG_ERROR_NOT_A_MODEL,
                               "%s: it holds only marker tensors; pass the file that has the "
                               "model's weights",
                               model->checkpoint->path);
}

// An I8 or U8 weight matrix with no sidecars holds codes whose scale was lost. No model uses such a
// matrix without a scale.
static bool refuse_unscaled_codes(const tg_model *model, tg_error *err) {
    for (size_t i = 0; i < model->tensors.count; i++) {
        const tg_tensor *tensor = &model->tensors.items[i];
        if ((tensor->plain_type == TG_I8 || tensor->plain_type == TG_U8) &&
            tensor->shape.rank >= 2 && tg_ends_with(tensor->name, ".weight"))
            return tg_fail_tensor(err, TG_ERROR_MALFORMED, tensor->raw->file->path, tensor->name,
                                  "it is %s, but its scale '%s_scale' is missing; " TG_DAMAGED,
                                  tg_type_name(tensor->plain_type), tensor->name);
    }
    return true;
}

static bool join_sidecars(tg_arena *arena, tg_model *model, const tg_kernels *kernels,
                          tg_error *err) {
    tg_arena scratch = {0};
    tg_layer blank = {.arena = arena, .model = model};
    tg_layer_table table;
    blank.decoder = tg_decoder_new(&scratch, kernels, err);
    blank.claimed = blank.decoder ? TG_NEW(&scratch, bool, model->tensors.count, err) : NULL;
    bool ok = blank.claimed && tg_layer_table_read(&scratch, model->checkpoint, &table, err) &&
              join_layers(blank, &table, err) &&
              remove_sidecars_and_dropped(arena, model, blank.claimed, err) &&
              refuse_unscaled_codes(model, err);
    tg_arena_free(&scratch);
    return ok;
}

static bool index_tensors(tg_arena *arena, tg_model *model, tg_error *err) {
    bool ok = tg_index_reserve(arena, &model->index, model->tensors.count, err);
    for (size_t i = 0; ok && i < model->tensors.count; i++)
        ok = tg_index_put(arena, &model->index, model->tensors.items[i].name, i, err);
    return ok;
}

static bool copy_metadata(tg_arena *arena, tg_model *model, tg_error *err) {
    const tg_metadata *source = &model->checkpoint->metadata;
    for (size_t i = 0; i < source->pairs.count; i++) {
        tg_pair pair = source->pairs.items[i];
        if (strcmp(pair.key, TG_LAYER_TABLE_KEY) != 0 && !tg_gguf_key_is_storage(pair.key) &&
            !tg_metadata_set(arena, &model->metadata, pair, err))
            return false;
    }
    return true;
}

tg_model *tg_model_of(tg_arena *arena, const tg_checkpoint *checkpoint, const tg_kernels *kernels,
                      tg_error *err) {
    tg_model *model = TG_NEW(arena, tg_model, 1, err);
    if (!model)
        return NULL;
    model->checkpoint = checkpoint;
    // With no spare room, the list is copied before anything is added to it.
    model->dropped = checkpoint->dropped;
    model->dropped.capacity = model->dropped.count;
    // GGUF has no sidecars: its blocks hold their own scales.
    bool gguf = checkpoint->container == TG_GGUF;
    bool ok = tg_diagnose_adapter(checkpoint->path, &checkpoint->tensors, err) &&
              tg_notices_merge(arena, &model->notices, &checkpoint->notices, err) &&
              copy_metadata(arena, model, err) && start_plain(arena, model, err) &&
              (gguf || join_sidecars(arena, model, kernels, err)) &&
              index_tensors(arena, model, err) && (!gguf || tg_gguf_keys_apply(arena, model, err));
    return ok ? model : NULL;
}

tg_model *tg_model_as_stored(tg_arena *arena, const tg_checkpoint *checkpoint, tg_error *err) {
    tg_model *model = TG_NEW(arena, tg_model, 1, err);
    if (!model)
        return NULL;
    *model = (tg_model){.checkpoint = checkpoint, .metadata = checkpoint->metadata};
    return start_plain(arena, model, err) && index_tensors(arena, model, err) ? model : NULL;
}

tg_model *tg_model_open(tg_arena *arena, tg_source_log *log, const char *path,
                        const tg_kernels *kernels, tg_error *err) {
    const tg_checkpoint *checkpoint = tg_checkpoint_open(arena, log, path, err);
    if (checkpoint)
        checkpoint = tg_checkpoint_unwrap(arena, checkpoint, err);
    return checkpoint ? tg_model_of(arena, checkpoint, kernels, err) : NULL;
}
