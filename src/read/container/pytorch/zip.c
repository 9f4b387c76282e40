// The records and their fields are those of PKWARE's APPNOTE, section 4.3.
#include "read/container/pytorch/zip.h"

#include "base/bytes.h"
#include "read/container/reader.h"
#include "read/container/stream.h"

#include <string.h>
#include <zlib.h>

enum {
    LOCAL_BYTES = 30,
    CENTRAL_BYTES = 46,
    END_BYTES = 22,
    LOCATOR_BYTES = 20,
    END64_BYTES = 56,
    LONGEST_FIELD = 65535, // a name, the extra fields or a comment
    ZIP64_EXTRA = 1,
    STORED = 0,
    DEFLATED = 8,
    ENCRYPTED_FLAG = 1,
    PIECE_BYTES = 1 << 17,
};

typedef struct {
    uint64_t offset, size;
} directory;

static bool fail_damaged(const tg_source *file, const char *what, tg_error *err) {
    return tg_fail(err, TG_ERROR_MALFORMED, "%s: the zip archive has %s; " TG_DAMAGED, file->path,
                   what);
}

static bool read_end64(const tg_source *file, const uint8_t *locator, directory *found,
                       tg_error *err) {
    uint8_t record[END64_BYTES];
    uint64_t offset = tg_load_le(locator + 8, 8);
    if (file->size < sizeof record || offset > file->size - sizeof record)
        return fail_damaged(file, "its zip64 record outside the file", err);
    if (!tg_source_read(file, offset, record, sizeof record, err))
        return false;
    *found = (directory){.size = tg_load_le(record + 40, 8), .offset = tg_load_le(record + 48, 8)};
    return memcmp(record, "PK\6\6", 4) == 0 || fail_damaged(file, "no zip64 record", err);
}

// The record that ends the archive may be followed by a comment.
static bool find_directory(tg_arena *scratch, const tg_source *file, directory *found,
                           tg_error *err) {
    size_t size = (size_t)tg_min(file->size, LOCATOR_BYTES + END_BYTES + LONGEST_FIELD);
    uint8_t *tail = tg_arena_alloc(scratch, size, 1, err);
    if (!tail || !tg_source_read(file, file->size - size, tail, size, err))
        return false;
    for (size_t end = size; end >= END_BYTES; end--) {
        const uint8_t *record = tail + end - END_BYTES;
        if (memcmp(record, "PK\5\6", 4) != 0 || tg_load_le(record + 20, 2) > size - end)
            continue;
        if (end >= LOCATOR_BYTES + END_BYTES && memcmp(record - LOCATOR_BYTES, "PK\6\7", 4) == 0)
            return read_end64(file, record - LOCATOR_BYTES, found, err);
        *found =
            (directory){.size = tg_load_le(record + 12, 4), .offset = tg_load_le(record + 16, 4)};
        return true;
    }
    return tg_fail(err, TG_ERROR_TRUNCATED,
                   "%s: the file is truncated: it starts as a PyTorch zip archive, but lacks the "
                   "directory that ends one; finish the download or repeat it",
                   file->path);
}

// Each 32-bit field that is all ones has its true value in the zip64 extra field, in this order.
static bool widen_fields(tg_cursor extras, tg_zip_member *member) {
    uint64_t *const fields[] = {&member->size, &member->stored_size, &member->offset};
    while (extras.left >= 4) {
        uint64_t id = tg_cursor_le(&extras, 2);
        tg_cursor extra = {.left = (size_t)tg_cursor_le(&extras, 2)};
        extra.next = tg_cursor_take(&extras, extra.left);
        if (!extra.next)
            return false;
        for (size_t i = 0; id == ZIP64_EXTRA && i < TG_COUNT(fields); i++)
            if (*fields[i] == UINT32_MAX)
                *fields[i] = tg_cursor_le(&extra, 8);
        if (extra.overrun)
            return false;
    }
    return true;
}

