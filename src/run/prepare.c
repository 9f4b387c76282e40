#include "run/prepare.h"

#include "arrange/arrange.h"

const tg_outline *tg_prepare_outline(tg_arena *arena, const tg_model *model,
                                     const tg_request *request, tg_error *err) {
    tg_companion_request needed;
    tg_companions companions;
    tg_outline *outline = tg_outline_begin(arena, model, request, &needed, err);
    return outline && tg_companions_load(arena, model->checkpoint, &needed, &companions, err) &&
                   tg_outline_finish(arena, outline, request, &companions, err)
               ? outline
               : NULL;
}
