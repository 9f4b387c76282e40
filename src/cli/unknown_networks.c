#include "cli/print.h"

#include <string.h>

static void rename_within(cJSON *item, bool unknown) {
    if (cJSON_IsString(cli_member(item, "family")))
        unknown = strcmp(cli_text(item, "family"), "generic") == 0;
    for (cJSON *child = item->child; child; child = child->next) {
        // The new text is the shorter, so cJSON writes it in place.
        if (unknown && child->string && strcmp(child->string, "component") == 0 &&
            cJSON_IsString(child) && strcmp(child->valuestring, "denoiser") == 0)
            cJSON_SetValuestring(child, "unknown");
        rename_within(child, unknown);
    }
}

void cli_rename_unknown_networks(cJSON *document) {
    rename_within(document, false);
}
