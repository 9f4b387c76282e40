#include "adapter/matrix.h"

#include "base/bytes.h"
#include "scheme/decoder.h"

#include <string.h>

_Static_assert(TG_SCRATCH_BYTES >= sizeof(float) * 2 * TG_MAX_SPAN, "`codes` holds two spans");

static float *scratch_of(tg_decoder *decoder) {
    return (void *)decoder->codes;
}

bool tg_adapter_read(tg_decoder *decoder, const tg_raw_tensor *raw, uint64_t first, size_t count,
                     float *values, tg_error *err) {
    return tg_read_floats(decoder, raw, raw->type, first, count, values, err) &&
           (decoder->kernels->all_finite(TG_F32, values, count) ||
            tg_fail_tensor(err, TG_ERROR_NON_FINITE, raw->file->path, raw->name,
                           "it holds NaN or infinity, so the adapter is damaged or its training "
                           "diverged; download it again, or use an earlier save"));
}

uint64_t tg_matrix_loaded_bytes(const tg_adapter_matrix *matrix) {
    return matrix->rank * tg_round_up(matrix->columns, TG_PANEL_COLUMNS) * sizeof(float);
}

static float *in_panels(float *panels, uint64_t rank, uint64_t row, uint64_t column) {
    uint64_t in_panel = column % TG_PANEL_COLUMNS;
    return panels + (column - in_panel) * rank + row * TG_PANEL_COLUMNS + in_panel;
}

static bool load_rows(tg_decoder *decoder, const tg_adapter_matrix *m, float *panels,
                      tg_error *err) {
    float *values = scratch_of(decoder);
    for (uint64_t row = 0; row < m->rank; row++)
        for (uint64_t column = 0; column < m->columns; column += TG_MAX_SPAN) {
            size_t count = (size_t)tg_min(m->columns - column, TG_MAX_SPAN);
            if (!tg_adapter_read(decoder, m->right, row * m->columns + column, count, values, err))
                return false;
            for (size_t i = 0; i < count; i += TG_PANEL_COLUMNS)
                memcpy(in_panels(panels, m->rank, row, column + i), values + i,
                       (size_t)tg_min(count - i, TG_PANEL_COLUMNS) * sizeof(float));
        }
    return true;
}

static const float *read_whole(tg_arena *arena, tg_decoder *decoder, const tg_raw_tensor *raw,
                               tg_error *err) {
    size_t count = (size_t)tg_shape_count(&raw->shape);
    float *values = TG_NEW(arena, float, count, err);
    return values && tg_adapter_read(decoder, raw, 0, count, values, err) ? values : NULL;
}

static bool load_transposed(tg_arena *scratch, tg_decoder *decoder, const tg_adapter_matrix *m,
                            float *panels, tg_error *err) {
    const float *right = read_whole(scratch, decoder, m->right, err);
    for (uint64_t column = 0; right && column < m->columns; column++)
        for (uint64_t row = 0; row < m->rank; row++)
            *in_panels(panels, m->rank, row, column) = right[column * m->rank + row];
    return right != NULL;
}

// panels[i][channel, tap] is the sum over j of core[i][j][tap] * right[j][channel].
static bool load_with_core(tg_arena *scratch, tg_decoder *decoder, const tg_adapter_matrix *m,
                           float *panels, tg_error *err) {
    const float *right = read_whole(scratch, decoder, m->right, err);
    const float *core = right ? read_whole(scratch, decoder, m->core, err) : NULL;
    uint64_t channels = tg_shape_count(&m->right->shape) / m->rank, taps = m->columns / channels;
    for (uint64_t i = 0; core && i < m->rank; i++)
        for (uint64_t column = 0; column < m->columns; column++) {
            float *sum = in_panels(panels, m->rank, i, column);
            uint64_t channel = column / taps, tap = column % taps;
            for (uint64_t j = 0; j < m->rank; j++)
                *sum += core[(i * m->rank + j) * taps + tap] * right[j * channels + channel];
        }
    return core != NULL;
}

const float *tg_matrix_load(tg_arena *arena, tg_decoder *decoder, const tg_adapter_matrix *matrix,
                            tg_error *err) {
    float *panels = tg_arena_alloc_aligned(arena, (size_t)tg_matrix_loaded_bytes(matrix), 1, err);
    if (!panels)
        return NULL;
    tg_arena scratch = {0};
    bool ok = matrix->core               ? load_with_core(&scratch, decoder, matrix, panels, err)
              : matrix->right_transposed ? load_transposed(&scratch, decoder, matrix, panels, err)
                                         : load_rows(decoder, matrix, panels, err);
    tg_arena_free(&scratch);
    return ok ? panels : NULL;
}

// Leaves `count` rows of the left factor in the decoder's scratch.
static bool read_left(tg_decoder *decoder, const tg_adapter_matrix *m, uint64_t first, size_t count,
                      tg_error *err) {
    float *left = scratch_of(decoder), *column = left + TG_MAX_SPAN;
    if (!m->left_transposed)
        return tg_adapter_read(decoder, m->left, first * m->rank, count * m->rank, left, err);
    for (uint64_t i = 0; i < m->rank; i++) {
        if (!tg_adapter_read(decoder, m->left, i * m->rows + first, count, column, err))
            return false;
        for (size_t row = 0; row < count; row++)
            left[row * m->rank + i] = column[row];
    }
    return true;
}

// The values start and end inside a row, so their columns make up to three rectangles. Each panel
// is then read once, for all the rows that have its columns.
static bool add_product(tg_decoder *decoder, const tg_adapter_matrix *m, const float *panels,
                        uint64_t first, size_t count, float factor, float *values, tg_error *err) {
    size_t length = (size_t)m->columns, start = (size_t)(first % length);
    size_t rows = (start + count - 1) / length + 1, end = (start + count - 1) % length + 1;
    if (!read_left(decoder, m, first / length, rows, err))
        return false;
    const uint64_t cuts[] = {0, tg_min(start, end), tg_max(start, end), length};
    for (size_t i = 0; i + 1 < TG_COUNT(cuts); i++) {
        size_t top = cuts[i] < start, bottom = rows - (cuts[i + 1] > end);
        if (top >= bottom || cuts[i] == cuts[i + 1])
            continue;
        tg_product product = {.left = scratch_of(decoder) + top * m->rank,
                              .panels = panels,
                              .rank = (size_t)m->rank,
                              .rows = bottom - top,
                              .first_column = (size_t)cuts[i],
                              .columns = (size_t)(cuts[i + 1] - cuts[i])};
        decoder->kernels->add_product(&product, factor,
                                            values + (top * length + cuts[i] - start), length);
    }
    return true;
}

bool tg_matrix_add(tg_decoder *decoder, const tg_adapter_matrix *matrix, const float *panels,
                   uint64_t first, size_t count, float factor, float *values, tg_error *err) {
    if (matrix->rank == 0) {
        float *stored = scratch_of(decoder);
        if (!tg_adapter_read(decoder, matrix->left, first, count, stored, err))
            return false;
        for (size_t i = 0; i < count; i++)
            values[i] += factor * stored[i];
        return true;
    }
    uint64_t most = TG_MAX_SPAN / matrix->rank * matrix->columns; // whose left factor fits
    for (size_t done = 0, length; done < count; done += length) {
        length = (size_t)tg_min(count - done, most - (first + done) % matrix->columns);
        if (!add_product(decoder, matrix, panels, first + done, length, factor, values + done, err))
            return false;
    }
    return true;
}
