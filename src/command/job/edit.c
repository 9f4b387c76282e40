#include "command/job/edit.h"

#include "base/bytes.h"
#include "command/job/destination.h"
#include "os/path.h"
#include "policy/keys/private.h"
#include "read/container/gguf_map.h"
#include "write/container/format.h"

#include <inttypes.h>
#include <string.h>

enum {
    COPY_BYTES = 1 << 20,
    FLUSH_BYTES = 32 << 20
};

// Part of the output: new bytes, or a range of the input.
typedef struct {
    const char *bytes; // NULL for the input's, from `from`
    uint64_t from, to, size;
} part;

typedef struct {
    tg_arena *arena;
    tg_edit *edit;
    const tg_source *source;
    tg_gguf_map map;
    TG_LIST(part) parts;
    tg_error *err;
} editing;

static bool is_in_place(const tg_edit *edit) {
    return !edit->settings->output;
}

// Appends to the output, whose size so far is edit->size.
static bool add_part(editing *e, const char *bytes, uint64_t from, uint64_t size) {
    part *last = e->parts.count > 0 ? &e->parts.items[e->parts.count - 1] : NULL;
    bool continues = last && !bytes && !last->bytes && last->from + last->size == from &&
                     last->to + last->size == e->edit->size;
    if (!continues) {
        last = TG_PUSH(e->arena, &e->parts, e->err);
        if (!last)
            return false;
        *last = (part){bytes, from, e->edit->size, 0};
    }
    last->size += size;
    e->edit->size += size;
    return true;
}

static bool add_range(editing *e, uint64_t start, uint64_t end) {
    return add_part(e, NULL, start, end - start);
}

static bool add_buffer(editing *e, tg_buffer *buffer) {
    size_t size = buffer->size;
    const char *bytes = tg_buffer_finish(buffer, e->arena, e->err);
    return bytes && add_part(e, bytes, 0, size);
}

// Whether the `size` bytes of the input from `start` are those of `encoded`.
static bool compare(editing *e, uint64_t start, uint64_t size, const tg_buffer *encoded,
                    bool *same) {
    *same = false;
    if (size != encoded->size || encoded->failed)
        return true;
    char *held = tg_arena_alloc(e->arena, encoded->size, 1, e->err);
    if (!held || !tg_source_read(e->source, start, held, encoded->size, e->err))
        return false;
    *same = memcmp(held, encoded->bytes, encoded->size) == 0;
    return true;
}

static bool add_pair(editing *e, const tg_pair *pair) {
    tg_edit *edit = e->edit;
    size_t old = tg_index_find(&e->map.metadata.index, pair->key);
    const uint64_t *span = old == TG_NOT_FOUND ? NULL : &e->map.key_offsets[old];
    if (span && !tg_metadata_find(&edit->settings->request.edits.set, pair->key))
        return add_range(e, span[0], span[1]);
    tg_buffer encoded = {0};
    tg_gguf_put_pair(&encoded, pair);
    bool same = false;
    bool ok = (!span || compare(e, span[0], span[1] - span[0], &encoded, &same)) &&
              add_buffer(e, &encoded);
    tg_buffer_free(&encoded);
    return ok && (same || tg_strings_add(e->arena, span ? &edit->changed : &edit->added, pair->key,
                                         e->err));
}

// The tensors' offsets count from the start of the data, so only the padding before it changes.
static bool lay_out(editing *e, const tg_metadata *metadata) {
    const tg_gguf_map *map = &e->map;
    tg_buffer count = {0};
    if (!add_range(e, 0, TG_GGUF_KEY_COUNT_OFFSET))
        return false;
    tg_buffer_le(&count, 8, metadata->pairs.count);
    if (!add_buffer(e, &count))
        return false;
    for (size_t i = 0; i < metadata->pairs.count; i++)
        if (!add_pair(e, &metadata->pairs.items[i]))
            return false;
    if (!add_range(e, map->key_offsets[map->metadata.pairs.count], map->header_end))
        return false;
    if (e->source->size < map->data_start)
        return true;
    e->edit->size = tg_round_up(e->edit->size, map->alignment);
    return add_range(e, map->data_start, e->source->size);
}

static bool check_alignment(const editing *e, const tg_metadata *metadata) {
    const tg_pair *pair = tg_metadata_find(metadata, TG_KEY_ALIGNMENT);
    return !pair ||
           (pair->type == TG_VALUE_U32 && tg_load_le(pair->bytes, 4) == e->map.alignment) ||
           tg_fail(e->err, TG_ERROR_USAGE,
                   "%s: " TG_KEY_ALIGNMENT " must stay u32:%" PRIu64
                   ", since edit moves no tensor; "
                   "give that --set to togguf convert instead",
                   e->edit->input, e->map.alignment);
}

