// What an output needs that its checkpoint lacks: a config, a tokenizer or a latent. The donor is
// tried first, then the files beside the weights.
#include "policy/arrange/common/draft.h"

// Adds the donor's tensor of that name, if the outline lacks it and there is one.
static bool take_from_donor(tg_arranger *a, const char *name) {
    const tg_model *donor = a->request->donor;
    size_t position = donor ? tg_index_find(&donor->index, name) : TG_NOT_FOUND;
    return position == TG_NOT_FOUND || tg_outline_has(a->outline, name) ||
           tg_add_tensor(a, name, &donor->tensors.items[position]);
}

static bool request_tokenizer(tg_arranger *a, tg_companion_request *needed) {
    const tg_outline *outline = a->outline;
    const tg_tokenizer *tokenizer = &outline->main->family->tokenizer;
    const char *prefix = outline->main->output_prefix;
    // Runtimes look for it only in a file that holds the text encoder alone.
    if (!tokenizer->tensor || !prefix || prefix[0])
        return true;
    if (!take_from_donor(a, tokenizer->tensor))
        return false;
    size_t position = tg_index_find(&outline->index, tokenizer->tensor);
    if (position == TG_NOT_FOUND)
        needed->tokenizer_file = tokenizer->file;
    else
        needed->tokenizer = tg_values_origin(&outline->tensors.items[position].values)->raw;
    needed->list_vocabulary =
        tokenizer->listed && !tg_metadata_find(&outline->metadata, TG_KEY_TOKENS);
    return true;
}

bool tg_request_companions(tg_arranger *a, tg_companion_request *needed) {
    const tg_outline *outline = a->outline;
    const tg_engine *engine = outline->engine;
    const tg_latent *latent = &engine->latent;
    if (latent->tensor && !take_from_donor(a, latent->tensor))
        return false;
    if (latent->tensor && !tg_outline_has(outline, latent->tensor)) {
        needed->latent_file = latent->file;
        needed->latent_channels = latent->channels;
    }
    // The donor may be another variant of the model, so its config does not settle the matter.
    needed->config = engine->config && !tg_metadata_string(&a->model->metadata, engine->config);
    needed->bpe_vocabulary =
        engine->bpe_vocabulary && !tg_metadata_find(&outline->metadata, TG_KEY_TOKENS);
    needed->config_path = outline->main->component == TG_TEXT_ENCODER;
    if (a->config && !tg_metadata_find(&outline->metadata, TG_KEY_TOKENS))
        needed->token_count = tg_outline_hyperparameter(outline, TG_KEY_VOCABULARY_SIZE);
    needed->generates_text = a->config && tg_generates_text(a);
    for (size_t i = 0;
         outline->main->family->prediction != TG_PREDICTION_FIXED && i < outline->tensors.count;
         i++)
        if (outline->tensors.items[i].submodel == outline->main)
            needed->scheduler_of =
                tg_values_origin(&outline->tensors.items[i].values)->raw->file->path;
    return request_tokenizer(a, needed);
}

static bool check_complete(const tg_arranger *a) {
    const tg_outline *outline = a->outline;
    const tg_engine *engine = outline->engine;
    bool lacks_config = engine->needs_config && engine->config &&
                        !tg_metadata_string(&outline->metadata, engine->config);
    bool lacks_latent = engine->latent.tensor && !tg_outline_has(outline, engine->latent.tensor);
    const char *other = engine->except_for.count > 0 ? engine->except_for.items[0] : NULL;
    return !(lacks_config || lacks_latent) ||
           tg_fail(
               a->err, TG_ERROR_DONOR,
               "%s: this model can't be loaded without its %s%s%s; pass --donor with any %s GGUF "
               "of the same model size, or put what is missing beside the input%s%s%s",
               a->path, lacks_config ? "config.json" : "",
               lacks_config && lacks_latent ? " and " : "", lacks_latent ? engine->latent.file : "",
               outline->architecture, other ? "; with --runtime " : "", other ? other : "",
               other ? " it needs no donor" : "");
}

bool tg_add_companions(tg_arranger *a, const tg_companions *companions) {
    tg_outline *outline = a->outline;
    return tg_set_config_keys(a, companions) &&
           tg_metadata_set_all(a->arena, &outline->metadata, &companions->vocabulary, a->err) &&
           tg_add_raw_tensor(a, outline->main->family->tokenizer.tensor, companions->tokenizer) &&
           tg_add_raw_tensor(a, outline->engine->latent.tensor, companions->latent) &&
           check_complete(a);
}
