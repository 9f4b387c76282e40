// Finding an option by its long name, for the library and for the program.
#ifndef TG_BASE_OPTION_LOOKUP_H
#define TG_BASE_OPTION_LOOKUP_H

#include "base/index.h"
#include "togguf.h"

// Returns NULL after the last option, as togguf_option_at does.
typedef const togguf_option_info *tg_option_table(size_t index);

// The option's position in `table`, whichever commands take it. If there is none, it returns
// TG_NOT_FOUND with a usage error that suggests the nearest option of `commands`.
size_t tg_option_look_up(tg_option_table *table, const char *name, unsigned commands,
                         tg_error *err);

#endif
