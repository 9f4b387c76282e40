#include "unit.h"

#include "base/buffer.h"
#include "read/companions/imatrix.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#define PATH "test_imatrix.tmp"

typedef struct {
    tg_arena arena;
    tg_buffer file;
    tg_error err;
} fixture;

static int set_up(void **state) {
    static fixture shared;
    shared = (fixture){0};
    *state = &shared;
    return 0;
}

static int tear_down(void **state) {
    fixture *f = *state;
    tg_arena_free(&f->arena);
    tg_buffer_free(&f->file);
    return remove(PATH);
}

static const tg_imatrix *open_first_bytes(fixture *f, size_t size) {
    tg_arena_free(&f->arena);
    FILE *file = fopen(PATH, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(f->file.bytes, 1, size, file), size);
    assert_int_equal(fclose(file), 0);
    return tg_imatrix_open(&f->arena, NULL, PATH, &f->err);
}

static void add_name(tg_buffer *file, size_t length_width, const char *name) {
    tg_buffer_le(file, length_width, strlen(name));
    tg_buffer_text(file, name);
}

static void add_old_entry(tg_buffer *file, const char *name, unsigned calls, const float sums[3]) {
    add_name(file, 4, name);
    tg_buffer_le(file, 4, calls);
    tg_buffer_le(file, 4, 3);
    tg_buffer_append(file, sums, 3 * sizeof *sums);
}

static void add_gguf_matrix(tg_buffer *file, const char *name, unsigned rows, unsigned columns,
                            unsigned offset) {
    add_name(file, 8, name);
    tg_buffer_le(file, 4, 2);
    tg_buffer_le(file, 8, columns);
    tg_buffer_le(file, 8, rows);
    tg_buffer_le(file, 4, 0); // F32
    tg_buffer_le(file, 8, offset);
}

static void assert_weights(fixture *f, const tg_imatrix_entry *entry, uint64_t first, size_t count,
                           const float *expected) {
    float weights[8];
    assert_true(entry->usable);
    assert_true(tg_imatrix_read(entry, first, count, weights, &f->err));
    assert_memory_equal(weights, expected, count * sizeof *weights);
}

static void old_format_gives_means_and_marks_useless_entries(void **state) {
    fixture *f = *state;
    tg_buffer_le(&f->file, 4, 5);
    add_old_entry(&f->file, "good", 4, (float[]){2, 0, 12});
    add_old_entry(&f->file, "no calls", 0, (float[]){2, 0, 12});
    add_old_entry(&f->file, "zero", 4, (float[]){0, 0, 0});
    add_old_entry(&f->file, "negative", 4, (float[]){1, -1, 1});
    add_old_entry(&f->file, "nan", 4, (float[]){1, 1, NAN});
    const tg_imatrix *imatrix = open_first_bytes(f, f->file.size);
    assert_non_null(imatrix);
    assert_int_equal(imatrix->entries.count, 5);
    assert_int_equal(tg_index_find(&imatrix->index, "zero"), 2);
    assert_weights(f, &imatrix->entries.items[0], 0, 3, (float[]){0.5F, 0, 3});
    assert_weights(f, &imatrix->entries.items[1], 1, 2, (float[]){0, 12});
    for (size_t i = 2; i < 5; i++)
        assert_false(imatrix->entries.items[i].usable);

    for (size_t size = 0; size < f->file.size; size++) {
        assert_null(open_first_bytes(f, size));
        assert_int_equal(f->err.code, TG_ERROR_TRUNCATED);
    }
}

static void gguf_format_divides_each_expert_by_its_count(void **state) {
    fixture *f = *state;
    tg_buffer_text(&f->file, "GGUF");
    tg_buffer_le(&f->file, 4, 3);
    tg_buffer_le(&f->file, 8, 2);
    tg_buffer_le(&f->file, 8, 0);
    add_gguf_matrix(&f->file, "experts.weight.in_sum2", 3, 2, 0);
    add_gguf_matrix(&f->file, "experts.weight.counts", 3, 1, 32);
    tg_buffer_pad(&f->file, 32, 0);
    tg_buffer_append(&f->file, (float[]){2, 4, 0, 0, 30, 50}, 6 * sizeof(float));
    tg_buffer_pad(&f->file, 32, 0);
    tg_buffer_append(&f->file, (float[]){2, 0, 10}, 3 * sizeof(float));
    const tg_imatrix *imatrix = open_first_bytes(f, f->file.size);
    assert_non_null(imatrix);
    assert_int_equal(imatrix->entries.count, 1);
    assert_string_equal(imatrix->entries.items[0].name, "experts.weight");
    assert_int_equal(imatrix->entries.items[0].count, 6);
    assert_weights(f, &imatrix->entries.items[0], 1, 5, (float[]){2, 1, 1, 3, 5});
}

static void other_file_is_refused_with_the_remedy(void **state) {
    fixture *f = *state;
    tg_buffer_text(&f->file, "Text for calibration, rather than its result.");
    assert_null(open_first_bytes(f, f->file.size));
    assert_non_null(strstr(f->err.message, "llama-imatrix"));
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(old_format_gives_means_and_marks_useless_entries),
        TEST(gguf_format_divides_each_expert_by_its_count),
        TEST(other_file_is_refused_with_the_remedy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
