// The notices of a plan: one for each kind of thing that happened, naming a few of its tensors.
#include "base/name_list.h"
#include "base/text.h"
#include "plan/load_rules.h"
#include "plan/planner.h"

#define notify(p, ...) tg_notice_add((p)->arena, &(p)->plan->notices, (p)->err, __VA_ARGS__)

typedef bool entry_test(const tg_entry *entry);

static tg_name_list count(const tg_planner *p, entry_test *test) {
    tg_name_list list = {0};
    for (size_t i = 0; i < p->plan->entry_count; i++)
        if (test(&p->plan->entries[i]))
            tg_name_list_add(&list, p->plan->entries[i].item->name);
    return list;
}

static bool is_in_text_encoder(const tg_entry *entry) {
    return entry->item->part->component == TG_TEXT_ENCODER;
}

static bool is_kept_encoder(const tg_entry *entry) {
    return is_in_text_encoder(entry) && (entry->remarks & TG_REMARK_TYPE_SET_ASIDE);
}

static bool is_kept_vae(const tg_entry *entry) {
    return !is_in_text_encoder(entry) && (entry->remarks & TG_REMARK_TYPE_SET_ASIDE);
}

static bool escaped_narrow_rule(const tg_entry *entry) {
    return (entry->remarks & TG_REMARK_RULE_TOO_NARROW) && entry->item->use == TG_USE_LINEAR;
}

static bool is_low_bit_encoder(const tg_entry *entry) {
    return is_in_text_encoder(entry) && entry->action == TG_QUANTIZE &&
           tg_type_bits(entry->type) < 8;
}

static bool report_components(tg_planner *p) {
    tg_component main_component = p->outline->main_part->component;
    tg_name_list spared = count(p, escaped_narrow_rule);
    if (count(p, is_kept_encoder).count > 0 &&
        !notify(p, TG_NOTE, "text-encoder-kept", "%s; --text-encoder-type sets its type",
                main_component == TG_DENOISER
                    ? "the text encoder keeps its precision, whatever type the denoiser has"
                    : "the text encoder keeps its precision, since below 8 bits it would lose part "
                      "of the prompt"))
        return false;
    if (spared.count > 0 &&
        !notify(p, TG_NOTE, "text-encoder-kept",
                "a rule was passed over for %s, since it would take a text encoder below 8 bits; "
                "only --text-encoder-type does that",
                tg_format_names(&spared).text))
        return false;
    if (main_component > TG_TEXT_ENCODER && count(p, is_kept_vae).count > 0 &&
        !notify(p, TG_NOTE, "vae-kept",
                "a %s is not quantized, since its errors show directly in the result",
                main_component == TG_VAE ? "VAE" : tg_component_name(main_component)))
        return false;
    return count(p, is_low_bit_encoder).count == 0 ||
           notify(p, TG_WARNING, "text-encoder-low-bits",
                  "the text encoder is quantized below 8 bits, which loses part of the prompt; "
                  "--text-encoder-type q8_0 keeps it");
}

static bool is_requantized(const tg_entry *entry) {
    tg_type source = entry->item->pieces->tensor->plain_type;
    return entry->action == TG_QUANTIZE && (source == TG_TYPE_NONE || tg_type_bits(source) < 16);
}

static bool is_widened(const tg_entry *entry) {
    return entry->remarks & TG_REMARK_WIDENED;
}

static bool escaped_unloadable_rule(const tg_entry *entry) {
    return entry->remarks & TG_REMARK_RULE_UNLOADABLE;
}

static bool is_regrouped(const tg_entry *entry) {
    return entry->stored_shape.rank == 2 &&
           !tg_shape_equal(&entry->stored_shape, &entry->item->shape);
}