// `field` has room for LONGEST_FIELD bytes.
static bool read_member(tg_arena *arena, tg_stream *stream, uint8_t *field, tg_zip_member *member,
                        tg_error *err) {
    uint8_t record[CENTRAL_BYTES];
    if (!tg_stream_read(stream, record, sizeof record, err))
        return false;
    if (memcmp(record, "PK\1\2", 4) != 0)
        return fail_damaged(stream->file, "a broken directory", err);
    *member = (tg_zip_member){.file = stream->file,
                              .flags = (uint16_t)tg_load_le(record + 8, 2),
                              .method = (uint16_t)tg_load_le(record + 10, 2),
                              .crc = (uint32_t)tg_load_le(record + 16, 4),
                              .stored_size = tg_load_le(record + 20, 4),
                              .size = tg_load_le(record + 24, 4),
                              .offset = tg_load_le(record + 42, 4)};
    size_t name_size = (size_t)tg_load_le(record + 28, 2);
    size_t extras_size = (size_t)tg_load_le(record + 30, 2);
    if (!tg_stream_read(stream, field, name_size, err))
        return false;
    member->name = tg_arena_text(arena, (const char *)field, name_size, err);
    return member->name && tg_stream_read(stream, field, extras_size, err) &&
           (widen_fields((tg_cursor){.next = field, .left = extras_size}, member) ||
            fail_damaged(stream->file, "a broken extra field", err)) &&
           tg_stream_skip(stream, tg_load_le(record + 32, 2), err);
}

// Reads members until the directory's size in bytes is used up, since old tools let the 16-bit
// count of members wrap around.
static bool read_directory(tg_arena *arena, tg_arena *scratch, const tg_source *file, tg_zip *zip,
                           tg_error *err) {
    directory found;
    uint8_t *field = tg_arena_alloc(scratch, LONGEST_FIELD, 1, err);
    if (!field || !find_directory(scratch, file, &found, err))
        return false;
    if (found.offset > file->size || found.size > file->size - found.offset)
        return fail_damaged(file, "its directory outside the file", err);
    if (!tg_check_limit(file->path, "bytes of zip directory", found.size, TG_MAX_HEADER_BYTES, err))
        return false;
    tg_stream stream = {.file = file, .position = found.offset};
    while (stream.position < found.offset + found.size) {
        tg_zip_member *member = TG_PUSH(arena, &zip->members, err);
        if (!member || !read_member(arena, &stream, field, member, err))
            return false;
        if (tg_index_find(&zip->index, member->name) != TG_NOT_FOUND)
            return fail_damaged(file, "two members with the same name", err);
        if (!tg_index_put(arena, &zip->index, member->name, zip->members.count - 1, err))
            return false;
    }
    return true;
}

bool tg_zip_open(tg_arena *arena, const tg_source *file, tg_zip *zip, tg_error *err) {
    *zip = (tg_zip){0};
    tg_arena scratch = {0};
    bool ok = read_directory(arena, &scratch, file, zip, err);
    tg_arena_free(&scratch);
    return ok;
}

bool tg_zip_is_deflated(const tg_zip_member *member) {
    return member->method == DEFLATED;
}

static uint64_t local_header_size(const uint8_t record[LOCAL_BYTES]) {
    return LOCAL_BYTES + tg_load_le(record + 26, 2) + tg_load_le(record + 28, 2);
}

const uint8_t *tg_zip_load_start(tg_arena *arena, const tg_source *file, size_t limit, size_t *size,
                                 tg_error *err) {
    uint8_t record[LOCAL_BYTES];
    if (!tg_source_read(file, 0, record, sizeof record, err) ||
        !tg_check_length(file, local_header_size(record), err))
        return NULL;
    *size = (size_t)tg_min(file->size - local_header_size(record), limit);
    uint8_t *bytes = tg_arena_alloc(arena, *size, 1, err);
    return bytes && tg_source_read(file, local_header_size(record), bytes, *size, err) ? bytes
                                                                                       : NULL;
}

void tg_zip_prefetch_header(const tg_zip_member *member) {
    tg_source_prefetch(member->file, member->offset, LOCAL_BYTES);
}

