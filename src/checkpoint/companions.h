// The small files beside a checkpoint's weights: its config, its tokenizer and a latent.
#ifndef TG_CHECKPOINT_COMPANIONS_H
#define TG_CHECKPOINT_COMPANIONS_H

#include "checkpoint/checkpoint.h"
#include "checkpoint/sentence_modules.h"

// Which of them an output needs. Zeroed, it needs none.
typedef struct {
    bool config;
    bool config_path; // only whether there is a config, which is not read
    bool modules;
    // 0, or the number of tokens of a language model, whose tokenizer run/prepare.c loads.
    uint64_t token_count;
    bool bpe_vocabulary;
    const char *tokenizer_file; // NULL, or the name of a file whose bytes are wanted as a tensor
    // Whether to list a SentencePiece vocabulary: that of `tokenizer`, or else of `tokenizer_file`.
    bool list_vocabulary;
    const tg_raw_tensor *tokenizer;
    // NULL, or the name of a PyTorch file that holds one F32 tensor with a row for each channel.
    const char *latent_file;
    uint64_t latent_channels;
} tg_companion_request;

// Whatever was not asked for, or is not there, stays NULL or empty.
typedef struct {
    const char *config; // JSON with no white space
    const char *config_path;
    tg_sentence_modules modules;
    tg_metadata vocabulary;
    tg_raw_tensor *tokenizer; // without a name
    tg_raw_tensor *latent;    // without a name, and with a row for each frame
} tg_companions;

bool tg_companions_load(tg_arena *arena, const tg_checkpoint *checkpoint,
                        const tg_companion_request *request, tg_companions *companions,
                        tg_error *err);

#endif
