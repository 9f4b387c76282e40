#include "read/companions/companions.h"

#include "base/pattern.h"
#include "base/text.h"
#include "os/path.h"
#include "read/checkpoint/open.h"
#include "read/json/parse.h"
#include "read/source/json_file.h"
#include "read/tokenizer/vocabulary.h"

#include <inttypes.h>

enum {
    LARGEST_CONFIG = 1 << 20,
    LARGEST_LATENT = 1 << 22, // values; ACE-Step's has 960,000
};

typedef struct {
    tg_arena *arena;
    tg_arena *scratch;
    const tg_checkpoint *checkpoint;
    tg_companions *companions;
    tg_error *err;
} loader;

// Sets `*path` to the file of that name beside the weights, or to NULL if there is none.
static bool find_beside(const loader *l, const char *name, const char **path) {
    *path = tg_path_beside(l->arena, l->checkpoint->headers.items[0].file->path, name, l->err);
    if (!*path)
        return false;
    if (tg_source_probe(*path) != TG_PATH_FILE)
        *path = NULL;
    return true;
}

static bool load_config(const loader *l, bool read) {
    const char *path;
    if (!find_beside(l, "config.json", &path))
        return false;
    l->companions->config_path = path;
    if (!path || !read)
        return true;
    size_t size;
    const char *text =
        tg_source_load_text(l->scratch, l->checkpoint->log, path, LARGEST_CONFIG, &size, l->err);
    l->companions->config = text ? tg_json_compact(l->arena, text, size, path, l->err) : NULL;
    return l->companions->config != NULL;
}

static bool load_modules(const loader *l) {
    const char *path;
    return find_beside(l, "modules.json", &path) &&
           (!path || tg_sentence_modules_load(l->arena, l->checkpoint->log, path,
                                              &l->companions->modules, l->err));
}

static bool load_card(const loader *l) {
    tg_source_log *log = l->checkpoint->log;
    tg_model_card *card = &l->companions->card;
    const char *readme, *sampling;
    return find_beside(l, "README.md", &readme) &&
           find_beside(l, "generation_config.json", &sampling) &&
           (!readme || tg_model_card_read(l->arena, log, readme, card, l->err)) &&
           (!sampling || tg_sampling_defaults_read(l->arena, log, sampling, card, l->err));
}

static bool has_text(const cJSON *object, const char *name, const char *glob) {
    const char *text = cJSON_GetStringValue(tg_json_member(object, name));
    return text && tg_glob_matches(glob, text);
}

static bool load_scheduler(const loader *l, const char *weights) {
    if (!tg_starts_with(tg_path_name(weights), "diffusion_pytorch_model"))
        return true;
    const char *path =
        tg_path_beside(l->arena, weights, "../scheduler/scheduler_config.json", l->err);
    if (!path || tg_source_probe(path) != TG_PATH_FILE)
        return path != NULL;
    const cJSON *config =
        tg_json_load(l->scratch, l->checkpoint->log, path, LARGEST_CONFIG, l->err);
    l->companions->scheduler =
        (tg_scheduler){path, has_text(config, "prediction_type", "v_prediction"),
                       cJSON_IsTrue(tg_json_member(config, "rescale_betas_zero_snr")),
                       has_text(config, "_class_name", "EDM*")};
    return config != NULL;
}

static bool load_bpe_vocabulary(const loader *l) {
    const char *tokens, *merges;
    return find_beside(l, "vocab.json", &tokens) && find_beside(l, "merges.txt", &merges) &&
           (!tokens || !merges ||
            tg_vocabulary_from_bpe(l->arena, l->checkpoint->log, tokens, merges,
                                   &l->companions->vocabulary, l->err));
}

// Only a config shows that the folder is this model's own, rather than a folder of downloads.
static bool open_tokenizer(const loader *l, const char *name) {
    const char *config, *path;
    if (!find_beside(l, "config.json", &config) || !find_beside(l, name, &path))
        return false;
    if (!config || !path || l->checkpoint->container == TG_GGUF)
        return true;
    const tg_source *file = tg_source_open(l->arena, l->checkpoint->log, path, l->err);
    tg_raw_tensor *raw = file ? TG_NEW(l->arena, tg_raw_tensor, 1, l->err) : NULL;
    if (raw)
        *raw = (tg_raw_tensor){.type = TG_U8, .shape = {1, {file->size}}, .file = file};
    l->companions->tokenizer = raw;
    return raw != NULL;
}

static float *transpose(const loader *l, const tg_raw_tensor *raw, size_t channels, size_t frames) {
    float *row = TG_NEW(l->scratch, float, frames, l->err);
    float *values = row ? TG_NEW(l->arena, float, channels *frames, l->err) : NULL;
    for (size_t channel = 0; values && channel < channels; channel++) {
        if (!tg_raw_read(raw, channel * frames * sizeof *row, row, frames * sizeof *row, l->err))
            return NULL;
        for (size_t frame = 0; frame < frames; frame++)
            values[frame * channels + channel] = row[frame];
    }
    return values;
}

static bool load_latent(const loader *l, const char *name, uint64_t channels) {
    const char *path;
    if (!find_beside(l, name, &path))
        return false;
    if (!path)
        return true;
    const tg_checkpoint *file = tg_checkpoint_open(l->scratch, l->checkpoint->log, path, l->err);
    if (!file)
        return false;
    const tg_raw_tensor *stored = file->tensors.count == 1 ? file->tensors.items : NULL;
    uint64_t count = stored ? tg_shape_count(&stored->shape) : 0;
    if (count == 0 || count > LARGEST_LATENT || stored->type != TG_F32 ||
        count / tg_shape_row_length(&stored->shape) != channels)
        return tg_fail(l->err, TG_ERROR_MALFORMED,
                       "%s: it must hold one F32 tensor with %" PRIu64
                       " rows; download it again, or pass --donor",
                       path, channels);
    float *values = transpose(l, stored, (size_t)channels, (size_t)(count / channels));
    // The values are in memory, but messages about a tensor name its file.
    const tg_source *source = values ? tg_source_open(l->arena, NULL, path, l->err) : NULL;
    tg_shape shape = {2, {count / channels, channels}};
    l->companions->latent =
        source ? tg_raw_of_floats(l->arena, values, shape, source, l->err) : NULL;
    return l->companions->latent != NULL;
}

bool tg_companions_load(tg_arena *arena, const tg_checkpoint *checkpoint,
                        const tg_companion_request *request, tg_companions *companions,
                        tg_error *err) {
    *companions = (tg_companions){0};
    tg_arena scratch = {0};
    const loader l = {arena, &scratch, checkpoint, companions, err};
    bool ok =
        (!(request->config || request->config_path) || load_config(&l, request->config)) &&
        (!request->modules || load_modules(&l)) && (!request->card || load_card(&l)) &&
        (!request->scheduler_of || load_scheduler(&l, request->scheduler_of)) &&
        (!request->bpe_vocabulary || load_bpe_vocabulary(&l)) &&
        (!request->tokenizer_file || open_tokenizer(&l, request->tokenizer_file)) &&
        (!request->latent_file || load_latent(&l, request->latent_file, request->latent_channels));
    tg_arena_free(&scratch);
    const tg_raw_tensor *tokenizer =
        request->tokenizer ? request->tokenizer : companions->tokenizer;
    return ok && (!request->list_vocabulary || !tokenizer ||
                  tg_vocabulary_from_sentencepiece(arena, tokenizer, &companions->vocabulary, err));
}
