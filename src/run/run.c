#include "run/run.h"

#include "base/bytes.h"
#include "run/budget.h"
#include "run/values.h"

#include <inttypes.h>
#include <string.h>

enum {
    // Planning again takes time in proportion to the number of tensors. After this many misfits,
    // one pass reads the rest of the model and finds all the others.
    MISFITS_BEFORE_SURVEY = 16,
    FLUSH_STEP = 8 << 20,
};

typedef struct {
    tg_transformer *transformer;
    tg_findings findings[TG_MAX_TARGETS]; // of the latest chunk
} worker_state;

typedef struct {
    tg_target *const *targets;
    size_t target_count;
    const tg_outline *outline;
    size_t item_count;
    tg_encoding encoding;
    const tg_pool *pool;
    worker_state *workers;
    tg_workload *workloads;
    tg_findings *findings[TG_MAX_TARGETS]; // by target and item
    tg_range *misfits[TG_MAX_TARGETS];     // the ranges that the planner is told of
    bool surveying;                        // reading only
    size_t stopped_at;                     // the first item that ended the pass, or item_count
} run;

bool tg_target_plan(tg_target *target, const tg_outline *outline, const tg_range *ranges,
                    tg_error *err) {
    tg_arena_free(&target->arena);
    const tg_plan *plan =
        tg_plan_within_budget(&target->arena, outline, &target->request, ranges, err);
    return plan &&
           tg_layout_make(&target->arena, plan, target->request.safetensors, &target->layout, err);
}

static const tg_entry *entry_of(const run *r, size_t target, size_t item) {
    return &r->targets[target]->layout.plan->entries[item];
}

// Whoever writes across a step's boundary flushes the step before the last, which by then the
// other workers have left.
static bool write_data(tg_output *file, uint64_t offset, const void *bytes, size_t size,
                       tg_error *err) {
    if (!tg_output_write(file, offset, bytes, size, err))
        return false;
    uint64_t step = (offset + size) / FLUSH_STEP;
    if (step > offset / FLUSH_STEP && step >= 2)
        tg_output_flush_early(file, (step - 2) * FLUSH_STEP, (step - 1) * FLUSH_STEP);
    return true;
}

static bool convert_chunk(void *context, unsigned worker, tg_chunk chunk, tg_error *err) {
    const run *r = context;
    worker_state *state = &r->workers[worker];
    for (size_t i = 0; i < r->target_count; i++) {
        const tg_entry *entry = entry_of(r, i, chunk.tensor);
        if (!tg_transform_read(state->transformer, entry, chunk.first, chunk.count,
                               &state->findings[i], err))
            return false;
        if (r->surveying)
            continue;
        const void *bytes =
            tg_transform_encode(state->transformer, entry, chunk.first, chunk.count, err);
        uint64_t offset =
            r->targets[i]->layout.offsets[chunk.tensor] + tg_type_bytes(entry->type, chunk.first);
        if (!bytes || !write_data(r->targets[i]->file, offset, bytes,
                                  (size_t)tg_type_bytes(entry->type, chunk.count), err))
            return false;
    }
    return true;
}

static bool fits(const run *r, size_t target, size_t item) {
    return tg_entry_holds(entry_of(r, target, item), r->findings[target][item].range);
}

static bool is_refused(const run *r, size_t item) {
    return r->encoding.non_finite == TG_NON_FINITE_ERROR &&
           r->findings[0][item].non_finite_count > 0;
}

static bool merge_chunk(void *context, unsigned worker, tg_chunk chunk, bool last) {
    run *r = context;
    bool stop = false;
    for (size_t i = 0; i < r->target_count; i++) {
        tg_findings_add(&r->findings[i][chunk.tensor], &r->workers[worker].findings[i]);
        stop |= last && !r->surveying && !fits(r, i, chunk.tensor);
    }
    stop |= last && is_refused(r, chunk.tensor);
    if (stop && chunk.tensor < r->stopped_at)
        r->stopped_at = chunk.tensor;
    return !stop;
}

