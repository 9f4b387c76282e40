#include "policy/detect/join.h"

#include "policy/detect/description.h"
#include "policy/family/rename.h"
#include "read/quantized/open.h"

#include <string.h>

typedef struct {
    const tg_model *model;
    const tg_submodel *submodel;
    const char *prefix; // that it gets
} component;

typedef struct {
    tg_arena *arena;
    tg_error *err;
    const tg_model *input;
    const tg_family *denoiser;
    TG_LIST(component) components;
    tg_model *joined;
    tg_checkpoint *checkpoint; // of `joined`
} joiner;

const tg_model *const *tg_open_components(tg_arena *arena, tg_source_log *log,
                                          const tg_strings *paths, const tg_kernels *kernels,
                                          tg_error *err) {
    const tg_model **models = TG_NEW(arena, const tg_model *, paths->count, err);
    for (size_t i = 0; models && i < paths->count; i++)
        if (!(models[i] = tg_model_open(arena, log, paths->items[i], kernels, err)))
            return NULL;
    return models;
}

static const char *find_prefix(const joiner *j, const component *c) {
    const tg_submodel *submodel = c->submodel;
    const char *prefix = submodel->family->sdcpp_prefix;
    for (size_t i = 0; i < j->denoiser->joined.count; i++) {
        const tg_joined_place *place = &j->denoiser->joined.items[i];
        if (strcmp(place->family, submodel->family->name) == 0 &&
            (!place->has ||
             tg_index_find_joined(&c->model->index, submodel->full_prefix,
                                  strlen(submodel->full_prefix), place->has) != TG_NOT_FOUND))
            prefix = place->prefix;
    }
    return prefix;
}

static const component *find_component(const joiner *j, const tg_family *family) {
    for (size_t i = 0; i < j->components.count; i++)
        if (j->components.items[i].submodel->family == family)
            return &j->components.items[i];
    return NULL;
}

// What a converter has done to a T5 or a language model is known from its file's keys.
static bool is_converted(const tg_model *model) {
    return model->checkpoint->container == TG_GGUF ||
           tg_metadata_find(&model->metadata, TG_KEY_ARCHITECTURE);
}

// NULL if nothing is.
static const char *what_is_wrong(const joiner *j, const component *c, size_t submodel_count) {
    if (submodel_count > 1)
        return "it holds several components; take one out with --component";
    if (c->submodel->component == TG_DENOISER && !tg_family_is_generic(c->submodel->family))
        return "it is a denoiser; give that as the input, and only encoders and a VAE with --with";
    if (!c->prefix || c->submodel->keeps_prefix || strcmp(c->submodel->name, TG_AUDIO_VAE) == 0)
        return "it is no text encoder or VAE that has a known place in a checkpoint; give it to "
               "the runtime as a file of its own";
    if (c->model->checkpoint->adapter)
        return "it holds an adapter; convert it alone first, which merges that";
    if (c->submodel->family->sdcpp_prefix && (is_converted(j->input) || is_converted(c->model)))
        return "this encoder can't be joined once it or the denoiser has been converted; start "
               "from their safetensors files";
    return find_component(j, c->submodel->family) ? "it is the second of its kind; give only one"
                                                  : NULL;
}

static bool place_component(joiner *j, const tg_model *model, const tg_policy *policy) {
    const tg_description *description = tg_describe_model(j->arena, model, policy, NULL, j->err);
    if (!description)
        return false;
    component c = {.model = model, .submodel = &description->submodels.items[0]};
    c.prefix = find_prefix(j, &c);
    const char *fault = what_is_wrong(j, &c, description->submodels.count);
    if (fault)
        return tg_fail(j->err, TG_ERROR_UNSUPPORTED, "--with %s: %s", model->checkpoint->path,
                       fault);
    component *added = TG_PUSH(j->arena, &j->components, j->err);
    if (added)
        *added = c;
    return added != NULL;
}

static bool add_tensor(const joiner *j, const tg_tensor *tensor, const char *name) {
    tg_model *model = j->joined;
    if (name && tg_index_find(&model->index, name) != TG_NOT_FOUND)
        return tg_fail_tensor(j->err, TG_ERROR_UNSUPPORTED, j->input->checkpoint->path, name,
                              "a file of --with needs this name too; take the denoiser out first, "
                              "with --component denoiser");
    tg_tensor *added = name ? TG_PUSH(j->arena, &model->tensors, j->err) : NULL;
    if (!added)
        return false;
    *added = *tensor;
    added->name = name;
    return tg_index_put(j->arena, &model->index, name, model->tensors.count - 1, j->err);
}

