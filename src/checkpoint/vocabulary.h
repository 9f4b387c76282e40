// A tokenizer's vocabulary as the `tokenizer.ggml.*` keys of GGUF.
#ifndef TG_CHECKPOINT_VOCABULARY_H
#define TG_CHECKPOINT_VOCABULARY_H

#include "container/raw_tensor.h"
#include "tensor/metadata.h"

enum {
    TG_MAX_TOKENIZER_BYTES = 32 << 20
};

// bpe.c: from the paths of a vocab.json and a merges.txt.
bool tg_vocabulary_from_bpe(tg_arena *arena, tg_source_log *log, const char *tokens,
                            const char *merges, tg_metadata *keys, tg_error *err);

// sentencepiece.c: from a tensor of bytes. Sets no key if they are not a SentencePiece model.
bool tg_vocabulary_from_sentencepiece(tg_arena *arena, const tg_raw_tensor *model,
                                      tg_metadata *keys, tg_error *err);

#endif
