// Checking that a donor is the same model as the input.
#include "base/buffer.h"
#include "base/name_list.h"
#include "plan/lookup.h"
#include "plan/supplies.h"

#include <string.h>

typedef struct {
    tg_buffer mismatches;
    size_t mismatch_count, listed_count;
    tg_name_list only_in_input;
    bool *matched; // for each of the donor's tensors
} comparison;

// Writers built on ggml lose leading 1s, and every writer gives a scalar one.
static bool same_shape(const tg_shape *a, const tg_shape *b) {
    for (unsigned i = 1; i <= a->rank || i <= b->rank; i++)
        if ((i <= a->rank ? a->extents[a->rank - i] : 1) !=
            (i <= b->rank ? b->extents[b->rank - i] : 1))
            return false;
    return true;
}

static bool compare_item(tg_outliner *o, const tg_item *item, comparison *found) {
    const tg_model *donor = o->request->donor;
    size_t position;
    if (!tg_item_look_up(o->scratch, item, &donor->index, &position, o->err))
        return false;
    if (position == TG_NOT_FOUND) {
        tg_name_list_add(&found->only_in_input, item->name);
        return true;
    }
    found->matched[position] = true;
    const tg_shape *shape = &donor->tensors.items[position].shape;
    if (same_shape(&item->shape, shape))
        return true;
    found->mismatch_count++;
    // As many as an error's message has room for.
    if (found->mismatches.size + strlen(item->name) < sizeof o->err->message - 1024) {
        found->listed_count++;
        tg_buffer_format(&found->mismatches, "\n  %s: %s, but %s in the donor", item->name,
                         tg_format_shape(&item->shape).text, tg_format_shape(shape).text);
    }
    return true;
}

static bool fail_mismatch(tg_outliner *o, comparison *found) {
    if (found->listed_count < found->mismatch_count)
        tg_buffer_format(&found->mismatches, "\n  and %zu more",
                         found->mismatch_count - found->listed_count);
    const char *list = tg_buffer_finish(&found->mismatches, o->scratch, o->err);
    return list && tg_fail(o->err, TG_ERROR_DONOR,
                           "%s: it differs from the donor %s in the shape of %zu tensor%s; use a "
                           "donor of the same model size%s",
                           o->path, o->request->donor->checkpoint->path, found->mismatch_count,
                           found->mismatch_count == 1 ? "" : "s", list);
}

static bool warn_of_gaps(tg_outliner *o, const comparison *found) {
    const tg_model *donor = o->request->donor;
    const char *tokenizer = o->outline->main_part->family->tokenizer.tensor;
    tg_name_list only_in_donor = {0};
    for (size_t i = 0; i < donor->tensors.count; i++) {
        const char *name = donor->tensors.items[i].name;
        if (!found->matched[i] && strcmp(name, TG_SILENCE_LATENT) != 0 &&
            !(tokenizer && strcmp(name, tokenizer) == 0))
            tg_name_list_add(&only_in_donor, name);
    }
    tg_notices *notices = &o->outline->notices;
    return (found->only_in_input.count == 0 ||
            tg_notice_add(o->arena, notices, o->err, TG_WARNING, "not-in-donor",
                          "the donor lacks %s, written all the same; check that it is the same "
                          "model",
                          tg_format_names(&found->only_in_input).text)) &&
           (only_in_donor.count == 0 ||
            tg_notice_add(o->arena, notices, o->err, TG_NOTE, "only-in-donor",
                          "the input lacks the donor's %s, which the output then lacks too",
                          tg_format_names(&only_in_donor).text));
}

bool tg_donor_compare(tg_outliner *o) {
    comparison found = {.matched =
                            TG_NEW(o->scratch, bool, o->request->donor->tensors.count, o->err)};
    bool ok = found.matched != NULL;
    for (size_t i = 0; ok && i < o->outline->items.count; i++)
        ok = compare_item(o, &o->outline->items.items[i], &found);
    ok = ok && (found.mismatch_count > 0 ? fail_mismatch(o, &found) : warn_of_gaps(o, &found));
    tg_buffer_free(&found.mismatches);
    return ok;
}