static bool plan(editing *e) {
    tg_edit *edit = e->edit;
    if (!tg_gguf_map_read(e->arena, e->source, &e->map, e->err))
        return false;
    const tg_metadata *before = &e->map.metadata;
    tg_metadata after = *before;
    if (!tg_key_edits_apply(e->arena, &edit->settings->request.edits, false, &after, &edit->notices,
                            e->err) ||
        !check_alignment(e, &after) || !lay_out(e, &after))
        return false;
    for (size_t i = 0; i < before->pairs.count; i++) {
        const char *key = before->pairs.items[i].key;
        if (!tg_metadata_find(&after, key) &&
            !tg_strings_add(e->arena, &edit->removed, key, e->err))
            return false;
    }
    return tg_note_private_keys(e->arena, &after, &edit->settings->request.edits, &edit->notices,
                                e->err) &&
           tg_notices_judge(&edit->notices, &edit->settings->gate, TG_ERROR_REFUSED, edit->input,
                            "not edited", e->err);
}

static bool choose_output(tg_arena *arena, tg_edit *edit, tg_error *err) {
    const char *output = edit->settings->output;
    edit->output = output ? output : edit->input;
    if (!output && tg_path_probe(edit->input) != TG_PATH_FILE)
        return tg_fail(err, TG_ERROR_USAGE,
                       "%s: only a file on this machine can be replaced; name an output with -o",
                       edit->input);
    if (!output)
        return tg_destination_check_replaceable(edit->input, err);
    if (strcmp(output, "-") == 0)
        return tg_fail(err, TG_ERROR_USAGE, "--output can't be '-'; name a file");
    if (*tg_path_name(output) == '\0' || tg_path_probe(output) == TG_PATH_FOLDER)
        edit->output = tg_path_join(arena, output, tg_path_name(edit->input), err);
    tg_file_set inputs = {0};
    if (!edit->output || !tg_file_set_add(arena, &inputs, edit->input, edit->input, err))
        return false;
    if (tg_file_set_find(&inputs, edit->output))
        return tg_fail(err, TG_ERROR_EXISTS, "%s: it is the input; to replace that, leave out -o",
                       edit->output);
    return tg_destination_check_kind(edit->output, err) &&
           tg_destination_spare_inputs(edit->output, &inputs, err) &&
           tg_destination_check_free(edit->output, edit->settings->force, err);
}

static bool create_file(editing *e) {
    tg_edit *edit = e->edit;
    const char *output = edit->settings->output;
    if (!tg_destination_clear(edit->output, e->err) ||
        !tg_destination_reserve(e->arena, &(tg_reservations){0}, edit->output, edit->size, 0,
                                e->err) ||
        (output && edit->output != output && !tg_destination_make_folders(edit->output, e->err)))
        return false;
    edit->file = tg_output_create(e->arena, edit->output, e->err);
    return edit->file && (!is_in_place(edit) || tg_output_keep_permissions(edit->file, e->err));
}

// What is not written, the padding, reads as zeros.
static bool write_parts(editing *e, const tg_pool *pool) {
    tg_output *file = e->edit->file;
    char *buffer = tg_arena_alloc(e->arena, COPY_BYTES, 1, e->err);
    if (!buffer)
        return false;
    uint64_t flushed = 0;
    for (const part *p = e->parts.items; p < e->parts.items + e->parts.count; p++) {
        for (uint64_t at = 0; at < p->size; at += COPY_BYTES) {
            size_t size = (size_t)tg_min(COPY_BYTES, p->size - at);
            if (!tg_pool_report(pool, "editing", p->to + at, e->edit->size, e->err) ||
                (!p->bytes && !tg_source_read(e->source, p->from + at, buffer, size, e->err)) ||
                !tg_output_write(file, p->to + at, p->bytes ? p->bytes + at : buffer, size, e->err))
                return false;
            if (p->to + at - flushed >= FLUSH_BYTES) {
                tg_output_flush_early(file, flushed, p->to + at);
                flushed = p->to + at;
            }
        }
    }
    return tg_output_sync(file, e->edit->size, e->err) &&
           tg_pool_report(pool, "finishing", 0, 0, e->err);
}

static bool write_output(editing *e, const tg_pool *pool) {
    const tg_edit *edit = e->edit;
    bool differs = edit->added.count + edit->changed.count + edit->removed.count > 0;
    return edit->settings->dry_run || (is_in_place(edit) && !differs) ||
           (create_file(e) && write_parts(e, pool));
}

bool tg_edit_write(tg_arena *arena, tg_edit *edit, const tg_pool *pool, tg_error *err) {
    // The input is closed as early as it can be, since Windows replaces no file that is open.
    tg_arena open_input = {0};
    tg_source_log log = {.arena = arena};
    editing e = {.arena = arena, .edit = edit, .err = err};
    e.source = tg_source_open(&open_input, &log, edit->input, err);
    bool ok = e.source && plan(&e) && choose_output(arena, edit, err) && write_output(&e, pool);
    tg_arena_free(&open_input);
    return ok && tg_source_check_unchanged(&log, err);
}

bool tg_edit_commit(const tg_edit *edit, tg_error *err) {
    return !edit->file ||
           tg_output_commit(edit->file, is_in_place(edit) || edit->settings->force, err);
}
