// The key "detect", read from JSON.
#ifndef TG_POLICY_FAMILY_SCHEMA_SIGNATURE_H
#define TG_POLICY_FAMILY_SCHEMA_SIGNATURE_H

#include "policy/family/family.h"
#include "policy/family/field.h"

// Reads a list of conditions, or a list of such lists, in place of what `signature` holds.
bool tg_read_signature(const tg_field *field, tg_signature *signature);

#endif
