#include "policy/plan/risks.h"

#include "policy/runtime/runtime.h"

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
    if (tensor->hazard && tg_type_of(type)->f16_risk > 0)
        count(&risks->f16_activations, tensor->name, type,
              tg_type_of(type)->f16_risk > tg_type_of(risks->f16_activations.worst_type)->f16_risk);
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
        gpus[tg_type_of(risk->worst_type)->f16_risk]);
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
