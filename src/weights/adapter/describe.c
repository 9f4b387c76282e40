#include "weights/adapter/describe.h"

#include "base/bytes.h"
#include "base/pattern.h"
#include "base/text.h"
#include "weights/adapter/spelling.h"
#include "weights/adapter/stems.h"

#include <math.h>

static bool add_form(tg_arena *arena, tg_strings *forms, const char *form, tg_error *err) {
    return tg_is_one_of(form, forms->items, forms->count) ||
           tg_strings_add(arena, forms, form, err);
}

static bool add_update(tg_arena *arena, const tg_update *update, tg_adapter_description *d,
                       tg_error *err) {
    static const char *const forms[] = {[TG_FORM_LORA] = "lora",
                                        [TG_FORM_LOHA] = "loha",
                                        [TG_FORM_LOKR] = "lokr",
                                        [TG_FORM_DIFFERENCE] = "difference",
                                        [TG_FORM_REPLACEMENT] = "replacement"};
    if (update->rank > 0) {
        bool first = d->highest_rank == 0;
        d->lowest_rank = first ? update->rank : tg_min(d->lowest_rank, update->rank);
        d->highest_rank = tg_max(d->highest_rank, update->rank);
        d->lowest_scale = first ? update->scale : fminf(d->lowest_scale, update->scale);
        d->highest_scale = first ? update->scale : fmaxf(d->highest_scale, update->scale);
    }
    return add_form(arena, &d->forms, forms[update->form], err) &&
           (!update->dora || add_form(arena, &d->forms, "dora", err)) &&
           (!update->grows || add_form(arena, &d->forms, "growth", err));
}

typedef struct {
    tg_arena *arena;
    const tg_updates *updates;
    const char **names; // of each update's layer, dotted
    tg_error *err;
} guesser;

// A condition's `tensor` is a glob for a layer.
static bool meets(const guesser *g, const tg_condition *condition, bool *met) {
    const char *glob = tg_dotted(g->arena, condition->tensor ? condition->tensor : "*", g->err);
    *met = false;
    for (size_t i = 0; glob && !*met && i < g->updates->count; i++) {
        const tg_update *update = &g->updates->items[i];
        *met = (!condition->rows || update->rows == condition->rows) &&
               (!condition->columns || update->columns == condition->columns) &&
               tg_glob_matches(glob, g->names[i]);
    }
    return glob != NULL;
}

static bool shows_signs(const guesser *g, const tg_signature *signs, bool *shown) {
    *shown = false;
    for (size_t i = 0; !*shown && i < signs->count; i++) {
        *shown = true;
        for (size_t k = 0; *shown && k < signs->items[i].count; k++)
            if (!meets(g, &signs->items[i].items[k], shown))
                return false;
    }
    return true;
}

static bool guess_family(tg_arena *arena, const tg_updates *updates, const tg_policy *policy,
                         const tg_family **family, tg_error *err) {
    guesser g = {arena, updates, TG_NEW(arena, const char *, updates->count, err), err};
    bool ok = g.names != NULL, shown = false;
    for (size_t i = 0; ok && i < updates->count; i++) {
        g.names[i] = tg_dotted(arena, tg_stem_layer_name(updates->items[i].stem), err);
        ok = g.names[i] != NULL;
    }
    for (size_t i = 0; ok && !shown && i < policy->families.count; i++) {
        ok = shows_signs(&g, &policy->families.items[i]->adapter_signs, &shown);
        *family = shown ? policy->families.items[i] : NULL;
    }
    return ok;
}

bool tg_describe_adapter(tg_arena *arena, const tg_adapter *adapter, const tg_policy *policy,
                         tg_adapter_description *description, tg_error *err) {
    static const char *const keys[] = {"modelspec.architecture", "ss_base_model_version"};
    const tg_updates *updates = &adapter->updates;
    *description = (tg_adapter_description){
        .trained_on = adapter->config ? adapter->config->base_model : NULL};
    for (size_t i = 0; !description->trained_on && i < TG_COUNT(keys); i++)
        description->trained_on = tg_metadata_string(&adapter->checkpoint->metadata, keys[i]);
    for (size_t i = 0; i < updates->count; i++) {
        const tg_update *update = &updates->items[i];
        // The updates of one layer are together, and share their stem.
        if (i == 0 || update->stem != update[-1].stem) {
            description->layers++;
            description->text_encoder_layers += tg_stem_is_of_text_encoder(update->stem);
        }
        if (!add_update(arena, update, description, err))
            return false;
    }
    return guess_family(arena, updates, policy, &description->family, err);
}
