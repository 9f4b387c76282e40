#include "job/job_list.h"

#include "base/pattern.h"
#include "checkpoint/folder.h"
#include "checkpoint/shards.h"
#include "job/naming.h"
#include "os/path.h"

typedef struct {
    tg_arena *arena;
    tg_job_list *jobs;
    const tg_settings *settings;
    tg_index seen;
    tg_error *err;
} collector;

// The same for every shard of a model: its path without the shard's own number.
static const char *identify(const collector *c, const char *path) {
    const char *name = tg_path_name(path);
    tg_shard_number shard;
    if (!tg_shard_number_find(name, &shard))
        return path;
    return tg_arena_format(c->arena, c->err, "%.*s*%s", (int)((size_t)(name - path) + shard.start),
                           path, name + shard.end);
}

static bool add_once(collector *c, const char *path) {
    const char *identity = identify(c, path);
    if (!identity)
        return false;
    if (tg_index_find(&c->seen, identity) != TG_NOT_FOUND)
        return true;
    tg_job *job = TG_PUSH(c->arena, c->jobs, c->err);
    if (job)
        *job = (tg_job){path, c->settings};
    return job && tg_index_put(c->arena, &c->seen, identity, 0, c->err);
}

static bool is_model_folder(collector *c, const char *folder, bool *is_model) {
    static const char *const markers[] = {"config.json", "model_index.json"};
    *is_model = false;
    for (size_t i = 0; i < TG_COUNT(markers); i++) {
        const char *marker = tg_path_join(c->arena, folder, markers[i], c->err);
        if (!marker)
            return false;
        *is_model |= tg_source_probe(marker) == TG_PATH_FILE;
    }
    return true;
}

// GGUF files are passed over, since they may be this batch's own outputs.
static bool add_contents(collector *c, const char *folder) {
    tg_strings names = {0};
    if (!tg_source_list(c->arena, folder, &names, c->err))
        return false;
    bool found = false;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        const char *path = tg_path_join(c->arena, folder, name, c->err);
        bool wanted = tg_names_safetensors(name) || tg_glob_matches("*.{ckpt,pt,pth,bin}", name);
        if (!path ||
            (tg_source_probe(path) == TG_PATH_FOLDER && !is_model_folder(c, path, &wanted)))
            return false;
        if (!wanted || name[0] == '.' || tg_is_scale_map(name, &names))
            continue;
        found = true;
        if (!add_once(c, path))
            return false;
    }
    // Opening the folder as a model will say what it lacks.
    return found || add_once(c, folder);
}

bool tg_job_list_add(tg_arena *arena, tg_job_list *jobs, const char *const *inputs, size_t count,
                     const tg_settings *settings, tg_error *err) {
    collector c = {.arena = arena, .jobs = jobs, .settings = settings, .err = err};
    for (size_t i = 0; i < count; i++) {
        bool is_model = true;
        if (tg_source_probe(inputs[i]) == TG_PATH_FOLDER &&
            !is_model_folder(&c, inputs[i], &is_model))
            return false;
        if (!(is_model ? add_once(&c, inputs[i]) : add_contents(&c, inputs[i])))
            return false;
    }
    return true;
}
