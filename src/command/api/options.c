#include "command/api/command.h"

#include <stdlib.h>
#include <string.h>

togguf_options *togguf_options_new(void) {
    return calloc(1, sizeof(togguf_options));
}

void togguf_options_free(togguf_options *options) {
    if (options)
        tg_arena_free(&options->arena);
    free(options);
}

void togguf_options_set(togguf_options *options, const char *name, const char *value) {
    if (!options)
        return;
    tg_error err;
    tg_setting copy = {
        tg_arena_text(&options->arena, name, strlen(name), &err),
        value ? tg_arena_text(&options->arena, value, strlen(value), &err) : NULL,
    };
    bool copied = copy.name && (copy.value || !value);
    tg_setting *slot = copied ? TG_PUSH(&options->arena, &options->list, &err) : NULL;
    if (slot)
        *slot = copy;
    else
        options->out_of_memory = true;
}

void togguf_options_set_progress(togguf_options *options, togguf_progress_fn *progress,
                                 void *context) {
    if (!options)
        return;
    options->progress = progress;
    options->progress_context = context;
}
