#ifndef TG_COMMAND_API_CONVERSION_JSON_H
#define TG_COMMAND_API_CONVERSION_JSON_H

#include "base/buffer.h"
#include "command/job/conversion.h"

// The members that describe a planned or finished conversion, inside an open document.
void tg_json_conversion(tg_buffer *out, const tg_conversion *conversion);

#endif
