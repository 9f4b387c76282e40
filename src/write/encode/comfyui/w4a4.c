// ConvRot W4A4: rotated weights as signed nibbles, with a scale for each row.
#include "write/encode/comfyui/layer.h"

#include <float.h>
#include <math.h>

static size_t list(tg_type type, uint64_t rows, uint64_t columns, tg_stored_tensor *outputs) {
    (void)type;
    outputs[0] = (tg_stored_tensor){NULL, {2, {rows, columns / 2}}, TG_I8};
    outputs[1] = (tg_stored_tensor){"weight_scale", {1, {rows}}, TG_F32};
    return 2;
}

// With so few levels it pays to clip. A rotated row is nearly Gaussian, for which the best scale is
// a third of the RMS, so the candidates lie closest there. The last one clips nothing.
static float choose_scale(const tg_layer_rows *r, float *values) {
    static const unsigned candidates[] = {4, 8, 32};
    unsigned count = candidates[r->chunk->workspace->encoding.effort];
    float widest = fmaxf(r->kernels->scan(values, r->columns).peak / 7, FLT_MIN);
    r->kernels->scale(values, r->columns, 1 / widest);
    float rms = sqrtf(r->kernels->scan(values, r->columns).sum_squares / (float)r->columns);
    // verify takes a value that was clipped to under a third for damage.
    float narrowest = fminf(fmaxf(0.32F * rms, 0.35F), 1), best = 1, least = INFINITY;
    for (unsigned i = 0; i < count; i++) {
        float share = (float)i / (float)(count - 1);
        float ratio = narrowest + (1 - narrowest) * share * share;
        float error =
            ratio * ratio * r->kernels->rounding_error(TG_W4A4, values, r->columns, ratio);
        best = error <= least ? ratio : best;
        least = fminf(error, least);
    }
    r->kernels->scale(values, r->columns, 1 / best);
    return widest * best;
}

static bool encode(const tg_layer_rows *r, tg_error *err) {
    float *scales = (float *)r->outputs[1] + r->first_row;
    for (size_t row = 0; row < r->rows; row++)
        scales[row] = choose_scale(r, r->values + row * r->columns);
    tg_rounded rounded;
    if (!tg_chunk_round(r->chunk, r->format->levels, &rounded, err))
        return false;
    r->kernels->pack_codes(rounded.codes, r->chunk->count, 4, false, r->outputs[0]);
    return true;
}

static const tg_levels levels = {.kind = TG_INTEGER_LEVELS, .lowest = -8, .highest = 7};

const tg_layer_format tg_w4a4_format = {"convrot_w4a4", "", &levels, false, list, encode, NULL};
