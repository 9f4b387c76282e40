// Zeros where weights belong. Download managers reserve a file's whole length first, so an
// unfinished download has the right size and a valid header, but ends in zeros or has holes.
#ifndef TG_READ_CONTAINER_ZEROS_H
#define TG_READ_CONTAINER_ZEROS_H

#include "read/container/reader.h"

// Whether training starts a layer of this name at zero, and may leave it so.
bool tg_starts_at_zero(const char *name);

// Fails if the file that was just read, whose tensors are those from `first` on, ends in zeros that
// can't be weights. Warns if they are merely unlikely to be.
bool tg_diagnose_zero_tail(tg_reading *reading, size_t first, tg_error *err);

// Adds a notice for each file with such zeros further in, as far as its digest has seen them. The
// tensors are in the order of their data.
bool tg_find_holes(tg_arena *arena, const tg_raw_tensors *tensors, tg_notices *notices,
                   tg_error *err);

#endif