static const char *describe_non_finite(tg_arena *arena, const run *r, size_t index, tg_error *err) {
    const tg_item *item = &r->outline->items.items[index];
    const tg_findings *findings = &r->findings[0][index];
    tg_piece stretch = tg_item_stretch(item, findings->first_non_finite, 1);
    tg_shape position = tg_shape_position(&stretch.tensor->shape, stretch.first);
    return tg_arena_format(
        arena, err, "%s: tensor '%s': %" PRIu64 " value%s NaN or infinite, the first at %s",
        stretch.tensor->raw->file->path, stretch.tensor->name, findings->non_finite_count,
        findings->non_finite_count == 1 ? " is" : "s are", tg_format_shape(&position).text);
}

static bool pass_from(tg_arena *arena, run *r, size_t first, bool surveying, tg_error *err) {
    for (size_t i = 0; i < r->target_count; i++)
        memset(r->findings[i] + first, 0, (r->item_count - first) * sizeof(tg_findings));
    r->surveying = surveying;
    r->stopped_at = r->item_count;
    tg_pass pass = {
        .stage = surveying ? "measuring" : "converting",
        .tensors = r->workloads,
        .tensor_count = r->item_count,
        .first_tensor = first,
        .chunk_values = TG_MAX_SPAN,
        .context = r,
        .work = convert_chunk,
        .merge = merge_chunk,
    };
    if (!tg_pool_run(r->pool, &pass, err))
        return false;
    if (r->stopped_at == r->item_count || !is_refused(r, r->stopped_at))
        return true;
    const char *found = describe_non_finite(arena, r, r->stopped_at, err);
    return found && tg_fail(err, TG_ERROR_NON_FINITE,
                            "%s; the checkpoint is probably damaged, so download it again, or pass "
                            "--non-finite zero or keep",
                            found);
}

// Tells the planner of the misfits from `first` to before `end`, and lowers `*resume` to the first
// item that the new plan stores differently.
static bool plan_again(run *r, size_t index, size_t first, size_t end, size_t *resume,
                       tg_error *err) {
    tg_target *target = r->targets[index];
    bool all_fit = true;
    for (size_t item = first; item < end; item++) {
        if (!fits(r, index, item)) {
            r->misfits[index][item] = r->findings[index][item].range;
            all_fit = false;
        }
    }
    if (all_fit)
        return true;

    tg_arena old_arena = target->arena;
    tg_layout old = target->layout;
    target->arena = (tg_arena){0};
    bool ok = tg_target_plan(target, r->outline, r->misfits[index], err);
    for (size_t item = 0; ok && item < *resume; item++)
        if (old.offsets[item] != target->layout.offsets[item] ||
            old.plan->entries[item].type != entry_of(r, index, item)->type)
            *resume = item;
    tg_arena_free(&old_arena);

    for (size_t item = first; ok && item < end; item++)
        if (!tg_entry_holds(entry_of(r, index, item), r->misfits[index][item]))
            ok = tg_fail_tensor(err, TG_ERROR_UNSUPPORTED, r->outline->model->checkpoint->path,
                                r->outline->items.items[item].name,
                                "its values, up to %g, do not fit %s, and this model's engine "
                                "reads no wider type there; check that the checkpoint is sound",
                                (double)r->misfits[index][item].peak,
                                tg_type_name(entry_of(r, index, item)->type));
    return ok;
}

static bool write_tensors(tg_arena *arena, run *r, tg_error *err) {
    for (size_t resume = 0, misfits = 1;; misfits++) {
        if (!pass_from(arena, r, resume, false, err))
            return false;
        if (r->stopped_at == r->item_count)
            return true;
        size_t first = r->stopped_at, end = first + 1;
        if (misfits >= MISFITS_BEFORE_SURVEY) {
            if (!pass_from(arena, r, end, true, err))
                return false;
            end = r->item_count;
        }
        resume = first;
        for (size_t i = 0; i < r->target_count; i++)
            if (!plan_again(r, i, first, end, &resume, err))
                return false;
    }
}

