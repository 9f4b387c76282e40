// What a language model's publisher says beside its weights: the front matter of README.md, and the
// sampling defaults of generation_config.json.
#ifndef TG_READ_COMPANIONS_MODEL_CARD_H
#define TG_READ_COMPANIONS_MODEL_CARD_H

#include "read/source/log.h"
#include "tensor/metadata.h"

// Zeroed, it says nothing.
typedef struct {
    const char *task; // NULL, or the card's pipeline_tag
    tg_metadata keys; // under llama.cpp's names
} tg_model_card;

bool tg_model_card_read(tg_arena *arena, tg_source_log *log, const char *path, tg_model_card *card,
                        tg_error *err);
bool tg_sampling_defaults_read(tg_arena *arena, tg_source_log *log, const char *path,
                               tg_model_card *card, tg_error *err);

#endif
