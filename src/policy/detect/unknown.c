
#include "policy/detect/unknown.h"

#include "base/pattern.h"
#include "policy/detect/layers.h"

enum {
    // BERT's vocabulary, at about 30,000 tokens, is among the smallest.
    SMALLEST_VOCABULARY = 16384
};

// A denoiser takes a timestep, which modulates its blocks.
#define DENOISER_NAMES                                                                             \
    "*{time_emb,time_in.,time_proj,time_text_emb,timestep,t_embedder,adaLN,adaln,modulation,_mod." \
    "}*"
// Tables of tokens that are recognised by name, even if the vocabulary is as small as one of bytes.
#define TOKEN_TABLE_NAMES                                                                          \
    "{*.,}{embed_tokens,word_embeddings,token_embedding,tok_embeddings,token_embd,wte,shared}."    \
    "weight"

static bool is_token_table(const tg_tensor *tensor) {
    if (tensor->shape.rank != 2)
        return false;
    uint64_t rows = tensor->shape.extents[0], columns = tensor->shape.extents[1];
    // A feed-forward layer can have as many rows, but it is inside a numbered block.
    return tg_glob_matches(TOKEN_TABLE_NAMES, tensor->name) ||
           (rows >= SMALLEST_VOCABULARY && rows > columns &&
            !tg_is_in_numbered_block(tensor->name));
}

bool tg_names_timestep_layer(const char *name) {
    return tg_glob_matches(DENOISER_NAMES, name);
}

bool tg_looks_like_text_encoder(const tg_model *model) {
    bool has_table = false;
    for (size_t i = 0; i < model->tensors.count; i++) {
        const tg_tensor *tensor = &model->tensors.items[i];

        if (tg_names_timestep_layer(tensor->name))
            return false;
        has_table |= is_token_table(tensor);
    }
    return has_table;
}
