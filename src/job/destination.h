// Checks on the place where an output goes, made before any work.
#ifndef TG_JOB_DESTINATION_H
#define TG_JOB_DESTINATION_H

#include "os/output.h"

// Refuses a path that is one of the files being read, a folder or a device.
bool tg_destination_check(const char *path, const tg_strings *inputs, tg_error *err);

// Removes the partial file that a killed run left for this output, if there is one.
bool tg_destination_clear(const char *path, tg_error *err);

// Makes the folders that lead to `path`.
bool tg_destination_make_folders(const char *path, tg_error *err);

// The space that outputs still to be written will take on each disk. Zeroed, it is empty.
typedef TG_LIST(tg_volume) tg_reservations;

// Reserves `bytes` for an output that then replaces a file of `replaced_bytes`, or says that they
// do not fit beside what is already reserved.
bool tg_destination_reserve(tg_arena *arena, tg_reservations *reservations, const char *path,
                            uint64_t bytes, uint64_t replaced_bytes, tg_error *err);

#endif
