// Notices about an outline: an unknown family, missing metadata, and what one runtime won't load.
#include "base/buffer.h"
#include "base/name_list.h"
#include "base/text.h"
#include "plan/load_rules.h"
#include "plan/supplies.h"

#include <string.h>

enum {
    MODULES_SHOWN = 8,
    LONGEST_MODULE_SHOWN = 60
};

#define notify(o, ...) tg_notice_add((o)->arena, &(o)->outline->notices, (o)->err, __VA_ARGS__)

// The distinct first words of the main part's names.
static const char *list_modules(tg_outliner *o) {
    const char *seen[MODULES_SHOWN];
    size_t count = 0;
    tg_buffer text = {0};
    for (size_t i = 0; i < o->outline->items.count; i++) {
        const tg_item *item = &o->outline->items.items[i];
        size_t length = strcspn(item->local_name, "."), known = 0;
        while (known < count && strncmp(seen[known], item->local_name, length + 1) != 0)
            known++;
        if (item->part != o->outline->main_part || known < count || length > LONGEST_MODULE_SHOWN)
            continue;
        tg_buffer_text(&text, count > 0 ? ", " : "");
        if (count == MODULES_SHOWN) {
            tg_buffer_text(&text, "...");
            break;
        }
        seen[count++] = item->local_name;
        // The whole of the first name, so that the user has one to write a family from.
        tg_buffer_format(&text, "%.*s", count == 1 ? 200 : (int)length, item->local_name);
        tg_buffer_text(&text, count > 1 && item->local_name[length] ? ".*" : "");
    }
    return tg_buffer_finish(&text, o->scratch, o->err);
}

static bool warn_of_unknown_family(tg_outliner *o) {
    if (strcmp(o->outline->family, "generic") != 0 || o->request->arch || o->request->safetensors)
        return true;
    const char *modules = list_modules(o);
    return modules &&
           notify(o, TG_WARNING, "unknown-family",
                  "no known family has these names (%s), so the cautious generic policy applies, "
                  "under the label '%s'; to add a family, pass --policy (see docs/policy.md)",
                  modules, o->outline->architecture);
}

static bool has_key(const tg_outliner *o, const char *key) {
    return tg_metadata_find(&o->outline->metadata, key) || tg_metadata_find(&o->request->set, key);
}

static bool warn_of_missing_acestep_keys(tg_outliner *o, tg_engine engine) {
    bool needs_tokens = engine == TG_ENGINE_ACESTEP_LM || engine == TG_ENGINE_ACESTEP_TEXT_ENCODER;
    return (has_key(o, TG_ACESTEP_CONFIG_KEY) ||
            notify(o, TG_WARNING, "missing-metadata",
                   "there is no config, which ACE-Step's engines read; put config.json beside the "
                   "input, or pass --donor")) &&
           (!needs_tokens || has_key(o, TG_KEY_TOKENS) ||
            notify(o, TG_WARNING, "missing-metadata",
                   "there is no tokenizer, which ACE-Step's engines need; put vocab.json and "
                   "merges.txt beside the input, or pass --donor"));
}

static bool warn_of_missing_metadata(tg_outliner *o) {
    const tg_family *family = o->outline->main_part->family;
    if (family->engine != TG_ENGINE_DIFFUSION)
        return warn_of_missing_acestep_keys(o, family->engine);
    // stable-diffusion.cpp reads sizes from shapes, and has its vocabularies built in.
    if (o->request->runtime == TG_RUNTIME_SDCPP)
        return true;
    for (size_t i = 0; i < family->needs_metadata.count; i++) {
        const char *key = family->needs_metadata.items[i];
        if (!has_key(o, key) &&
            !notify(o, TG_WARNING, "missing-metadata",
                    "the metadata has no '%s', without which ComfyUI can't build %s; convert the "
                    "publisher's own file, or pass --donor or --set %s=str:VALUE",
                    key, family->name, key))
            return false;
    }
    const tg_tokenizer *tokenizer = &family->tokenizer;
    return !tokenizer->tensor || has_key(o, TG_KEY_TOKENS) ||
           (!tokenizer->listed && tg_outline_has(o->outline, tokenizer->tensor)) ||
           notify(o, TG_WARNING, "missing-metadata",
                  "there is no usable tokenizer ('%s'), which ComfyUI needs for %s; convert "
                  "ComfyUI's release of it or a folder that has %s, or pass --donor",
                  tokenizer->tensor, family->name, tokenizer->file);
}

