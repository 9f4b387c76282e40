// Reporting the tensors of a pickle that are not among the weights that are read.
#include "read/container/pytorch/weights.h"

#include "base/name_list.h"
#include "base/pattern.h"
#include "read/container/pytorch/tensor.h"

typedef enum {
    NESTED,
    BESIDE,
    EMA_COPY,
    TRAINING_STATE,
    KIND_COUNT
} kind;

static const struct {
    tg_notice_kind notice;
    const char *reason, *advice;
} kinds[KIND_COUNT] = {
    [NESTED] = {TG_NOTICE_LEFT_OUT, "nested outside the weights",
                "; if the model needs them, load the file with torch and save one flat dictionary"},
    [BESIDE] = {TG_NOTICE_WEIGHTS_CHOSEN, "beside the weights", ""},
    [EMA_COPY] = {TG_NOTICE_WEIGHTS_CHOSEN, TG_EMA_REASON, TG_EMA_ADVICE},
    [TRAINING_STATE] = {TG_NOTICE_NOT_WEIGHTS, "training state", ""},
};

// NumPy's arrays and bare storages are never read, but may hold weights too.
static bool holds_values(const tg_pickled *value) {
    const tg_pickled *callee = value->kind == TG_PICKLED_OBJECT ? value->callee : NULL;
    if (value->kind == TG_PICKLED_PERSISTENT || tg_is_torch_tensor(value))
        return true;
    return callee && callee->kind == TG_PICKLED_GLOBAL &&
           tg_glob_matches("numpy.{,*.}{_reconstruct,_frombuffer}", callee->text);
}

static kind kind_of(const tg_place *place, const tg_place *chosen) {
    if (place->training_state)
        return TRAINING_STATE;
    if (place->depth == 1 && chosen->depth > 0)
        return BESIDE;
    return place->ema && !chosen->ema ? EMA_COPY : NESTED;
}

static bool fail_without_weights(const char *path, const tg_name_list *lists, tg_error *err) {
    for (kind k = 0; k < TRAINING_STATE; k++)
        if (lists[k].count > 0)
            return tg_fail(err, TG_ERROR_UNSUPPORTED,
                           "%s: it holds %s only inside Python objects or as NumPy arrays; save "
                           "the model's state_dict() instead",
                           path, tg_format_names(&lists[k]).text);
    return lists[TRAINING_STATE].count == 0 ||
           tg_fail(err, TG_ERROR_NOT_A_MODEL,
                   "%s: it holds only training state, in %s; pass the file that has the model's "
                   "weights",
                   path, tg_format_names(&lists[TRAINING_STATE]).text);
}

static bool add_notices(tg_reading *reading, const tg_place *chosen, const tg_name_list *lists,
                        tg_error *err) {
    for (kind k = 0; k < KIND_COUNT; k++)
        if (lists[k].count > 0 &&
            !tg_notice_add(reading->arena, reading->notices, err, kinds[k].notice,
                           "%s: the weights %s%s%s are read; left out (%s): %s%s",
                           reading->header.file->path,
                           chosen->depth > 0 ? "under '" : "at the top level",
                           tg_path_of_place(chosen).text, chosen->depth > 0 ? "'" : "",
                           kinds[k].reason, tg_format_names(&lists[k]).text, kinds[k].advice))
            return false;
    return true;
}

bool tg_torch_report_rest(tg_arena *scratch, const tg_pickle *pickle,
                          const tg_torch_weights *weights, tg_reading *reading, tg_error *err) {
    const char *path = reading->header.file->path;
    bool *read = TG_NEW(scratch, bool, pickle->value_count, err);
    if (!read)
        return false;
    for (size_t i = 0; i < weights->list.count; i++)
        read[weights->list.items[i].tensor->id] = true;
    tg_name_list lists[KIND_COUNT] = {0};
    for (const tg_place *place = weights->places; place; place = place->next) {
        if (read[place->value->id] || !holds_values(place->value))
            continue;
        kind k = kind_of(place, weights->chosen);
        if (!tg_check_limit(path, "tensors", reading->dropped->count + 1, TG_MAX_TENSORS, err))
            return false;
        const char *name = tg_arena_format(reading->arena, err, "%s%s", reading->header.prefix,
                                           tg_path_of_place(place).text);
        tg_dropped *dropped = name ? TG_PUSH(reading->arena, reading->dropped, err) : NULL;
        if (!dropped)
            return false;
        *dropped = (tg_dropped){name, kinds[k].reason};
        tg_name_list_add(&lists[k], name);
    }
    return weights->list.count > 0 ? add_notices(reading, weights->chosen, lists, err)
                                   : fail_without_weights(path, lists, err);
}
