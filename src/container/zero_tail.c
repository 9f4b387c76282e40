// Download managers reserve a file's whole length first, so an unfinished download has the right
// size and a valid header, and ends in zeros.
#include "container/diagnose.h"

#include "base/bytes.h"
#include "base/text.h"

#include <inttypes.h>

enum {
    PROBE_BYTES = 4096, // also the shortest tail of zeros that is examined
    EDGE_BYTES = 32,
    PADDING_ROWS = 32, // quantizers pad a matrix with fewer rows than this
    LONG_TAIL_BYTES = 1 << 20,
};

// Where the zeros begin among the `size` bytes that come before `end`; `end` if the last is not 0.
static bool probe(const tg_source *file, uint64_t end, size_t size, uint64_t *start,
                  tg_error *err) {
    char bytes[PROBE_BYTES];
    if (!tg_source_read(file, end - size, bytes, size, err))
        return false;
    for (*start = end; size > 0 && bytes[size - 1] == 0; size--)
        --*start;
    return true;
}

// Where the zeros that end the file begin, at `floor` or later. It bisects, as they may run for
// gigabytes.
static bool find_zero_tail(const tg_source *file, uint64_t floor, uint64_t *start, tg_error *err) {
    uint64_t low = floor;
    uint64_t high = file->size; // zeros are known from here on
    for (uint64_t end = high; high > low;
         end = tg_min(high, low + (high - low) / 2 + PROBE_BYTES)) {
        size_t size = (size_t)tg_min(end - low, PROBE_BYTES);
        if (!probe(file, end, size, start, err))
            return false;
        if (*start == end - size)
            high = *start;
        else if (end == high)
            return true;
        else
            low = *start;
    }
    *start = high;
    return true;
}

// Whether most of the EDGE_BYTES before `end` are not zero, as in trained weights.
static bool is_dense(const tg_source *file, uint64_t end, bool *dense, tg_error *err) {
    char bytes[EDGE_BYTES];
    if (!tg_source_read(file, end - sizeof bytes, bytes, sizeof bytes, err))
        return false;
    size_t set = 0;
    for (size_t i = 0; i < sizeof bytes; i++)
        set += bytes[i] != 0;
    // F32 that was widened from BF16 has two zero bytes in every four.
    *dense = set >= sizeof bytes * 3 / 8;
    return true;
}

static uint64_t row_size(const tg_raw_tensor *raw) {
    return tg_raw_size(raw) / (raw->shape.rank > 1 ? raw->shape.extents[0] : 1);
}

// A complete model can end in zeros too, from a padded vocabulary or an untrained layer. But such
// zeros begin at the start of a row, or pad the end of every row. A download can stop anywhere, so
// its zeros usually begin inside a row of dense values.
static bool starts_inside_dense_row(const tg_raw_tensor *raw, uint64_t start, bool *inside_row,
                                    tg_error *err) {
    uint64_t row_bytes = row_size(raw);
    uint64_t into_row = (start - raw->offset) % row_bytes;
    uint64_t row_start = start - into_row;
    *inside_row = into_row > 0 && row_bytes - into_row >= EDGE_BYTES &&
                  start - raw->offset >= EDGE_BYTES && raw->file->size - start >= 2 * row_bytes;
    if (*inside_row && !is_dense(raw->file, start, inside_row, err))
        return false;
    return !*inside_row || row_start == raw->offset ||
           is_dense(raw->file, row_start, inside_row, err);
}

// The tensors that the trailing zeros cover.
typedef struct {
    const tg_raw_tensor *partial; // the tensor inside which they begin; NULL at a tensor's start
    size_t matrices;              // how many matrices they cover, in whole or in part
} coverage;

static coverage cover(const tg_raw_tensor *tensors, size_t count, uint64_t start) {
    coverage found = {0};
    for (const tg_raw_tensor *raw = tensors; raw < tensors + count; raw++) {
        if (tg_raw_size(raw) == 0 || raw->offset + tg_raw_size(raw) <= start)
            continue;
        found.matrices += raw->shape.rank > 1;
        if (raw->offset < start)
            found.partial = raw;
    }
    return found;
}

// Whether there are more zeros than padding or one small untrained layer explains.
static bool is_suspicious(coverage zeros, uint64_t size) {
    return zeros.matrices > 1 || (zeros.matrices == 1 && size >= LONG_TAIL_BYTES) ||
           (zeros.partial && size / row_size(zeros.partial) >= PADDING_ROWS);
}

bool tg_diagnose_zero_tail(tg_reading *reading, size_t first, tg_error *err) {
    tg_raw_tensors *tensors = reading->tensors;
    const tg_source *file = reading->header.file;
    uint64_t data_start = reading->header.data_start;
    uint64_t start;
    // A zip archive has no data_start. It ends in its directory, so its reader has already detected
    // an unfinished download.
    if (data_start == 0 || first == tensors->count || data_start >= file->size)
        return true;
    if (!find_zero_tail(file, data_start, &start, err))
        return false;
    uint64_t size = file->size - start;
    if (size < PROBE_BYTES || start - data_start < EDGE_BYTES)
        return true;

    coverage zeros = cover(&tensors->items[first], tensors->count - first, start);
    bool inside_row = false;
    if (zeros.partial && !starts_inside_dense_row(zeros.partial, start, &inside_row, err))
        return false;
    if (inside_row)
        return tg_fail_tensor(err, TG_ERROR_TRUNCATED, file->path, zeros.partial->name,
                              "the data stops in the middle of a row, at byte %" PRIu64
                              ", and the last %s are zeros; finish the download or repeat it",
                              start, tg_format_size(size).text);
    return !is_suspicious(zeros, size) ||
           tg_notice_add(reading->arena, reading->notices, err, TG_WARNING, "zero-tail",
                         "%s: the last %s are all zeros; unless those layers are padded or "
                         "untrained, the download did not finish",
                         file->path, tg_format_size(size).text);
}
