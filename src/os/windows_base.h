// What the Windows files share. A function here that fails leaves the cause in GetLastError().
#ifndef TG_OS_WINDOWS_BASE_H
#define TG_OS_WINDOWS_BASE_H

#include "base/error.h"

#include <stdint.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

enum {
    TG_SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE
};

// Holds the longest path that Windows has, so that converting one needs no allocation.
typedef struct {
    wchar_t text[32768];
} tg_wide_path;

// The absolute form of a UTF-8 path. A long path gets the \\?\ prefix, so that the limit of 260
// characters does not apply.
bool tg_windows_path(const char *path, tg_wide_path *wide);
// The same, followed by one backslash and `name`, which has at most one character.
bool tg_windows_path_inside(const char *folder, const wchar_t *name, tg_wide_path *wide);

// CreateFileW, for a UTF-8 path. NULL on failure.
HANDLE tg_windows_open(const char *path, DWORD access, DWORD share, DWORD disposition, DWORD flags);
// Opens a file or a folder only to read its attributes, which no other program's lock prevents.
HANDLE tg_windows_open_to_query(const char *path);
bool tg_windows_query(const char *path, BY_HANDLE_FILE_INFORMATION *info);

// One read, write or control request on a handle opened with FILE_FLAG_OVERLAPPED, without which
// Windows serializes the requests of threads that share a file. After a successful
// tg_windows_begin, pass `request` to the system call, and that call's result to tg_windows_finish.
bool tg_windows_begin(OVERLAPPED *request, uint64_t offset);
bool tg_windows_finish(HANDLE file, OVERLAPPED *request, BOOL result, size_t *transferred);
// How much of `size` to ask for in one request.
DWORD tg_windows_request_size(size_t size);

// Fails with "PATH: can't VERB it: CAUSE; REMEDY".
bool tg_windows_fail(tg_error *err, const char *path, const char *verb, const char *remedy);

static inline HANDLE tg_windows_handle(intptr_t handle) {
    return (HANDLE)handle; // NOLINT(performance-no-int-to-ptr): it was a HANDLE to begin with
}

#endif
