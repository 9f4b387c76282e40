// Adapters in JSON output.
#ifndef TG_COMMAND_API_ADAPTER_JSON_H
#define TG_COMMAND_API_ADAPTER_JSON_H

#include "base/buffer.h"
#include "policy/outline/outline.h"
#include "weights/adapter/describe.h"

// Each writes the member "adapters", unless it would be empty: those that are merged into the
// model whose parts the outlines are, and the positions in that list of those that change one
// tensor.
void tg_json_merged_adapters(tg_buffer *out, const tg_outline *const *outlines, size_t count);
void tg_json_adapters_of(tg_buffer *out, const tg_output_tensor *tensor);

// The member "adapter".
void tg_json_adapter_description(tg_buffer *out, const tg_adapter_description *description);

#endif
