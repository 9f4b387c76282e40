// Reads and writes the metadata keys that record transforms. Their values are JSON numbers held as
// text, since safetensors has no other type.
#include "policy/arrange/common/transforms.h"

#include "base/text.h"
#include "policy/runtime/runtime.h"
#include "read/json/parse.h"

#include <math.h>
#include <string.h>

static const double largest_number = 1e6;

bool tg_has_transform_record(const tg_model *model) {
    return tg_metadata_find(&model->metadata, TG_KEY_TRANSFORMS) != NULL;
}

// Leaves `*number` unchanged if the tensor has no such key.
static bool read_number(tg_arrangement *a, const char *prefix, const tg_tensor *source,
                        bool is_count, double *number) {
    const tg_metadata *metadata = &a->model->metadata;
    size_t position = tg_index_find_joined(&metadata->index, prefix, strlen(prefix), source->name);
    if (position == TG_NOT_FOUND)
        return true;
    const tg_pair *pair = &metadata->pairs.items[position];
    const cJSON *json = NULL;
    if (pair->type == TG_VALUE_STRING) {
        json = tg_json_parse(a->scratch, pair->bytes, pair->size, TG_JSON_PYTHON, prefix, a->err);
        if (!json && a->err->code == TG_ERROR_MEMORY)
            return false;
    }
    uint64_t count;
    if (!json || !cJSON_IsNumber(json) || fabs(json->valuedouble) > largest_number ||
        (is_count && !tg_json_whole_number(json, &count)))
        return tg_fail_source_tensor(
            a, source, "its key %s* holds no valid number; convert the original checkpoint again",
            prefix);
    *number = json->valuedouble;
    return true;
}

bool tg_read_transform_record(tg_arrangement *a, const tg_tensor *source,
                              tg_transforms *transforms) {
    double heads = 0;
    double addend = 0;
    if (!read_number(a, TG_KEY_INTERLEAVED, source, true, &heads) ||
        !read_number(a, TG_KEY_ADDED, source, false, &addend))
        return false;
    *transforms = (tg_transforms){(uint64_t)heads, (float)addend};
    return true;
}

static bool write_number(tg_arrangement *a, const char *prefix, const char *name, double number) {
    if (number == 0)
        return true;
    cJSON json = {.type = cJSON_Number};
    cJSON_SetNumberHelper(&json, number);
    const char *key = tg_arena_format(a->arena, a->err, "%s%s", prefix, name);
    const char *text = key ? tg_json_print(a->arena, &json, a->err) : NULL;
    return tg_metadata_set_string(a->arena, &a->outline->metadata, key, text, a->err);
}

// If another tool has renamed a tensor, the record would pass it off as untouched.
static bool warn_of_stale_record(tg_arrangement *a) {
    const tg_metadata *metadata = &a->model->metadata;
    for (size_t i = 0; i < metadata->pairs.count; i++) {
        const char *key = metadata->pairs.items[i].key;
        if (!tg_starts_with(key, TG_KEY_INTERLEAVED))
            continue;
        const char *name = key + strlen(TG_KEY_INTERLEAVED);
        if (tg_index_find(&a->model->index, name) == TG_NOT_FOUND)
            return tg_add_outline_notice(
                a, TG_NOTICE_ASSUMED_TRANSFORM,
                "%s: it records that '%s' is interleaved, but has no such tensor; if that was "
                "renamed, its rows will be misread, so convert the original checkpoint instead",
                a->path, name);
    }
    return true;
}

// `label` is NULL, or the one that the file has or will have. llama.cpp's converter adds 1 under
// more labels than the loaders of text encoders know, which `may_add` allows.
static bool warn_of_label(tg_arrangement *a, const char *label, bool may_add) {
    const tg_submodel *submodel = a->outline->main;
    if (!label || submodel->detected->component != TG_TEXT_ENCODER)
        return true;
    bool interleaved = false, added = false;
    for (size_t i = 0; i < a->outline->tensors.count; i++) {
        interleaved |= a->outline->tensors.items[i].transforms.heads != 0;
        added |= a->outline->tensors.items[i].transforms.addend != 0;
    }
    bool own_label =
        submodel->family == submodel->detected && !strcmp(label, submodel->family->architecture);
    if ((interleaved || added) && own_label)
        return true;
    if (interleaved != tg_label_interleaves(label))
        return tg_add_outline_notice(
            a, TG_NOTICE_LABEL_MISMATCH,
            "the rows of q and k are %sinterleaved, but a loader that goes "
            "by the label '%s' assumes "
            "the opposite; convert with %s, and set no label",
            interleaved ? "" : "not ", label, interleaved ? "--arch llm" : "--arch llama");
    return added == tg_label_adds(label) || (added && may_add) ||
           tg_add_outline_notice(
               a, TG_NOTICE_LABEL_MISMATCH,
               "1 has %sbeen added to the norms, but a loader that goes by the label '%s' assumes "
               "the opposite; convert without --arch, and set no label",
               added ? "" : "not ", label);
}

static bool has_label(const tg_outline *outline) {
    return tg_runtimes_container(outline->runtimes) == TG_GGUF &&
           !outline->tensors.items[0].prefixed;
}

// NULL if no loader reads a label for these tensors, or if another program chose both the label and
// the transforms and neither has changed.
static const char *label_to_check(const tg_arrangement *a) {
    const tg_outline *outline = a->outline;
    if (!has_label(outline))
        return NULL;
    const char *own = tg_metadata_string(&a->model->metadata, TG_KEY_ARCHITECTURE);

    const char *set = tg_key_edits_string(&a->request->edits, TG_KEY_ARCHITECTURE);
    if (set)
        return set;
    return own && strcmp(own, outline->architecture) == 0 ? NULL : outline->architecture;
}

bool tg_record_transforms(tg_arrangement *a) {
    tg_outline *outline = a->outline;
    const char *label = label_to_check(a);
    // Without a record a reader falls back on conventions, which a label or a family could mislead.
    bool needed = a->source_is_transformed || tg_has_transform_record(a->model) ||
                  tg_label_interleaves(label) || tg_label_adds(label);
    bool to_gguf = tg_runtimes_container(outline->runtimes) == TG_GGUF;
    for (size_t i = 0; i < outline->tensors.count; i++) {
        const tg_output_tensor *tensor = &outline->tensors.items[i];
        needed |= tensor->transforms.heads != 0 || tensor->transforms.addend != 0;
        needed |= to_gguf && tensor->submodel->detected->interleaves.count > 0;
        if (!write_number(a, TG_KEY_INTERLEAVED, tensor->name, (double)tensor->transforms.heads) ||
            !write_number(a, TG_KEY_ADDED, tensor->name, tensor->transforms.addend))
            return false;
    }
    if (needed &&
        !tg_metadata_set_string(a->arena, &outline->metadata, TG_KEY_TRANSFORMS, "listed", a->err))
        return false;
    return warn_of_stale_record(a);
}

bool tg_check_label(tg_arrangement *a) {
    return warn_of_label(a, label_to_check(a), false);
}

bool tg_check_stored_transforms(tg_arrangement *a) {
    const tg_metadata *metadata = &a->model->metadata;
    if (!warn_of_stale_record(a))
        return false;
    if (a->outline->conventions.follows_config || !has_label(a->outline) ||
        a->model->checkpoint->container != TG_GGUF || !tg_has_transform_record(a->model))
        return true;
    return warn_of_label(a, tg_metadata_string(metadata, TG_KEY_ARCHITECTURE),
                         tg_is_llama_cpp_metadata(metadata));
}
