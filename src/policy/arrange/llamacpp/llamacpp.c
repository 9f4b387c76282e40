// Arranges a model for a runtime that runs it as a language model. Tensor names can't tell such
// models apart, so the config's "model_type" chooses the family. A GGUF file that was made for that
// runtime keeps its names and keys, and its architecture chooses the family.
#include "base/buffer.h"
#include "base/bytes.h"
#include "base/pattern.h"
#include "base/text.h"
#include "policy/arrange/arrange.h"
#include "policy/arrange/llamacpp/config.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool is_language_model(const tg_family *family) {
    return family->component == TG_LANGUAGE_MODEL && !family->abstract;
}

bool tg_converts_language_model(const tg_model *model, const tg_request *request) {
    return request->runtimes && tg_runtimes_all(request->runtimes, TG_RUNS_LANGUAGE_MODELS) &&
           !(model->checkpoint->container == TG_GGUF && tg_is_llama_cpp_metadata(&model->metadata));
}

// The first whose label is the file's architecture and whose "detect", if it has one, matches.
// Failing that, the family that has no model type and so stands for every other architecture.
static const tg_family *family_of_file(const tg_arranger *a) {
    const char *label = tg_metadata_string(&a->model->metadata, TG_KEY_ARCHITECTURE);
    const tg_family *fallback = NULL;
    for (size_t i = 0; i < a->policy->families.count; i++) {
        const tg_family *family = a->policy->families.items[i];
        const tg_naming *naming;
        if (!is_language_model(family))
            continue;
        if (family->model_types.count == 0)
            fallback = family;
        if (tg_is_one_of(label, &family->architecture, 1) &&
            (family->detect.count == 0 ||
             tg_family_matches(family, &(tg_scope){.model = a->model, .prefix = ""}, &naming,
                               &(tg_near_miss){0})))
            return family;
    }
    return fallback;
}

static bool fail_unknown_type(const tg_arranger *a, const char *type) {
    tg_buffer text = {0};
    for (size_t i = 0; i < a->policy->families.count; i++) {
        const tg_strings *types = &a->policy->families.items[i]->model_types;
        for (size_t k = 0; k < types->count; k++)
            tg_buffer_format(&text, "%s%s", text.size > 0 ? ", " : "", types->items[k]);
    }
    const char *known = tg_buffer_finish(&text, a->scratch, a->err);
    const char *name =
        cJSON_GetStringValue(cJSON_GetArrayItem(tg_json_member(a->config, "architectures"), 0));
    return known &&
           tg_fail(a->err, TG_ERROR_UNSUPPORTED,
                   "%s: its \"model_type\" is '%.100s'%s%.100s%s, which togguf can't convert for "
                   "llama.cpp; add the architecture with --policy (see docs/llamacpp.md), or make "
                   "a GGUF file with llama.cpp's convert_hf_to_gguf.py and quantize that with "
                   "togguf; --runtime any would write it as a text encoder\nThe known types are %s",
                   a->early->config_path, type, name ? " (" : "", name ? name : "", name ? ")" : "",
                   known);
}

static const tg_family *family_of_type(const tg_arranger *a, const char *type) {
    for (size_t i = 0; i < a->policy->families.count; i++) {
        const tg_family *family = a->policy->families.items[i];
        if (is_language_model(family) &&
            tg_is_one_of(type, family->model_types.items, family->model_types.count))
            return family;
    }
    fail_unknown_type(a, type);
    return NULL;
}

// A multimodal model must be known, and so must the text model within it.
static const tg_family *family_of_config(const tg_arranger *a) {
    const char *outer = cJSON_GetStringValue(tg_json_member(a->config, "model_type"));
    const char *inner =
        cJSON_GetStringValue(tg_json_member(tg_text_config(a->config), "model_type"));
    if (!outer) {
        tg_error_set(a->err, TG_ERROR_UNSUPPORTED,
                     "%s: it has no \"model_type\", so it is not a language model's config; pass "
                     "the model's Hugging Face folder, or name its family with --arch",
                     a->early->config_path);
        return NULL;
    }
    const tg_family *family = family_of_type(a, outer);
    return family && inner ? family_of_type(a, inner) : family;
}

