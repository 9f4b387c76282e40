// The types that file.h and output.h share with the code for each system.
#ifndef TG_OS_FILE_TYPES_H
#define TG_OS_FILE_TYPES_H

#include <stdbool.h>
#include <stdint.h>

// A file that is open for reading.
typedef struct {
    const char *path;
    uint64_t size; // when it was opened
    intptr_t handle;
} tg_file;

typedef enum {
    TG_PATH_MISSING,
    TG_PATH_FILE,
    TG_PATH_FOLDER,
    TG_PATH_OTHER
} tg_path_kind;

// A file that is being written.
typedef struct {
    const char *path;
    const char *partial_path; // tg_file_open can read it while it is open here
    intptr_t handle;
    bool committed;
} tg_output;

#endif