static bool drop(const joiner *j, tg_dropped what) {
    tg_dropped *added = TG_PUSH(j->arena, &j->joined->dropped, j->err);
    if (added)
        *added = what;
    return added != NULL;
}

// Its files count towards the size, and are searched for holes.
static bool add_files(const joiner *j, const tg_model *model) {
    const tg_checkpoint *from = model->checkpoint;
    for (size_t i = 0; i < from->headers.count; i++) {
        tg_file_header *header = TG_PUSH(j->arena, &j->checkpoint->headers, j->err);
        if (!header)
            return false;
        *header = from->headers.items[i];
    }
    for (size_t i = 0; i < from->tensors.count; i++) {
        tg_raw_tensor *raw = TG_PUSH(j->arena, &j->checkpoint->tensors, j->err);
        if (!raw)
            return false;
        *raw = from->tensors.items[i];
    }
    for (size_t i = 0; i < model->dropped.count; i++)
        if (!drop(j, model->dropped.items[i]))
            return false;
    return tg_notices_merge(j->arena, &j->joined->notices, &model->notices, j->err);
}

static bool add_input(const joiner *j, const tg_description *description) {
    bool ok = add_files(j, j->input);
    for (size_t i = 0; ok && i < j->input->tensors.count; i++) {
        const tg_tensor *tensor = &j->input->tensors.items[i];
        const tg_submodel *submodel = &description->submodels.items[description->submodel_of[i]];
        bool replaced =
            find_component(j, submodel->family) && strcmp(submodel->name, TG_AUDIO_VAE) != 0;
        ok = replaced ? drop(j, (tg_dropped){tensor->name, "replaced by --with"})
                      : add_tensor(j, tensor, tensor->name);
    }
    return ok;
}

// An arranger renames only the encoders that it may have to move.
static bool add_component(const joiner *j, const component *c) {
    const tg_family *family = c->submodel->family;
    bool ok = add_files(j, c->model);
    for (size_t i = 0; ok && i < c->model->tensors.count; i++) {
        const tg_tensor *tensor = &c->model->tensors.items[i];
        const char *name = tg_submodel_local_name(c->submodel, tensor->name);
        tg_renaming renaming = tg_renames_find(&family->renames, name);
        name = renaming.rule && !family->sdcpp_prefix
                   ? tg_renaming_format(j->arena, &renaming, c->prefix, renaming.rule->to, j->err)
                   : tg_arena_format(j->arena, j->err, "%s%s", c->prefix, name);
        ok = add_tensor(j, tensor, name);
    }
    return ok;
}

const tg_model *tg_join_components(tg_arena *arena, const tg_model *model,
                                   const tg_model *const *components, const tg_request *request,
                                   tg_error *err) {
    if (request->with.count == 0)
        return model;
    const tg_description *description =
        tg_describe_model(arena, model, request->policy, request->family, err);
    joiner j = {.arena = arena, .err = err, .input = model};
    j.joined = description ? TG_NEW(arena, tg_model, 1, err) : NULL;
    j.checkpoint = j.joined ? TG_NEW(arena, tg_checkpoint, 1, err) : NULL;
    if (!j.checkpoint)
        return NULL;
    const tg_submodel *first = &description->submodels.items[0];
    j.denoiser = first->family;
    bool ok = first->component == TG_DENOISER ||
              tg_fail(err, TG_ERROR_USAGE,
                      "%s: it has no denoiser; give that as the input, and this file with --with",
                      model->checkpoint->path);
    for (size_t i = 0; ok && i < request->with.count; i++)
        ok = place_component(&j, components[i], request->policy);

    const tg_checkpoint *own = model->checkpoint;
    *j.checkpoint = (tg_checkpoint){.path = own->path,
                                    .folder_name = own->folder_name,
                                    .log = own->log,
                                    .container = own->container,
                                    .metadata = own->metadata,
                                    .adapter = own->adapter};
    *j.joined = (tg_model){.checkpoint = j.checkpoint, .metadata = model->metadata};
    ok = ok && add_input(&j, description);
    for (size_t i = 0; ok && i < j.components.count; i++)
        ok = add_component(&j, &j.components.items[i]);
    return ok ? j.joined : NULL;
}
