#include "read/http/hub.h"

#include "base/text.h"
#include "read/http/url.h"
#include "read/json/parse.h"

#include <stdlib.h>
#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

enum {
    MOST_PAGES = 1000 // of a folder's listing, which the hub gives a thousand names at a time
};

typedef struct {
    const char *address;    // as given, for messages
    const char *section;    // "models/", "datasets/" or "spaces/"
    const char *repository; // OWNER/REPO
    const char *revision;   // percent-encoded, as it was given
    const char *path;       // with no empty, "." or ".." part; empty for the top folder
} place;

typedef struct {
    const char *name;
    tg_path_kind kind;
    tg_resource *file; // NULL until it is asked for
} entry;

// What the hub's API has said about a revision or a folder.
typedef struct {
    bool loaded;
    tg_resource *page; // the last that was asked for, which holds any failure
    const char *commit;
    TG_LIST(entry) entries; // in strcmp order
} answer;

static const char *skip_section(const char *text, place *found) {
    static const char *const sections[] = {"models/", "datasets/", "spaces/"};
    for (size_t i = 0; i < TG_COUNT(sections); i++)
        if (tg_starts_with(text, sections[i])) {
            found->section = sections[i];
            return text + strlen(sections[i]);
        }
    found->section = sections[0];
    return text;
}

// A revision ends at a slash, except for the two that are inside the hub's own kinds of reference.
static size_t revision_length(const char *text) {
    bool special = tg_starts_with(text, "refs/pr/") || tg_starts_with(text, "refs/convert/");
    const char *last = special ? strchr(text + strlen("refs/"), '/') + 1 : text;
    return (size_t)(last - text) + strcspn(last, "/");
}

// On Windows too, a backslash is part of a name.
static const char *normalize(tg_arena *arena, const char *path, tg_error *err) {
    char *normal = tg_arena_alloc(arena, strlen(path) + 2, 1, err);
    for (size_t length; normal && *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        char *slash = strrchr(normal, '/');
        if (length == 2 && tg_starts_with(path, "..") && slash) {
            memset(slash, 0, strlen(slash));
        } else if (length > 1 || (length == 1 && *path != '.')) {
            char *end = normal + strlen(normal);
            *end = '/';
            memcpy(end + 1, path, length);
        }
    }
    return normal ? normal + 1 : NULL;
}

// The message does not repeat the address, in which someone may have put a token.
static bool parse(tg_arena *arena, const char *address, place *found, tg_error *err) {
    *found = (place){.address = address, .revision = "main"};
    const char *owner = skip_section(address + strlen(TG_HUB_SCHEME), found);
    const char *slash = owner + strspn(owner, NAME_CHARACTERS);
    const char *end = *slash == '/' ? slash + 1 + strspn(slash + 1, NAME_CHARACTERS) : slash;
    size_t revision = *end == '@' ? revision_length(end + 1) : 0;
    const char *path = revision ? end + 1 + revision : end;
    if (slash == owner || end <= slash + 1 || (*path && *path != '/'))
        return tg_fail(err, TG_ERROR_IO,
                       "an address at Hugging Face is not valid; write it as " TG_HUB_SCHEME
                       "OWNER/REPO[@REVISION][/PATH]");
    found->repository = tg_arena_text(arena, owner, (size_t)(end - owner), err);
    if (revision)
        found->revision = tg_arena_text(arena, end + 1, revision, err);
    found->path = normalize(arena, path, err);
    return found->repository && found->revision && found->path;
}

const char *tg_hub_local_path(tg_arena *arena, const char *address, tg_error *err) {
    place at;
    return parse(arena, address, &at, err)
               ? tg_arena_format(arena, err, "%s%s%s", at.repository, *at.path ? "/" : "", at.path)
               : NULL;
}

static bool fail_not_a_hub(const place *at, tg_error *err) {
    return tg_fail(err, TG_ERROR_IO,
                   "%s: the server does not answer as Hugging Face does; check HF_ENDPOINT",
                   at->address);
}

static bool read_commit(tg_hub *hub, const cJSON *json, answer *revision, tg_error *err) {
    const char *commit = cJSON_GetStringValue(tg_json_member(json, "sha"));
    revision->commit = commit ? tg_url_escape(hub->arena, commit, false, err) : NULL;
    return revision->commit != NULL;
}

