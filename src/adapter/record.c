#include "adapter/record.h"

#include "base/json_writer.h"
#include "base/text.h"

#include <string.h>

bool tg_record_adapter(tg_arena *arena, tg_metadata *metadata, const tg_merged_adapter *adapter,
                       tg_error *err) {
    const char *earlier = tg_metadata_string(metadata, TG_KEY_ADAPTERS);
    tg_buffer list = {0};
    if (earlier && tg_starts_with(earlier, "[{") && tg_ends_with(earlier, "}]"))
        tg_buffer_append(&list, earlier, strlen(earlier) - 1);
    else
        tg_json_open(&list, NULL, '[');
    tg_json_open(&list, NULL, '{');
    tg_json_string(&list, "name", adapter->name);
    tg_json_real(&list, "strength", adapter->strength);
    tg_json_close(&list, '}');
    tg_json_close(&list, ']');
    return tg_metadata_set_string(arena, metadata, TG_KEY_ADAPTERS,
                                  tg_buffer_finish(&list, arena, err), err);
}
