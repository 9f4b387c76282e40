#include "write/container/file_layout.h"

#include "base/bytes.h"
#include "base/text.h"
#include "policy/runtime/runtime.h"
#include "read/container/limits.h"
#include "write/container/format.h"

#include <string.h>

static const tg_format *format_of(const tg_plan *plan) {
    return tg_runtimes_container(plan->outline->runtimes) == TG_GGUF ? &tg_gguf_format
                                                                     : &tg_safetensors_format;
}

void tg_file_layout_header(const tg_file_layout *layout, const tg_fingerprint *fingerprint,
                           tg_buffer *out) {
    static const tg_fingerprint blank = {"00000000000000000000000000000000"};
    tg_header header = {fingerprint ? fingerprint->text : blank.text, &layout->plan->metadata,
                        layout->outputs.items, layout->offsets, layout->outputs.count};
    format_of(layout->plan)->write_header(&header, out);
}

static bool add_outputs(tg_arena *arena, const tg_entry *entry, tg_file_layout *layout,
                        tg_error *err) {
    tg_stored_tensor outputs[TG_MAX_ENCODER_OUTPUTS] = {
        {entry->tensor->name, entry->stored_shape, entry->type}};
    size_t count = 1;
    const tg_encoder *encoder = tg_encoder_of(entry);
    if (encoder->list_outputs && !encoder->list_outputs(arena, entry, outputs, &count, err))
        return false;
    for (size_t i = 0; i < count; i++) {
        tg_stored_tensor *added = TG_PUSH(arena, &layout->outputs, err);
        if (!added)
            return false;
        *added = outputs[i];
    }
    return true;
}

static bool list_outputs(tg_arena *arena, tg_file_layout *layout, tg_error *err) {
    size_t count = layout->plan->entry_count;
    layout->outputs.capacity = count; // enough unless an encoder has several
    layout->outputs.items = TG_NEW(arena, tg_stored_tensor, count, err);
    layout->first_output = TG_NEW(arena, size_t, count + 1, err);
    if (!layout->outputs.items || !layout->first_output)
        return false;
    for (size_t i = 0; i < count; i++) {
        if (!add_outputs(arena, &layout->plan->entries[i], layout, err))
            return false;
        layout->first_output[i + 1] = layout->outputs.count;
    }
    return true;
}

// Programs map a safetensors file in place, and it has no padding. So a tensor whose size would
// spoil the alignment of a wider type comes after all the others.
static void place_outputs(tg_file_layout *layout) {
    uint64_t widest = 1;
    for (size_t i = 0; i < layout->outputs.count; i++) {
        tg_type type = layout->outputs.items[i].type;
        if (!tg_type_is_block(type))
            widest = tg_max(widest, tg_type_of(type)->block_bytes);
    }
    for (uint64_t width = widest; width > 0; width /= 2) {
        for (size_t i = 0; i < layout->outputs.count; i++) {
            uint64_t size =
                tg_round_up(tg_stored_bytes(&layout->outputs.items[i]), layout->alignment);
            if (size % width != 0 || (width < widest && size % (2 * width) == 0))
                continue;
            layout->offsets[i] = layout->size;
            layout->size += size;
        }
    }
}

bool tg_file_layout_make(tg_arena *arena, const tg_plan *plan, const char *name,
                         tg_file_layout *layout, tg_error *err) {
    uint64_t alignment = format_of(plan)->alignment(&plan->metadata);
    if (alignment == 0)
        return tg_fail(err, TG_ERROR_USAGE,
                       "general.alignment must be a uint and a power of two from 8 to 1048576; "
                       "pass --set general.alignment=uint:32");
    *layout = (tg_file_layout){.plan = plan, .alignment = alignment};
    if (plan->name && name)
        *plan->name = (tg_pair){TG_KEY_NAME, TG_VALUE_STRING, name, strlen(name)};
    if (!list_outputs(arena, layout, err))
        return false;
    size_t count = layout->outputs.count;
    layout->offsets = TG_NEW(arena, uint64_t, count, err);
    if (!layout->offsets)
        return false;

    // The header holds the offsets from its own end, so it is measured once those are known.
    place_outputs(layout);
    tg_buffer header = {0};
    tg_file_layout_header(layout, NULL, &header);
    bool measured = !header.failed;
    layout->header_size = header.size;
    layout->size += header.size;
    tg_buffer_free(&header);
    if (!measured)
        return tg_fail_memory(err);
    return layout->header_size <= TG_MAX_HEADER_BYTES ||
           tg_fail(err, TG_ERROR_LIMIT,
                   "%s: the output's header would take %s, and togguf reads none over %s; check "
                   "the size of the vocabulary, or leave large keys out with --unset",
                   plan->outline->model->checkpoint->path, tg_format_size(layout->header_size).text,
                   tg_format_size(TG_MAX_HEADER_BYTES).text);
}
