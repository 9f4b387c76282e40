// Checking that a donor is the same model as the input.
#include "base/name_list.h"
#include "base/text.h"
#include "policy/arrange/common/arrangement.h"
#include "policy/outline/lookup.h"

#include <string.h>

typedef struct {
    tg_strings mismatches; // a line of the message for each
    size_t mismatch_count, listed_bytes;
    tg_name_list only_in_input;
    bool *matched; // for each of the donor's tensors
} comparison;

// Writers built on ggml lose leading 1s, and every writer stores a scalar as [1].
static bool same_shape(const tg_shape *x, const tg_shape *y) {
    for (unsigned i = 1; i <= x->rank || i <= y->rank; i++)
        if ((i <= x->rank ? x->extents[x->rank - i] : 1) !=
            (i <= y->rank ? y->extents[y->rank - i] : 1))
            return false;
    return true;
}

static bool compare_tensor(tg_arrangement *a, const tg_output_tensor *tensor, comparison *found) {
    const tg_model *donor = a->request->donor;
    size_t position;
    if (!tg_look_up_tensor(a->scratch, tensor, &donor->index, &position, a->err))
        return false;
    if (position == TG_NOT_FOUND) {
        tg_name_list_add(&found->only_in_input, tensor->name);
        return true;
    }
    found->matched[position] = true;
    const tg_shape *shape = &donor->tensors.items[position].shape;
    if (same_shape(&tensor->shape, shape))
        return true;
    found->mismatch_count++;
    // As many as an error's message has room for.
    if (found->listed_bytes + strlen(tensor->name) >= sizeof a->err->message - 1024)
        return true;
    const char *line =
        tg_arena_format(a->scratch, a->err, "  %s: %s, but %s in the donor", tensor->name,
                        tg_format_shape(&tensor->shape).text, tg_format_shape(shape).text);
    found->listed_bytes += line ? strlen(line) + 1 : 0;
    return tg_strings_add(a->scratch, &found->mismatches, line, a->err);
}

static bool fail_mismatch(tg_arrangement *a, comparison *found) {
    size_t unlisted = found->mismatch_count - found->mismatches.count;
    if (unlisted > 0 &&
        !tg_strings_add(a->scratch, &found->mismatches,
                        tg_arena_format(a->scratch, a->err, "  and %zu more", unlisted), a->err))
        return false;
    tg_error_set(
        a->err, TG_ERROR_DONOR,
        "%s: it differs from the donor %s in the shape of %zu tensor%s; use a donor of the "
        "same model size",
        a->path, a->request->donor->checkpoint->path, found->mismatch_count,
        found->mismatch_count == 1 ? "" : "s");
    for (size_t i = 0; i < found->mismatches.count; i++)
        tg_error_add_line(a->err, found->mismatches.items[i]);
    return false;
}

static bool warn_of_gaps(tg_arrangement *a, const comparison *found, const char *taken,
                         bool needs_all) {
    const tg_model *donor = a->request->donor;
    const char *tokenizer = a->outline->main->family->tokenizer.tensor;

    tg_name_list only_in_donor = {0};
    for (size_t i = 0; i < donor->tensors.count; i++) {
        const char *name = donor->tensors.items[i].name;
        if (!found->matched[i] && !tg_is_one_of(name, &taken, taken != NULL) &&
            !tg_is_one_of(name, &tokenizer, tokenizer != NULL))
            tg_name_list_add(&only_in_donor, name);
    }
    if (found->only_in_input.count > 0 &&
        !tg_add_outline_notice(
            a, TG_NOTICE_NOT_IN_DONOR,
            "the donor lacks %s, written all the same; check that it is the same model",
            tg_format_names(&found->only_in_input).text))
        return false;
    return only_in_donor.count == 0 ||
           tg_add_outline_notice(
               a, needs_all ? TG_NOTICE_INCOMPLETE_MODEL : TG_NOTICE_ONLY_IN_DONOR,
               "the input lacks the donor's %s, which the output then lacks too%s",
               tg_format_names(&only_in_donor).text,
               needs_all ? "; a donor gives no weights, so convert a checkpoint of the whole model"
                         : "");
}

bool tg_check_donor(tg_arrangement *a, const char *taken, bool needs_every_tensor) {
    // llama.cpp's --vocab-only files have no tensors to compare.
    if (!a->request->donor || a->request->donor->tensors.count == 0)
        return true;
    comparison found = {.matched =
                            TG_NEW(a->scratch, bool, a->request->donor->tensors.count, a->err)};
    bool ok = found.matched != NULL;
    for (size_t i = 0; ok && i < a->outline->tensors.count; i++)
        ok = compare_tensor(a, &a->outline->tensors.items[i], &found);
    if (!ok)
        return false;
    return found.mismatch_count > 0 ? fail_mismatch(a, &found)
                                    : warn_of_gaps(a, &found, taken, needs_every_tensor);
}

bool tg_take_from_donor(tg_arrangement *a, const char *name) {
    const tg_model *donor = a->request->donor;
    size_t position = donor ? tg_index_find(&donor->index, name) : TG_NOT_FOUND;
    return position == TG_NOT_FOUND || tg_outline_has(a->outline, name) ||
           tg_add_tensor(a, name, &donor->tensors.items[position]);
}
