#include "write/run/erasure.h"

#include "base/bytes.h"
#include "write/encode/dither.h"
#include "write/encode/encoder.h"

#include <math.h>

enum {
    SAMPLED_TENSORS = 6,
    // Enough to reach a slice of a fused tensor, such as the k of q, k, v and an MLP.
    SAMPLED_CHUNKS = 8,
};

typedef struct {
    tg_arena arena;
    tg_workspace *workspace;
    float *base, *merged, *rounded; // the values of one chunk
    double change_squares, error_squares, products, count;
    tg_error *err;
} sampler;

// An encoder hands over its scales only with a tensor's last chunk, so each is fitted to the codes.
static void scale_to_fit(const tg_kernels *kernels, float *codes, const float *values,
                         size_t count) {
    double products = 0, squares = 0;
    for (size_t i = 0; i < count; i++) {
        products += (double)codes[i] * values[i];
        squares += (double)codes[i] * codes[i];
    }
    kernels->scale(codes, count, squares > 0 ? (float)(products / squares) : 0);
}

// Leaves the values that a runtime would get from the encoded chunk in `rounded`.
static void decode_again(const sampler *s, const tg_entry_chunk *chunk, const void *stored) {
    const tg_entry *entry = chunk->entry;
    const tg_kernels *kernels = s->workspace->kernels;
    if (tg_encoder_of(entry)->decode)
        tg_encoder_of(entry)->decode(chunk, s->rounded);
    else
        kernels->decode[entry->type](stored, s->rounded, chunk->count);
    if (entry->rotation > 0)
        kernels->rotate(s->rounded, chunk->count, entry->rotation);
    for (size_t at = 0; entry->scale_span > 0 && at < chunk->count; at += entry->scale_span)
        scale_to_fit(kernels, s->rounded + at, s->merged + at,
                     (size_t)tg_min(entry->scale_span, chunk->count - at));
}

static bool sample_chunk(sampler *s, const tg_entry_chunk *chunk, const tg_values *base) {
    const tg_encoder *encoder = tg_encoder_of(chunk->entry);
    const tg_workspace *w = s->workspace;
    tg_encoded encoded[TG_MAX_ENCODER_OUTPUTS] = {0};
    if (!tg_values_read(w->decoder, base, chunk->first, chunk->count, false, s->base, s->err) ||
        !tg_values_read(w->decoder, &chunk->entry->tensor->values, chunk->first, chunk->count,
                        false, s->merged, s->err) ||
        !encoder->read(chunk, &(tg_value_stats){0}, s->err) ||
        !encoder->encode(chunk, encoded, s->err))
        return false;
    decode_again(s, chunk, encoded[0].bytes);
    for (size_t i = 0; i < chunk->count; i++) {
        double change = s->merged[i] - s->base[i], error = s->rounded[i] - s->merged[i];
        if (change == 0)
            continue;
        s->change_squares += change * change;
        s->error_squares += error * error;
        s->products += change * error;
        s->count++;
    }
    return true;
}

static bool prepare(sampler *s, tg_entry_chunk *chunk, uint64_t total) {
    const tg_encoder *encoder = tg_encoder_of(chunk->entry);
    if (encoder->new_state && !(chunk->state = encoder->new_state(&s->arena, chunk->entry, s->err)))
        return false;
    for (unsigned pass = 0;
         encoder->prepare && pass < encoder->prepare->passes(chunk->entry, s->workspace->encoding);
         pass++)
        for (chunk->first = 0; chunk->first < total; chunk->first += TG_MAX_SPAN) {
            chunk->count = (size_t)tg_min(total - chunk->first, TG_MAX_SPAN);
            if (!encoder->read(chunk, &(tg_value_stats){0}, s->err) ||
                !encoder->prepare->measure(chunk, pass, s->err))
                return false;
        }
    return true;
}

static bool sample_entry(sampler *s, const tg_entry *entry) {
    tg_entry_chunk chunk = {.workspace = s->workspace, .entry = entry};
    uint64_t total = tg_shape_count(&entry->tensor->shape);
    tg_values base;
    if (!tg_values_unmerged(&s->arena, &entry->tensor->values, &base, s->err) ||
        !prepare(s, &chunk, total))
        return false;
    // A sample holds all the values of each of its scales, or values of one scale only.
    uint64_t span = tg_max(entry->scale_span, 1);
    uint64_t length = span < TG_MAX_SPAN ? TG_MAX_SPAN / span * span : TG_MAX_SPAN;
    uint64_t stride = tg_round_up(total / SAMPLED_CHUNKS + 1, tg_max(span, length));
    for (chunk.first = 0; chunk.first < total; chunk.first += stride) {
        chunk.count = (size_t)tg_min(total - chunk.first, length);
        if (!sample_chunk(s, &chunk, &base))
            return false;
    }
    return true;
}

static bool sample_plan(sampler *s, const tg_plan *plan, size_t at_risk) {
    size_t every = (at_risk + SAMPLED_TENSORS - 1) / SAMPLED_TENSORS;
    for (size_t i = 0, seen = 0; i < plan->entry_count; i++)
        if (tg_entry_may_erase(&plan->entries[i]) && seen++ % every == 0 &&
            !sample_entry(s, &plan->entries[i]))
            return false;
    return true;
}

bool tg_measure_erasure(const tg_plan *plan, const tg_kernels *kernels, tg_encoding encoding,
                        tg_kept_change *kept, tg_error *err) {
    *kept = (tg_kept_change){1, 1};
    size_t at_risk = 0;
    for (size_t i = 0; i < plan->entry_count; i++)
        at_risk += tg_entry_may_erase(&plan->entries[i]);
    if (at_risk == 0)
        return true;
    sampler s = {.err = err};
    s.workspace = tg_workspace_new(&s.arena, kernels, encoding, err);
    s.base = TG_NEW(&s.arena, float, TG_MAX_SPAN, err);
    s.merged = TG_NEW(&s.arena, float, TG_MAX_SPAN, err);
    s.rounded = TG_NEW(&s.arena, float, TG_MAX_SPAN, err);
    bool ok = s.workspace && s.base && s.merged && s.rounded && sample_plan(&s, plan, at_risk);
    tg_arena_free(&s.arena);
    if (!ok || s.count == 0)
        return ok;
    // Errors that have nothing to do with the change leave all of it, and only blur this estimate.
    kept->share = 1 + s.products / s.change_squares;
    kept->at_most = kept->share + 3 * sqrt(s.error_squares / s.change_squares / s.count);
    return true;
}
