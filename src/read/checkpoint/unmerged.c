#include "read/checkpoint/unmerged.h"

#include "base/text.h"
#include "os/path.h"
#include "read/container/adapter.h"
#include "read/container/adapter_key.h"

#include <string.h>

// Where PEFT moves the tensors of a layer that it adapts.
#define BASE_LAYER ".base_layer."

typedef struct {
    tg_arena *arena;
    tg_arena scratch;
    const tg_checkpoint *whole;
    tg_index stems; // of the layers that an adapter changes
    const char *example;
    tg_error *err;
} splitter;

static const char *file_of(const tg_checkpoint *checkpoint) {
    return checkpoint->headers.items[0].file->path;
}

static bool has_part(const splitter *s, const char *name, size_t stem_length, const char *suffix) {
    return tg_index_find_joined(&s->whole->tensors.index, name, stem_length, suffix) !=
           TG_NOT_FOUND;
}

// A LoKr of two whole factors has no scale. A guess would be no better than leaving the adapter
// out.
static bool check_scale_is_known(splitter *s, const tg_raw_tensor *raw, size_t stem_length) {
    if (has_part(s, raw->name, stem_length, ".alpha") ||
        (has_part(s, raw->name, stem_length, ".lokr_w1") &&
         has_part(s, raw->name, stem_length, ".lokr_w2")) ||
        tg_metadata_string(&s->whole->metadata, TG_PEFT_CONFIG_KEY))
        return true;
    const char *config =
        tg_path_beside(&s->scratch, file_of(s->whole), TG_PEFT_CONFIG_FILE, s->err);
    return config && (tg_source_probe(config) == TG_PATH_FILE ||
                      tg_fail_tensor(
                          s->err, TG_ERROR_UNSUPPORTED, raw->file->path, raw->name,
                          "it belongs to a LoRA that was not merged into the model, and the file "
                          "does not say what its alpha is; put the " TG_PEFT_CONFIG_FILE " of its "
                          "training beside the file, or merge it with merge_and_unload() in PEFT"));
}

static bool add_stem(splitter *s, const tg_raw_tensor *raw) {
    tg_adapter_key key = tg_adapter_key_parse(raw->name);
    if (key.part >= TG_PART_UNSUPPORTED || strstr(raw->name, ".parametrizations."))
        return tg_fail_tensor(s->err, TG_ERROR_UNSUPPORTED, raw->file->path, raw->name,
                              "it belongs to an adapter that was not merged into the model, of a "
                              "kind that togguf can't merge; merge it first (merge_and_unload() in "
                              "PEFT), or convert the base model");
    if (!s->example)
        s->example = raw->name;
    const char *stem = tg_arena_text(&s->scratch, raw->name, key.stem_length, s->err);
    return stem && check_scale_is_known(s, raw, key.stem_length) &&
           tg_index_put(&s->scratch, &s->stems, stem, 0, s->err);
}

static bool is_adapted(const splitter *s, const char *name, size_t stem_length) {
    return tg_index_find_joined(&s->stems, name, stem_length, "") != TG_NOT_FOUND;
}

static bool is_of_adapter(const splitter *s, const char *name) {
    tg_adapter_key key = tg_adapter_key_parse(name);
    return key.part == TG_PART_DIFFERENCE || key.part == TG_PART_BIAS_DIFFERENCE ||
           (key.part < TG_PART_NORM_SCALE && is_adapted(s, name, key.stem_length));
}

static const char *own_name(const splitter *s, const char *name) {
    name += tg_starts_with(name, TG_PEFT_PREFIX) ? strlen(TG_PEFT_PREFIX) : 0;
    const char *moved = strstr(name, BASE_LAYER);
    return moved ? tg_arena_format(s->arena, s->err, "%.*s.%s", (int)(moved - name), name,
                                   moved + strlen(BASE_LAYER))
                 : name;
}

static bool add_tensor(const splitter *s, tg_raw_tensors *tensors, const tg_raw_tensor *raw,
                       const char *name) {
    if (name && tg_index_find(&tensors->index, name) != TG_NOT_FOUND)
        return tg_fail_tensor(s->err, TG_ERROR_UNSUPPORTED, raw->file->path, raw->name,
                              "the file has it twice as '%s', with and without an adapter; save "
                              "the state_dict() of one model",
                              name);
    tg_raw_tensor *added = name ? TG_PUSH(s->arena, tensors, s->err) : NULL;
    if (!added)
        return false;
    *added = *raw;
    added->name = name;
    return tg_index_put(s->arena, &tensors->index, name, tensors->count - 1, s->err);
}

static bool move_to_adapter(const splitter *s, tg_checkpoint *model, tg_checkpoint *adapter,
                            const tg_raw_tensor *raw) {
    tg_dropped *dropped = TG_PUSH(s->arena, &model->dropped, s->err);
    if (dropped)
        *dropped = (tg_dropped){raw->name, "part of an adapter, which is merged"};
    return dropped && add_tensor(s, &adapter->tensors, raw, raw->name);
}

static const tg_checkpoint *split(const splitter *s) {
    tg_checkpoint *model = TG_NEW(s->arena, tg_checkpoint, 2, s->err);
    if (!model)
        return NULL;
    tg_checkpoint *adapter = model + 1;
    *model = *s->whole;
    model->tensors = (tg_raw_tensors){0};
    *adapter = *model;
    adapter->notices = (tg_notices){0};
    model->adapter = adapter;
    // With no spare room, the lists are copied before anything is added to them.
    model->notices.capacity = model->notices.count;
    model->dropped.capacity = model->dropped.count;
    for (size_t i = 0; i < s->whole->tensors.count; i++) {
        const tg_raw_tensor *raw = &s->whole->tensors.items[i];
        if (!(is_of_adapter(s, raw->name)
                  ? move_to_adapter(s, model, adapter, raw)
                  : add_tensor(s, &model->tensors, raw, own_name(s, raw->name))))
            return NULL;
    }
    return tg_notice_add(s->arena, &model->notices, s->err, TG_NOTICE_ADAPTER_INSIDE,
                         "%s: it holds an adapter that is not merged (it has tensors like '%s'); "
                         "a conversion merges it, at strength 1",
                         model->path, s->example)
               ? model
               : NULL;
}

const tg_checkpoint *tg_checkpoint_take_adapter(tg_arena *arena, const tg_checkpoint *whole,
                                                tg_error *err) {
    const tg_raw_tensors *tensors = &whole->tensors;
    // PEFT may save a table of tokens with an adapter, and that outweighs it.
    bool named_adapter = tg_starts_with(tg_path_name(file_of(whole)), TG_PEFT_FILE_STEM ".");
    if (!tg_diagnose_adapter(whole->path, tensors, named_adapter, err))
        return NULL;
    // A GGUF file's metadata refers to the names of its tensors.
    if (whole->container == TG_GGUF)
        return whole;
    splitter s = {.arena = arena, .whole = whole, .err = err};
    bool ok = true;
    for (size_t i = 0; ok && i < tensors->count; i++)
        ok = !tg_adapts_a_weight(tensors, &tensors->items[i]) || add_stem(&s, &tensors->items[i]);
    const tg_checkpoint *result = !ok ? NULL : s.example ? split(&s) : whole;
    tg_arena_free(&s.scratch);
    return result;
}
