// The tokenizer of a Hugging Face folder, as the `tokenizer.*` keys that llama.cpp reads.
#ifndef TG_TOKENIZER_TOKENIZER_H
#define TG_TOKENIZER_TOKENIZER_H

#include "checkpoint/checkpoint.h"

#define TG_KEY_PRE_TOKENIZER "tokenizer.ggml.pre"

// Reads the files beside the checkpoint's weights, and lists one token for each row of the
// embedding. It fails if there is no tokenizer, or one that llama.cpp can't run. If `keys` already
// holds TG_KEY_PRE_TOKENIZER, that name is kept, and a byte-level tokenizer may split text in a way
// that togguf does not know.
bool tg_tokenizer_load(tg_arena *arena, const tg_checkpoint *checkpoint, uint64_t embedding_rows,
                       tg_metadata *keys, tg_notices *notices, tg_error *err);

#endif