static bool read_entries(tg_hub *hub, const cJSON *json, answer *folder, tg_error *err) {
    if (!cJSON_IsArray(json))
        return false;
    for (const cJSON *item = json->child; item; item = item->next) {
        const char *path = cJSON_GetStringValue(tg_json_member(item, "path"));
        const char *type = cJSON_GetStringValue(tg_json_member(item, "type"));
        entry *added = path && type ? TG_PUSH(hub->arena, &folder->entries, err) : NULL;
        if (!added)
            return false;
        const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
        added->kind = strcmp(type, "directory") == 0 ? TG_PATH_FOLDER : TG_PATH_FILE;
        if (!(added->name = tg_arena_text(hub->arena, name, strlen(name), err)))
            return false;
    }
    return true;
}

// Returns false, and leaves `err` alone unless memory is out, for JSON that is not what it expects.
typedef bool page_reader(tg_hub *hub, const cJSON *json, answer *result, tg_error *err);

static bool load_page(tg_hub *hub, const place *at, const char **url, page_reader *read,
                      answer *result, tg_error *err) {
    tg_arena scratch = {0};
    tg_document document;
    result->page = tg_resource_new(hub->arena, *url, err);
    bool ok = result->page &&
              tg_client_get(hub->client, &scratch, result->page, at->address, &document, err);
    // Only a server's failure is remembered, not an interruption.
    if (!ok && err->code != TG_ERROR_IO)
        result->page = NULL;
    if (ok) {
        err->code = TG_OK;
        const cJSON *json =
            tg_json_parse(&scratch, document.text, document.size, TG_JSON_PYTHON, "", err);
        ok = (json && read(hub, json, result, err)) ||
             (err->code != TG_ERROR_MEMORY && fail_not_a_hub(at, err));
    }
    *url = NULL;
    if (ok && document.next_page)
        ok = (*url = tg_arena_format(hub->arena, err, "%s", document.next_page)) != NULL;
    tg_arena_free(&scratch);
    return ok;
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const entry *)a)->name, ((const entry *)b)->name);
}

// The answer at `url`, which is fetched only the first time. NULL for `url` counts as an allocation
// that failed.
static answer *ask(tg_hub *hub, const place *at, const char *url, page_reader *read,
                   tg_error *err) {
    if (!url)
        return NULL;
    size_t position = tg_index_find(&hub->index, url);
    answer *result = position == TG_NOT_FOUND ? NULL : hub->known.items[position];
    if (result && result->page && !tg_resource_check(result->page, at->address, err))
        return NULL;
    if (result && result->loaded)
        return result;
    result = TG_NEW(hub->arena, answer, 1, err);
    void **slot = result ? TG_PUSH(hub->arena, &hub->known, err) : NULL;
    if (!slot || !(url = tg_arena_text(hub->arena, url, strlen(url), err)) ||
        !tg_index_put(hub->arena, &hub->index, url, hub->known.count - 1, err))
        return NULL;
    *slot = result;
    for (int pages = 0; url; pages++)
        if (pages == MOST_PAGES ? !fail_not_a_hub(at, err)
                                : !load_page(hub, at, &url, read, result, err))
            return NULL;
    if (result->entries.count > 0)
        qsort(result->entries.items, result->entries.count, sizeof(entry), compare_entries);
    result->loaded = true;
    return result;
}

static const char *pin(tg_hub *hub, tg_arena *scratch, const place *at, tg_error *err) {
    const char *name = tg_url_unescape(scratch, at->revision, err);
    const char *escaped = name ? tg_url_escape(scratch, name, false, err) : NULL;
    if (!escaped)
        return NULL;
    const answer *revision =
        ask(hub, at,
            tg_arena_format(scratch, err, "%s/api/%s%s/revision/%s", tg_client_hub(hub->client),
                            at->section, at->repository, escaped),
            read_commit, err);
    return revision ? revision->commit : NULL;
}

// Lists the folder that the first `length` bytes of the path name.
static answer *list(tg_hub *hub, tg_arena *scratch, const place *at, size_t length, tg_error *err) {
    const char *commit = pin(hub, scratch, at, err);
    const char *folder = commit ? tg_arena_text(scratch, at->path, length, err) : NULL;
    const char *escaped = folder ? tg_url_escape(scratch, folder, false, err) : NULL;
    if (!escaped)
        return NULL;
    return ask(hub, at,
               tg_arena_format(scratch, err, "%s/api/%s%s/tree/%s%s%s", tg_client_hub(hub->client),
                               at->section, at->repository, commit, length ? "/" : "", escaped),
               read_entries, err);
}

