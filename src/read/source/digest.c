#include "read/source/digest.h"

#include "base/bytes.h"

#include <string.h>

enum {
    WORD_BITS = 64
};

static uint64_t blocks_in(uint64_t bytes) {
    return tg_round_up(bytes, TG_DIGEST_BLOCK) / TG_DIGEST_BLOCK;
}

static size_t count_words(const tg_digest *digest) {
    return (size_t)(blocks_in(digest->file_size) / WORD_BITS + 1);
}

tg_digest *tg_digest_new(tg_arena *arena, tg_hash_fn *hash, uint64_t file_size, tg_error *err) {
    tg_digest *digest = TG_NEW(arena, tg_digest, 1, err);
    if (!digest)
        return NULL;
    digest->hash = hash;
    digest->file_size = file_size;
    size_t words = count_words(digest);
    digest->claimed = tg_arena_alloc(arena, words, sizeof *digest->claimed, err);
    digest->zero = tg_arena_alloc(arena, words, sizeof *digest->zero, err);
    return digest->claimed && digest->zero ? digest : NULL;
}

typedef struct {
    uint64_t position, claimed, zero;
} saved_word;

struct tg_digest_state {
    uint64_t sum;
    TG_LIST(saved_word) words;
};

const tg_digest_state *tg_digest_save(tg_arena *arena, const tg_digest *digest, tg_error *err) {
    tg_digest_state *state = TG_NEW(arena, tg_digest_state, 1, err);
    if (!state)
        return NULL;
    state->sum = digest->sum;
    for (size_t i = 0; i < count_words(digest); i++) {
        if (!digest->claimed[i])
            continue;
        if (!TG_PUSH(arena, &state->words, err))
            return NULL;
        state->words.items[state->words.count - 1] =
            (saved_word){i, digest->claimed[i], digest->zero[i]};
    }
    return state;
}

void tg_digest_restore(tg_digest *digest, const tg_digest_state *state) {
    for (size_t i = 0; i < count_words(digest); i++)
        if (digest->claimed[i])
            digest->claimed[i] = digest->zero[i] = 0;
    digest->sum = state ? state->sum : 0;
    for (size_t i = 0; state && i < state->words.count; i++) {
        const saved_word *word = &state->words.items[i];
        digest->claimed[word->position] = word->claimed;
        digest->zero[word->position] = word->zero;
    }
}

static bool is_zero_block(const tg_digest *digest, uint64_t block) {
    return digest->zero[block / WORD_BITS] >> block % WORD_BITS & 1;
}

bool tg_digest_find_zeros(const tg_digest *digest, uint64_t *start, uint64_t *end) {
    uint64_t block = blocks_in(*start), count = blocks_in(digest->file_size);
    while (block < count && !is_zero_block(digest, block))
        block += digest->zero[block / WORD_BITS] ? 1 : WORD_BITS - block % WORD_BITS;
    *start = block * TG_DIGEST_BLOCK;
    while (block < count && is_zero_block(digest, block))
        block++;
    *end = tg_min(block * TG_DIGEST_BLOCK, digest->file_size);
    return *start < *end;
}

static uint64_t add_block(tg_digest *digest, uint64_t block, const uint8_t *bytes, size_t length) {
    if (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0)
        atomic_fetch_or_explicit(&digest->zero[block / WORD_BITS], UINT64_C(1) << block % WORD_BITS,
                                 memory_order_relaxed);
    return digest->hash(bytes, length, block);
}

// Claims those of the blocks from `first` to before `end` that one word of the bitmap holds.
// Returns the bits that no earlier call had claimed.
static uint64_t claim(tg_digest *digest, uint64_t word, uint64_t first, uint64_t end) {
    uint64_t start = word * WORD_BITS, wanted = UINT64_MAX;
    if (first > start)
        wanted &= UINT64_MAX << (first - start);
    if (end < start + WORD_BITS)
        wanted &= ~(UINT64_MAX << (end - start));
    return wanted & ~atomic_fetch_or_explicit(&digest->claimed[word], wanted, memory_order_relaxed);
}

bool tg_digest_add(tg_digest *digest, uint64_t offset, const void *bytes, size_t size,
                   tg_digest_reader *read, const void *file, tg_error *err) {
    // A file that has grown since it was opened can be read past the end of the bitmap.
    if (size == 0 || offset + size > digest->file_size)
        return true;
    uint64_t first = offset / TG_DIGEST_BLOCK, end = blocks_in(offset + size), sum = 0;
    for (uint64_t word = first / WORD_BITS; word * WORD_BITS < end; word++)
        for (uint64_t bits = claim(digest, word, first, end); bits; bits &= bits - 1) {
            uint64_t block = word * WORD_BITS + (uint64_t)__builtin_ctzll(bits);
            uint64_t start = block * TG_DIGEST_BLOCK;
            size_t length = (size_t)tg_min(TG_DIGEST_BLOCK, digest->file_size - start);
            _Alignas(16) uint8_t whole[TG_DIGEST_BLOCK];
            if (start >= offset && start + length <= offset + size)
                sum += add_block(digest, block, (const uint8_t *)bytes + (start - offset), length);
            else if (read(file, start, whole, length, err))
                sum += add_block(digest, block, whole, length);
            else
                return false;
        }
    if (sum != 0)
        atomic_fetch_add_explicit(&digest->sum, sum, memory_order_relaxed);
    return true;
}

uint64_t tg_digest_no_hash(const void *bytes, size_t size, uint64_t seed) {
    (void)bytes, (void)size;
    return seed;
}
