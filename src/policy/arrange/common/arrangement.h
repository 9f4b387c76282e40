// An outline that is being made, and the steps that the arrangers make it from, in their order.
#ifndef TG_POLICY_ARRANGE_COMMON_ARRANGEMENT_H
#define TG_POLICY_ARRANGE_COMMON_ARRANGEMENT_H

#include "policy/detect/description.h"
#include "policy/outline/request.h"
#include "read/json/parse.h"

typedef struct {
    tg_arena *arena;
    tg_arena *scratch; // freed once the outline is made
    tg_error *err;
    const tg_request *request;
    const tg_policy *policy;
    const tg_model *model;
    const char *path; // of the input, for messages
    tg_outline *outline;
    const uint32_t *submodel_of; // for each of the model's tensors; NULL if there is one submodel
    const char *heads_remedy;    // for a tensor that lacks the attention heads of its family
    bool source_is_transformed, warned_of_assumption; // of the tensors so far
} tg_arrangement;

// Takes a kind, a format and its arguments.
#define tg_add_outline_notice(a, ...)                                                              \
    tg_notice_add((a)->arena, &(a)->outline->notices, (a)->err, __VA_ARGS__)

// Takes a format and its arguments.
#define tg_fail_source_tensor(a, source, ...)                                                      \
    tg_fail_tensor((a)->err, TG_ERROR_MALFORMED, (a)->path, (source)->name, __VA_ARGS__)

// select.c: applies --component, and sets the main submodel, its runtimes and its architecture.
bool tg_select_submodels(tg_arrangement *a, bool several_denoisers);
// Gives the submodels the prefixes that the runtimes expect.
bool tg_choose_prefixes(tg_arrangement *a);

// naming.c: decides whether the submodel's naming is kept or translated.
bool tg_settle_naming(const tg_arrangement *a, tg_submodel *submodel);
// Fails if it must be translated, and can't be.
bool tg_check_translatable(const tg_arrangement *a, const tg_submodel *submodel);
// Refuses a model that would have been renamed but for a tensor that its naming lacks.
bool tg_warn_of_near_miss(tg_arrangement *a);

// tensors.c: why a tensor of a selected submodel is dropped, or NULL.
typedef const char *tg_drop_rule(const tg_arrangement *a, const tg_submodel *submodel,
                                 const tg_tensor *source);
// Gives a whole source tensor its output name and values. Sets `*absorbed` if it is part of a fused
// tensor that another source tensor makes.
typedef bool tg_tensor_rule(tg_arrangement *a, tg_output_tensor *tensor, bool *absorbed);
// Makes the output's tensors from the model's. `drop` may be NULL.
bool tg_make_tensors(tg_arrangement *a, tg_drop_rule *drop, tg_tensor_rule *make);
tg_drop_rule tg_drop_by_family;
tg_tensor_rule tg_convert_by_family, tg_keep_as_stored;
// Follows tg_make_tensors and any change to their order.
bool tg_index_tensors(tg_arrangement *a);
// Appends a tensor from outside the model.
bool tg_add_tensor(tg_arrangement *a, const char *name, const tg_tensor *source);
// The same for one with no sidecars, which is given the name.
bool tg_add_raw_tensor(tg_arrangement *a, const char *name, tg_raw_tensor *raw);

// rename.c: applies the rules of the family and of the naming.
tg_tensor_rule tg_rename_tensor;
// Applies no rule, but takes the prefix off a submodel that is written alone.
bool tg_keep_name(tg_arrangement *a, tg_output_tensor *tensor);

// transforms.c: adds the steps that put the tensor's rows in order, and that add the number which
// its rename calls for, unless its source has had that done already.
typedef enum {
    TG_AS_FAMILY_SAYS,
    TG_AS_STORED,
    TG_NOT_INTERLEAVED,
    TG_AS_TRAINED
} tg_transform_goal;
bool tg_transform_tensor(tg_arrangement *a, tg_output_tensor *tensor, tg_transform_goal goal);

// repair.c: gives the tensors of a GGUF input the number of dimensions that their family says.
bool tg_repair_shapes(tg_arrangement *a);

// donor.c: fails if the donor is of another model, and reports tensors that only one of them has.
// `taken` is NULL, or a tensor that the output takes from the donor.
bool tg_check_donor(tg_arrangement *a, const char *taken, bool needs_every_tensor);
// Adds the donor's tensor of that name, if the outline lacks it and there is one.
bool tg_take_from_donor(tg_arrangement *a, const char *name);

// metadata.c: copies those keys of the donor and of the model that start so and still apply.
bool tg_inherit_metadata(tg_arrangement *a, const char *donors_start, const char *own_start);

// transform_record.c: records the transforms in the metadata.
bool tg_record_transforms(tg_arrangement *a);
// Warns if a loader that goes by a text encoder's label would undo other transforms than it has.
bool tg_check_label(tg_arrangement *a);
// The same for a file as it is stored, and of a record that does not fit its tensors.
bool tg_check_stored_transforms(tg_arrangement *a);

// tokenizer_tensor.c: gives a lone text encoder its tokenizer, from the donor or from its folder.
bool tg_add_tokenizer_tensor(tg_arrangement *a);

// config_keys.c: NULL if the config lacks the rule's value, or has null.
const cJSON *tg_config_key_value(const cJSON *config, const tg_config_key *rule);
// Does nothing if the config has no such value, or if the key is set already.
bool tg_copy_config_key(tg_arrangement *a, const cJSON *config, const char *origin,
                        const tg_config_key *rule);

// classify.c: sets each tensor's use, role and protection.
bool tg_classify_tensors(tg_arrangement *a);

// completeness.c: reports required layers, and parts of blocks, that a known model lacks.
bool tg_warn_of_missing_layers(tg_arrangement *a);
// So few tensors are a test or one module, and not a model that has lost something.
static inline bool tg_is_fragment(size_t tensor_count) {
    return tensor_count < 12;
}

// notices.c: classifies the tensors, and reports a model that is unknown or not whole.
bool tg_review_model(tg_arrangement *a);
// Reports what the runtimes would miss in the output, or refuse.
bool tg_review_loading(tg_arrangement *a);

// dropped_copies.c: refuses a model whose dropped copy of a tensor is no copy.
bool tg_check_dropped_copies(tg_arrangement *a);

#endif
