// A language model with the right weights still gives wrong results if its keys are wrong.
#include "base/text.h"
#include "verify/verifier.h"

#include <string.h>

// Only a warning, since --set may have changed the key on purpose.
static const tg_finding other_value = {TG_NOTICE_KEY_DIFFERS,
                                       "unless that is intended, convert the model again"};

bool tg_compare_hyperparameters(tg_verifier *v, const tg_outline *source) {
    if (source->has_source_names || !source->conventions.follows_config)
        return true;
    // Another converter leaves out keys whose default is right, which a rope's scaling never is.
    bool ours = tg_metadata_find(&v->file->metadata, TG_KEY_FAMILY);
    const char *start = tg_arena_format(v->scratch, v->err, "%s.", source->architecture);
    for (size_t i = 0; start && i < source->metadata.pairs.count; i++) {
        const tg_pair *wanted = &source->metadata.pairs.items[i];
        const tg_pair *found = tg_metadata_find(&v->file->metadata, wanted->key);
        bool fits = found ? found->type == wanted->type && found->size == wanted->size &&
                                memcmp(found->bytes, wanted->bytes, wanted->size) == 0
                          : !ours && !strstr(wanted->key, ".rope.scaling.");
        if (!fits && tg_starts_with(wanted->key, start) &&
            !tg_verifier_report(v, &other_value, NULL, "its key '%s' is %s the source gives",
                                wanted->key, found ? "not the value that" : "missing, which"))
            return false;
    }
    return start != NULL;
}
