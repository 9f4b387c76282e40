// The key that lists the adapters which have been merged into a model.
#ifndef TG_WEIGHTS_ADAPTER_RECORD_H
#define TG_WEIGHTS_ADAPTER_RECORD_H

#include "read/quantized/model.h"

// Adds the adapter to the model's record. Adds a refusal to its notices if `of_input`, the record
// that the input came with or NULL, has it already.
bool tg_record_adapter(tg_arena *arena, tg_model *model, const char *of_input,
                       const tg_merged_adapter *adapter, tg_error *err);

#endif
