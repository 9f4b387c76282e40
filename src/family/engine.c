#include "family/engine.h"

static bool read_config_key(const tg_field *field, void *engine) {
    static const char *const keys[] = {"from", "to", "type"};
    static const char *const names[] = {"u32", "f32", "bool", "i32-list"};
    static const tg_value_type types[] = {TG_VALUE_U32, TG_VALUE_F32, TG_VALUE_BOOL,
                                          TG_VALUE_ARRAY};
    tg_config_key *key = TG_FIELD_PUSH(&((tg_engine *)engine)->config_keys);
    int type = 0;
    if (!key || !tg_field_object(field, keys, TG_COUNT(keys), 2) ||
        !tg_field_word(TG_MEMBER("type"), names, TG_COUNT(names), &type))
        return false;
    key->type = types[type];
    return tg_field_text(TG_MEMBER("from"), &key->from) && tg_field_text(TG_MEMBER("to"), &key->to);
}

static bool read_latent(const tg_field *field, tg_latent *latent) {
    static const char *const keys[] = {"tensor", "file", "channels"};
    return !field->json || (tg_field_object(field, keys, TG_COUNT(keys), 3) &&
                            tg_field_text(TG_MEMBER("tensor"), &latent->tensor) &&
                            tg_field_file_name(TG_MEMBER("file"), &latent->file) &&
                            tg_field_count(TG_MEMBER("channels"), &latent->channels));
}

static bool read_shared_input(const tg_field *field, void *engine) {
    static const char *const keys[] = {"layers", "only_if_alike"};
    tg_shared_input *shared = TG_FIELD_PUSH(&((tg_engine *)engine)->shared_inputs);
    return shared && tg_field_object(field, keys, TG_COUNT(keys), 1) &&
           tg_field_texts(TG_MEMBER("layers"), &shared->layers) &&
           tg_field_flag(TG_MEMBER("only_if_alike"), &shared->only_if_alike);
}

bool tg_engine_read(const tg_field *field, tg_engine *engine) {
    static const char *const keys[] = {
        "runtime",  "config",   "needs_config", "config_keys", "latent",        "bpe_vocabulary",
        "kv_cache", "only_f32", "only_bf16",    "rotated",     "shared_inputs", "except_for"};
    return tg_field_object(field, keys, TG_COUNT(keys), engine->runtime ? 0 : 1) &&
           tg_field_text(TG_MEMBER("runtime"), &engine->runtime) &&
           tg_field_texts(TG_MEMBER("except_for"), &engine->except_for) &&
           tg_field_text(TG_MEMBER("config"), &engine->config) &&
           tg_field_flag(TG_MEMBER("needs_config"), &engine->needs_config) &&
           tg_field_each(TG_MEMBER("config_keys"), read_config_key, engine) &&
           read_latent(TG_MEMBER("latent"), &engine->latent) &&
           tg_field_flag(TG_MEMBER("bpe_vocabulary"), &engine->bpe_vocabulary) &&
           tg_field_flag(TG_MEMBER("kv_cache"), &engine->kv_cache) &&
           tg_field_patterns(TG_MEMBER("only_f32"), &engine->only_f32) &&
           tg_field_patterns(TG_MEMBER("only_bf16"), &engine->only_bf16) &&
           tg_field_patterns(TG_MEMBER("rotated"), &engine->rotated) &&
           tg_field_each(TG_MEMBER("shared_inputs"), read_shared_input, engine);
}
