// Metadata in a report.
#ifndef TG_COMMAND_API_METADATA_JSON_H
#define TG_COMMAND_API_METADATA_JSON_H

#include "base/json_writer.h"
#include "tensor/metadata.h"

// The value of `pair`, as the member `key`.
void tg_json_pair(tg_buffer *out, const char *key, const tg_pair *pair);

#endif
