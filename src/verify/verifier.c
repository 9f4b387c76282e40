#include "verify/verifier.h"

enum {
    MOST_NAMED = 8
};

static tg_finding_count *count_of(tg_verifier *v, const tg_finding *finding) {
    for (size_t i = 0; i < v->counts.count; i++)
        if (v->counts.items[i].finding == finding)
            return &v->counts.items[i];
    tg_finding_count *counted = TG_PUSH(v->scratch, &v->counts, v->err);
    if (counted)
        counted->finding = finding;
    return counted;
}

bool tg_verifier_report(tg_verifier *v, const tg_finding *finding, const char *tensor,
                        const char *format, ...) {
    tg_finding_count *counted = count_of(v, finding);
    if (!counted || ++counted->count > MOST_NAMED)
        return counted != NULL;
    va_list arguments;
    va_start(arguments, format);
    const char *cause = tg_arena_vformat(v->scratch, v->err, format, arguments);
    va_end(arguments);
    return cause &&
           tg_notice_add(v->arena, &v->result->notices, v->err, finding->kind, "%s: %s%s%s%s; %s",
                         v->path, tensor ? "tensor '" : "", tensor ? tensor : "",
                         tensor ? "': " : "", cause, finding->remedy);
}

bool tg_verifier_finish(tg_verifier *v) {
    for (size_t i = 0; i < v->counts.count; i++) {
        const tg_finding_count *counted = &v->counts.items[i];
        const tg_finding *finding = counted->finding;
        if (counted->count > MOST_NAMED &&
            !tg_notice_add(v->arena, &v->result->notices, v->err, finding->kind,
                           "%s: '%s' applies to %zu tensors, the first %d as above", v->path,
                           tg_notice_of(finding->kind)->code, counted->count, MOST_NAMED))
            return false;
    }
    return true;
}
