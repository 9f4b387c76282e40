#include "os/windows_base.h"

#include <wchar.h>

static void replace_start(wchar_t *text, size_t length, const wchar_t *replacement) {
    size_t added = wcslen(replacement);
    wmemmove(text + added, text + length, wcslen(text + length) + 1);
    wmemcpy(text, replacement, added);
}

bool tg_windows_path(const char *path, tg_wide_path *wide) {
    // Folders must leave room for a name of 8.3 characters, and two characters may be appended.
    enum {
        LONGEST_PLAIN = MAX_PATH - 16,
        LONGEST = TG_COUNT(wide->text) - 16
    };
    tg_wide_path given;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given.text, LONGEST))
        return false;
    // This also resolves ".." and turns "/" into "\", which Windows does not do for a path with the
    // \\?\ prefix.
    DWORD length = GetFullPathNameW(given.text, LONGEST, wide->text, NULL);
    if (length == 0 || length >= LONGEST) {
        SetLastError(length == 0 ? ERROR_INVALID_NAME : ERROR_FILENAME_EXCED_RANGE);
        return false;
    }
    if (length <= LONGEST_PLAIN)
        return true;
    if (wcsncmp(wide->text, L"\\\\", 2) != 0)
        replace_start(wide->text, 0, L"\\\\?\\");
    else if (wcsncmp(wide->text + 2, L"?\\", 2) == 0 || wcsncmp(wide->text + 2, L".\\", 2) == 0)
        replace_start(wide->text, 4, L"\\\\?\\");
    else
        replace_start(wide->text, 2, L"\\\\?\\UNC\\");
    return true;
}

bool tg_windows_path_inside(const char *folder, const wchar_t *name, tg_wide_path *wide) {
    if (!tg_windows_path(folder, wide))
        return false;
    wchar_t *end = wide->text + wcslen(wide->text);
    if (end[-1] != L'\\')
        *end++ = L'\\';
    wmemcpy(end, name, wcslen(name) + 1);
    return true;
}

HANDLE tg_windows_open(const char *path, DWORD access, DWORD share, DWORD disposition,
                       DWORD flags) {
    tg_wide_path wide;
    if (!tg_windows_path(path, &wide))
        return NULL;
    HANDLE file = CreateFileW(wide.text, access, share, NULL, disposition, flags, NULL);
    return file == INVALID_HANDLE_VALUE ? NULL : file; // NOLINT(performance-no-int-to-ptr)
}

HANDLE tg_windows_open_to_query(const char *path) {
    return tg_windows_open(path, FILE_READ_ATTRIBUTES, TG_SHARE_ALL, OPEN_EXISTING,
                           FILE_FLAG_BACKUP_SEMANTICS);
}

bool tg_windows_query(const char *path, BY_HANDLE_FILE_INFORMATION *info) {
    HANDLE file = tg_windows_open_to_query(path);
    if (!file)
        return false;
    bool known = GetFileInformationByHandle(file, info);
    CloseHandle(file);
    return known;
}

bool tg_windows_begin(OVERLAPPED *request, uint64_t offset) {
    *request = (OVERLAPPED){.hEvent = CreateEventW(NULL, TRUE, FALSE, NULL)};
    request->Offset = (DWORD)offset;
    request->OffsetHigh = (DWORD)(offset >> 32);
    return request->hEvent != NULL;
}

bool tg_windows_finish(HANDLE file, OVERLAPPED *request, BOOL result, size_t *transferred) {
    DWORD count = 0;
    bool ok = (result || GetLastError() == ERROR_IO_PENDING) &&
              GetOverlappedResult(file, request, &count, TRUE);
    DWORD cause = GetLastError();
    CloseHandle(request->hEvent);
    SetLastError(cause);
    *transferred = count;
    return ok;
}

DWORD tg_windows_request_size(size_t size) {
    // Network drives refuse requests of tens of megabytes.
    const DWORD most = 16 << 20;
    return size < most ? (DWORD)size : most;
}

// In English, like the rest of the message, if the system has that language.
static DWORD describe(DWORD cause, wchar_t *text, DWORD capacity) {
    const DWORD flags =
        FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
    const DWORD english = MAKELANGID(LANG_ENGLISH, SUBLANG_ENGLISH_US);
    DWORD length = FormatMessageW(flags, NULL, cause, english, text, capacity, NULL);
    return length > 0 ? length : FormatMessageW(flags, NULL, cause, 0, text, capacity, NULL);
}

bool tg_windows_fail(tg_error *err, const char *path, const char *verb, const char *remedy) {
    DWORD cause = GetLastError();
    wchar_t wide[512];
    DWORD length = describe(cause, wide, TG_COUNT(wide));
    while (length > 0 && wcschr(L". \r\n", wide[length - 1]))
        length--;
    char text[3 * TG_COUNT(wide)];
    int size = WideCharToMultiByte(CP_UTF8, 0, wide, (int)length, text, sizeof text, NULL, NULL);
    if (size == 0)
        return tg_fail(err, TG_ERROR_IO, "%s: can't %s it: Windows error %lu; %s", path, verb,
                       cause, remedy);
    return tg_fail(err, TG_ERROR_IO, "%s: can't %s it: %.*s; %s", path, verb, size, text, remedy);
}
