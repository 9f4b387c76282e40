// Many trainers write the dots of a layer's name as underscores, which can't be turned back. So
// names are compared in a dotted spelling, in which every underscore is a dot.
#ifndef TG_WEIGHTS_ADAPTER_SPELLING_H
#define TG_WEIGHTS_ADAPTER_SPELLING_H

#include "policy/family/family.h"

// NULL counts as an allocation that failed and filled `err`.
char *tg_dotted(tg_arena *arena, const char *name, tg_error *err);

// Appends the rules with both their sides in that spelling.
bool tg_dotted_renames(tg_arena *arena, const tg_renames *rules, tg_renames *dotted, tg_error *err);

#endif
