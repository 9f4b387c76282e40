// What loads, but is known to give black images, noise or a lost prompt on some setups.
#include "verify/audit.h"

#include "plan/load_rules.h"

static const tg_finding low_bits = {
    TG_WARNING, "text-encoder-low-bits",
    "prompts lose detail below 8 bits, so use a Q8_0 or BF16 text encoder"};
static const tg_finding f16_activations = {
    TG_WARNING, "f16-activations",
    "if images come out black, convert the original checkpoint with --safe-activations"};
static const tg_finding rotation_kept = {
    TG_WARNING, "rotation-kept",
    "only HOT-Step applies it and other engines give noise, so for those convert the file with "
    "--rotation undo"};

// Some of the file's tensors, and the first of the worst among them.
typedef struct {
    size_t count;
    const tg_raw_tensor *worst;
    double severity;
} selection;

static void select_if(bool condition, selection *selected, const tg_tensor *tensor,
                      double severity) {
    if (condition && (selected->count++ == 0 || severity > selected->severity))
        *selected = (selection){selected->count, tensor->raw, severity};
}

static const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

bool tg_check_risks(tg_audit *audit) {
    selection narrow = {0}, hazards = {0}, rotated = {0};
    for (size_t i = 0; i < audit->file->tensors.count; i++) {
        const tg_item *item = &audit->survey->items.items[i];
        const tg_tensor *tensor = &audit->file->tensors.items[i];
        tg_type type = tensor->raw->type;
        select_if(item->component == TG_TEXT_ENCODER && tg_type_bits(type) < 8, &narrow, tensor,
                  -tg_type_bits(type));
        select_if(item->hazard && tg_type_risks_f16(type), &hazards, tensor, tg_f16_risk(type));
        select_if(tensor->rotation > 0, &rotated, tensor, 0);
    }
    if (narrow.worst &&
        !tg_audit_report(audit, &low_bits, NULL,
                         "the text encoder has %zu tensor%s below 8 bits, such as '%s' in %s",
                         narrow.count, plural(narrow.count), narrow.worst->name,
                         tg_type_name(narrow.worst->type)))
        return false;
    if (hazards.worst && audit->request.runtime != TG_RUNTIME_COMFYUI &&
        !tg_audit_report(audit, &f16_activations, NULL,
                         "in stable-diffusion.cpp the activations of %zu layer%s, such as '%s' in "
                         "%s, can overflow f16 on %s",
                         hazards.count, plural(hazards.count), hazards.worst->name,
                         tg_type_name(hazards.worst->type), tg_gpus_at_risk(hazards.worst->type)))
        return false;
    if (rotated.worst &&
        !tg_audit_report(audit, &rotation_kept, NULL, "ConvRot's rotation is kept in %zu tensor%s",
                         rotated.count, plural(rotated.count)))
        return false;
    return tg_notices_merge(audit->arena, &audit->verdict->notices, &audit->survey->notices,
                            audit->err) &&
           tg_check_k_norms(audit->arena, audit->survey, audit->pool->kernels,
                            &audit->verdict->notices, audit->err);
}
