#include "job/freshness.h"

#include "base/bytes.h"
#include "base/text.h"
#include "checkpoint/checkpoint.h"
#include "job/fingerprint.h"

#include <string.h>

enum {
    // Both formats hold the fingerprint first, so that even a damaged file is known as ours.
    FINGERPRINT_WITHIN = 96
};

static bool contains(const char *bytes, size_t size, const char *text, size_t length) {
    for (size_t at = 0; at + length <= size; at++)
        if (memcmp(bytes + at, text, length) == 0)
            return true;
    return false;
}

static const char *component_of(const tg_metadata *metadata) {
    const char *component = tg_metadata_string(metadata, TG_KEY_COMPONENT);
    return component ? component : "all";
}

// Whether one --component can select just what another does: "text-encoder" and
// "text-encoder:t5xxl" do, in a checkpoint that has one encoder.
static bool includes(const char *wide, const char *narrow) {
    return strcmp(wide, "all") == 0 ||
           (tg_starts_with(narrow, wide) && narrow[strlen(wide)] == ':');
}

static size_t count_shared_names(const tg_checkpoint *file, const tg_layout *layout) {
    size_t count = 0;
    for (size_t i = 0; i < layout->outputs.count; i++)
        count += tg_index_find(&file->tensors.index, layout->outputs.items[i].name) != TG_NOT_FOUND;
    return count;
}

static bool is_other_component(const tg_checkpoint *file, const tg_layout *layout) {
    const char *held = component_of(&file->metadata),
               *wanted = component_of(&layout->plan->metadata);
    size_t count = layout->outputs.count;
    bool same_names = file->tensors.count == count && count_shared_names(file, layout) == count;
    return strcmp(held, wanted) != 0 &&
           !(same_names && (includes(held, wanted) || includes(wanted, held)));
}

// --arch or a policy can change a model's family and all its names, but hardly its number of values
// as well. A later release can do all three to a file of 0.1.0, whose fingerprint is shorter.
static bool is_other_model(const tg_checkpoint *file, const tg_layout *layout) {
    const char *family = tg_metadata_string(&file->metadata, TG_KEY_FAMILY);
    const char *fingerprint = tg_metadata_string(&file->metadata, TG_KEY_FINGERPRINT);
    uint64_t held = 0, planned = 0;
    for (size_t i = 0; i < file->tensors.count; i++)
        held += tg_shape_count(&file->tensors.items[i].shape);
    for (size_t i = 0; i < layout->outputs.count; i++)
        planned += tg_shape_count(&layout->outputs.items[i].shape);
    return family && strcmp(family, layout->plan->outline->family) != 0 && held != planned &&
           count_shared_names(file, layout) == 0 && fingerprint &&
           strlen(fingerprint) == strlen(tg_fingerprint_of(0, 0).text);
}

// The default name of an output includes neither its component nor its input's folder, so another
// run may have taken it for something else. A damaged file stays stale.
static bool find_other_owner(tg_arena *arena, tg_arena *scratch, const tg_source *source,
                             const tg_layout *layout, tg_existing_output *existing, tg_error *err) {
    const tg_checkpoint *file = tg_checkpoint_of_source(scratch, source, err);
    if (!file)
        return err->code != TG_ERROR_IO && err->code != TG_ERROR_MEMORY;
    const char *holds;
    if (is_other_component(file, layout)) {
        existing->state = TG_OUTPUT_OTHER_COMPONENT;
        holds = component_of(&file->metadata);
    } else if (is_other_model(file, layout)) {
        existing->state = TG_OUTPUT_OTHER_MODEL;
        holds = tg_metadata_string(&file->metadata, TG_KEY_FAMILY);
    } else {
        return true;
    }
    existing->holds = tg_arena_text(arena, holds, strlen(holds), err);
    return existing->holds != NULL;
}

static bool examine_file(tg_arena *arena, tg_arena *scratch, const tg_target *target,
                         uint64_t recipe, tg_existing_output *existing, tg_error *err) {
    char start[FINGERPRINT_WITHIN];
    const tg_source *file = tg_source_open(scratch, NULL, target->path, err);
    size_t size = file ? (size_t)tg_min(sizeof start, file->size) : 0;
    if (!file || !tg_source_read(file, 0, start, size, err))
        return false;
    existing->bytes = file->size;
    if (!contains(start, size, TG_KEY_FINGERPRINT, strlen(TG_KEY_FINGERPRINT)))
        return true;
    tg_fingerprint expected = tg_fingerprint_of(recipe, 0);
    if (contains(start, size, expected.text, strlen(expected.text) / 2)) {
        existing->state = TG_OUTPUT_SAME_RECIPE;
        return true;
    }
    existing->state = TG_OUTPUT_STALE;
    return find_other_owner(arena, scratch, file, &target->layout, existing, err);
}

bool tg_output_examine(tg_arena *arena, const tg_target *target, uint64_t recipe,
                       tg_existing_output *existing, tg_error *err) {
    tg_path_kind kind = tg_path_probe(target->path);
    *existing = (tg_existing_output){.state = kind == TG_PATH_MISSING ? TG_OUTPUT_ABSENT
                                                                      : TG_OUTPUT_FOREIGN};
    tg_arena scratch = {0};
    bool ok = kind != TG_PATH_FILE || examine_file(arena, &scratch, target, recipe, existing, err);
    tg_arena_free(&scratch);
    return ok;
}

static bool compare_header(tg_arena *scratch, const tg_target *target, const tg_buffer *header,
                           const tg_fingerprint *fingerprint, tg_existing_output *existing,
                           tg_error *err) {
    const tg_file *file = tg_file_open(scratch, target->path, err);
    size_t size = file ? (size_t)tg_min(header->size, file->size) : 0;
    char *held = file ? tg_arena_alloc(scratch, size, 1, err) : NULL;
    if (!held || !tg_file_read(file, 0, held, size, err))
        return false;
    if (memcmp(held, header->bytes, size) != 0)
        existing->edited = contains(held, (size_t)tg_min(size, FINGERPRINT_WITHIN),
                                    fingerprint->text, strlen(fingerprint->text));
    else if (file->size == target->layout.size)
        existing->state = TG_OUTPUT_CURRENT;
    return true;
}

bool tg_output_compare(const tg_target *target, const tg_fingerprint *fingerprint,
                       tg_existing_output *existing, tg_error *err) {
    tg_arena scratch = {0};
    tg_buffer header = {0};
    tg_layout_header(&target->layout, fingerprint, &header);
    existing->state = TG_OUTPUT_STALE;
    bool ok = header.failed ? tg_fail_memory(err)
                            : compare_header(&scratch, target, &header, fingerprint, existing, err);
    tg_buffer_free(&header);
    tg_arena_free(&scratch);
    return ok;
}
