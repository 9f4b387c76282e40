// Gives a text encoder's tensors the names that they were trained under, in place of llama.cpp's.
// The family's rules lead to llama.cpp's names, so they are applied backwards.
#include "base/pattern.h"
#include "policy/arrange/common/arrangement.h"
#include "policy/arrange/diffusion/diffusion.h"
#include "policy/family/rename.h"
#include "policy/family/scope.h"

#include <string.h>

#define LLAMA_CPP_NAMES "{blk,enc,token_embd,output,output_norm}.*"

// Leaves `*found` unchanged if no rule gives that name. Two rules give T5's `ffn_up`: the first is
// for a model whose feed-forward layers have a gate, and the last for one without.
static bool reverse(tg_arrangement *a, const tg_renames *rules, const char *name, bool take_last,
                    const char **found) {
    for (size_t i = 0; i < rules->count && (take_last || !*found); i++) {
        const tg_rename *rule = &rules->items[i];
        const char *to = rule->to;
        tg_rename backwards = {.from = {&to, 1, 1}, .to = rule->from.items[0]};
        tg_renaming renaming = tg_renames_find(&(tg_renames){&backwards, 1, 1}, name);
        if (!renaming.rule)
            continue;
        *found = tg_renaming_format(a->scratch, &renaming, "", backwards.to, a->err);
        if (!*found)
            return false;
    }
    return true;
}

// Most language models look alike under llama.cpp's names, so the file's label knows better.
static const tg_family *family_with_rules(const tg_arrangement *a, const tg_submodel *submodel) {
    const char *label = tg_metadata_string(&a->model->metadata, TG_KEY_ARCHITECTURE);
    const tg_family *named =
        label && submodel->family == submodel->detected ? tg_policy_family(a->policy, label) : NULL;
    return named && named->component == TG_TEXT_ENCODER ? named : submodel->family;
}

bool tg_restore_trained_name(tg_arrangement *a, tg_output_tensor *tensor) {
    const tg_submodel *submodel = tensor->submodel;
    const char *name = tensor->local_name, *trained = NULL;
    if (!tg_glob_matches(LLAMA_CPP_NAMES, name))
        return true;
    const tg_family *family = family_with_rules(a, submodel);
    tg_scope scope = {.model = a->model, .prefix = submodel->full_prefix};
    bool ungated =
        tg_glob_matches("enc.*", name) && !tg_scope_tensor(&scope, "enc.blk.0.ffn_gate.weight");
    bool ok = reverse(a, &family->aliases, name, ungated, &trained);
    for (size_t i = 0; ok && i < family->namings.count; i++)
        ok = reverse(a, &family->namings.items[i].renames, name, false, &trained);
    if (!ok)
        return false;
    if (!trained)
        return tg_fail_tensor(a->err, TG_ERROR_UNSUPPORTED, a->path,
                              tg_values_origin(&tensor->values)->name,
                              "togguf does not know the name that ComfyUI has for this tensor of "
                              "llama.cpp's; convert the original checkpoint instead");
    int prefix = (int)(strlen(tensor->name) - strlen(name));
    tensor->name = tg_arena_format(a->arena, a->err, "%.*s%s", prefix, tensor->name, trained);
    if (tensor->name)
        tensor->local_name = tensor->name + prefix;
    return tensor->name != NULL;
}
