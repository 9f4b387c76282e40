#include "base/index.h"
#include "os/file.h"
#include "os/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool fail_open(tg_error *err, const char *path) {
    const char *remedy = errno == EACCES   ? "check its permissions"
                         : errno == EMFILE ? "raise the limit on open files (ulimit -n)"
                                           : "check the path";
    return tg_fail(err, TG_ERROR_IO, "%s: can't open it: %s; %s", path, strerror(errno), remedy);
}

static void close_file(void *file) {
    close((int)((tg_file *)file)->handle);
}

static tg_path_kind kind_of(const struct stat *status) {
    if (S_ISDIR(status->st_mode))
        return TG_PATH_FOLDER;
    return S_ISREG(status->st_mode) ? TG_PATH_FILE : TG_PATH_OTHER;
}

#ifdef __APPLE__
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#endif

static uint64_t version_of(const struct stat *status) {
    const int64_t facts[] = {(int64_t)status->st_ino, status->st_mtim.tv_sec,
                             status->st_mtim.tv_nsec, status->st_ctim.tv_sec,
                             status->st_ctim.tv_nsec};
    return tg_hash(TG_HASH_START, facts, sizeof facts);
}

bool tg_system_open(tg_arena *arena, tg_file *file, tg_path_kind *kind, tg_error *err) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    int descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return fail_open(err, file->path);
    file->handle = descriptor;
    if (!tg_arena_defer(arena, close_file, file, err))
        return false;
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return fail_open(err, file->path);
    *kind = kind_of(&status);
    file->size = (uint64_t)status.st_size;
    file->version = version_of(&status);
    return true;
}

bool tg_system_read(const tg_file *file, uint64_t offset, void *bytes, size_t size, size_t *got,
                    tg_error *err) {
    ssize_t result;
    do
        result = pread((int)file->handle, bytes, size, (off_t)offset);
    while (result < 0 && errno == EINTR);
    if (result < 0)
        return tg_fail(err, TG_ERROR_IO, "%s: can't read it: %s; check the disk that holds it",
                       file->path, strerror(errno));
    *got = (size_t)result;
    return true;
}

tg_path_kind tg_path_probe(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 ? kind_of(&status) : TG_PATH_MISSING;
}

bool tg_path_is_link(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && S_ISLNK(status.st_mode);
}

bool tg_path_identify(const char *path, tg_file_id *id) {
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    *id = tg_file_id_of((uint64_t)status.st_dev, (uint64_t)status.st_ino, 0);
    return true;
}

bool tg_system_list(tg_arena *arena, const char *path, tg_strings *names, tg_error *err) {
    DIR *folder = opendir(path);
    if (!folder)
        return fail_open(err, path);
    bool ok = true;
    while (ok) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) {
            ok = errno == 0 || fail_open(err, path);
            break;
        }
        ok = tg_add_folder_entry(arena, names, entry->d_name, err);
    }
    closedir(folder);
    return ok;
}

char *tg_folder_resolve(tg_arena *arena, const char *folder, tg_error *err) {
    char path[PATH_MAX];
    if (realpath(*folder ? folder : ".", path))
        return tg_arena_text(arena, path, strlen(path), err);
    fail_open(err, folder);
    return NULL;
}
