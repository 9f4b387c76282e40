// A tokenizer's vocabulary as the `tokenizer.ggml.*` keys of GGUF.
#ifndef TG_READ_TOKENIZER_VOCABULARY_H
#define TG_READ_TOKENIZER_VOCABULARY_H

#include "base/bytes.h"
#include "read/container/raw_tensor.h"
#include "tensor/metadata.h"

enum {
    TG_MAX_TOKENIZER_BYTES = 32 << 20
};

// bpe.c: from the paths of a vocab.json and a merges.txt.
bool tg_vocabulary_from_bpe(tg_arena *arena, tg_source_log *log, const char *tokens,
                            const char *merges, tg_metadata *keys, tg_error *err);

// What a SentencePiece model says besides its pieces.
typedef struct {
    bool has_trainer; // its trainer's settings, which follow the pieces, are there
    enum {
        TG_SENTENCEPIECE_UNIGRAM = 1,
        TG_SENTENCEPIECE_BPE = 2,
    } algorithm;                        // or another number
    int32_t unknown, bos, eos, padding; // ids, each negative if there is no such token
    bool adds_space_prefix, removes_extra_spaces, ends_words_with_space;
    tg_cursor charsmap; // its normalization rules, within the model's bytes
} tg_sentencepiece_settings;

// sentencepiece.c: sets no key if the bytes are not a SentencePiece model.
bool tg_sentencepiece_read(tg_arena *arena, tg_cursor model, tg_metadata *keys,
                           tg_sentencepiece_settings *settings, tg_error *err);
// The same from a tensor of bytes.
bool tg_vocabulary_from_sentencepiece(tg_arena *arena, const tg_raw_tensor *model,
                                      tg_metadata *keys, tg_error *err);

#endif
