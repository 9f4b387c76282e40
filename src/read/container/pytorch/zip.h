// Zip archives: stored and deflated members, with or without the zip64 extensions.
#ifndef TG_READ_CONTAINER_PYTORCH_ZIP_H
#define TG_READ_CONTAINER_PYTORCH_ZIP_H

#include "base/index.h"
#include "read/source/source.h"

typedef struct {
    const char *name;
    const tg_source *file;
    uint64_t offset; // of its local header; of its data once tg_zip_locate has been called
    uint64_t stored_size, size;
    uint32_t crc;
    uint16_t method, flags;
} tg_zip_member;

typedef struct {
    TG_LIST(tg_zip_member) members;
    tg_index index; // name to position in `members`
} tg_zip;

// Reads the central directory, the only place that is sure to have the members' sizes.
bool tg_zip_open(tg_arena *arena, const tg_source *file, tg_zip *zip, tg_error *err);

// Finds the data of a member, and checks that it is inside the file and can be extracted. Call it
// once, before the functions below.
bool tg_zip_locate(tg_zip_member *member, tg_error *err);

// Says that tg_zip_locate will be called.
void tg_zip_prefetch_header(const tg_zip_member *member);

// For an archive that has lost its directory: at most `limit` bytes from where the data of its
// first member starts, as they are stored.
const uint8_t *tg_zip_load_start(tg_arena *arena, const tg_source *file, size_t limit, size_t *size,
                                 tg_error *err);

bool tg_zip_is_deflated(const tg_zip_member *member);

// Reads all `member->size` bytes, and checks their CRC-32.
bool tg_zip_extract(const tg_zip_member *member, uint8_t *bytes, tg_error *err);
// Checks the CRC-32 of a member that is not deflated, without keeping it in memory.
bool tg_zip_check(const tg_zip_member *member, tg_error *err);

#endif
