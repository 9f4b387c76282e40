// What an output says of the adapters in it.
#ifndef TG_ADAPTER_RECORD_H
#define TG_ADAPTER_RECORD_H

#include "scheme/model.h"

// Adds the adapter to the list in TG_KEY_ADAPTERS, after those that the source records.
bool tg_record_adapter(tg_arena *arena, tg_metadata *metadata, const tg_merged_adapter *adapter,
                       tg_error *err);

#endif
