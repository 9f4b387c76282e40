// Rename rules, read from JSON.
#ifndef TG_POLICY_FAMILY_SCHEMA_RENAME_H
#define TG_POLICY_FAMILY_SCHEMA_RENAME_H

#include "policy/family/family.h"
#include "policy/family/field.h"

// Appends the rules. Nested ones are written out in full.
bool tg_read_renames(const tg_field *field, tg_renames *renames);

#endif
