// Namings, read from JSON.
#ifndef TG_POLICY_FAMILY_SCHEMA_NAMING_H
#define TG_POLICY_FAMILY_SCHEMA_NAMING_H

#include "policy/family/family.h"
#include "policy/family/field.h"

// Adds an element of a family's own "layouts" to that tg_family.
bool tg_read_family_naming(const tg_field *field, void *family);

// An element of a document's "layouts".
typedef struct {
    tg_field field;
    const char *family; // NULL if it is only there to be extended
    tg_naming naming;
} tg_naming_definition;
typedef TG_LIST(tg_naming_definition) tg_naming_definitions;

// Adds one to a tg_naming_definitions. It may extend one that is there already.
bool tg_read_naming_definition(const tg_field *field, void *definitions);

#endif
