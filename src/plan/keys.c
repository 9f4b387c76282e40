// The metadata of an output, and reading back what it records of the request.
#include "base/buffer.h"
#include "base/text.h"
#include "plan/planner.h"
#include "plan/supplies.h"

#include <string.h>

enum {
    QUANTIZATION_VERSION = 2
};

static const char *const runtime_names[] = {"any", "comfyui", "sdcpp"};

static bool set_text(tg_planner *p, const char *key, const char *text) {
    return tg_metadata_set_string(p->arena, &p->plan->metadata, key, text, p->err);
}

static bool set_count(tg_planner *p, const char *key, uint32_t value) {
    return tg_metadata_set_integer(p->arena, &p->plan->metadata, key, TG_VALUE_U32, value, p->err);
}

static bool set_all(tg_planner *p, const tg_metadata *metadata, const char *skipped_prefix) {
    for (size_t i = 0; i < metadata->pairs.count; i++) {
        tg_pair pair = metadata->pairs.items[i];
        if (!(skipped_prefix && tg_starts_with(pair.key, skipped_prefix)) &&
            !tg_metadata_set(p->arena, &p->plan->metadata, pair, p->err))
            return false;
    }
    return true;
}

static bool set_true_shape(tg_planner *p, const tg_item *item) {
    int32_t extents[TG_MAX_RANK];
    for (unsigned i = 0; i < item->shape.rank; i++) {
        if (item->shape.extents[i] > INT32_MAX)
            return tg_fail_tensor(p->err, TG_ERROR_LIMIT, p->path, item->name,
                                  "its shape %s is too large to record; write a .safetensors file",
                                  tg_format_shape(&item->shape).text);
        extents[i] = (int32_t)item->shape.extents[i];
    }
    const char *key = tg_arena_format(p->arena, p->err, "comfy.gguf.orig_shape.%s", item->name);
    return key && tg_metadata_set_i32_array(p->arena, &p->plan->metadata, key, extents,
                                            item->shape.rank, p->err);
}

static bool set_true_shapes(tg_planner *p) {
    for (size_t i = 0; i < p->plan->entry_count; i++) {
        const tg_entry *entry = &p->plan->entries[i];
        if (entry->item->shape.rank > 0 &&
            !tg_shape_equal(&entry->stored_shape, &entry->item->shape) &&
            !set_true_shape(p, entry->item))
            return false;
    }
    return true;
}

static bool set_rotation_map(tg_planner *p) {
    tg_buffer map = {0};
    for (size_t i = 0; i < p->plan->entry_count; i++) {
        const tg_item *item = p->plan->entries[i].item;
        if (p->plan->entries[i].keep_rotation)
            tg_buffer_format(&map, "%s%s:%u", map.size > 0 ? ";" : "", item->name,
                             (unsigned)item->pieces->tensor->rotation);
    }
    return (map.size == 0 && !map.failed) ||
           set_text(p, TG_KEY_ROTATION_MAP, tg_buffer_finish(&map, p->arena, p->err));
}

static bool set_origin(tg_planner *p) {
    const tg_request *request = p->request;
    bool whole = !request->component || strcmp(request->component, "all") == 0;
    return set_text(p, TG_KEY_FAMILY, p->outline->family) &&
           (whole || set_text(p, TG_KEY_COMPONENT, request->component)) &&
           (request->runtime == TG_RUNTIME_ANY ||
            set_text(p, TG_KEY_RUNTIME, runtime_names[request->runtime]));
}

// A file whose blocks are copied stays the mix that it was.
static bool set_file_type(tg_planner *p, const tg_mix *summary, bool copied) {
    const tg_pair *own = tg_metadata_find(&p->outline->model->metadata, TG_KEY_FILE_TYPE);
    if (copied && own && own->type == TG_VALUE_U32)
        return tg_metadata_set(p->arena, &p->plan->metadata, *own, p->err);
    return !summary || set_count(p, TG_KEY_FILE_TYPE, summary->file_type);
}

static bool write_for_gguf(tg_planner *p, const tg_mix *summary) {
    const tg_request *request = p->request;
    bool copied = !request->mix && !request->max_size && !request->text_encoder_mix &&
                  !request->vae_mix && !request->like;
    return set_text(p, TG_KEY_ARCHITECTURE, p->outline->architecture) &&
           (!request->name || set_text(p, TG_KEY_NAME, request->name)) &&
           set_file_type(p, summary, copied) &&
           set_count(p, TG_KEY_QUANTIZATION_VERSION, QUANTIZATION_VERSION) && set_origin(p) &&
           set_all(p, &p->outline->metadata, copied ? NULL : "quantize.imatrix.") &&
           set_true_shapes(p) && set_rotation_map(p);
}

static bool write_for_safetensors(tg_planner *p) {
    for (size_t i = 0; i < p->request->set.pairs.count; i++)
        if (p->request->set.pairs.items[i].type != TG_VALUE_STRING)
            return tg_fail(p->err, TG_ERROR_USAGE,
                           "--set %s: the metadata of a safetensors file is text; use the type str",
                           p->request->set.pairs.items[i].key);
    // transformers refuses a file that has metadata but not this key.
    return set_text(p, "format", "pt") && set_all(p, &p->outline->metadata, NULL);
}

bool tg_keys_write(tg_planner *p, const tg_mix *summary) {
    return (p->request->safetensors ? write_for_safetensors(p) : write_for_gguf(p, summary)) &&
           set_all(p, &p->request->set, NULL);
}

bool tg_request_recall(tg_arena *scratch, tg_request *request, const tg_model *gguf,
                       tg_error *err) {
    const tg_policy *policy = request->policy ? request->policy : tg_policy_builtin(scratch, err);
    if (!policy)
        return false;
    // A family from a user's policy is unknown without that policy.
    const char *name = tg_metadata_string(&gguf->metadata, TG_KEY_FAMILY);
    if (!request->arch && name && tg_policy_family(policy, name))
        request->arch = name;
    if (!request->component)
        request->component = tg_metadata_string(&gguf->metadata, TG_KEY_COMPONENT);
    const char *runtime = tg_metadata_string(&gguf->metadata, TG_KEY_RUNTIME);
    for (size_t i = 0; runtime && i < TG_COUNT(runtime_names); i++)
        if (request->runtime == TG_RUNTIME_ANY && strcmp(runtime, runtime_names[i]) == 0)
            request->runtime = (tg_runtime)i;
    if (!request->donor && tg_index_find(&gguf->index, TG_SILENCE_LATENT) != TG_NOT_FOUND &&
        tg_metadata_string(&gguf->metadata, TG_ACESTEP_CONFIG_KEY))
        request->donor = gguf;
    return true;
}
