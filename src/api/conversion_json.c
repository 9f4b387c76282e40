#include "api/conversion_json.h"

#include "api/adapter_json.h"
#include "api/command.h"
#include "api/summary.h"

static const char *source_of(const tg_entry *entry) {
    return tg_values_origin(&entry->tensor->values)->format;
}

static void put_summary(tg_buffer *out, const tg_plan *plan) {
    tg_summary summary = {0};
    for (size_t i = 0; i < plan->entry_count; i++) {
        const tg_entry *entry = &plan->entries[i];
        tg_summary_add(&summary, (tg_summary_row){entry->tensor->component, source_of(entry),
                                                  entry->encoder->action, tg_type_name(entry->type),
                                                  1, tg_shape_count(&entry->tensor->shape),
                                                  tg_entry_bytes(entry)});
    }
    tg_summary_finish(&summary, out);
}

static void put_tensors(tg_buffer *out, const tg_plan *plan) {
    tg_json_open(out, "tensors", '[');
    for (size_t i = 0; i < plan->entry_count; i++) {
        const tg_entry *entry = &plan->entries[i];
        const tg_output_tensor *tensor = entry->tensor;
        tg_json_open(out, NULL, '{');
        tg_json_string(out, "name", tensor->name);
        tg_json_integers(out, "shape", tensor->shape.extents, tensor->shape.rank);
        tg_json_string(out, "component", tg_component_name(tensor->component));
        tg_json_string(out, "source", source_of(entry));
        tg_json_string(out, "action", entry->encoder->action);
        tg_json_string(out, "type", tg_type_name(entry->type));
        tg_json_integer(out, "bytes", tg_entry_bytes(entry));
        tg_json_string(out, "reason", entry->reason);
        tg_json_adapters_of(out, tensor);
        tg_json_close(out, '}');
    }
    tg_json_close(out, ']');
}

static void put_output(tg_buffer *out, const tg_conversion *conversion, size_t index) {
    const tg_target *target = &conversion->targets[index];
    tg_json_open(out, NULL, '{');
    tg_json_string(out, "path", target->path);
    tg_json_string(out, "type", target->layout.plan->type_name);
    tg_json_integer(out, "bytes", target->layout.size);
    if (conversion->batch)
        tg_json_bool(out, "skipped", tg_conversion_skips(conversion, index));
    if (conversion->verified)
        tg_json_file_error(out, conversion->errors[index]);
    put_summary(out, target->layout.plan);
    if (!conversion->settings->brief)
        put_tensors(out, target->layout.plan);
    tg_json_close(out, '}');
}

void tg_json_conversion(tg_buffer *out, const tg_conversion *conversion) {
    const tg_outline *outline = conversion->groups[0].outline;
    tg_json_string(out, "input", conversion->input);
    tg_json_integer(out, "input_bytes", tg_checkpoint_bytes(outline->model->checkpoint));
    tg_json_string(out, "family", outline->family);
    tg_json_string(out, "architecture", outline->architecture);
    tg_json_merged_adapters(out, outline);
    tg_json_bool(out, "verified", conversion->verified);
    tg_json_open(out, "outputs", '[');
    for (size_t i = 0; i < conversion->target_count; i++)
        put_output(out, conversion, i);
    tg_json_close(out, ']');

    tg_json_open(out, "dropped", '[');
    for (size_t i = 0; i < outline->dropped.count; i++) {
        tg_json_open(out, NULL, '{');
        tg_json_string(out, "name", outline->dropped.items[i].name);
        tg_json_string(out, "reason", outline->dropped.items[i].reason);
        tg_json_close(out, '}');
    }
    tg_json_close(out, ']');
    tg_json_notices(out, &conversion->notices);
}
