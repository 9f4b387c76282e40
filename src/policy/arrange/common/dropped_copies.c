#include "base/bytes.h"
#include "policy/arrange/common/arrangement.h"
#include "policy/family/scope.h"

#include <string.h>

// Training changes nearly every value, so a few samples show it. Copies in two types pass.
static bool differs(const tg_raw_tensor *a, const tg_raw_tensor *b, bool *different,
                    tg_error *err) {
    enum {
        SAMPLES = 4,
        SAMPLE_BYTES = 4096
    };
    *different = !tg_shape_equal(&a->shape, &b->shape);
    uint64_t size = tg_raw_size(a);
    for (uint64_t at = 0; !*different && a->type == b->type && at < size;
         at += size / SAMPLES + 1) {
        char first[SAMPLE_BYTES], second[SAMPLE_BYTES];
        size_t length = (size_t)tg_min(size - at, SAMPLE_BYTES);
        if (!tg_raw_read(a, at, first, length, err) || !tg_raw_read(b, at, second, length, err))
            return false;
        *different = memcmp(first, second, length) != 0;
    }
    return true;
}

static bool check_drop(tg_arena *arena, tg_outline *outline, const tg_drop *drop, tg_error *err) {
    const tg_model *model = outline->model;
    tg_scope scope = {.model = model, .prefix = outline->main->full_prefix};
    const tg_tensor *original = tg_scope_tensor(&scope, drop->if_present);
    for (size_t i = 0; original && i < outline->dropped.count; i++) {
        const tg_dropped *dropped = &outline->dropped.items[i];
        size_t position = tg_index_find(&model->index, dropped->name);
        bool different;
        if (dropped->reason != drop->reason || position == TG_NOT_FOUND)
            continue;
        if (!differs(model->tensors.items[position].raw, original->raw, &different, err))
            return false;
        if (different)
            return tg_notice_add(arena, &outline->notices, err, TG_NOTICE_LOST_MODULE,
                                 "%s: tensor '%s': it differs from '%s', which the runtime uses in "
                                 "its place; run this model in the library that trained it",
                                 model->checkpoint->path, dropped->name, original->name);
    }
    return true;
}

bool tg_check_dropped_copies(tg_arrangement *a) {
    const tg_family *family = a->outline->main->family;
    for (size_t i = 0; i < family->drops.count; i++)
        if (family->drops.items[i].must_equal &&
            !check_drop(a->arena, a->outline, &family->drops.items[i], a->err))
            return false;
    return true;
}
