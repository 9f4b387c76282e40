#include "verify/comfyui_values.h"

#include "base/bytes.h"

#include <float.h>
#include <math.h>

// A value may be off by `step` plus `share` of the source's magnitude. That is one and a half times
// what rounding does, which leaves room for a scale that once passed through f16. A value that has
// the largest code may have been clipped to half of the source's.
typedef struct {
    float step, share, largest;
} limits;

static limits limits_of(tg_type type, float scale, bool adapted) {
    scale = fabsf(scale);
    // An adapter's change may have been dithered, which moves a value by up to a whole step more.
    float room = adapted ? 2.5F : 1;
    return type == TG_I8
               ? (limits){0.75F * room * scale + FLT_MIN, 0, 126.5F * scale}
               : (limits){0x1.8p-10F * room * scale + FLT_MIN, 0x1.8p-4F * room, 447 * scale};
}

// False for NaN, which is reported apart. It has no branches, so that the compiler vectorizes it.
static inline bool is_too_far(limits allowed, float source, float file) {
    float error = fabsf(file - source);
    bool clipped =
        (fabsf(file) >= allowed.largest) & (fabsf(source) > fabsf(file)) & (error <= fabsf(file));
    return (error > allowed.step + allowed.share * fabsf(source)) & !clipped;
}

static tg_occurrences find_too_far(limits allowed, const float *source, const float *file,
                                   size_t count) {
    uint32_t found = 0;
    for (size_t i = 0; i < count; i++)
        found += is_too_far(allowed, source[i], file[i]);
    size_t first = 0;
    while (found > 0 && !is_too_far(allowed, source[first], file[first]))
        first++;
    return (tg_occurrences){found, first};
}

bool tg_judge_scaled(tg_decoder *decoder, const tg_tensor *tensor, uint64_t first,
                     const float *source, const float *file, size_t count, bool adapted,
                     tg_difference *difference, tg_error *err) {
    tg_type type = tensor->code_type;
    uint64_t span =
        type == TG_I8 ? tg_shape_row_length(&tensor->shape) : tg_shape_count(&tensor->shape);
    difference->coarse_spans = 0;
    difference->past_loose_limit = (tg_occurrences){0};
    for (size_t at = 0, length; at < count; at += length) {
        length = (size_t)tg_min(count - at, span - (first + at) % span);
        float scale;
        if (!tg_tensor_shared_scale(decoder, tensor, first + at, length, &scale, err))
            return false;
        tg_occurrences found =
            find_too_far(limits_of(type, scale, adapted), source + at, file + at, length);
        found.first += first + at;
        tg_occurrences_add(&difference->past_loose_limit, found);
    }
    return true;
}
