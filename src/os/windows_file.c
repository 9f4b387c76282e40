#include "base/index.h"
#include "os/file.h"
#include "os/system.h"
#include "os/windows_base.h"

static bool fail_open(tg_error *err, const char *path) {
    DWORD cause = GetLastError();
    const char *remedy = cause == ERROR_ACCESS_DENIED       ? "check its permissions"
                         : cause == ERROR_SHARING_VIOLATION ? "close the program that is using it"
                                                            : "check the path";
    return tg_windows_fail(err, path, "open", remedy);
}

static void close_handle(void *handle) {
    CloseHandle(handle);
}

static tg_path_kind kind_of(HANDLE file, uint64_t *size) {
    BY_HANDLE_FILE_INFORMATION info;
    if (GetFileType(file) != FILE_TYPE_DISK || !GetFileInformationByHandle(file, &info))
        return TG_PATH_OTHER;
    *size = (uint64_t)info.nFileSizeHigh << 32 | info.nFileSizeLow;
    return info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? TG_PATH_FOLDER : TG_PATH_FILE;
}

// What a file system can't tell stays zero.
static uint64_t version_of(HANDLE file) {
    BY_HANDLE_FILE_INFORMATION info = {0};
    FILE_BASIC_INFO times = {0};
    GetFileInformationByHandle(file, &info);
    GetFileInformationByHandleEx(file, FileBasicInfo, &times, sizeof times);
    const int64_t facts[] = {info.nFileIndexHigh, info.nFileIndexLow, times.LastWriteTime.QuadPart,
                             times.ChangeTime.QuadPart};
    return tg_hash(TG_HASH_START, facts, sizeof facts);
}

bool tg_system_open(tg_arena *arena, tg_file *file, tg_path_kind *kind, tg_error *err) {
    // Full sharing lets togguf read a model that another program has open.
    HANDLE handle = tg_windows_open(file->path, GENERIC_READ, TG_SHARE_ALL, OPEN_EXISTING,
                                    FILE_FLAG_OVERLAPPED | FILE_FLAG_BACKUP_SEMANTICS);
    if (!handle)
        return fail_open(err, file->path);
    file->handle = (intptr_t)handle;
    *kind = kind_of(handle, &file->size);
    file->version = version_of(handle);
    return tg_arena_defer(arena, close_handle, handle, err);
}

bool tg_system_read(const tg_file *file, uint64_t offset, void *bytes, size_t size, size_t *got,
                    tg_error *err) {
    HANDLE handle = tg_windows_handle(file->handle);
    OVERLAPPED request;
    if (tg_windows_begin(&request, offset)) {
        BOOL result = ReadFile(handle, bytes, tg_windows_request_size(size), NULL, &request);
        if (tg_windows_finish(handle, &request, result, got) || GetLastError() == ERROR_HANDLE_EOF)
            return true;
    }
    return tg_windows_fail(err, file->path, "read", "check the disk that holds it");
}

tg_path_kind tg_path_probe(const char *path) {
    HANDLE file = tg_windows_open_to_query(path);
    if (!file)
        return TG_PATH_MISSING;
    uint64_t size;
    tg_path_kind kind = kind_of(file, &size);
    CloseHandle(file);
    return kind;
}

bool tg_path_is_link(const char *path) {
    HANDLE file = tg_windows_open(path, FILE_READ_ATTRIBUTES, TG_SHARE_ALL, OPEN_EXISTING,
                                  FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT);
    if (!file)
        return false;
    // Other reparse points, such as OneDrive's, are ordinary files to a program.
    FILE_ATTRIBUTE_TAG_INFO info;
    bool is_link = GetFileInformationByHandleEx(file, FileAttributeTagInfo, &info, sizeof info) &&
                   (info.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) &&
                   IsReparseTagNameSurrogate(info.ReparseTag);
    CloseHandle(file);
    return is_link;
}

bool tg_path_identify(const char *path, tg_file_id *id) {
    BY_HANDLE_FILE_INFORMATION info;
    if (!tg_windows_query(path, &info))
        return false;
    // Some network and cloud drives give every file the same index, so the creation time counts
    // too.
    *id = tg_file_id_of(
        info.dwVolumeSerialNumber, (uint64_t)info.nFileIndexHigh << 32 | info.nFileIndexLow,
        (uint64_t)info.ftCreationTime.dwHighDateTime << 32 | info.ftCreationTime.dwLowDateTime);
    return true;
}

static bool add_entry(tg_arena *arena, tg_strings *names, const WIN32_FIND_DATAW *entry,
                      tg_error *err) {
    char name[3 * TG_COUNT(entry->cFileName)] = "";
    WideCharToMultiByte(CP_UTF8, 0, entry->cFileName, -1, name, sizeof name, NULL, NULL);
    return tg_add_folder_entry(arena, names, name, err);
}

bool tg_system_list(tg_arena *arena, const char *path, tg_strings *names, tg_error *err) {
    tg_wide_path pattern;
    if (!tg_windows_path_inside(path, L"*", &pattern))
        return fail_open(err, path);
    WIN32_FIND_DATAW entry;
    HANDLE search = FindFirstFileW(pattern.text, &entry);
    // The root of an empty drive has no entries, not even ".".
    if (search == INVALID_HANDLE_VALUE) // NOLINT(performance-no-int-to-ptr)
        return GetLastError() == ERROR_FILE_NOT_FOUND || fail_open(err, path);
    bool ok;
    do
        ok = add_entry(arena, names, &entry, err);
    while (ok && FindNextFileW(search, &entry));
    ok = ok && (GetLastError() == ERROR_NO_MORE_FILES || fail_open(err, path));
    FindClose(search);
    return ok;
}

// Some drives, such as RAM disks, can't give a final path. There the absolute one has to do.
char *tg_folder_resolve(tg_arena *arena, const char *folder, tg_error *err) {
    tg_wide_path wide;
    const char *given = *folder ? folder : ".";
    HANDLE handle = tg_windows_open_to_query(given);
    DWORD length =
        handle ? GetFinalPathNameByHandleW(handle, wide.text, TG_COUNT(wide.text), 0) : 0;
    if (handle)
        CloseHandle(handle);
    if (length == 0 && !tg_windows_path(given, &wide)) {
        fail_open(err, given);
        return NULL;
    }
    int size = WideCharToMultiByte(CP_UTF8, 0, wide.text, -1, NULL, 0, NULL, NULL);
    char *path = TG_NEW(arena, char, (size_t)size + 1, err);
    if (path)
        WideCharToMultiByte(CP_UTF8, 0, wide.text, -1, path, size, NULL, NULL);
    for (char *at = path; at && *at; at++)
        if (*at == '\\')
            *at = '/';
    return path;
}
