// Finding each tensor's source. The source's outline says what the file should hold, through
// renames, fusions and swaps. Other converters name things their own way, so a tensor is also
// sought under their spellings, and among the source's tensors as they stand.
#include "verify/audit.h"

#include "plan/lookup.h"

static const tg_finding missing = {TG_FAULT, "missing-tensor", TG_CHECK_SOURCE};
static const tg_finding unrelated = {TG_FAULT, "missing-tensor",
                                     "pass the checkpoint that it was converted from"};
static const tg_finding misshapen = {TG_FAULT, "differs", TG_CHECK_SOURCE};
static const tg_finding extra = {TG_WARNING, "not-compared", "its values are unchecked"};
static const tg_finding absent_part = {TG_NOTE, "not-compared", "it may be a file of its own"};

// An outline, and which of its items the file has.
typedef struct {
    const tg_outline *outline;
    bool *paired;
} catalogue;

typedef enum {
    BY_NAME,
    BY_ANY_SPELLING,
    IF_LAID_OUT_OTHERWISE, // by any spelling, but only in parts that togguf would rearrange
} search;

static bool make_catalogue(tg_audit *audit, const tg_outline *outline, catalogue *c) {
    *c = (catalogue){outline, TG_NEW(audit->scratch, bool, outline->items.count, audit->err)};
    return c->paired != NULL;
}

// Makes each free item the source of the file's tensor of that name, unless it has one.
static bool pair(tg_audit *audit, catalogue *c, search how) {
    for (size_t i = 0; i < c->outline->items.count; i++) {
        const tg_item *item = &c->outline->items.items[i];
        if (c->paired[i] || (how == IF_LAID_OUT_OTHERWISE && !item->part->layout))
            continue;
        size_t at = tg_index_find(&audit->file->index, item->name);
        if (how != BY_NAME &&
            !tg_item_look_up(audit->scratch, item, &audit->file->index, &at, audit->err))
            return false;
        c->paired[i] = at != TG_NOT_FOUND && !audit->sources[at];
        if (c->paired[i])
            audit->sources[at] = item;
    }
    return true;
}

// Whether the file has the item, or else each of the source tensors that it is made of.
static bool is_present(const catalogue *expected, const catalogue *unchanged, size_t index) {
    if (expected->paired[index] || !unchanged->outline)
        return expected->paired[index];
    const tg_item *item = &expected->outline->items.items[index];
    for (size_t i = 0; i < item->piece_count; i++) {
        size_t at = tg_index_find(&unchanged->outline->model->index, item->pieces[i].tensor->name);
        if (at == TG_NOT_FOUND || !unchanged->paired[at])
            return false;
    }
    return true;
}

// Our files say which components they hold. Another converter's may have left any out.
static bool report_missing(tg_audit *audit, const catalogue *expected, const catalogue *unchanged) {
    const tg_outline *outline = expected->outline;
    bool ours = audit->job->plan || tg_metadata_find(&audit->file->metadata, TG_KEY_FAMILY);
    bool *started = TG_NEW(audit->scratch, bool, outline->parts.count, audit->err);
    if (!started)
        return false;
    for (size_t i = 0; i < outline->items.count; i++)
        if (ours || is_present(expected, unchanged, i))
            started[outline->items.items[i].part - outline->parts.items] = true;
    for (size_t i = 0; i < outline->items.count; i++) {
        const tg_item *item = &outline->items.items[i];
        if (started[item->part - outline->parts.items] && !is_present(expected, unchanged, i) &&
            !tg_audit_report(audit, &missing, item->name,
                             "the source has it, but the file doesn't"))
            return false;
    }
    for (size_t i = 0; i < outline->parts.count; i++) {
        const char *name = outline->parts.items[i].name;
        if (!ours && outline->parts.items[i].selected && !started[i] &&
            !tg_audit_report(audit, &absent_part, NULL, "it lacks the source's %s%s%s",
                             tg_component_name(outline->parts.items[i].component), *name ? " " : "",
                             name))
            return false;
    }
    return true;
}

// A scalar is stored as [1], and stable-diffusion.cpp minds neither leading 1s nor folding.
static bool shapes_agree(const tg_shape *file, const tg_shape *source, tg_runtime runtime) {
    bool same_rows = tg_shape_count(file) == tg_shape_count(source) &&
                     tg_shape_row_length(file) == tg_shape_row_length(source);
    return tg_shape_equal(file, source) ||
           (same_rows && (source->rank == 0 || runtime == TG_RUNTIME_SDCPP));
}

static bool check_pair(tg_audit *audit, size_t index) {
    const tg_tensor *tensor = &audit->file->tensors.items[index];
    const tg_item *source = audit->sources[index];
    if (!source)
        return tg_audit_report(audit, &extra, tensor->name, "the source has no such tensor");
    // Where the file stood in for its lost donor, it would be compared with itself.
    bool from_itself = source->pieces[0].tensor->raw->file == tensor->raw->file;
    if (from_itself || tg_shape_count(&tensor->shape) != tg_shape_count(&source->shape))
        audit->sources[index] = NULL;
    return shapes_agree(&tensor->shape, &source->shape, audit->request.runtime) ||
           tg_audit_report(audit, &misshapen, tensor->name, "its shape is %s, but the source's %s",
                           tg_format_shape(&tensor->shape).text,
                           tg_format_shape(&source->shape).text);
}

static bool pair_with_model(tg_audit *audit, catalogue *expected, catalogue *unchanged) {
    const tg_verify_job *job = audit->job;
    tg_error *err = audit->err;
    const tg_outline *survey = tg_outline_survey(audit->scratch, job->source, job->request, err);
    if (!survey)
        return false;
    const tg_outline *outline = tg_outline_make(audit->scratch, job->source, &audit->request, err);
    if (!outline && (err->code == TG_ERROR_IO || err->code == TG_ERROR_MEMORY))
        return false;
    // What togguf would refuse to convert, another converter may have taken as it stands. And a
    // tensor that kept a diffusers name has not had its halves swapped.
    return make_catalogue(audit, outline ? outline : survey, expected) &&
           make_catalogue(audit, survey, unchanged) && pair(audit, expected, BY_NAME) &&
           pair(audit, unchanged, IF_LAID_OUT_OTHERWISE) &&
           pair(audit, expected, BY_ANY_SPELLING) && pair(audit, unchanged, BY_ANY_SPELLING);
}

static bool has_any_source(const tg_audit *audit) {
    for (size_t i = 0; i < audit->file->tensors.count; i++)
        if (audit->sources[i])
            return true;
    return false;
}

bool tg_pair_with_source(tg_audit *audit) {
    const tg_plan *plan = audit->job->plan;
    if (!plan && !audit->job->source)
        return true;
    catalogue expected = {0}, unchanged = {0};
    if (plan ? !make_catalogue(audit, plan->outline, &expected) || !pair(audit, &expected, BY_NAME)
             : !pair_with_model(audit, &expected, &unchanged))
        return false;
    if (!has_any_source(audit))
        return tg_audit_report(audit, &unrelated, NULL, "it shares no tensor with %s",
                               expected.outline->model->checkpoint->path);
    for (size_t i = 0; i < audit->file->tensors.count; i++)
        if (!check_pair(audit, i))
            return false;
    return report_missing(audit, &expected, &unchanged);
}
