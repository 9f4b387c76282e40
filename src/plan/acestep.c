// What ACE-Step's engines want beside the weights: config keys, a tokenizer and `silence_latent`.
#include "base/text.h"
#include "checkpoint/open.h"
#include "plan/supplies.h"
#include "json/parse.h"

#include <string.h>

enum {
    LARGEST_CONFIG = 1 << 20,
    LATENT_CHANNELS = 64,
    LARGEST_LATENT = 1 << 22, // values; the real one has 960,000
};

typedef struct {
    const char *config_key;
    tg_value_type type;
    const char *suffix; // of a key that starts with the label
} shared_key;

static const shared_key shared_keys[] = {
    {"num_hidden_layers", TG_VALUE_U32, "block_count"},
    {"hidden_size", TG_VALUE_U32, "embedding_length"},
    {"intermediate_size", TG_VALUE_U32, "feed_forward_length"},
    {"num_attention_heads", TG_VALUE_U32, "attention.head_count"},
    {"num_key_value_heads", TG_VALUE_U32, "attention.head_count_kv"},
    {"head_dim", TG_VALUE_U32, "attention.key_length"},
    {"vocab_size", TG_VALUE_U32, "vocab_size"},
    {"max_position_embeddings", TG_VALUE_U32, "context_length"},
    {"rms_norm_eps", TG_VALUE_F32, "attention.layer_norm_rms_epsilon"},
    {"rope_theta", TG_VALUE_F32, "rope.freq_base"},
};

// These keep their names, after "acestep.".
static const char *const dit_counts[] = {
    "in_channels",
    "audio_acoustic_hidden_dim",
    "patch_size",
    "sliding_window",
    "fsq_dim",
    "text_hidden_dim",
    "timbre_hidden_dim",
    "num_lyric_encoder_hidden_layers",
    "num_timbre_encoder_hidden_layers",
    "num_audio_decoder_hidden_layers",
    "num_attention_pooler_hidden_layers",
    "encoder_hidden_size",
    "encoder_intermediate_size",
    "encoder_num_attention_heads",
    "encoder_num_key_value_heads",
};

typedef struct {
    const cJSON *json;
    const char *origin; // for messages
} config;

static bool set_levels(tg_outliner *o, const char *key, const cJSON *list, bool *valid) {
    size_t count = 0;
    int32_t *levels = TG_NEW(o->scratch, int32_t, (size_t)cJSON_GetArraySize(list), o->err);
    if (!levels)
        return false;
    *valid = cJSON_IsArray(list);
    for (const cJSON *level = list->child; *valid && level; level = level->next) {
        uint64_t value = 0;
        *valid = tg_json_whole(level, &value) && value <= INT32_MAX;
        levels[count++] = (int32_t)(value & INT32_MAX);
    }
    return count == 0 ||
           tg_metadata_set_i32_array(o->arena, &o->outline->metadata, key, levels, count, o->err);
}

// Sets `prefix.suffix` from the config, unless the config has no such value or the key is set.
static bool copy_key(tg_outliner *o, const config *from, const char *config_key, tg_value_type type,
                     const char *prefix, const char *suffix) {
    tg_metadata *metadata = &o->outline->metadata;
    const cJSON *value = tg_json_member(from->json, config_key);
    if (!value || cJSON_IsNull(value) || (type == TG_VALUE_BOOL && cJSON_IsFalse(value)))
        return true;
    const char *key = tg_arena_format(o->arena, o->err, "%s.%s", prefix, suffix);
    if (!key || tg_metadata_find(metadata, key))
        return key != NULL;
    uint64_t whole = 1;
    bool valid, ok;
    if (type == TG_VALUE_ARRAY) {
        ok = set_levels(o, key, value, &valid);
    } else if (type == TG_VALUE_F32) {
        valid = cJSON_IsNumber(value) && value->valuedouble > -1e38 && value->valuedouble < 1e38;
        ok = !valid ||
             tg_metadata_set_f32(o->arena, metadata, key, (float)value->valuedouble, o->err);
    } else {
        valid = type == TG_VALUE_BOOL ? cJSON_IsTrue(value)
                                      : tg_json_whole(value, &whole) && whole <= UINT32_MAX;
        ok = tg_metadata_set_integer(o->arena, metadata, key, type, (int64_t)whole, o->err);
    }
    return ok && (valid || tg_fail(o->err, TG_ERROR_MALFORMED,
                                   "%s: the value of \"%s\" can't be stored as %s; download the "
                                   "model's config again",
                                   from->origin, config_key, key));
}

