// The files at http and https addresses. The rest of togguf knows each by a name that is safe to
// show: its address without the user, the password, the query and the percent-encoding. A name
// beside such a name, as that of a shard or a config is, stands for the file beside that file,
// which is asked for with the same password and query.
#ifndef TG_READ_HTTP_WEB_H
#define TG_READ_HTTP_WEB_H

#include "base/index.h"
#include "read/http/resource.h"

typedef struct {
    const char *name;
    tg_resource *resource;
    bool given; // by the user, rather than found beside a file that was
} tg_web_file;

// Set `arena` and zero the rest. One thread at a time may use it.
typedef struct {
    tg_arena *arena;
    TG_LIST(tg_web_file) files;
    tg_index index; // name to position in `files`
} tg_web;

// The name of the file at an address. If another address has that name already, as one with another
// query may, "#2" or a higher number follows the host.
const char *tg_web_name(tg_web *web, const char *address, tg_error *err);

// The file that a name stands for. It makes no request.
tg_resource *tg_web_file_named(tg_web *web, const char *name, tg_error *err);

#endif
