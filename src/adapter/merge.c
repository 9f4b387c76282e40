#include "adapter/merge.h"

#include "adapter/match.h"
#include "adapter/merged.h"
#include "adapter/record.h"
#include "arrange/arrange.h"
#include "base/pattern.h"

#include <string.h>

typedef struct {
    tg_arena *arena;
    tg_arena scratch;
    tg_decoder *decoder;
    tg_update_cache *cache;
    const tg_request *request;
    tg_model *model; // a copy, with tensors, metadata and notices of its own
    tg_error *err;
} merger;

static tg_model *copy_model(tg_arena *arena, const tg_model *model, tg_error *err) {
    size_t count = model->tensors.count;
    tg_model *copy = TG_NEW(arena, tg_model, 1, err);
    tg_tensor *tensors = TG_NEW(arena, tg_tensor, count + 1, err); // see untie()
    if (!copy || !tensors)
        return NULL;
    *copy = *model;
    copy->tensors.items = memcpy(tensors, model->tensors.items, count * sizeof *tensors);
    copy->tensors.capacity = count + 1;
    copy->metadata = (tg_metadata){0};
    copy->notices = (tg_notices){0};
    return tg_metadata_set_all(arena, &copy->metadata, &model->metadata, err) &&
                   tg_notices_merge(arena, &copy->notices, &model->notices, err)
               ? copy
               : NULL;
}

static tg_tensor *tensor_at(const merger *m, const tg_piece *piece) {
    return &m->model->tensors.items[piece->tensor - m->model->tensors.items];
}

// The adapter's other updates of the tensor were matched with the shape that it had before.
static bool check_grows_alone(const merger *m, const tg_matching *matching, const tg_match *match) {
    const tg_tensor *tensor = match->target.pieces[0].tensor;
    const tg_raw_tensor *raw = match->update.first.left;
    for (size_t i = 0; i < matching->matches.count; i++) {
        const tg_match *other = &matching->matches.items[i];
        for (size_t k = 0; other != match && k < other->target.piece_count; k++)
            if (other->target.pieces[k].tensor == tensor)
                return tg_fail_tensor(m->err, TG_ERROR_UNSUPPORTED, raw->file->path, raw->name,
                                      "it pads '%s', which '%s' changes too; save the two as "
                                      "separate adapters",
                                      tensor->name, other->update.first.left->name);
    }
    return true;
}

static bool apply_match(const merger *m, const tg_matching *matching, tg_match *match,
                        float strength) {
    tg_adapter_target *target = &match->target;
    bool grows = !tg_shape_equal(&match->shape, &target->shape);
    if (grows) {
        if (!check_grows_alone(m, matching, match) ||
            !tg_pad_tensor(m->arena, tensor_at(m, target->pieces), &target->shape, &match->shape,
                           m->err))
            return false;
        target->shape = match->shape;
        target->pieces[0].count = tg_shape_count(&match->shape);
    }
    // An update that adds nothing leaves the tensor its stored codes.
    const tg_update *update = &match->update;
    bool changes = update->form == TG_FORM_REPLACEMENT ||
                   (strength != 0 && (update->scale != 0 || update->dora));
    if (changes && !tg_apply_update(m->arena, m->cache, update, strength, target,
                                    m->model->tensors.items, m->err))
        return false;
    for (size_t i = 0; (grows || changes) && i < target->piece_count; i++)
        tensor_at(m, &target->pieces[i])->adapters |= UINT64_C(1) << m->model->adapters.count;
    return true;
}

static bool warn_of_unused(const merger *m, const tg_adapter *adapter,
                           const tg_matching *matching) {
    size_t unused = matching->unused.count, total = adapter->checkpoint->tensors.count;
    const char *advice =
        matching->unused_of_encoders == unused
            ? "they are for a text encoder, so merge the adapter into that encoder's file too"
        : matching->used_only_encoders ? "its layers for this text encoder are merged"
        : 2 * unused > total ? "that is most of the adapter, so it may be for another model"
                             : "the rest is merged";
    return unused == 0 ||
           tg_notice_add(m->arena, &m->model->notices, m->err, TG_WARNING, "adapter-leftovers",
                         "%s: the model has no place for its %s; %s", adapter->checkpoint->path,
                         tg_format_names(&matching->unused).text, advice);
}