// A note that one runtime is not served, or a warning if that is the one that was asked for.
static bool note_conflict(tg_outliner *o, tg_runtime unserved, const char *message) {
    tg_runtime asked = o->request->runtime;
    if (asked != TG_RUNTIME_ANY && asked != unserved)
        return true;
    return message &&
           notify(o, asked == unserved ? TG_WARNING : TG_NOTE, "runtime-conflict", "%s", message);
}

static bool note_misplaced_encoder(tg_outliner *o, const tg_part *part) {
    const char *wanted = part->family->sdcpp_prefix;
    if (!wanted || part->output_prefix || o->outline->main_part->component != TG_DENOISER)
        return true;
    return note_conflict(o, TG_RUNTIME_SDCPP,
                         tg_arena_format(o->scratch, o->err,
                                         "stable-diffusion.cpp looks for the text encoder under "
                                         "'%s', not '%s'; pass --runtime sdcpp to move it there",
                                         wanted, part->full_prefix));
}

static bool note_conflicts_of_parts(tg_outliner *o) {
    const tg_part *main_part = o->outline->main_part;
    size_t selected = 0, encoders = 0;
    for (size_t i = 0; i < o->outline->parts.count; i++) {
        const tg_part *part = &o->outline->parts.items[i];
        selected += part->selected;
        encoders += part->selected && part->component == TG_TEXT_ENCODER;
        if (part->selected && encoders <= TG_NAMES_SHOWN && !note_misplaced_encoder(o, part))
            return false;
    }
    if (main_part->family->sdcpp_needs_text_encoder && encoders == 0)
        return note_conflict(o, TG_RUNTIME_SDCPP,
                             "stable-diffusion.cpp recognises this UNet only with its CLIP in the "
                             "same file; for that runtime, convert the whole checkpoint");
    if (main_part->component == TG_TEXT_ENCODER && encoders > 1)
        return note_conflict(o, TG_RUNTIME_COMFYUI,
                             "ComfyUI-GGUF takes one text encoder from a file; write each with "
                             "--component text-encoder:NAME");
    if (o->request->runtime == TG_RUNTIME_COMFYUI && main_part->component == TG_DENOISER &&
        selected > 1)
        return notify(o, TG_NOTE, "runtime-conflict",
                      "ComfyUI-GGUF loads only the denoiser from this file; --component denoiser "
                      "leaves the rest out");
    return true;
}

static bool note_conflicts_of_names(tg_outliner *o) {
    const char *prefix = o->outline->main_part->output_prefix;
    tg_name_list too_long = {0};
    bool hidden_marker = false;
    for (size_t i = 0; i < o->outline->items.count; i++) {
        const char *name = o->outline->items.items[i].name;
        if (strlen(name) > TG_SDCPP_LONGEST_NAME)
            tg_name_list_add(&too_long, name);
        hidden_marker |=
            prefix && prefix[0] && (strcmp(name, "v_pred") == 0 || tg_starts_with(name, "edm_"));
    }
    return (!hidden_marker ||
            note_conflict(
                o, TG_RUNTIME_COMFYUI,
                "ComfyUI-GGUF does not see the marker of this model's prediction mode in "
                "a whole checkpoint; set the mode by hand, or pass --component denoiser")) &&
           (too_long.count == 0 ||
            note_conflict(o, TG_RUNTIME_SDCPP,
                          tg_arena_format(o->scratch, o->err,
                                          "stable-diffusion.cpp can't load %s: its names stop at "
                                          "%d bytes",
                                          tg_format_names(&too_long).text, TG_SDCPP_LONGEST_NAME)));
}

bool tg_advise(tg_outliner *o) {
    if (!warn_of_unknown_family(o))
        return false;
    // A checkpoint that is only being described may yet be given a donor.
    if (o->faithful)
        return o->request->safetensors || o->model->checkpoint->container != TG_GGUF ||
               warn_of_missing_metadata(o);
    return warn_of_missing_metadata(o) && note_conflicts_of_parts(o) && note_conflicts_of_names(o);
}
