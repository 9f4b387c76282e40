#include "base/option_lookup.h"

#include "base/text.h"

#include <string.h>

size_t tg_option_look_up(tg_option_table *table, const char *name, unsigned commands,
                         tg_error *err) {
    tg_suggestion suggestion = {.typed = name};
    const togguf_option_info *option;
    for (size_t i = 0; (option = table(i)) != NULL; i++) {
        if (strcmp(option->name, name) == 0)
            return i;
        if (option->commands & commands)
            tg_suggestion_offer(&suggestion, option->name);
    }
    if (suggestion.best)
        tg_error_set(err, TG_ERROR_USAGE, "there is no option --%s; did you mean --%s?", name,
                     suggestion.best);
    else
        tg_error_set(err, TG_ERROR_USAGE, "there is no option --%s; see togguf --help", name);
    return TG_NOT_FOUND;
}