static bool copy_keys(tg_outliner *o, const config *from, tg_engine engine) {
    const char *label = o->outline->architecture;
    bool ok = true;
    for (size_t i = 0; ok && i < TG_COUNT(shared_keys); i++)
        ok = copy_key(o, from, shared_keys[i].config_key, shared_keys[i].type, label,
                      shared_keys[i].suffix);
    if (engine == TG_ENGINE_ACESTEP_LM)
        return ok && copy_key(o, from, "tie_word_embeddings", TG_VALUE_BOOL, "acestep",
                              "tie_word_embeddings");
    if (engine != TG_ENGINE_ACESTEP_DIT)
        return ok;
    for (size_t i = 0; ok && i < TG_COUNT(dit_counts); i++)
        ok = copy_key(o, from, dit_counts[i], TG_VALUE_U32, "acestep", dit_counts[i]);
    return ok && copy_key(o, from, "is_turbo", TG_VALUE_BOOL, "acestep", "is_turbo") &&
           copy_key(o, from, "fsq_input_levels", TG_VALUE_ARRAY, "acestep", "fsq_input_levels");
}

// Takes out the space between tokens. Printing the parsed tree would respell its numbers.
static void compact(char *json) {
    char *out = json;
    bool quoted = false, escaped = false;
    for (const char *in = json; *in; in++) {
        if (quoted || !strchr(" \t\r\n", *in))
            *out++ = *in;
        quoted ^= *in == '"' && !escaped;
        escaped = *in == '\\' && !escaped;
    }
    *out = '\0';
}

// The config that the input or the donor carries, else the one beside the input, if any.
static bool supply_config(tg_outliner *o, tg_engine engine) {
    tg_metadata *metadata = &o->outline->metadata;
    const char *text = tg_metadata_string(metadata, TG_ACESTEP_CONFIG_KEY);
    config from = {.origin = TG_ACESTEP_CONFIG_KEY};
    char *loaded = NULL;
    size_t size = text ? strlen(text) : 0;
    if (!text) {
        if (!tg_find_beside(o, "config.json", &from.origin))
            return false;
        if (!from.origin)
            return true;
        if (!(loaded = (char *)tg_source_load_text(o->arena, o->model->checkpoint->log, from.origin,
                                                   LARGEST_CONFIG, &size, o->err)))
            return false;
        size_t mark = tg_starts_with(loaded, "\xEF\xBB\xBF") ? 3 : 0;
        text = loaded += mark;
        size -= mark;
    }
    from.json = tg_json_parse(o->scratch, text, size, TG_JSON_PYTHON, from.origin, o->err);
    if (!from.json || !copy_keys(o, &from, engine))
        return false;
    if (loaded)
        compact(loaded);
    return tg_metadata_set_string(o->arena, metadata, TG_ACESTEP_CONFIG_KEY, text, o->err);
}

static bool read_held(const tg_raw_tensor *raw, uint64_t offset, void *bytes, size_t size,
                      tg_error *err) {
    (void)err;
    memcpy(bytes, (const char *)raw->reader_state + offset, size);
    return true;
}

