// Recognising a file's container by its content, and reading its header.
#ifndef TG_READ_CONTAINER_CONTAINER_H
#define TG_READ_CONTAINER_CONTAINER_H

#include "read/container/reader.h"

typedef enum {
    TG_GGUF,
    TG_PYTORCH,
    TG_SAFETENSORS,
    TG_CONTAINER_COUNT
} tg_container;

// "gguf", "pytorch" or "safetensors".
const char *tg_container_name(tg_container container);

// TG_CONTAINER_COUNT if the file is in no known container.
tg_container tg_container_recognise(const tg_head *head);

// Reads the header of `reading->header.file`, and refuses an unfinished download.
bool tg_container_read(tg_container container, tg_reading *reading, tg_error *err);

#endif
