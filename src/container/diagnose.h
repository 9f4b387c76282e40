// Error messages for inputs that are not usable models, such as web pages and unfinished downloads.
#ifndef TG_CONTAINER_DIAGNOSE_H
#define TG_CONTAINER_DIAGNOSE_H

#include "container/reader.h"

// Fails, saying what a file in no known container seems to be.
bool tg_diagnose_content(const tg_source *file, const tg_head *head, tg_error *err);

// Fails if the file that was just read, whose tensors are those from `first` on, ends in zeros that
// can't be weights. Warns if they are merely unlikely to be.
bool tg_diagnose_zero_tail(tg_reading *reading, size_t first, tg_error *err);

#endif
