// Applying a family's renames to one name.
#ifndef TG_POLICY_FAMILY_RENAME_H
#define TG_POLICY_FAMILY_RENAME_H

#include "policy/family/family.h"

typedef struct {
    const tg_rename *rule; // NULL if none applies
    size_t source;         // which of the rule's `from` matched
    const char *number;    // the digits that `#` stands for
    int number_length;
    const char *rest; // what follows in the name, without its dot
} tg_renaming;

// The first rule that applies to `name`, which must outlive the result.
tg_renaming tg_renames_find(const tg_renames *renames, const char *name);

// `prefix`, then the name with `start`, which is the rule's `to` or one of its `from`, in place of
// what matched.
const char *tg_renaming_format(tg_arena *arena, const tg_renaming *renaming, const char *prefix,
                               const char *start, tg_error *err);

#endif
