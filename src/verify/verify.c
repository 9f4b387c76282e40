#include "verify/audit.h"

#include "checkpoint/open.h"

#include <string.h>

// Whether a failure to open the file is the file's own doing, rather than this machine's.
static bool is_damage(const tg_error *err) {
    return err->code != TG_ERROR_IO && err->code != TG_ERROR_MEMORY;
}

// Leaves audit->file NULL, with a fault in the verdict, for a file that can't be read as GGUF.
static bool open_file(tg_audit *audit) {
    tg_error *err = audit->err;
    const tg_checkpoint *checkpoint =
        tg_checkpoint_open(audit->scratch, NULL, audit->job->path, err);
    if (checkpoint && !audit->job->plan &&
        (checkpoint->container != TG_GGUF || checkpoint->headers.count != 1))
        return tg_fail(err, TG_ERROR_UNSUPPORTED,
                       "%s: it is not a single GGUF file; verify the GGUF file, and name its "
                       "checkpoint with --source",
                       audit->path);
    if (checkpoint) {
        audit->file = tg_model_of(audit->scratch, checkpoint, audit->pool->kernels, err);
        if (audit->file || err->code == TG_ERROR_NOT_A_MODEL)
            return audit->file != NULL;
    }
    return is_damage(err) && tg_notice_add(audit->arena, &audit->verdict->notices, err, TG_FAULT,
                                           "damaged", "%s", err->message);
}

static bool survey_file(tg_audit *audit) {
    const tg_model *file = audit->file;
    if (audit->job->request)
        audit->request = *audit->job->request;
    if (!tg_request_recall(audit->scratch, &audit->request, file, audit->err))
        return false;
    // Naming the family would silence the warning that it is unknown.
    const char *arch = audit->request.arch;
    bool generic = arch && strcmp(arch, "generic") == 0;
    audit->survey = tg_outline_survey(audit->scratch, file,
                                      generic ? audit->job->request : &audit->request, audit->err);
    if (!audit->survey)
        return false;
    const char *family = audit->survey->family;
    audit->verdict->tensor_count = file->tensors.count;
    audit->verdict->family = tg_arena_text(audit->arena, family, strlen(family), audit->err);
    audit->sources = TG_NEW(audit->scratch, const tg_item *, file->tensors.count, audit->err);
    return audit->verdict->family && audit->sources;
}

static bool check_file(tg_audit *audit) {
    bool gguf = audit->file->checkpoint->container == TG_GGUF;
    if (!survey_file(audit) || (gguf && !tg_check_loading(audit)) || !tg_pair_with_source(audit))
        return false;
    const tg_observations *observations =
        tg_sweep(audit->scratch, audit->file, audit->sources, audit->pool, audit->err);
    return observations && tg_check_values(audit, observations) && tg_audit_finish(audit) &&
           (audit->job->plan || tg_check_risks(audit));
}

bool tg_verify(tg_arena *arena, const tg_verify_job *job, const tg_pool *pool, tg_verdict *verdict,
               tg_error *err) {
    *verdict = (tg_verdict){0};
    tg_arena scratch = {0};
    tg_audit audit = {
        .arena = arena,
        .scratch = &scratch,
        .err = err,
        .job = job,
        .pool = pool,
        .verdict = verdict,
        .path = job->shown_path ? job->shown_path : job->path,
    };
    bool ok = open_file(&audit) && (!audit.file || check_file(&audit));
    tg_arena_free(&scratch);
    return ok;
}
