#include "run/transform.h"

#include "base/bytes.h"
#include "run/values.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

struct tg_transformer {
    const tg_kernels *kernels;
    tg_encoding encoding;
    tg_decoder *decoder;
    uint8_t *stored; // room for the widest type; pages that are never touched cost nothing
    float *importance;
    float *values;
    struct {
        const tg_item *item;
        uint64_t first;
        bool rotated;
        tg_findings findings;
    } decoded; // what `values` holds
};

tg_transformer *tg_transformer_new(tg_arena *arena, const tg_kernels *kernels, tg_encoding encoding,
                                   tg_error *err) {
    tg_transformer *t = TG_NEW(arena, tg_transformer, 1, err);
    if (!t)
        return NULL;
    *t = (tg_transformer){
        .kernels = kernels,
        .encoding = encoding,
        .decoder = tg_decoder_new(arena, kernels, err),
        .stored = tg_arena_alloc_aligned(arena, TG_MAX_SPAN, sizeof(uint64_t), err),
        .importance = tg_arena_alloc_aligned(arena, TG_MAX_SPAN, sizeof(float), err),
        .values = tg_arena_alloc_aligned(arena, TG_MAX_SPAN, sizeof(float), err),
    };
    return t->decoder && t->stored && t->importance && t->values ? t : NULL;
}

void tg_findings_add(tg_findings *sum, const tg_findings *more) {
    sum->range.peak = fmaxf(sum->range.peak, more->range.peak);
    sum->range.rms = fmaxf(sum->range.rms, more->range.rms);
    sum->range.non_finite |= more->range.non_finite;
    if (more->non_finite_count > 0 &&
        (sum->non_finite_count == 0 || more->first_non_finite < sum->first_non_finite))
        sum->first_non_finite = more->first_non_finite;
    sum->non_finite_count += more->non_finite_count;
}

static bool passes_through_f32(const tg_entry *entry) {
    return entry->action == TG_QUANTIZE ||
           (entry->action == TG_CAST && !tg_type_is_integer(entry->type));
}

bool tg_entry_holds(const tg_entry *entry, tg_range range) {
    return !passes_through_f32(entry) || tg_type_holds(entry->type, range);
}

// Counts the values that are not finite, and with `erase` zeroes them. In a block type a bad scale
// spoils its whole block, and a block of zero bytes decodes to zeros.
static void find_non_finite(const tg_kernels *kernels, tg_type type, void *stored, uint64_t first,
                            size_t count, bool erase, tg_findings *findings) {
    const tg_type_facts *facts = tg_type_of(type);
    for (size_t at = 0; at < count; at += facts->block_values) {
        uint8_t *block = (uint8_t *)stored + tg_type_bytes(type, at);
        if (kernels->all_finite(type, block, facts->block_values))
            continue;
        tg_findings_add(findings, &(tg_findings){.non_finite_count = facts->block_values,
                                                 .first_non_finite = first + at});
        if (erase)
            memset(block, 0, facts->block_bytes);
    }
}

// The scan of the finite values alone.
static tg_scan scan_past_non_finite(tg_transformer *t, uint64_t first, size_t count,
                                    tg_findings *findings) {
    bool keep = t->encoding.non_finite == TG_NON_FINITE_KEEP;
    float *finite = keep ? memcpy(t->stored, t->values, count * sizeof(float)) : t->values;
    find_non_finite(t->kernels, TG_F32, finite, first, count, true, findings);
    findings->range.non_finite = keep;
    return t->kernels->scan(finite, count);
}

static bool read_values(tg_transformer *t, const tg_entry *entry, uint64_t first, size_t count,
                        tg_findings *findings, tg_error *err) {
    if (t->decoded.item == entry->item && t->decoded.first == first &&
        t->decoded.rotated == entry->keep_rotation) {
        *findings = t->decoded.findings;
        return true;
    }
    t->decoded.item = NULL;
    if (!tg_item_decode(t->decoder, entry->item, first, count, entry->keep_rotation, t->values,
                        err))
        return false;
    tg_scan scan = t->kernels->scan(t->values, count);
    if (!isfinite(scan.peak))
        scan = scan_past_non_finite(t, first, count, findings);
    findings->range.peak = scan.peak;
    findings->range.rms = sqrtf(scan.sum_squares / (float)count);

    t->decoded.item = entry->item;
    t->decoded.first = first;
    t->decoded.rotated = entry->keep_rotation;
    t->decoded.findings = *findings;
    return true;
}

