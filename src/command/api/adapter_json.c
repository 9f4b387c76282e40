#include "command/api/adapter_json.h"

#include "base/json_writer.h"
#include "weights/adapter/merge.h"

void tg_json_merged_adapters(tg_buffer *out, const tg_outline *const *outlines, size_t count) {
    const tg_model *model = outlines[0]->model;
    if (model->adapters.count == 0)
        return;
    tg_json_open(out, "adapters", '[');
    for (size_t i = 0; i < model->adapters.count; i++) {
        const tg_merged_adapter *adapter = &model->adapters.items[i];
        tg_json_open(out, NULL, '{');
        tg_json_string(out, "path", adapter->path);
        tg_json_string(out, "name", adapter->name);
        tg_json_real(out, "strength", adapter->strength);
        size_t changed = 0;
        for (size_t part = 0; part < count; part++)
            changed += tg_count_adapted(outlines[part], i);
        tg_json_integer(out, "changed_tensors", changed);
        tg_json_integer(out, "leftover_tensors", adapter->unused_tensors);
        tg_json_close(out, '}');
    }
    tg_json_close(out, ']');
}

void tg_json_adapters_of(tg_buffer *out, const tg_output_tensor *tensor) {
    uint64_t adapters = tg_adapters_of(tensor);
    if (adapters == 0)
        return;
    tg_json_open(out, "adapters", '[');
    for (unsigned i = 0; i < TG_MAX_ADAPTERS; i++)
        if (adapters >> i & 1)
            tg_json_integer(out, NULL, i);
    tg_json_close(out, ']');
}

void tg_json_adapter_description(tg_buffer *out, const tg_adapter_description *description) {
    tg_json_open(out, "adapter", '{');
    tg_json_open(out, "forms", '[');
    for (size_t i = 0; i < description->forms.count; i++)
        tg_json_string(out, NULL, description->forms.items[i]);
    tg_json_close(out, ']');
    tg_json_integer(out, "layers", description->layers);
    tg_json_integer(out, "text_encoder_layers", description->text_encoder_layers);
    if (description->highest_rank > 0) {
        tg_json_integer(out, "rank", description->highest_rank);
        tg_json_integer(out, "lowest_rank", description->lowest_rank);
        tg_json_real(out, "scale", description->highest_scale);
        tg_json_real(out, "lowest_scale", description->lowest_scale);
    }
    tg_json_string(out, "family", description->family ? description->family->name : NULL);
    tg_json_string(out, "trained_on", description->trained_on);
    tg_json_close(out, '}');
}
