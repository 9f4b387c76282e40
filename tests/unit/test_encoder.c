// The parts of the encoder interface that the GGUF encoders do not use: several outputs, and chunks
// of whole rows.
#include "checkpoint/open.h"
#include "plan/make.h"
#include "run/prepare.h"
#include "run/run.h"
#include "runtime/runtime.h"
#include "scheme/open.h"
#include "unit.h"

#include <stdio.h>
#include <string.h>

#define INPUT "encoder-input.safetensors"
#define OUTPUT "encoder-output.safetensors"

// TG_MAX_SPAN is not a multiple of COLUMNS, and the rows take three chunks.
enum {
    ROWS = 150,
    COLUMNS = 1000
};

static float value_at(size_t row, size_t column) {
    return (float)(row + column % 7);
}

static void write_input(void) {
    static const char header[] =
        "{\"a.weight\":{\"dtype\":\"F32\",\"shape\":[150,1000],\"data_offsets\":[0,600000]},"
        "\"b\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[600000,600004]}}";
    uint64_t length = strlen(header);
    FILE *file = fopen(INPUT, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(&length, sizeof length, 1, file), 1);
    assert_int_equal(fwrite(header, length, 1, file), 1);
    for (size_t i = 0; i <= ROWS * COLUMNS; i++)
        assert_int_equal(
            fwrite(&(float){value_at(i / COLUMNS, i % COLUMNS)}, sizeof(float), 1, file), 1);
    assert_int_equal(fclose(file), 0);
}

static bool list_sums(tg_arena *arena, const tg_entry *entry, tg_stored_tensor *outputs,
                      size_t *count, tg_error *err) {
    const char *name = tg_arena_format(arena, err, "%s_sums", entry->tensor->name);
    outputs[(*count)++] = (tg_stored_tensor){name, TG_F32, {1, {entry->tensor->shape.extents[0]}}};
    return name != NULL;
}

static bool encode_with_sums(const tg_entry_chunk *chunk, tg_encoded *encoded, tg_error *err) {
    (void)err;
    const float *values = chunk->workspace->values;
    float *sums = chunk->workspace->importance;
    size_t rows = chunk->count / COLUMNS;
    for (size_t row = 0; row < rows; row++) {
        sums[row] = 0;
        for (size_t column = 0; column < COLUMNS; column++)
            sums[row] += values[row * COLUMNS + column];
    }
    encoded[0] = tg_chunk_bytes(chunk, values);
    encoded[1] = (tg_encoded){sums, chunk->first / COLUMNS * sizeof *sums, rows * sizeof *sums};
    return true;
}

// Writes a matrix, and after it the sum of each row.
static const tg_encoder with_sums = {.action = "sum",
                                     .whole_rows = true,
                                     .extra_outputs = list_sums,
                                     .read = tg_chunk_decode,
                                     .encode = encode_with_sums};

static void convert(tg_arena *arena) {
    tg_error err;
    tg_pool pool = {.kernels = tg_kernels_select(&err), .threads = 3};
    tg_request request = {.runtimes = tg_runtimes_for_safetensors(), .mix = tg_mix_find("f32")};
    const tg_model *model = tg_model_open(arena, NULL, INPUT, pool.kernels, &err);
    const tg_outline *outline = tg_prepare_outline(arena, model, &request, &err);
    const tg_plan *plan = tg_plan_make(arena, outline, &request, NULL, &err);
    plan->entries[0].encoder = &with_sums;

    tg_target target = {.request = request, .file = tg_output_create(arena, OUTPUT, &err)};
    tg_notices notices = {0};
    assert_true(tg_layout_make(arena, plan, &target.layout, &err));
    assert_true(tg_run(arena, &(tg_target *){&target}, 1, (tg_encoding){0}, &pool, &notices, &err));
    assert_true(tg_target_finish(&target, NULL, &err));
    assert_true(tg_output_commit(target.file, true, &err));
}

static float read_value(const tg_checkpoint *file, const char *name, size_t index) {
    tg_error err;
    float value = 0;
    size_t position = tg_index_find(&file->tensors.index, name);
    assert_int_not_equal(position, TG_NOT_FOUND);
    assert_true(tg_raw_read(&file->tensors.items[position], index * sizeof value, &value,
                            sizeof value, &err));
    return value;
}

static void a_second_output_is_written_from_whole_rows(void **state) {
    (void)state;
    tg_arena arena = {0};
    tg_error err;
    write_input();
    convert(&arena);
    const tg_checkpoint *file = tg_checkpoint_open(&arena, NULL, OUTPUT, &err);
    assert_non_null(file);
    for (size_t row = 0; row < ROWS; row++) {
        // A row has 142 whole runs of 0 to 6, then 0 to 5.
        assert_true(read_value(file, "a.weight_sums", row) ==
                    (float)(row * COLUMNS + 142 * 21 + 15));
        assert_true(read_value(file, "a.weight", row * COLUMNS + 999) == value_at(row, 999));
    }
    assert_true(read_value(file, "b", 0) == ROWS);
    tg_arena_free(&arena);
    assert_int_equal(remove(INPUT) | remove(OUTPUT), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_second_output_is_written_from_whole_rows)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
