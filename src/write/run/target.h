// An output that is being planned or written.
#ifndef TG_WRITE_RUN_TARGET_H
#define TG_WRITE_RUN_TARGET_H

#include "os/output.h"
#include "policy/outline/request.h"
#include "write/container/file_layout.h"

enum {
    TG_MAX_TARGETS = 32
};

typedef struct {
    const char *path;
    tg_request request;
    tg_arena arena;        // owns the layout and its plan, which planning again replaces
    tg_file_layout layout; // with the plan
    tg_output *file; // NULL if the values are only read, to learn the final plan and the warnings
} tg_target;

#endif
