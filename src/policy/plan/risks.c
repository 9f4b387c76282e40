#include "policy/plan/risks.h"

#include "policy/runtime/runtime.h"

int tg_f16_risk(tg_type type) {
    switch (type) {
    // Even the integer kernels keep the sum of a block of activations as an f16 for these.
    case TG_Q4_0:
    case TG_Q4_1:
    case TG_Q5_1:
    case TG_Q2_K:
    case TG_Q4_K:
    case TG_Q5_K:
    case TG_IQ1_S:
    case TG_F16:
        return 4;
    case TG_Q6_K:
        return 3;
    case TG_Q5_0:
        return 1;
    default:
        return tg_type_is_block(type) ? 2 : 0;
    }
}

static void count(tg_risk *risk, const char *name, tg_type type, bool is_worse) {
    if (risk->count++ == 0)
        *risk = (tg_risk){1, name, type};
    else if (is_worse)
        risk->worst_type = type;
}

void tg_risks_add(tg_risks *risks, const tg_output_tensor *tensor, tg_type type,
                  uint32_t rotation) {
    if (tensor->component == TG_TEXT_ENCODER && tg_type_bits(type) < 8)
        count(&risks->low_bits, tensor->name, type,
              tg_type_bits(type) < tg_type_bits(risks->low_bits.worst_type));
    if (tensor->hazard && tg_f16_risk(type) > 0)
        count(&risks->f16_activations, tensor->name, type,
              tg_f16_risk(type) > tg_f16_risk(risks->f16_activations.worst_type));
    if (rotation > 0) {
        count(&risks->rotated, tensor->name, type, false);
        risks->rotation_group = rotation;
    }
}

bool tg_describe_f16_activations(tg_arena *arena, const tg_outline *outline, const tg_risks *risks,
                                 const char **text, tg_error *err) {
    static const char *const gpus[] = {
        "no GPU",
        "NVIDIA Volta and AMD (ROCm) Vega 10 GPUs",
        "NVIDIA Volta and AMD (ROCm) Vega 10, CDNA and CDNA2 GPUs",
        "NVIDIA Volta and AMD (ROCm) RDNA3, Vega 10, CDNA and CDNA2 GPUs",
        "any NVIDIA (CUDA) or AMD (ROCm) GPU",
    };
    const tg_risk *risk = &risks->f16_activations;
    const char *runtime = tg_runtimes_any(outline->runtimes, TG_F16_ACTIVATIONS);
    *text = NULL;
    if (risk->count == 0 || !runtime)
        return true;
    *text = tg_arena_format(
        arena, err, "in %s the activations of %zu layer%s, such as '%s', can overflow f16 on %s",
        runtime, risk->count, risk->count == 1 ? "" : "s", risk->example,
        gpus[tg_f16_risk(risk->worst_type)]);
    return *text != NULL;
}

bool tg_describe_rotation(tg_arena *arena, const tg_outline *outline, const tg_risks *risks,
                          const char **text, tg_error *err) {
    size_t rotated = risks->rotated.count;
    const char *caveat = tg_runtimes_rotation_caveat(outline->runtimes, risks->rotation_group);
    *text = NULL;
    if (rotated == 0 || !caveat)
        return true;
    *text = tg_arena_format(arena, err, "ConvRot stays in %zu weight%s: %s", rotated,
                            rotated == 1 ? "" : "s", caveat);
    return *text != NULL;
}
