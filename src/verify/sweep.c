#include "verify/sweep.h"

#include "base/bytes.h"
#include "run/values.h"

#include <math.h>
#include <string.h>

enum {
    // Each chunk's observations are kept apart and added up in order at the end. Chunks grow with
    // the file, so that there are about this many at most.
    MOST_CHUNKS = 8192,
    // Each worker's buffers take about a megabyte, and memory is the bottleneck long before this.
    MOST_WORKERS = 16,
};

typedef struct {
    tg_decoder *decoder;
    uint8_t *stored; // room for the widest type; pages that are never touched cost nothing
    float *values, *source_values;
} worker_state;

typedef struct {
    const tg_model *file;
    const tg_item *const *sources;
    const tg_kernels *kernels;
    worker_state *workers;
    size_t chunk_values;
    size_t *first_chunk;     // by tensor, and then the number of chunks
    tg_observations *chunks; // in order
} sweep;

// At most TG_MAX_SPAN values of one tensor, on their way through one worker.
typedef struct {
    const tg_kernels *kernels;
    const worker_state *buffers;
    const tg_tensor *tensor;
    const tg_item *source;
    uint64_t first;
    size_t count;
    tg_observations *seen;
} run;

tg_comparability tg_comparability_of(const tg_tensor *tensor, const tg_item *source,
                                     const tg_kernels *kernels) {
    if (!source)
        return TG_INCOMPARABLE;
    bool decodable = kernels->decode[tensor->raw->type] != NULL, alike = true;
    for (size_t i = 0; i < source->piece_count; i++) {
        const tg_tensor *part = source->pieces[i].tensor;
        decodable &= part->plain_type == TG_TYPE_NONE || kernels->decode[part->plain_type] != NULL;
        alike &= part->plain_type == tensor->raw->type && part->rotation == tensor->rotation;
    }
    if (decodable)
        return TG_BY_VALUES;
    return alike ? TG_BY_BYTES : TG_INCOMPARABLE;
}

static void find_non_finite(const run *r) {
    tg_type type = r->tensor->raw->type;
    if (r->kernels->all_finite(type, r->buffers->stored, r->count))
        return;
    size_t block = tg_type_of(type)->block_values;
    for (size_t at = 0; at < r->count; at += block)
        if (!r->kernels->all_finite(type, r->buffers->stored + tg_type_bytes(type, at), block))
            tg_occurrences_add(&r->seen->non_finite, (tg_occurrences){block, r->first + at});
}

// A block of zeros need not be zero bytes, so it is decoded where that is possible.
static bool starts_with_zeros(const run *r, size_t count) {
    tg_type type = r->tensor->raw->type;
    const uint8_t *stored = r->buffers->stored;
    if (!r->kernels->decode[type])
        return stored[0] == 0 &&
               memcmp(stored, stored + 1, (size_t)tg_type_bytes(type, count) - 1) == 0;
    r->kernels->decode[type](stored, r->buffers->values, count);
    return r->kernels->scan(r->buffers->values, count).peak == 0;
}

static bool compare_bytes(const run *r, tg_error *err) {
    tg_type type = r->tensor->raw->type;
    void *expected = r->buffers->source_values;
    for (size_t done = 0; done < r->count;) {
        tg_piece stretch = tg_item_stretch(r->source, r->first + done, r->count - done);
        size_t size = (size_t)tg_type_bytes(type, stretch.count);
        if (!tg_raw_read(stretch.tensor->raw, tg_type_bytes(type, stretch.first), expected, size,
                         err))
            return false;
        r->seen->bytes_differ |=
            memcmp(expected, r->buffers->stored + tg_type_bytes(type, done), size) != 0;
        done += (size_t)stretch.count;
    }
    return true;
}

// In the basis in which the file stores them, since that is where its type did the rounding.
static bool decode_source(const run *r, tg_error *err) {
    uint32_t rotation = r->tensor->rotation;
    bool same_basis = true;
    for (size_t i = 0; i < r->source->piece_count; i++)
        same_basis &= r->source->pieces[i].tensor->rotation == rotation;
    if (!tg_item_decode(r->buffers->decoder, r->source, r->first, r->count, same_basis,
                        r->buffers->source_values, err))
        return false;
    if (rotation > 0 && !same_basis)
        r->kernels->rotate(r->buffers->source_values, r->count, rotation);
    return true;
}

// A rotation keeps sums of squares but not peaks. This spoils the file's values.
static double unrotated_peak_error(const run *r) {
    float *errors = r->buffers->values;
    for (size_t i = 0; i < r->count; i++)
        errors[i] -= r->buffers->source_values[i];
    r->kernels->rotate(errors, r->count, r->tensor->rotation);
    return r->kernels->scan(errors, r->count).peak;
}

static bool is_byte(tg_type type) {
    return type == TG_U8 || type == TG_I8;
}

static bool compare_values(const run *r, tg_error *err) {
    const tg_raw_tensor *raw = r->tensor->raw;
    // GGUF has no U8, so a tokenizer's bytes pass between that and I8 unchanged.
    tg_type source_type = r->source->pieces[0].tensor->plain_type;
    tg_type type = is_byte(raw->type) && is_byte(source_type) ? source_type : raw->type;
    if (!decode_source(r, err))
        return false;
    r->kernels->decode[type](r->buffers->stored, r->buffers->values, r->count);
    tg_difference difference = tg_difference_measure(
        r->kernels, raw, r->first, r->buffers->source_values, r->buffers->values, r->count);
    if (r->tensor->rotation > 0 && difference.non_finite.count == 0)
        difference.peak_error = unrotated_peak_error(r);
    tg_difference_add(&r->seen->difference, &difference);
    return true;
}