static bool read_config(tg_arranger *a) {
    if (a->outline->submodels.count > 1)
        return tg_fail(a->err, TG_ERROR_USAGE,
                       "%s: it holds several networks, and llama.cpp runs one language model; pass "
                       "that model's own folder, or leave out --runtime",
                       a->path);
    if (tg_index_find(&a->model->index, "tok_embeddings.weight") != TG_NOT_FOUND)
        return tg_fail(a->err, TG_ERROR_UNSUPPORTED,
                       "%s: it has the names of Meta's and Mistral's own code, such as "
                       "'tok_embeddings.weight', and togguf reads transformers'; pass the folder "
                       "that has the model's config.json and model*.safetensors",
                       a->path);
    if (!a->early->config)
        return tg_fail(a->err, TG_ERROR_UNSUPPORTED,
                       "%s: there is no config.json beside it, and llama.cpp needs a language "
                       "model's architecture and sizes from that file; pass the model's whole "
                       "Hugging Face folder, or leave out --runtime",
                       a->path);
    const tg_companions *early = a->early;
    a->config = tg_json_parse(a->scratch, early->config, strlen(early->config), TG_JSON_PYTHON,
                              a->early->config_path, a->err);
    // Adding a rope_scaling by hand, as model cards ask, often leaves the key there twice.
    if (!a->config && a->err->code == TG_ERROR_MALFORMED)
        tg_error_set(a->err, TG_ERROR_MALFORMED, "%s; correct the config", a->err->message);
    return a->config != NULL;
}

// Sets the submodel's full prefix to the first wrapper that some tensor has.
static bool find_wrapper(tg_arranger *a, tg_submodel *submodel) {
    const tg_strings *wrappers = &submodel->family->language_model.wrappers;
    if (!submodel->name[0])
        submodel->prefix = submodel->full_prefix = "";
    submodel->prefix = submodel->full_prefix;
    for (size_t i = 0; i < wrappers->count; i++) {
        const char *prefix =
            tg_arena_format(a->arena, a->err, "%s%s", submodel->prefix, wrappers->items[i]);
        if (!prefix)
            return false;
        for (size_t k = 0; k < a->model->tensors.count; k++)
            if (tg_starts_with(a->model->tensors.items[k].name, prefix)) {
                submodel->full_prefix = prefix;
                return true;
            }
    }
    return true;
}

bool tg_choose_language_model(tg_arranger *a) {
    const tg_request *request = a->request;
    const tg_family *family = request->family ? tg_policy_family(a->policy, request->family) : NULL;
    bool wanted = request->runtimes && tg_runtimes_all(request->runtimes, TG_RUNS_LANGUAGE_MODELS);
    bool as_is = a->outline->as_is;
    if (family && is_language_model(family) != wanted) {
        if (!as_is)
            return tg_fail(a->err, TG_ERROR_USAGE,
                           "--arch %s: the families of docs/llamacpp.md, such as llamacpp-llama, "
                           "go with --runtime llamacpp, and no others do; leave out --arch",
                           family->name);
        family = NULL;
    }
    if (!wanted || (as_is && a->model->checkpoint->container != TG_GGUF))
        return true;
    bool converts = !as_is && tg_converts_language_model(a->model, request);
    if (converts && !read_config(a))
        return false;
    if (!family && !(family = converts ? family_of_config(a) : family_of_file(a)))
        return !converts;
    if (converts && family->engine.shapes.count == 0)
        return tg_fail(a->err, TG_ERROR_USAGE,
                       "%s: the family '%s' lists no tensors, so it can't convert a model; use or "
                       "extend one that does, such as llamacpp-llama",
                       a->path, family->name);
    tg_submodel *submodel = &a->outline->submodels.items[0];
    // What is in a file of several networks is checked as one model.
    a->outline->submodels.count = 1;
    memset(a->submodel_of, 0, a->model->tensors.count * sizeof *a->submodel_of);
    submodel->component = TG_LANGUAGE_MODEL;
    submodel->family = family;
    submodel->naming = NULL;
    submodel->near_miss = (tg_near_miss){0};
    submodel->keeps_prefix = !converts;
    if (!converts)
        submodel->prefix = submodel->full_prefix = "";
    return !converts || find_wrapper(a, submodel);
}

// Trainers that add tokens do not always update the config.
static bool set_vocabulary_size(const tg_language_config *c) {
    const tg_outline *outline = c->a->outline;
    size_t position = tg_index_find(&outline->index, "token_embd.weight");
    return position == TG_NOT_FOUND ||
           tg_config_set_count(c, TG_KEY_VOCABULARY_SIZE,
                               (double)outline->tensors.items[position].shape.extents[0]);
}

