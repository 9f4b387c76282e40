// The keys of a family, read from JSON.
#ifndef TG_POLICY_FAMILY_SCHEMA_H
#define TG_POLICY_FAMILY_SCHEMA_H

#include "policy/family/family.h"
#include "policy/family/field.h"

// Reads the keys that other families can inherit, except "engine": lists grow, and other keys
// are replaced.
bool tg_schema_read_inherited(const tg_field *object, tg_family *family);

// Reads the others, which say what the family is called and how togguf and diffusers recognise it.
bool tg_schema_read_identity(const tg_field *object, tg_family *family);

// Adds an element of "prefixes" to a tg_policy.
bool tg_schema_read_prefix(const tg_field *object, void *policy);

#endif