// The file holds a row for each channel, and the engines read a row for each frame.
static bool take_silence_file(tg_outliner *o, const char *path) {
    const tg_checkpoint *file =
        tg_checkpoint_open(o->scratch, o->model->checkpoint->log, path, o->err);
    if (!file)
        return false;
    const tg_raw_tensor *raw = file->tensors.count == 1 ? file->tensors.items : NULL;
    uint64_t count = raw ? tg_shape_count(&raw->shape) : 0;
    if (count == 0 || count > LARGEST_LATENT || raw->type != TG_F32 ||
        count != LATENT_CHANNELS * tg_shape_row_length(&raw->shape))
        return tg_fail(o->err, TG_ERROR_MALFORMED,
                       "%s: it must hold one F32 tensor with %d rows; download it again, or pass "
                       "--donor",
                       path, LATENT_CHANNELS);
    size_t frames = (size_t)count / LATENT_CHANNELS;
    float *row = TG_NEW(o->scratch, float, frames, o->err);
    float *values = row ? TG_NEW(o->arena, float, (size_t)count, o->err) : NULL;
    for (size_t channel = 0; channel < LATENT_CHANNELS; channel++) {
        if (!values ||
            !tg_raw_read(raw, channel * frames * sizeof *row, row, frames * sizeof *row, o->err))
            return false;
        for (size_t frame = 0; frame < frames; frame++)
            values[frame * LATENT_CHANNELS + channel] = row[frame];
    }
    // The file stays open only so that it counts among the sources of the output.
    const tg_source *source = tg_source_open(o->arena, o->model->checkpoint->log, path, o->err);
    return source && tg_take_raw(o, (tg_raw_tensor){.name = TG_SILENCE_LATENT,
                                                    .type = TG_F32,
                                                    .shape = {2, {frames, LATENT_CHANNELS}},
                                                    .file = source,
                                                    .reader = read_held,
                                                    .reader_state = values});
}

static bool supply_dit(tg_outliner *o) {
    const char *silence = NULL;
    if (!tg_outline_has(o->outline, TG_SILENCE_LATENT) &&
        !(o->request->donor ? tg_take_from_donor(o, TG_SILENCE_LATENT)
                            : tg_find_beside(o, "silence_latent.pt", &silence)))
        return false;
    bool has_config = tg_metadata_string(&o->outline->metadata, TG_ACESTEP_CONFIG_KEY) != NULL;
    bool has_silence = silence || tg_outline_has(o->outline, TG_SILENCE_LATENT);
    if (!has_config || !has_silence)
        return tg_fail(o->err, TG_ERROR_DONOR,
                       "%s: an ACE-Step DiT can't be loaded without its %s%s%s; pass --donor with "
                       "any acestep-dit GGUF of the same model size, or put what is missing beside "
                       "the input",
                       o->path, has_config ? "" : "config.json",
                       has_config || has_silence ? "" : " and ",
                       has_silence ? "" : "silence_latent.pt");
    return !silence || take_silence_file(o, silence);
}

bool tg_acestep_check_donor(tg_outliner *o) {
    const tg_model *donor = o->request->donor;
    const char *lacking = NULL;
    if (!tg_metadata_string(&donor->metadata, TG_ACESTEP_CONFIG_KEY))
        lacking = "the key " TG_ACESTEP_CONFIG_KEY;
    else if (o->outline->main_part->family->engine == TG_ENGINE_ACESTEP_DIT &&
             tg_index_find(&donor->index, TG_SILENCE_LATENT) == TG_NOT_FOUND)
        lacking = "the tensor " TG_SILENCE_LATENT;
    return !lacking ||
           tg_fail(o->err, TG_ERROR_DONOR,
                   "%s: the donor lacks %s; use an %s GGUF that was made from the model's folder",
                   donor->checkpoint->path, lacking, o->outline->architecture);
}

bool tg_acestep_supply(tg_outliner *o) {
    tg_engine engine = o->outline->main_part->family->engine;
    if (!supply_config(o, engine))
        return false;
    if (engine == TG_ENGINE_ACESTEP_DIT)
        return supply_dit(o);
    return engine == TG_ENGINE_ACESTEP_VAE ||
           tg_metadata_find(&o->outline->metadata, TG_KEY_TOKENS) ||
           tg_vocabulary_from_bpe_files(o);
}
