// Reading typed values from a policy's JSON. An error gives the file, the path to the key and the
// cause:
//
//     my.json: families[0].protect[2]: it must be a string
//
// Each reader leaves its result alone when the field is absent, so defaults are set beforehand.
#ifndef TG_POLICY_FAMILY_FIELD_H
#define TG_POLICY_FAMILY_FIELD_H

#include "read/json/parse.h"
#include "tensor/type.h"

typedef struct {
    tg_arena *arena;
    const char *path;
    tg_error *err;
} tg_document;

typedef struct tg_field {
    const tg_document *document;
    const cJSON *json;             // NULL if absent
    const struct tg_field *parent; // NULL for the root
    const char *key;               // NULL for an element of a list
    size_t index;
} tg_field;

tg_field tg_field_member(const tg_field *object, const char *key);

// Short forms for a reader whose parameter is called `field`: one of its members, and a new element
// of a list in its document's arena.
#define TG_MEMBER(key) ((const tg_field[]){tg_field_member(field, key)})
#define TG_FIELD_PUSH(list) TG_PUSH(field->document->arena, list, field->document->err)

void tg_field_set_error(const tg_field *field, const char *format, ...) TG_PRINTF(2, 3);
#define tg_field_fail(...) (tg_field_set_error(__VA_ARGS__), tg_failed())

// Checks that the field is an object with no key outside `keys`, of which the first `required` must
// be there. "comment" is allowed everywhere.
bool tg_field_object(const tg_field *field, const char *const *keys, size_t count, size_t required);

// Calls `read` on each element of a list. Any other value counts as a list of itself.
typedef bool tg_field_reader(const tg_field *element, void *target);
bool tg_field_each(const tg_field *field, tg_field_reader *read, void *target);

bool tg_field_text(const tg_field *field, const char **text);
bool tg_field_flag(const tg_field *field, bool *flag);
bool tg_field_count(const tg_field *field, uint64_t *count); // 1 or more
bool tg_field_pattern(const tg_field *field, const char **pattern);
bool tg_field_file_name(const tg_field *field, const char **name); // with no folder
bool tg_field_type(const tg_field *field, tg_type *type);          // one that togguf can write
// The position of the field's text in `words`.
bool tg_field_word(const tg_field *field, const char *const *words, size_t count, int *position);

// Both append.
bool tg_field_texts(const tg_field *field, tg_strings *texts);
bool tg_field_patterns(const tg_field *field, tg_strings *patterns);

#endif