static bool report_types(tg_planner *p) {
    size_t requantized = count(p, is_requantized).count;
    tg_name_list widened = count(p, is_widened), adjusted = count(p, escaped_unloadable_rule);
    return (requantized == 0 ||
            notify(p, TG_NOTE, "requantized",
                   "the source is already quantized, so the errors of %zu tensor%s add up; a BF16 "
                   "or F16 source gives a better file",
                   requantized, requantized == 1 ? "" : "s")) &&
           (widened.count == 0 ||
            notify(p, TG_WARNING, "widened",
                   "the planned type can't hold the values of %s, written as BF16 or F32 instead",
                   tg_format_names(&widened).text)) &&
           (adjusted.count == 0 ||
            notify(p, TG_NOTE, "rule-adjusted",
                   "a rule asked for a type that can't be written or loaded for %s; --dry-run "
                   "shows what was chosen",
                   tg_format_names(&adjusted).text)) &&
           (p->request->runtime != TG_RUNTIME_ANY || count(p, is_regrouped).count == 0 ||
            notify(p, TG_NOTE, "runtime-conflict",
                   "blocks that the source regrouped are copied, and only ComfyUI-GGUF loads "
                   "those; --runtime sdcpp restores their shapes"));
}

static bool report_hazards(tg_planner *p) {
    tg_name_list at_risk = {0};
    uint64_t cost = 0;
    tg_type riskiest = TG_BF16;
    for (size_t i = 0; i < p->plan->entry_count; i++) {
        const tg_entry *entry = &p->plan->entries[i];
        const tg_item *item = entry->item;
        // An F16 source had the risk already, and ran with it.
        bool inherited = entry->type == TG_F16 && entry->action == TG_COPY;
        if (!item->hazard || item->use != TG_USE_LINEAR || !tg_type_risks_f16(entry->type) ||
            inherited)
            continue;
        tg_name_list_add(&at_risk, item->name);
        cost += tg_type_bytes(TG_BF16, tg_shape_count(&item->shape)) - tg_entry_bytes(entry);
        if (tg_f16_risk(entry->type) > tg_f16_risk(riskiest))
            riskiest = entry->type;
    }
    // ComfyUI-GGUF expands each weight and multiplies in PyTorch.
    return at_risk.count == 0 || p->request->runtime == TG_RUNTIME_COMFYUI ||
           p->request->safetensors ||
           notify(p, TG_NOTE, "f16-activations",
                  "in stable-diffusion.cpp the activations of %zu layer%s, such as '%s', can "
                  "overflow f16 on %s, giving black images; %s as BF16, for %s more",
                  at_risk.count, at_risk.count == 1 ? "" : "s", at_risk.names[0],
                  tg_gpus_at_risk(riskiest),
                  p->request->safe_activations
                      ? "without your rule, --safe-activations would write them"
                      : "--safe-activations writes them",
                  tg_format_size(cost).text);
}

static bool keeps_rotation(const tg_entry *entry) {
    return entry->keep_rotation;
}

static bool report_rotation(tg_planner *p) {
    size_t kept = count(p, keeps_rotation).count;
    return kept == 0 ||
           notify(p, p->request->rotation == TG_ROTATION_KEEP ? TG_NOTE : TG_WARNING,
                  "rotation-kept",
                  "ConvRot stays in %zu weight%s: HOT-Step-CPP applies it, but acestep.cpp would "
                  "give noise; --rotation undo makes a file for both",
                  kept, kept == 1 ? "" : "s");
}

static bool has_another_explanation(const tg_entry *entry) {
    return tg_type_is_block(entry->type) ||
           (entry->remarks & (TG_REMARK_TYPE_SET_ASIDE | TG_REMARK_WIDENED));
}

// The file's name would otherwise promise what it does not hold.
static bool report_idle_type(tg_planner *p) {
    const tg_mix *mix = p->request->mix;
    return !mix || !tg_type_is_block(mix->base) || count(p, has_another_explanation).count > 0 ||
           notify(p, TG_NOTE, "nothing-quantized",
                  "no tensor became %s; --dry-run gives the reason for each, and --tensor-type "
                  "overrides a protection",
                  mix->name);
}

bool tg_remarks_report(tg_planner *p) {
    return report_components(p) && report_types(p) && report_hazards(p) && report_rotation(p) &&
           report_idle_type(p);
}
