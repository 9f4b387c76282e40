#include "weights/adapter/record.h"

#include "base/json_writer.h"
#include "base/text.h"

#include <string.h>

static const char *describe(tg_arena *arena, const tg_merged_adapter *adapter, tg_error *err) {
    tg_buffer entry = {0};
    tg_json_open(&entry, NULL, '{');
    tg_json_string(&entry, "name", adapter->name);
    tg_json_real(&entry, "strength", adapter->strength);
    tg_json_close(&entry, '}');
    return tg_buffer_finish(&entry, arena, err);
}

bool tg_record_adapter(tg_arena *arena, tg_model *model, const char *of_input,
                       const tg_merged_adapter *adapter, tg_error *err) {
    const char *entry = describe(arena, adapter, err);
    if (!entry)
        return false;
    if (of_input && strstr(of_input, entry) &&
        !tg_notice_add(arena, &model->notices, err, TG_NOTICE_ADAPTER_REPEATED,
                       "%s: an adapter called %s is merged into it already, at the same strength; "
                       "leave out --lora, or convert the original model",
                       model->checkpoint->path, adapter->name))
        return false;
    const char *earlier = tg_metadata_string(&model->metadata, TG_KEY_ADAPTERS);
    bool continues = earlier && tg_starts_with(earlier, "[{") && tg_ends_with(earlier, "}]");
    const char *record = continues ? tg_arena_format(arena, err, "%.*s,%s]",
                                                     (int)strlen(earlier) - 1, earlier, entry)
                                   : tg_arena_format(arena, err, "[%s]", entry);
    return tg_metadata_set_string(arena, &model->metadata, TG_KEY_ADAPTERS, record, err);
}
