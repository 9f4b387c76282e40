#include "scheme/decoder.h"

#include "base/bytes.h"
#include "scheme/scheme.h"

#include <assert.h>
#include <math.h>
#include <string.h>

tg_decoder *tg_decoder_new(tg_arena *arena, const tg_kernels *kernels, tg_error *err) {
    tg_decoder *decoder = TG_NEW(arena, tg_decoder, 1, err);
    if (!decoder)
        return NULL;
    decoder->kernels = kernels;
    decoder->codes = tg_arena_alloc_aligned(arena, 2 * TG_SCRATCH_BYTES, 1, err);
    if (!decoder->codes)
        return NULL;
    decoder->staging = decoder->codes + TG_SCRATCH_BYTES;
    decoder->factors = TG_NEW(arena, float, TG_SCRATCH_FACTORS, err);
    return decoder->factors ? decoder : NULL;
}

// A finite value must never turn into an infinity.
static bool check_narrowing(const tg_raw_tensor *raw, const uint8_t *doubles, const float *values,
                            size_t count, tg_error *err) {
    for (size_t i = 0; i < count; i++) {
        double stored;
        memcpy(&stored, doubles + i * sizeof stored, sizeof stored);
        if (isinf(values[i]) && isfinite(stored))
            return tg_fail_tensor(err, TG_ERROR_UNSUPPORTED, raw->file->path, raw->name,
                                  "it holds %g, which no 32-bit float can; remove the tensor or "
                                  "clamp its values",
                                  stored);
    }
    return true;
}

bool tg_read_floats(tg_decoder *decoder, const tg_raw_tensor *raw, tg_type type, uint64_t first,
                    size_t count, float *values, tg_error *err) {
    if (type == TG_F32)
        return tg_raw_read(raw, first * sizeof(float), values, count * sizeof(float), err);
    tg_decode_fn *decode = decoder->kernels->decode[type];
    if (!decode)
        return tg_fail_tensor(err, TG_ERROR_UNSUPPORTED, raw->file->path, raw->name,
                              "%s can be copied but not decoded; keep its type, or convert the "
                              "original checkpoint",
                              tg_type_name(type));
    for (size_t done = 0; done < count; done += TG_MAX_SPAN) {
        size_t piece = (size_t)tg_min(count - done, TG_MAX_SPAN);
        if (!tg_raw_read(raw, tg_type_bytes(type, first + done), decoder->staging,
                         (size_t)tg_type_bytes(type, piece), err))
            return false;
        decode(decoder->staging, values + done, piece);
        if (type == TG_F64 && !check_narrowing(raw, decoder->staging, values + done, piece, err))
            return false;
    }
    return true;
}

static bool scale_columns(tg_decoder *decoder, const tg_tensor *tensor, uint64_t first,
                          size_t count, float *values, tg_error *err) {
    const tg_raw_tensor *scale = tensor->column_scale;
    uint64_t row_length = tg_shape_row_length(&tensor->shape);
    for (size_t done = 0, length; done < count; done += length) {
        uint64_t column = (first + done) % row_length;
        length = (size_t)tg_min(count - done, row_length - column);
        if (!tg_read_floats(decoder, scale, scale->type, column, length, decoder->factors, err))
            return false;
        for (size_t i = 0; i < length; i++)
            values[done + i] *= decoder->factors[i];
    }
    return true;
}

bool tg_tensor_decode(tg_decoder *decoder, const tg_tensor *tensor, uint64_t first, size_t count,
                      bool keep_rotation, float *values, tg_error *err) {
    assert(count <= TG_MAX_SPAN && first + count <= tg_shape_count(&tensor->shape));
    if (count == 0)
        return true;
    const tg_scheme *scheme = tensor->scheme;
    tg_span span = {decoder, tensor, first, count};
    bool unrotate = tensor->rotation != 0 && !keep_rotation;
    if (unrotate && scheme->decode_unrotated) {
        if (!scheme->decode_unrotated(&span, values, err))
            return false;
    } else {
        if (!scheme->decode(&span, values, err))
            return false;
        if (unrotate)
            decoder->kernels->rotate(values, count, tensor->rotation);
    }
    return !tensor->column_scale || scale_columns(decoder, tensor, first, count, values, err);
}

bool tg_tensor_repack(tg_decoder *decoder, const tg_tensor *tensor, uint64_t first, size_t count,
                      void *blocks, tg_error *err) {
    assert(count <= TG_MAX_SPAN && tensor->repack == TG_REPACK_YES);
    tg_span span = {decoder, tensor, first, count};
    return count == 0 || tensor->scheme->repack(&span, blocks, err);
}
