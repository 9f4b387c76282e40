// The small files beside a checkpoint's weights: its config, its tokenizer and a latent.
#ifndef TG_READ_COMPANIONS_COMPANIONS_H
#define TG_READ_COMPANIONS_COMPANIONS_H

#include "read/checkpoint/checkpoint.h"
#include "read/companions/model_card.h"
#include "read/companions/sentence_modules.h"

// Which of them an output needs. Zeroed, it needs none.
typedef struct {
    bool config;
    bool config_path; // only whether there is a config, which is not read
    bool modules, card;
    // NULL, or a denoiser's file. If diffusers saved it, its pipeline's scheduler is wanted.
    const char *scheduler_of;
    // 0, or the number of tokens of a language model, whose tokenizer policy/arrange/prepare.c
    // loads.
    uint64_t token_count;
    bool generates_text;
    bool bpe_vocabulary;
    const char *tokenizer_file; // NULL, or the name of a file whose bytes are wanted as a tensor
    // Whether to list a SentencePiece vocabulary: that of `tokenizer`, or else of `tokenizer_file`.
    bool list_vocabulary;
    const tg_raw_tensor *tokenizer;
    // NULL, or the name of a PyTorch file that holds one F32 tensor with a row for each channel.
    const char *latent_file;
    uint64_t latent_channels;
} tg_companion_request;

// What a pipeline's scheduler says of its denoiser.
typedef struct {
    const char *path;
    bool predicts_v, ends_at_zero_snr, is_edm;
} tg_scheduler;

// Whatever was not asked for, or is not there, stays NULL or empty.
typedef struct {
    const char *config; // JSON with no white space
    const char *config_path;
    tg_sentence_modules modules;
    tg_model_card card;
    tg_scheduler scheduler;
    tg_metadata vocabulary;
    tg_raw_tensor *tokenizer; // without a name
    tg_raw_tensor *latent;    // without a name, and with a row for each frame
} tg_companions;

bool tg_companions_load(tg_arena *arena, const tg_checkpoint *checkpoint,
                        const tg_companion_request *request, tg_companions *companions,
                        tg_error *err);

#endif
