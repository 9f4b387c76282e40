// The files of data/, as the build compiles them in.
#ifndef TG_POLICY_FAMILY_BUILTIN_H
#define TG_POLICY_FAMILY_BUILTIN_H

#include <stddef.h>

typedef struct {
    const char *name; // NULL after the last
    const unsigned char *text;
    size_t size;
} tg_builtin_document;

extern const tg_builtin_document tg_builtin_documents[];

#endif