typedef struct {
    place at;
    tg_path_kind kind;
    entry *entry; // NULL for the top folder, and for a path that is missing
    // For one that is missing: its first name that is, and a name there that may have been meant.
    tg_suggestion name;
} finding;

// Goes down from the top folder, so that no request is ever made for a path that is missing.
static bool find(tg_hub *hub, tg_arena *scratch, const char *address, finding *found,
                 tg_error *err) {
    *found = (finding){.kind = TG_PATH_FOLDER};
    if (!parse(scratch, address, &found->at, err) || !list(hub, scratch, &found->at, 0, err))
        return false;
    const char *path = found->at.path;
    for (size_t start = 0, end = 0; path[end] && found->kind != TG_PATH_MISSING; start = end + 1) {
        answer none = {0};
        answer *folder =
            found->kind == TG_PATH_FOLDER ? list(hub, scratch, &found->at, end, err) : &none;
        end = start + strcspn(path + start, "/");
        entry wanted = {.name = tg_arena_text(scratch, path + start, end - start, err)};
        if (!folder || !wanted.name)
            return false;
        size_t count = folder->entries.count;
        entry *entries = folder->entries.items;
        found->entry =
            count > 0 ? bsearch(&wanted, entries, count, sizeof wanted, compare_entries) : NULL;
        found->kind = found->entry ? found->entry->kind : TG_PATH_MISSING;
        found->name.typed = wanted.name;
        for (size_t i = 0; !found->entry && i < count; i++)
            tg_suggestion_offer(&found->name, entries[i].name);
    }
    return true;
}

static bool expect(const finding *found, tg_path_kind kind, tg_error *err) {
    const char *address = found->at.address;
    if (found->kind == kind)
        return true;
    if (found->kind != TG_PATH_MISSING)
        return tg_fail(err, TG_ERROR_IO, "%s: it is a %s", address,
                       kind == TG_PATH_FILE ? "folder; name a file" : "file; name a folder");
    if (found->name.best)
        return tg_fail(err, TG_ERROR_IO, "%s: the repository has no '%s'; did you mean '%s'?",
                       address, found->name.typed, found->name.best);
    return tg_fail(err, TG_ERROR_IO, "%s: the repository has no '%s'; check the path", address,
                   found->name.typed);
}

bool tg_hub_probe(tg_hub *hub, const char *address, tg_path_kind *kind, tg_error *err) {
    tg_arena scratch = {0};
    finding found;
    bool ok = find(hub, &scratch, address, &found, err);
    *kind = found.kind;
    tg_arena_free(&scratch);
    return ok;
}

static tg_resource *new_file(tg_hub *hub, tg_arena *scratch, const place *at, tg_error *err) {
    const char *commit = pin(hub, scratch, at, err);
    const char *path = commit ? tg_url_escape(scratch, at->path, true, err) : NULL;
    const char *section = strcmp(at->section, "models/") == 0 ? "" : at->section;
    const char *url =
        path ? tg_arena_format(hub->arena, err, "%s/%s%s/resolve/%s/%s", tg_client_hub(hub->client),
                               section, at->repository, commit, path)
             : NULL;
    return url ? tg_resource_new(hub->arena, url, err) : NULL;
}

tg_resource *tg_hub_file(tg_hub *hub, const char *address, tg_error *err) {
    tg_arena scratch = {0};
    finding found;
    entry *file = find(hub, &scratch, address, &found, err) && expect(&found, TG_PATH_FILE, err)
                      ? found.entry
                      : NULL;
    if (file && !file->file)
        file->file = new_file(hub, &scratch, &found.at, err);
    tg_arena_free(&scratch);
    return file ? file->file : NULL;
}

bool tg_hub_list(tg_hub *hub, tg_arena *arena, const char *address, tg_strings *names,
                 tg_error *err) {
    tg_arena scratch = {0};
    finding found;
    const answer *folder =
        find(hub, &scratch, address, &found, err) && expect(&found, TG_PATH_FOLDER, err)
            ? list(hub, &scratch, &found.at, strlen(found.at.path), err)
            : NULL;
    bool ok = folder != NULL;
    for (size_t i = 0; ok && i < folder->entries.count; i++)
        ok = tg_strings_add(arena, names, folder->entries.items[i].name, err);
    tg_arena_free(&scratch);
    return ok;
}
