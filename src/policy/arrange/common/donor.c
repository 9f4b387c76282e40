// Checking that a donor is the same model as the input.
#include "base/bytes.h"
#include "base/name_list.h"
#include "policy/arrange/common/draft.h"
#include "policy/outline/lookup.h"
#include "tensor/keys.h"

#include <inttypes.h>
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

static bool compare_tensor(tg_arranger *a, const tg_output_tensor *tensor, comparison *found) {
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

static bool fail_mismatch(tg_arranger *a, comparison *found) {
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

static bool warn_of_gaps(tg_arranger *a, const comparison *found) {
    const tg_model *donor = a->request->donor;
    // The output takes these from the donor.
    const char *tokenizer = a->outline->main->family->tokenizer.tensor;
    const char *latent = a->outline->main->family->engine.latent.tensor;
    // An engine stops at the first tensor that it misses.
    bool engine = a->outline->engine->runtime && !a->config;
    tg_name_list only_in_donor = {0};
    for (size_t i = 0; i < donor->tensors.count; i++) {
        const char *name = donor->tensors.items[i].name;
        if (!found->matched[i] && !(latent && strcmp(name, latent) == 0) &&
            !(tokenizer && strcmp(name, tokenizer) == 0))
            tg_name_list_add(&only_in_donor, name);
    }
    return (found->only_in_input.count == 0 ||
            tg_arranger_notice(
                a, TG_NOTICE_NOT_IN_DONOR,
                "the donor lacks %s, written all the same; check that it is the same "
                "model",
                tg_format_names(&found->only_in_input).text)) &&
           (only_in_donor.count == 0 ||
            tg_arranger_notice(
                a, engine ? TG_NOTICE_INCOMPLETE_MODEL : TG_NOTICE_ONLY_IN_DONOR,
                "the input lacks the donor's %s, which the output then lacks too%s",
                tg_format_names(&only_in_donor).text,
                engine ? "; a donor gives no weights, so convert a checkpoint of the whole model"
                       : ""));
}

static bool check_engine_needs(tg_arranger *a) {
    const tg_model *donor = a->request->donor;
    const tg_engine *engine = a->outline->engine;
    bool lacks_config = engine->config && !tg_metadata_string(&donor->metadata, engine->config);
    bool lacks_latent = engine->latent.tensor &&
                        tg_index_find(&donor->index, engine->latent.tensor) == TG_NOT_FOUND;
    return !(lacks_config || lacks_latent) ||
           tg_fail(a->err, TG_ERROR_DONOR,
                   "%s: the donor lacks the %s %s; use an %s GGUF that was made from the model's "
                   "folder",
                   donor->checkpoint->path, lacks_config ? "key" : "tensor",
                   lacks_config ? engine->config : engine->latent.tensor, a->outline->architecture);
}

// An array's bytes start with its type and its length.
static bool check_token_count(tg_arranger *a) {
    const tg_model *donor = a->request->donor;
    const tg_pair *tokens = tg_metadata_find(&donor->metadata, TG_KEY_TOKENS);
    uint64_t rows = tg_outline_hyperparameter(a->outline, TG_KEY_VOCABULARY_SIZE);
    uint64_t count = tokens && tokens->type == TG_VALUE_ARRAY
                         ? tg_load_le((const char *)tokens->bytes + 4, 8)
                         : rows;
    return count == rows ||
           tg_fail(a->err, TG_ERROR_DONOR,
                   "%s: its embedding has %" PRIu64 " rows, but the donor %s has %" PRIu64
                   " tokens; use a donor of the same model",
                   a->path, rows, donor->checkpoint->path, count);
}

bool tg_check_donor(tg_arranger *a) {
    if (!check_engine_needs(a))
        return false;
    // llama.cpp's --vocab-only files have no tensors to compare.
    if (a->request->donor->tensors.count == 0)
        return !a->config || check_token_count(a);
    comparison found = {.matched =
                            TG_NEW(a->scratch, bool, a->request->donor->tensors.count, a->err)};
    bool ok = found.matched != NULL;
    for (size_t i = 0; ok && i < a->outline->tensors.count; i++)
        ok = compare_tensor(a, &a->outline->tensors.items[i], &found);
    ok = ok && (found.mismatch_count > 0 ? fail_mismatch(a, &found) : warn_of_gaps(a, &found));
    return ok;
}
