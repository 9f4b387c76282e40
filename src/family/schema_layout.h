// Layouts, read from JSON.
#ifndef TG_FAMILY_SCHEMA_LAYOUT_H
#define TG_FAMILY_SCHEMA_LAYOUT_H

#include "family/family.h"
#include "family/field.h"

// Adds an element of a family's own "layouts" to that tg_family.
bool tg_read_family_layout(const tg_field *field, void *family);

// An element of a document's "layouts".
typedef struct {
    tg_field field;
    const char *family; // NULL if it is only there to be extended
    tg_name_layout layout;
} tg_layout_definition;
typedef TG_LIST(tg_layout_definition) tg_layout_definitions;

// Adds one to a tg_layout_definitions. It may extend one that is there already.
bool tg_read_layout_definition(const tg_field *field, void *definitions);

#endif
