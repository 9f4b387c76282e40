// A hash of the parts of a file that have been read, in whatever order, however often and on
// whatever threads. It costs no pass of its own over the file.
//
// The file is cut into blocks of TG_DIGEST_BLOCK bytes. The digest is the sum, modulo 2^64, of the
// hashes of the blocks that any read has touched, each with its number as the seed. The blocks that
// hold only zeros are noted on the way, since an unfinished download leaves such holes.
#ifndef TG_READ_SOURCE_DIGEST_H
#define TG_READ_SOURCE_DIGEST_H

#include "base/arena.h"
#include "kernels/kernels.h"

#include <stdatomic.h>

enum {
    // A read that ends inside a block costs one more read, of that block. Smaller blocks hash more
    // slowly.
    TG_DIGEST_BLOCK = 4096
};

typedef struct {
    tg_hash_fn *hash;
    uint64_t file_size;
    _Atomic uint64_t *claimed; // a bit for each block that some thread has added, or is adding
    _Atomic uint64_t *zero;    // a bit for each of those that holds only zeros
    _Atomic uint64_t sum;
} tg_digest;

tg_digest *tg_digest_new(tg_arena *arena, tg_hash_fn *hash, uint64_t file_size, tg_error *err);

// What a digest held at some moment. It is small while little has been read.
typedef struct tg_digest_state tg_digest_state;
const tg_digest_state *tg_digest_save(tg_arena *arena, const tg_digest *digest, tg_error *err);
// With NULL, the digest becomes empty.
void tg_digest_restore(tg_digest *digest, const tg_digest_state *state);

// For a digest that is only to note the blocks of zeros.
tg_hash_fn tg_digest_no_hash;

// Finds the first run of blocks, from the byte `*start` on, that have been read and hold only
// zeros. Sets `*start` and `*end` to its bytes. No thread may be adding.
bool tg_digest_find_zeros(const tg_digest *digest, uint64_t *start, uint64_t *end);

// Reads bytes of the file without adding them.
typedef bool tg_digest_reader(const void *file, uint64_t offset, void *bytes, size_t size,
                              tg_error *err);

// Adds the blocks that a read touched. Those that it holds only a part of are fetched with `read`.
// Any thread may call it. After a failure the digest is wrong.
bool tg_digest_add(tg_digest *digest, uint64_t offset, const void *bytes, size_t size,
                   tg_digest_reader *read, const void *file, tg_error *err);

#endif
