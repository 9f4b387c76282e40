// The steps of making an outline, in their order, and the state that they share.
#ifndef TG_POLICY_ARRANGE_COMMON_DRAFT_H
#define TG_POLICY_ARRANGE_COMMON_DRAFT_H

#include "policy/outline/request.h"
#include "policy/runtime/runtime.h"
#include "read/companions/companions.h"

typedef struct {
    tg_arena *arena;
    tg_arena *scratch; // freed once the outline is begun, and again once it is finished
    tg_error *err;
    const tg_request *request;
    const tg_model *model;
    const char *path; // of the input, for messages
    tg_outline *outline;
    uint32_t *submodel_of; // for each of the model's tensors; in `scratch`
    const tg_policy *policy;
    const tg_companions *early; // the files that were loaded before the outline was begun
    const cJSON *config;        // NULL unless a language model is being converted; in `scratch`
    bool source_is_transformed, warned_of_assumption; // of the tensors so far
} tg_arranger;

// Whether the model's tensors stay as they are: in a file that is only being checked, and in one
// that was a language model's GGUF file already.
static inline bool tg_keeps_tensors(const tg_arranger *a) {
    return a->outline->as_is || (a->outline->main->component == TG_LANGUAGE_MODEL && !a->config);
}

// Adds a notice to the outline, from its kind, a format and its arguments.
#define tg_arranger_notice(a, ...)                                                                 \
    tg_notice_add((a)->arena, &(a)->outline->notices, (a)->err, __VA_ARGS__)

// Fails because of a source tensor, from a format and its arguments.
#define tg_arranger_fail(a, source, ...)                                                           \
    tg_fail_tensor((a)->err, TG_ERROR_MALFORMED, (a)->path, (source)->name, __VA_ARGS__)

// engines.c: removes from `*policy`, and from `*forced`, the families whose engine the file is not
// for. `*forced` may be NULL.
bool tg_rule_out_engines(tg_arranger *a, const tg_policy **policy, const tg_family **forced);
// Refuses a file that is for an engine although --runtime names another runtime.
bool tg_warn_of_ignored_runtime(tg_arranger *a);

// components.c: splits the model into submodels and gives each a family. `forced` may be NULL.
bool tg_find_submodels(tg_arranger *a, const tg_policy *policy, const tg_family *forced);

// language_model.c: gives the model a language model's family, if the runtimes run it as one.
bool tg_choose_language_model(tg_arranger *a);
// Makes the keys and the tensors of a language model that is being converted.
bool tg_make_language_model(tg_arranger *a);
// Mends or reports what would keep the runtime from loading a file that was made for it.
bool tg_check_language_model_file(tg_arranger *a);
// Notes that a model which is written as a text encoder could be written as a language model.
bool tg_note_language_model(tg_arranger *a, const tg_companions *companions);

// output_layer.c: refuses an adapter that changes one of two layers that a language model's file
// ties.
bool tg_warn_of_tied_adapter(tg_arranger *a);
// Whether the language model that is being converted gives text, and not only embeddings.
bool tg_generates_text(const tg_arranger *a);

// prediction.c: whether the tensor is a marker of the prediction mode that the submodel has twice.
bool tg_is_repeated_marker(const tg_arranger *a, const tg_submodel *submodel,
                           const tg_tensor *source);
// Puts the markers of the source, or those that its scheduler calls for, where the runtimes look.
bool tg_place_prediction_markers(tg_arranger *a, const tg_companions *companions);

// experts.c: stacks the tensors of a language model's experts. The index must still be empty.
bool tg_stack_experts(tg_arranger *a);

// unknown.c: whether the model has a table of tokens and nothing of a denoiser.
bool tg_looks_like_text_encoder(const tg_model *model);
// Whether the name is that of a layer which takes a timestep.
bool tg_names_timestep_layer(const char *name);

// select.c: applies --component, and sets the main submodel, the runtimes and the output prefixes.
bool tg_select_submodels(tg_arranger *a);

// naming.c: decides whether the submodel's naming is kept, translated or refused.
bool tg_settle_naming(const tg_arranger *a, tg_submodel *submodel);
// Refuses a model that would have been renamed but for a tensor that its naming lacks.
bool tg_warn_of_near_miss(tg_arranger *a);

// tensors.c: makes the output's tensors by dropping, renaming, fusing and rearranging the model's.
bool tg_make_tensors(tg_arranger *a);
// Appends a tensor from outside the model.
bool tg_add_tensor(tg_arranger *a, const char *name, const tg_tensor *source);
// The same for one with no sidecars, which is given the name. Does nothing if `raw` is NULL.
bool tg_add_raw_tensor(tg_arranger *a, const char *name, tg_raw_tensor *raw);

// rename.c: gives a whole source tensor its output name, and the values that its rule calls for.
// Sets `*absorbed` if it is part of a fused tensor that another source tensor makes.
bool tg_rename_tensor(tg_arranger *a, tg_output_tensor *tensor, bool *absorbed);
// Where the output's name is not the family's, sets the local name to the family's.
bool tg_translate_local_name(tg_arranger *a, tg_output_tensor *tensor);

// Whether the submodel is a text encoder that is written without llama.cpp's names and transforms.
static inline bool tg_takes_as_trained(const tg_arranger *a, const tg_submodel *submodel) {
    return submodel->component == TG_TEXT_ENCODER && !a->outline->as_is &&
           tg_runtimes_all(a->outline->runtimes, TG_TAKES_TRAINED_ENCODERS);
}

// trained_names.c: replaces llama.cpp's name for a tensor of such an encoder.
bool tg_restore_trained_name(tg_arranger *a, tg_output_tensor *tensor);

// transforms.c: adds the steps that put the tensor's rows in the order that the runtimes expect,
// and that add the number which its rename calls for, unless its source has had that done already.
bool tg_transform_tensor(tg_arranger *a, tg_output_tensor *tensor);

// transform_record.c: records those transforms in the metadata, and warns if the label does not fit
// them.
bool tg_record_transforms(tg_arranger *a);

// repair.c: gives the tensors of a GGUF input the number of dimensions that their family says.
bool tg_repair_shapes(tg_arranger *a);

// donor.c: fails if the donor is of another model, and warns of tensors that only one of them has.
bool tg_check_donor(tg_arranger *a);

// metadata.c: copies the keys of the donor and of the model that still apply.
bool tg_inherit_metadata(tg_arranger *a);

// companions.c: takes what the model lacks from the donor, and then from the companion files.
bool tg_request_companions(tg_arranger *a, tg_companion_request *needed);
bool tg_add_companions(tg_arranger *a, const tg_companions *companions);

// config_keys.c: sets the engine's keys from the input's own config, else from the one beside it,
// else from the donor's.
bool tg_set_config_keys(tg_arranger *a, const tg_companions *companions);
// Does nothing if the config has no such value, or if the key is set already.
bool tg_copy_config_key(tg_arranger *a, const cJSON *config, const char *origin,
                        const tg_config_key *rule);

// engine_needs.c: refuses a file whose engine's keys are missing or do not fit the tensors.
bool tg_warn_of_engine_needs(tg_arranger *a);

// classify.c: sets each tensor's use, role and protection.
bool tg_classify_tensors(tg_arranger *a);

// completeness.c: reports required layers, and parts of blocks, that a known model lacks.
bool tg_warn_of_missing_layers(tg_arranger *a);
// So few tensors are a test or one module, and not a model that has lost something.
static inline bool tg_is_fragment(size_t tensor_count) {
    return tensor_count < 12;
}

// notices.c: adds the notices that do not depend on types.
bool tg_add_outline_notices(tg_arranger *a);

#endif