static bool observe_run(const run *r, tg_error *err) {
    tg_type type = r->tensor->raw->type;
    if (!tg_raw_read(r->tensor->raw, tg_type_bytes(type, r->first), r->buffers->stored,
                     (size_t)tg_type_bytes(type, r->count), err))
        return false;
    find_non_finite(r);
    // The first block nearly always settles it.
    r->seen->non_zero = r->seen->non_zero ||
                        !starts_with_zeros(r, tg_type_of(type)->block_values) ||
                        !starts_with_zeros(r, r->count);
    switch (tg_comparability_of(r->tensor, r->source, r->kernels)) {
    case TG_BY_VALUES:
        return compare_values(r, err);
    case TG_BY_BYTES:
        return compare_bytes(r, err);
    default:
        return true;
    }
}

static bool observe_chunk(void *context, unsigned worker, tg_chunk chunk, tg_error *err) {
    const sweep *s = context;
    run r = {
        .kernels = s->kernels,
        .buffers = &s->workers[worker],
        .tensor = &s->file->tensors.items[chunk.tensor],
        .source = s->sources[chunk.tensor],
        .seen = &s->chunks[s->first_chunk[chunk.tensor] + chunk.first / s->chunk_values],
    };
    for (size_t done = 0; done < chunk.count; done += r.count) {
        r.first = chunk.first + done;
        r.count = (size_t)tg_min(chunk.count - done, TG_MAX_SPAN);
        if (!observe_run(&r, err))
            return false;
    }
    return true;
}

static bool equip_workers(tg_arena *scratch, sweep *s, unsigned count, tg_error *err) {
    s->workers = TG_NEW(scratch, worker_state, count, err);
    for (unsigned i = 0; s->workers && i < count; i++) {
        worker_state *w = &s->workers[i];
        w->decoder = tg_decoder_new(scratch, s->kernels, err);
        w->stored = tg_arena_alloc_aligned(scratch, TG_MAX_SPAN, sizeof(uint64_t), err);
        w->values = tg_arena_alloc_aligned(scratch, TG_MAX_SPAN, sizeof(float), err);
        w->source_values = tg_arena_alloc_aligned(scratch, TG_MAX_SPAN, sizeof(float), err);
        if (!w->decoder || !w->stored || !w->values || !w->source_values)
            return false;
    }
    return s->workers != NULL;
}

static const tg_workload *cut_into_chunks(tg_arena *scratch, sweep *s, tg_error *err) {
    size_t count = s->file->tensors.count;
    tg_workload *loads = TG_NEW(scratch, tg_workload, count, err);
    s->first_chunk = TG_NEW(scratch, size_t, count + 1, err);
    if (!loads || !s->first_chunk)
        return NULL;
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        const tg_tensor *tensor = &s->file->tensors.items[i];
        loads[i] = (tg_workload){tg_shape_count(&tensor->shape), tensor->stored_bytes};
        total += loads[i].values;
    }
    s->chunk_values = (size_t)tg_round_up(total / MOST_CHUNKS + 1, TG_MAX_SPAN);
    for (size_t i = 0; i < count; i++)
        s->first_chunk[i + 1] =
            s->first_chunk[i] + (size_t)((loads[i].values + s->chunk_values - 1) / s->chunk_values);
    s->chunks = TG_NEW(scratch, tg_observations, s->first_chunk[count], err);
    return s->chunks ? loads : NULL;
}

static tg_observations add_up(const sweep *s, size_t tensor) {
    tg_observations sum = {0};
    for (size_t i = s->first_chunk[tensor]; i < s->first_chunk[tensor + 1]; i++) {
        const tg_observations *chunk = &s->chunks[i];
        tg_occurrences_add(&sum.non_finite, chunk->non_finite);
        sum.non_zero |= chunk->non_zero;
        sum.bytes_differ |= chunk->bytes_differ;
        tg_difference_add(&sum.difference, &chunk->difference);
    }
    return sum;
}

const tg_observations *tg_sweep(tg_arena *arena, const tg_model *file,
                                const tg_item *const *sources, const tg_pool *pool, tg_error *err) {
    tg_pool few = *pool;
    few.threads = (unsigned)tg_min(pool->threads, MOST_WORKERS);
    sweep s = {.file = file, .sources = sources, .kernels = pool->kernels};
    tg_arena scratch = {0};
    const tg_workload *loads = cut_into_chunks(&scratch, &s, err);
    tg_pass pass = {
        .stage = "verifying",
        .tensors = loads,
        .tensor_count = file->tensors.count,
        .chunk_values = s.chunk_values,
        .context = &s,
        .work = observe_chunk,
    };
    tg_observations *tensors = NULL;
    if (loads && equip_workers(&scratch, &s, few.threads, err) && tg_pool_run(&few, &pass, err))
        tensors = TG_NEW(arena, tg_observations, file->tensors.count, err);
    for (size_t i = 0; tensors && i < file->tensors.count; i++)
        tensors[i] = add_up(&s, i);
    tg_arena_free(&scratch);
    return tensors;
}