bool tg_zip_locate(tg_zip_member *member, tg_error *err) {
    const tg_source *file = member->file;
    if ((member->flags & ENCRYPTED_FLAG) ||
        (member->method != STORED && member->method != DEFLATED))
        return tg_fail(err, TG_ERROR_UNSUPPORTED,
                       "%s: '%s' is encrypted, or compressed other than by deflate; use the file "
                       "as torch.save wrote it",
                       file->path, member->name);
    uint8_t record[LOCAL_BYTES];
    if (member->offset > file->size - sizeof record)
        return fail_damaged(file, "a member outside the file", err);
    if (!tg_source_read(file, member->offset, record, sizeof record, err))
        return false;
    member->offset += local_header_size(record);
    if (memcmp(record, "PK\3\4", 4) != 0 || member->offset > file->size ||
        member->stored_size > file->size - member->offset)
        return fail_damaged(file, "a member that is not where its directory says", err);
    if (!tg_zip_is_deflated(member))
        return member->size == member->stored_size ||
               fail_damaged(file, "an uncompressed member whose two sizes differ", err);
    return tg_check_limit(file->path, "inflated bytes in one member", member->size,
                          tg_min(TG_MAX_HELD_BYTES, member->stored_size * TG_MAX_INFLATION), err);
}

// torch.save writes 0 when it is told not to compute checksums.
static bool compare_crc(const tg_zip_member *member, uLong crc, tg_error *err) {
    return member->crc == crc || member->crc == 0 ||
           tg_fail(err, TG_ERROR_MALFORMED, "%s: '%s' fails its CRC-32 checksum; " TG_DAMAGED,
                   member->file->path, member->name);
}

// Stops at the size that the directory gives, whatever the stream holds.
static bool run_inflate(const tg_zip_member *member, z_stream *stream, uint8_t *piece,
                        const uint8_t *end, tg_error *err) {
    uint64_t consumed = 0;
    int status = Z_OK;
    while (status == Z_OK) {
        if (stream->avail_in == 0 && consumed < member->stored_size) {
            stream->next_in = piece;
            stream->avail_in = (uInt)tg_min(member->stored_size - consumed, PIECE_BYTES);
            if (!tg_source_read(member->file, member->offset + consumed, piece, stream->avail_in,
                                err))
                return false;
            consumed += stream->avail_in;
        }
        stream->avail_out = (uInt)tg_min((uint64_t)(end - stream->next_out), INT32_MAX);
        status = inflate(stream, Z_NO_FLUSH);
    }
    if (status == Z_MEM_ERROR)
        return tg_fail_memory(err);
    return (status == Z_STREAM_END && stream->next_out == end) ||
           tg_fail(err, TG_ERROR_MALFORMED,
                   "%s: '%s' does not inflate to its stated size; " TG_DAMAGED, member->file->path,
                   member->name);
}

static bool inflate_member(const tg_zip_member *member, uint8_t *bytes, tg_error *err) {
    z_stream stream = {.next_out = bytes};
    if (inflateInit2(&stream, -MAX_WBITS) != Z_OK)
        return tg_fail_memory(err);
    tg_arena scratch = {0};
    uint8_t *piece =
        tg_arena_alloc(&scratch, (size_t)tg_min(member->stored_size, PIECE_BYTES), 1, err);
    bool ok = piece && run_inflate(member, &stream, piece, bytes + member->size, err);
    tg_arena_free(&scratch);
    inflateEnd(&stream);
    return ok;
}

bool tg_zip_extract(const tg_zip_member *member, uint8_t *bytes, tg_error *err) {
    size_t size = (size_t)member->size;
    return (tg_zip_is_deflated(member)
                ? inflate_member(member, bytes, err)
                : tg_source_read(member->file, member->offset, bytes, size, err)) &&
           compare_crc(member, crc32_z(0, bytes, size), err);
}

bool tg_zip_check(const tg_zip_member *member, tg_error *err) {
    tg_arena scratch = {0};
    uint8_t *piece = tg_arena_alloc(&scratch, (size_t)tg_min(member->size, PIECE_BYTES), 1, err);
    uLong crc = 0;
    bool ok = piece != NULL;
    for (uint64_t done = 0; ok && done < member->size; done += PIECE_BYTES) {
        size_t size = (size_t)tg_min(member->size - done, PIECE_BYTES);
        ok = tg_source_read(member->file, member->offset + done, piece, size, err);
        crc = crc32_z(crc, piece, size);
    }
    tg_arena_free(&scratch);
    return ok && compare_crc(member, crc, err);
}
