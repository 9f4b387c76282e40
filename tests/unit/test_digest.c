// A file's digest does not depend on how the file is read.
#include "unit.h"

#include "read/source/digest.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    BLOCKS = 200, // several words of the bitmap
    FILE_SIZE = BLOCKS * TG_DIGEST_BLOCK - 77
};

static uint8_t file[FILE_SIZE];

static uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(*state >> 33);
}

static bool read_file(const void *bytes, uint64_t offset, void *out, size_t size, tg_error *err) {
    (void)err;
    assert_in_range(offset + size, 1, FILE_SIZE);
    memcpy(out, (const uint8_t *)bytes + offset, size);
    return true;
}

static uint64_t sum_of_blocks(const bool *touched) {
    uint64_t sum = 0;
    for (size_t block = 0; block < BLOCKS; block++) {
        size_t start = block * TG_DIGEST_BLOCK;
        size_t size = block + 1 < BLOCKS ? TG_DIGEST_BLOCK : FILE_SIZE - start;
        sum += touched[block] ? XXH3_64bits_withSeed(file + start, size, block) : 0;
    }
    return sum;
}

static void random_reads_sum_the_blocks_that_they_touch(void **state) {
    (void)state;
    uint64_t random = 1;
    for (size_t i = 0; i < FILE_SIZE; i++)
        file[i] = (uint8_t)next_random(&random);
    for (size_t round = 0; round < 60; round++) {
        tg_arena arena = {0};
        tg_error err;
        const tg_kernels *kernels = tg_kernels_at(round % 2);
        tg_digest *digest =
            tg_digest_new(&arena, (kernels ? kernels : tg_kernels_at(0))->hash, FILE_SIZE, &err);
        bool touched[BLOCKS] = {0};
        for (size_t i = 0; i < round; i++) {
            size_t offset = next_random(&random) % FILE_SIZE;
            size_t size = 1 + next_random(&random) % (2U << next_random(&random) % 19);
            if (i % 4 == 0)
                offset -= offset % TG_DIGEST_BLOCK;
            if (size > FILE_SIZE - offset)
                size = FILE_SIZE - offset;
            assert_true(tg_digest_add(digest, offset, file + offset, size, read_file, file, &err));
            for (size_t at = offset; at < offset + size; at++)
                touched[at / TG_DIGEST_BLOCK] = true;
        }
        assert_int_equal(digest->sum, sum_of_blocks(touched));
        tg_arena_free(&arena);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_reads_sum_the_blocks_that_they_touch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
