#include "family/mix.h"

#include "base/error.h"
#include "base/text.h"

#define ROW(option, name, base, file_type) {name, base, file_type},
static const tg_mix mixes[] = {TG_MIXES(ROW)};

const tg_mix *tg_mix_find(const char *name) {
    for (size_t i = 0; i < TG_COUNT(mixes); i++)
        if (tg_equal_ignoring_case(mixes[i].name, name))
            return &mixes[i];
    return NULL;
}
