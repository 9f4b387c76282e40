// What has been done to the values of a file that keeps no record of it. togguf 0.1.0 followed the
// family that it names in togguf.family, and llama.cpp's converter follows the architecture.
#include "policy/arrange/common/transforms.h"

#include "base/pattern.h"
#include "base/text.h"
#include "policy/family/rename.h"

#include <string.h>

static const char *const interleaving_labels[] = {"llama", "mistral3"};

// What the loaders of text encoders assume, whatever the metadata says.
enum {
    USUAL_QUERY_HEADS = 32,
    USUAL_KEY_HEADS = 8
};

bool tg_label_interleaves(const char *label) {
    return tg_is_one_of(label, interleaving_labels, TG_COUNT(interleaving_labels));
}

bool tg_label_adds(const char *label) {
    return label && strcmp(label, "gemma3") == 0;
}

uint64_t tg_family_heads(const tg_family *family, const tg_metadata *metadata,
                         const char *local_name) {
    // The last rule that matches counts, so that a family can override the one that it extends.
    for (size_t i = family->interleaves.count; i-- > 0;) {
        const tg_interleave *rule = &family->interleaves.items[i];
        if (tg_patterns_match(&rule->patterns, local_name))
            return rule->heads_key
                       ? tg_metadata_hyperparameter(metadata, family->architecture, rule->heads_key)
                       : rule->heads;
    }
    return 0;
}

// 0 if the name matches neither pattern.
static uint64_t usual_heads(const char *queries, const char *keys, const char *name) {
    if (tg_glob_matches(queries, name))
        return USUAL_QUERY_HEADS;
    return tg_glob_matches(keys, name) ? USUAL_KEY_HEADS : 0;
}

// For a tensor under llama.cpp's name. The keys that are named after the architecture show it even
// if the label has been changed since.
static uint64_t heads_by_llama_cpp(const tg_metadata *metadata, const char *name, bool *assumed) {
    uint64_t usual = usual_heads("blk.*.attn_q.{weight,bias}", "blk.*.attn_k.{weight,bias}", name);
    if (usual == 0)
        return 0;
    bool query = usual == USUAL_QUERY_HEADS;
    for (size_t i = 0; i < TG_COUNT(interleaving_labels); i++) {
        uint64_t heads =
            tg_metadata_hyperparameter(metadata, interleaving_labels[i], TG_KEY_HEAD_COUNT);
        uint64_t keys =
            tg_metadata_hyperparameter(metadata, interleaving_labels[i], TG_KEY_HEAD_COUNT_KV);
        if (heads > 0)
            return query || keys == 0 ? heads : keys;
    }
    *assumed = tg_label_interleaves(tg_metadata_string(metadata, TG_KEY_ARCHITECTURE));
    return *assumed ? usual : 0;
}

// The family that togguf wrote the submodel as, or NULL. togguf.family is that of the main
// submodel: the denoiser, or else a network that is alone in its file and so has no prefix.
static const tg_family *recorded_family(const tg_arrangement *a, const tg_submodel *submodel) {
    const char *name = tg_metadata_string(&a->model->metadata, TG_KEY_FAMILY);
    bool is_main = !submodel->prefix[0] || submodel->detected->component == TG_DENOISER;
    return name && is_main ? tg_policy_family(a->policy, name) : NULL;
}

static uint64_t heads_by_family(const tg_arrangement *a, const tg_submodel *submodel,
                                const tg_tensor *source, bool *assumed) {
    const char *local_name = tg_submodel_local_name(submodel, source->name);
    const tg_family *recorded = recorded_family(a, submodel);
    const tg_metadata *metadata = &a->model->metadata;
    if (recorded)
        return tg_family_heads(recorded, metadata, local_name);
    const tg_family *family = submodel->detected;
    *assumed = !submodel->prefix[0] || !tg_metadata_find(metadata, TG_KEY_FAMILY);
    if (submodel->prefix[0])
        return family->sdcpp_prefix && strcmp(submodel->full_prefix, family->sdcpp_prefix) == 0
                   ? tg_family_heads(family, metadata, local_name)
                   : 0;
    const char *label = tg_metadata_string(metadata, TG_KEY_ARCHITECTURE);
    if (tg_label_interleaves(label)) {
        uint64_t heads =
            usual_heads("*.q_proj.{weight,bias}", "*.k_proj.{weight,bias}", local_name);
        return heads > 0 && tg_rows_divide(source, 2 * heads) ? heads : 0;
    }
    return label && !strcmp(label, family->architecture)
               ? tg_family_heads(family, metadata, local_name)
               : 0;
}

// The addend of the rule that gives a tensor this name. A rule that leaves the name as it is shows
// nothing, unless it is known to have been applied.
static float addend_by_name(const tg_renames *renames, const char *local_name, bool applied) {
    for (size_t i = 0; i < renames->count; i++) {
        const tg_rename *rule = &renames->items[i];
        if (rule->addend == 0 || (!applied && strcmp(rule->from.items[0], rule->to) == 0))
            continue;
        const char *to = rule->to;
        tg_rename reversed = {.from = {&to, 1, 1}};
        if (tg_renames_find(&(tg_renames){&reversed, 1, 1}, local_name).rule)
            return rule->addend;
    }
    return 0;
}

// For a tensor under llama.cpp's name: what the rules of the families of that label add.
static float addend_by_label(const tg_arrangement *a, const char *name) {
    const char *label = tg_metadata_string(&a->model->metadata, TG_KEY_ARCHITECTURE);
    float addend = 0;
    for (size_t i = 0; label && addend == 0 && i < a->policy->families.count; i++) {
        const tg_family *family = a->policy->families.items[i];
        bool has_those_names = tg_family_is_architecture(family);
        if (tg_is_one_of(family->architecture, &label, 1))
            addend =
                addend_by_name(has_those_names ? &family->renames : &family->aliases, name, false);
    }
    return addend;
}

static float addend_by_family(const tg_arrangement *a, const tg_submodel *submodel,
                              const char *local_name) {
    const tg_family *recorded = recorded_family(a, submodel);
    const tg_family *family = recorded ? recorded : submodel->detected;
    float addend = addend_by_name(&family->renames, local_name, recorded != NULL);
    for (size_t i = 0; addend == 0 && i < family->namings.count; i++)
        addend = addend_by_name(&family->namings.items[i].renames, local_name, false);
    return addend;
}

tg_transforms tg_conventional_transforms(const tg_arrangement *a, const tg_submodel *submodel,
                                         const tg_tensor *source, bool *assumed) {
    const char *local_name = tg_submodel_local_name(submodel, source->name);
    tg_transforms transforms = {.heads =
                                    heads_by_llama_cpp(&a->model->metadata, source->name, assumed)};
    // Other containers hold a model as it was trained, or as togguf restored it.
    bool gguf = a->model->checkpoint->container == TG_GGUF;
    if (gguf && transforms.heads == 0)
        transforms.heads = heads_by_family(a, submodel, source, assumed);
    // togguf 0.1.0 wrote the added values to safetensors too, along with the label.
    if (gguf || tg_metadata_find(&a->model->metadata, TG_KEY_ARCHITECTURE))
        transforms.addend = addend_by_family(a, submodel, local_name);
    if (gguf && transforms.addend == 0)
        transforms.addend = addend_by_label(a, source->name);
    return transforms;
}