// Reads integers and widens them in place, last first, to the signed type `type`.
static bool read_integers(tg_piece stretch, tg_type type, uint8_t *stored, tg_error *err) {
    const tg_raw_tensor *raw = stretch.tensor->raw;
    const tg_type_facts *source = tg_type_of(raw->type);
    size_t narrow = source->block_bytes, wide = tg_type_of(type)->block_bytes;
    if (!tg_raw_read(raw, stretch.first * narrow, stored, (size_t)stretch.count * narrow, err))
        return false;
    bool is_signed = source->kind == TG_KIND_SIGNED;
    for (size_t i = (size_t)stretch.count; i-- > 0;) {
        const uint8_t *bytes = stored + i * narrow;
        uint64_t value =
            is_signed ? (uint64_t)tg_load_le_signed(bytes, narrow) : tg_load_le(bytes, narrow);
        if (raw->type == TG_BOOL)
            value = value != 0;
        if (!is_signed && value > INT64_MAX)
            return tg_fail_tensor(err, TG_ERROR_UNSUPPORTED, raw->file->path, raw->name,
                                  "it holds %" PRIu64 ", which no signed integer type can; remove "
                                  "the tensor from the checkpoint",
                                  value);
        tg_store_le(stored + i * wide, wide, value);
    }
    return true;
}

static bool read_stretch(tg_transformer *t, const tg_entry *entry, tg_piece stretch,
                         uint8_t *stored, tg_error *err) {
    if (entry->action == TG_REPACK)
        return tg_tensor_repack(t->decoder, stretch.tensor, stretch.first, (size_t)stretch.count,
                                stored, err);
    if (entry->action == TG_CAST)
        return read_integers(stretch, entry->type, stored, err);
    return tg_raw_read(stretch.tensor->raw, tg_type_bytes(entry->type, stretch.first), stored,
                       (size_t)tg_type_bytes(entry->type, stretch.count), err);
}

// The exact paths, which make the output's bytes without passing through f32.
static bool read_stored(tg_transformer *t, const tg_entry *entry, uint64_t first, size_t count,
                        tg_findings *findings, tg_error *err) {
    for (size_t done = 0; done < count;) {
        tg_piece stretch = tg_item_stretch(entry->item, first + done, count - done);
        if (!read_stretch(t, entry, stretch, t->stored + tg_type_bytes(entry->type, done), err))
            return false;
        done += (size_t)stretch.count;
    }
    if (!t->kernels->all_finite(entry->type, t->stored, count))
        find_non_finite(t->kernels, entry->type, t->stored, first, count,
                        t->encoding.non_finite == TG_NON_FINITE_ZERO, findings);
    return true;
}

bool tg_transform_read(tg_transformer *transformer, const tg_entry *entry, uint64_t first,
                       size_t count, tg_findings *findings, tg_error *err) {
    *findings = (tg_findings){0};
    return passes_through_f32(entry) ? read_values(transformer, entry, first, count, findings, err)
                                     : read_stored(transformer, entry, first, count, findings, err);
}

// Lays the weights of the columns out beside the values. Each expert of a stack has its own.
static bool spread_importance(const tg_entry *entry, uint64_t first, size_t count, float *weights,
                              tg_error *err) {
    const tg_shape *shape = &entry->item->shape;
    uint64_t listed = entry->importance->count;
    bool stacked = shape->rank == 3 && listed == shape->extents[0] * shape->extents[2];
    uint64_t experts = stacked ? shape->extents[0] : 1;
    uint64_t columns = listed / experts, expert_values = tg_shape_count(shape) / experts;
    for (size_t done = 0, length; done < count; done += length) {
        uint64_t at = first + done, column = at % columns;
        length = (size_t)tg_min(columns - column, count - done);
        if (done >= columns && at % expert_values >= columns)
            memcpy(weights + done, weights + done - columns, length * sizeof *weights);
        else if (!tg_imatrix_read(entry->importance, at / expert_values * columns + column, length,
                                  weights + done, err))
            return false;
    }
    return true;
}

const void *tg_transform_encode(tg_transformer *transformer, const tg_entry *entry, uint64_t first,
                                size_t count, tg_error *err) {
    tg_transformer *t = transformer;
    if (!passes_through_f32(entry))
        return t->stored;
    if (entry->type == TG_F32)
        return t->values;
    bool weighted = entry->importance && entry->action == TG_QUANTIZE;
    if (weighted && !spread_importance(entry, first, count, t->importance, err))
        return NULL;
    t->kernels->encode[entry->type](t->values, t->stored, count, t->encoding.effort,
                                    weighted ? t->importance : NULL);
    return t->stored;
}
