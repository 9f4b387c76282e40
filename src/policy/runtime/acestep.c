// ACE-Step's engines: acestep.cpp and its fork HOT-Step-CPP.
#include "base/text.h"
#include "policy/runtime/record.h"

#include <string.h>

static tg_type_support type_support(const tg_output_tensor *tensor, tg_type type) {
    if (tensor->use == TG_USE_ONLY_BF16)
        return (tg_type_support){.cause =
                                     type == TG_BF16 ? NULL : "ACE-Step's engines read it as BF16"};
    if (tensor->use == TG_USE_ONLY_F32)
        return (tg_type_support){.cause =
                                     type == TG_F32 ? NULL : "ACE-Step's engines read it as F32"};
    if (type == TG_F16 &&
        tg_patterns_match(&tensor->submodel->family->engine.never_f16, tensor->local_name))
        return (tg_type_support){.cause = "ACE-Step's engines take it only as BF16 or F32"};
    if (!tg_type_is_block(type) || tensor->use == TG_USE_LINEAR)
        return (tg_type_support){0};
    // The engines' own quantizer treats a stack of special tokens as a matrix.
    if (tg_ends_with(tensor->name, ".special_tokens"))
        return (tg_type_support){.avoided = true};
    return (tg_type_support){.cause = "ACE-Step's engines can't take it quantized"};
}

static const char *check_architecture(const tg_outline *file, const char *architecture) {
    return architecture && strcmp(architecture, file->main->family->architecture) == 0
               ? NULL
               : "ACE-Step's engines find their files by that key";
}

static const char *rotation_caveat(uint32_t group) {
    enum {
        LARGEST_GROUP = 4096,
        POWERS_OF_4 = 0x55555554
    };
    return group <= LARGEST_GROUP && (group & POWERS_OF_4)
               ? "HOT-Step-CPP applies it, but can't merge an adapter into such a file or train on "
                 "it, and acestep.cpp would give noise; --rotation undo makes a file without these "
                 "limits"
               : NULL;
}

// The sizes of the text encoder and of the VAE are built into the engines.
static bool reads_config(const tg_engine *engine) {
    bool reads = false;
    for (size_t i = 0; i < engine->config_keys.count; i++)
        reads |= engine->config_keys.items[i].needed;
    return reads;
}

static bool warn_of_missing_metadata(const tg_review *review) {
    const tg_engine *engine = review->outline->engine;
    tg_notice_kind kind =
        reads_config(engine) ? TG_NOTICE_MISSING_METADATA : TG_NOTICE_RUNTIME_CONFLICT;
    if (engine->acestep.config && !tg_review_has_key(review, engine->acestep.config) &&
        !tg_review_notice(review, kind,
                          "there is no config, which ACE-Step's engines read; put config.json "
                          "beside the input, or pass --donor"))
        return false;
    return !engine->acestep.bpe_vocabulary || tg_review_has_key(review, TG_KEY_TOKENS) ||
           tg_review_missing(
               review, "there is no tokenizer, which ACE-Step's engines need; put vocab.json and "
                       "merges.txt beside the input, or pass --donor");
}

static bool check_contents(tg_arena *arena, const tg_outline *outline, const char **cause,
                           tg_error *err) {
    const tg_engine *engine = outline->engine;
    const char *config = engine->acestep.config, *latent = engine->acestep.latent.tensor,
               *absent = NULL;
    if (engine->acestep.needs_config && config && !tg_metadata_string(&outline->metadata, config))
        absent = config;
    else if (latent && !tg_outline_has(outline, latent))
        absent = latent;
    if (absent)
        *cause = tg_arena_format(
            arena, err, "it has no '%s', which its engine needs and --donor gives", absent);
    return !absent || *cause;
}

const tg_runtime tg_runtime_acestep = {
    .title = "ACE-Step's engines",
    .conventions = TG_LOADS_BLOCKS | TG_USES_GGML | TG_ONE_SUBMODEL_PER_FILE,
    .type_support = type_support,
    .check_architecture = check_architecture,
    .check_contents = check_contents,
    .rotation_caveat = rotation_caveat,
    .warn_of_missing_metadata = warn_of_missing_metadata,
};
