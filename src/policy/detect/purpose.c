#include "policy/detect/purpose.h"

#include "base/pattern.h"
#include "base/text.h"
#include "os/path.h"
#include "policy/arrange/arrange.h"
#include "policy/arrange/llamacpp/config.h"
#include "read/json/parse.h"
#include "read/source/source.h"
#include "read/tokenizer/tokenizer.h"
#include "tensor/keys.h"

#include <string.h>

static bool has_width(const tg_family *family, double width) {
    for (size_t i = 0; i < family->base_models.widths.count; i++)
        if ((double)family->base_models.widths.items[i] == width)
            return true;
    return false;
}

// A file without a tokenizer can't be llama.cpp's, whatever its keys say.
static tg_purpose purpose_of_file(const tg_model *model, const tg_policy *policy) {
    const tg_metadata *metadata = &model->metadata;
    const char *label = tg_metadata_string(metadata, TG_KEY_ARCHITECTURE);
    if (!tg_metadata_find(metadata, TG_KEY_TOKENIZER_MODEL))
        return TG_FOR_DIFFUSION;
    double width = (double)tg_metadata_hyperparameter(metadata, label, TG_KEY_EMBEDDING_LENGTH);
    for (size_t i = 0; i < policy->families.count; i++) {
        const tg_family *family = policy->families.items[i];
        if (family->base_models.from_llama_cpp && has_width(family, width) &&
            tg_is_one_of(label, &family->architecture, 1))
            return TG_FOR_BOTH;
    }
    return TG_FOR_GENERATION;
}

static tg_purpose purpose_of_config(const cJSON *config, const tg_policy *policy) {
    const char *type = cJSON_GetStringValue(tg_json_member(config, "model_type"));
    const cJSON *text = tg_text_config(config), *width = tg_json_member(text, "hidden_size");
    const char *text_type = cJSON_GetStringValue(tg_json_member(text, "model_type"));
    const tg_base_models *known = NULL;
    bool converts = false, converts_text = !text_type;
    for (size_t i = 0; i < policy->families.count; i++) {
        const tg_family *family = policy->families.items[i];
        const tg_strings *own = &family->model_types, *bases = &family->base_models.model_types;
        converts |= tg_is_one_of(type, own->items, own->count);
        converts_text |= tg_is_one_of(text_type, own->items, own->count);
        if (!known && width && has_width(family, width->valuedouble) &&
            tg_is_one_of(type, bases->items, bases->count))
            known = &family->base_models;
    }
    if (!known)
        return type ? TG_FOR_GENERATION : TG_FOR_DIFFUSION;
    if (!converts || !converts_text)
        return TG_FOR_ENCODING;
    return known->from_llama_cpp ? TG_FOR_BOTH : TG_FOR_EITHER;
}

// Whether the weights are those of a Hugging Face folder with a tokenizer, and of no pipeline's
// part.
static bool is_whole_folder(tg_arena *scratch, const tg_checkpoint *checkpoint, bool *whole,
                            tg_error *err) {
    const char *weights = checkpoint->headers.items[0].file->path;
    bool belongs = checkpoint->headers.count > 1 || strcmp(checkpoint->path, weights) != 0 ||
                   tg_glob_matches("{model,pytorch_model}.*", tg_path_name(weights));
    *whole = false;
    if (!belongs || tg_starts_with(checkpoint->folder_name, "text_encoder"))
        return true;
    const char *folder = tg_path_beside(scratch, weights, "", err);
    return folder && tg_tokenizer_is_in(scratch, folder, whole, err);
}

static bool find_purpose_of_folder(tg_arena *scratch, const tg_model *model,
                                   const tg_request *request, tg_purpose *purpose, tg_error *err) {
    bool whole;
    if (!is_whole_folder(scratch, model->checkpoint, &whole, err))
        return false;
    if (!whole)
        return true;
    const tg_outline *outline = tg_outline_as_is(scratch, model, request, err);
    if (!outline)
        return false;
    // ACE-Step's models have engines of their own. An unknown model has its own warning.
    if (outline->submodels.count > 1 || outline->engine->runtime ||
        outline->main->component != TG_TEXT_ENCODER || tg_family_is_generic(outline->main->family))
        return true;
    tg_companions files;
    if (!tg_companions_load(scratch, model->checkpoint, &(tg_companion_request){.config = true},
                            &files, err))
        return false;
    if (!files.config)
        return true;
    const cJSON *config = tg_json_parse(scratch, files.config, strlen(files.config), TG_JSON_PYTHON,
                                        files.config_path, err);
    if (config)
        *purpose = purpose_of_config(config, request->policy);
    return config != NULL;
}

bool tg_find_purpose(const tg_model *model, const tg_request *request, tg_purpose *purpose,
                     tg_error *err) {
    const tg_family *named =
        request->family ? tg_policy_family(request->policy, request->family) : NULL;
    *purpose =
        named && named->component == TG_LANGUAGE_MODEL ? TG_FOR_GENERATION : TG_FOR_DIFFUSION;
    if (request->family || request->component || request->text_encoder_mix ||
        !tg_has_decoder_blocks(model))
        return true;
    if (model->checkpoint->container == TG_GGUF) {
        *purpose = purpose_of_file(model, request->policy);
        return true;
    }
    tg_arena scratch = {0};
    bool ok = find_purpose_of_folder(&scratch, model, request, purpose, err);
    tg_arena_free(&scratch);
    return ok;
}
