// Error messages for inputs that are not usable models, such as web pages and unfinished downloads.
#ifndef TG_READ_CONTAINER_DIAGNOSE_H
#define TG_READ_CONTAINER_DIAGNOSE_H

#include "read/container/reader.h"

// Fails, saying what a file in no known container seems to be.
bool tg_diagnose_content(const tg_source *file, const tg_head *head, tg_error *err);

#endif