// PEFT adapts a language model's embedding and its output layer separately, even if they are one
// tensor. So before an adapter changes either, the output layer becomes a tensor of its own.
static bool untie(const merger *m, const tg_adapter *adapter) {
    tg_model *model = m->model;
    bool changes_either = false;
    for (size_t i = 0; i < adapter->updates.count; i++)
        changes_either |=
            tg_glob_matches("*{embed?tokens,lm?head}", adapter->updates.items[i].stem);
    if (!changes_either || !tg_converts_language_model(model, m->request))
        return true;
    const tg_tensor *embedding = NULL;
    for (size_t i = 0; i < model->tensors.count; i++) {
        const tg_tensor *tensor = &model->tensors.items[i];
        if (tg_glob_matches("{*lm_head,shared,encoder.*}.weight", tensor->name))
            return true; // it has an output layer, or is T5
        if (tg_glob_matches("*embed_tokens.weight", tensor->name))
            embedding = tensor;
    }
    if (!embedding)
        return true;
    tg_tensor *output = &model->tensors.items[model->tensors.count++];
    *output = *embedding;
    output->name = "lm_head.weight";
    model->index = (tg_index){0}; // it was the original model's
    for (size_t i = 0; i < model->tensors.count; i++)
        if (!tg_index_put(m->arena, &model->index, model->tensors.items[i].name, i, m->err))
            return false;
    return true;
}

static bool merge(merger *m, const tg_adapter *adapter, double strength) {
    tg_model *model = m->model;
    tg_arena scratch = {0};
    tg_matching matching;
    bool ok = untie(m, adapter) &&
              tg_match_adapter(&scratch, m->decoder, adapter, model, m->request, &matching, m->err);
    for (size_t i = 0; ok && i < matching.matches.count; i++)
        ok = apply_match(m, &matching, &matching.matches.items[i], (float)strength);
    ok = ok && tg_notices_merge(m->arena, &model->notices, &adapter->notices, m->err) &&
         warn_of_unused(m, adapter, &matching);
    tg_arena_free(&scratch);
    tg_merged_adapter *merged = ok ? TG_PUSH(m->arena, &model->adapters, m->err) : NULL;
    if (!merged)
        return false;
    *merged = (tg_merged_adapter){.path = adapter->checkpoint->path,
                                  .name = adapter->name,
                                  .strength = strength,
                                  .unused_tensors = matching.unused.count};
    return tg_record_adapter(m->arena, &model->metadata, merged, m->err);
}

const tg_model *tg_merge_adapters(tg_arena *arena, const tg_model *model, const tg_request *request,
                                  const tg_kernels *kernels, tg_error *err) {
    if (request->adapters.count == 0 && !model->checkpoint->adapter)
        return model;
    merger m = {.arena = arena, .request = request, .err = err};
    m.decoder = tg_decoder_new(&m.scratch, kernels, err);
    m.cache = tg_update_cache_new(arena, err);
    m.model = copy_model(arena, model, err);
    bool ok = m.decoder && m.cache && m.model;
    if (ok && model->checkpoint->adapter) {
        const tg_adapter *adapter = tg_adapter_inside(arena, model->checkpoint, m.decoder, err);
        ok = adapter && merge(&m, adapter, 1);
    }
    for (size_t i = 0; ok && i < request->adapters.count; i++) {
        const tg_adapter_choice *choice = &request->adapters.items[i];
        const tg_adapter *adapter =
            tg_adapter_open(arena, model->checkpoint->log, choice->path, m.decoder, err);
        ok = adapter && merge(&m, adapter, choice->strength);
    }
    tg_arena_free(&m.scratch);
    return ok ? m.model : NULL;
}

uint64_t tg_adapters_of(const tg_output_tensor *tensor) {
    uint64_t adapters = 0;
    for (size_t i = 0; i < tensor->values.piece_count; i++)
        adapters |= tensor->values.pieces[i].tensor->adapters;
    return adapters;
}

size_t tg_count_adapted(const tg_outline *outline, size_t adapter) {
    size_t count = 0;
    for (size_t i = 0; i < outline->tensors.count; i++)
        count += tg_adapters_of(&outline->tensors.items[i]) >> adapter & 1;
    return count;
}

bool tg_check_adapters_reach(const tg_outline *outline, tg_error *err) {
    // The user did not ask for an adapter that came with the model.
    size_t first = outline->model->checkpoint->adapter != NULL;
    for (size_t i = first; i < outline->model->adapters.count; i++) {
        const tg_merged_adapter *adapter = &outline->model->adapters.items[i];
        if (adapter->strength != 0 && tg_count_adapted(outline, i) == 0)
            return tg_fail(err, TG_ERROR_USAGE,
                           "%s: it would change nothing, since all its layers are in parts of %s "
                           "that are not written; leave it out, or choose another --component",
                           adapter->path, outline->model->checkpoint->path);
    }
    return true;
}