// Padding is written too, since an abandoned plan may have left data where it lies.
static bool write_padding(const tg_target *target, tg_error *err) {
    static const char zeros[4096];
    const tg_layout *layout = &target->layout;
    for (size_t i = 0; i < layout->plan->entry_count; i++) {
        uint64_t end = layout->offsets[i + 1];
        for (uint64_t at = layout->offsets[i] + tg_entry_bytes(&layout->plan->entries[i]); at < end;
             at += sizeof zeros)
            if (!tg_output_write(target->file, at, zeros, (size_t)tg_min(sizeof zeros, end - at),
                                 err))
                return false;
    }
    return true;
}

static bool finish_file(const tg_target *target, tg_error *err) {
    tg_buffer header = {0};
    tg_layout_header(&target->layout, &target->fingerprint, &header);
    bool ok = header.failed ? tg_fail_memory(err)
                            : tg_output_write(target->file, 0, header.bytes, header.size, err);
    tg_buffer_free(&header);
    return ok && write_padding(target, err) &&
           tg_output_sync(target->file, target->layout.size, err);
}

static bool warn_of_non_finite(tg_arena *arena, const run *r, tg_notices *notices, tg_error *err) {
    const char *outcome = r->encoding.non_finite == TG_NON_FINITE_ZERO
                              ? "written as zero"
                              : "kept, so the model may give black images";
    for (size_t item = 0; item < r->item_count; item++) {
        if (r->findings[0][item].non_finite_count == 0)
            continue;
        const char *found = describe_non_finite(arena, r, item, err);
        if (!found ||
            !tg_notice_add(arena, notices, err, TG_WARNING, "non-finite", "%s; %s", found, outcome))
            return false;
    }
    return true;
}

static bool allocate(tg_arena *scratch, run *r, tg_error *err) {
    r->workloads = TG_NEW(scratch, tg_workload, r->item_count, err);
    r->workers = TG_NEW(scratch, worker_state, r->pool->threads, err);
    if (!r->workloads || !r->workers)
        return false;
    for (size_t i = 0; i < r->item_count; i++) {
        const tg_item *item = &r->outline->items.items[i];
        r->workloads[i] = (tg_workload){tg_shape_count(&item->shape), tg_item_source_bytes(item)};
    }
    for (size_t i = 0; i < r->target_count; i++) {
        r->findings[i] = TG_NEW(scratch, tg_findings, r->item_count, err);
        r->misfits[i] = TG_NEW(scratch, tg_range, r->item_count, err);
        if (!r->findings[i] || !r->misfits[i])
            return false;
    }
    for (unsigned i = 0; i < r->pool->threads; i++) {
        r->workers[i].transformer = tg_transformer_new(scratch, r->pool->kernels, r->encoding, err);
        if (!r->workers[i].transformer)
            return false;
    }
    return true;
}

bool tg_run(tg_arena *arena, tg_target *const *targets, size_t count, tg_encoding encoding,
            const tg_pool *pool, tg_notices *notices, tg_error *err) {
    if (count == 0)
        return true;
    const tg_outline *outline = targets[0]->layout.plan->outline;
    run r = {.targets = targets,
             .target_count = count,
             .outline = outline,
             .item_count = outline->items.count,
             .encoding = encoding,
             .pool = pool};
    tg_arena scratch = {0};
    bool ok = allocate(&scratch, &r, err) && write_tensors(&scratch, &r, err) &&
              warn_of_non_finite(arena, &r, notices, err);
    for (size_t i = 0; ok && i < count; i++)
        ok = finish_file(targets[i], err);
    tg_arena_free(&scratch);
    return ok;
}
