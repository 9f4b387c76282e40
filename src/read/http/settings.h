// What the environment says about requests. docs/inputs.md lists the variables.
#ifndef TG_READ_HTTP_SETTINGS_H
#define TG_READ_HTTP_SETTINGS_H

#include "base/arena.h"

typedef struct {
    const char *hub;         // its address, without a slash at the end
    const char *token;       // empty if there is none
    const char *authorities; // NULL, or a file of certificates to trust
    long stall_seconds;
} tg_http_settings;

bool tg_http_settings_read(tg_arena *arena, tg_http_settings *settings, tg_error *err);

#endif
