#include "read/http/settings.h"

#include "base/bytes.h"

#include <stdlib.h>
#include <string.h>

enum {
    USUAL_STALL_SECONDS = 15,
    LONGEST_STALL_SECONDS = 3600
};

static const char *variable(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

bool tg_http_settings_read(tg_arena *arena, tg_http_settings *settings, tg_error *err) {
    static const char space[] = " \t\r\n";
    const char *hub = variable("HF_ENDPOINT", "https://huggingface.co");
    size_t length = strlen(hub);
    while (length > 0 && hub[length - 1] == '/')
        length--;
    const char *token = variable("HF_TOKEN", "");
    token += strspn(token, space);
    long seconds = strtol(variable("HF_HUB_DOWNLOAD_TIMEOUT", ""), NULL, 10);
    *settings = (tg_http_settings){
        .hub = tg_arena_text(arena, hub, length, err),
        .token = tg_arena_text(arena, token, strcspn(token, space), err),
        .authorities = variable("CURL_CA_BUNDLE", variable("SSL_CERT_FILE", NULL)),
        .stall_seconds = seconds > 0 ? (long)tg_min((uint64_t)seconds, LONGEST_STALL_SECONDS)
                                     : USUAL_STALL_SECONDS,
    };
    return settings->hub && settings->token;
}