static bool check_contents(tg_arranger *a) {
    const char *cause;
    return tg_runtimes_check_contents(a->scratch, a->outline, &cause, a->err) &&
           (!cause || tg_fail(a->err, TG_ERROR_MALFORMED,
                              "%s: %s; check that the model is whole and that %s is its own",
                              a->path, cause, a->early->config_path));
}

bool tg_make_language_model(tg_arranger *a) {
    tg_language_config config;
    // The keys come first, since they give the numbers of heads and of experts.
    return tg_read_language_config(a, a->config, a->early->config_path, &config) &&
           tg_make_tensors(a) && tg_restore_tied_embedding(&config) &&
           set_vocabulary_size(&config) && tg_set_rope(&config) && tg_set_sliding_window(&config) &&
           check_contents(a) && tg_check_output_layer(&config) && tg_set_pooling(&config) &&
           tg_report_lost_heads(&config) &&
           tg_metadata_set_all(a->arena, &a->outline->metadata, &a->early->card.keys, a->err);
}

// Converters drop the blocks that predict further tokens, and some still count them.
static bool mend_block_count(tg_arranger *a) {
    tg_outline *outline = a->outline;
    uint64_t blocks = tg_outline_hyperparameter(outline, TG_KEY_BLOCK_COUNT), held = 0;
    for (size_t i = 0; i < outline->tensors.count; i++) {
        const char *name = outline->tensors.items[i].name;
        if (tg_starts_with(name, "blk."))
            held = tg_max(held, strtoull(name + strlen("blk."), NULL, 10) + 1);
    }
    if (held >= blocks || blocks - held != tg_outline_hyperparameter(outline, TG_KEY_EXTRA_BLOCKS))
        return true;
    tg_language_config keys = {.a = a, .path = a->path};
    return tg_config_set_count(&keys, TG_KEY_BLOCK_COUNT, (double)held) &&
           tg_config_set_count(&keys, TG_KEY_EXTRA_BLOCKS, 0) &&
           tg_arranger_notice(
               a, TG_NOTICE_REPAIRED,
               "%s: it counts %" PRIu64
               " blocks, but lacks those that predict further tokens; the count is set to %" PRIu64,
               a->path, blocks, held);
}

bool tg_check_language_model_file(tg_arranger *a) {
    const char *cause;
    return mend_block_count(a) &&
           tg_runtimes_check_contents(a->scratch, a->outline, &cause, a->err) &&
           (!cause || tg_arranger_notice(
                          a,
                          tg_is_fragment(a->outline->tensors.count) ? TG_NOTICE_MODEL_FRAGMENT
                                                                    : TG_NOTICE_INCOMPLETE_MODEL,
                          "%s: %s; convert the model's original folder instead", a->path, cause));
}

// Tensors that the first block of a decoder has, and that of T5, BERT or CLIP does not.
#define DECODER_NAMES                                                                              \
    "*{layers.0.input_layernorm,layers.0.post_attention_layernorm,h.0.ln_1,h.0.input_layernorm}."  \
    "weight"

static bool has_match(const tg_model *model, const char *glob) {
    for (size_t i = 0; i < model->tensors.count; i++)
        if (tg_glob_matches(glob, model->tensors.items[i].name))
            return true;
    return false;
}

bool tg_has_decoder_blocks(const tg_model *model) {
    if (model->checkpoint->container != TG_GGUF)
        return has_match(model, DECODER_NAMES);
    return tg_is_llama_cpp_metadata(&model->metadata) && has_match(model, "blk.0.*");
}

// A text encoder in ComfyUI's form has neither a config nor, as a rule, an output layer.
static bool is_plainly_language_model(const tg_model *model, bool has_config) {
    return tg_has_decoder_blocks(model) && (has_config || model->checkpoint->container == TG_GGUF ||
                                            has_match(model, "*lm_head.weight"));
}

bool tg_note_language_model(tg_arranger *a, const tg_companions *companions) {
    const tg_outline *outline = a->outline;
    if (a->request->runtimes || outline->engine->runtime || outline->submodels.count > 1 ||
        outline->main->component != TG_TEXT_ENCODER ||
        !is_plainly_language_model(a->model, companions->config_path != NULL))
        return true;
    return tg_arranger_notice(a, TG_NOTICE_LANGUAGE_MODEL,
                              "this language model is written as a text encoder for an image or "
                              "video model; to run it in llama.cpp, pass --runtime llamacpp");
}
