// Commands that run on several threads at once give the same reports and files as they do alone.
// Only the public header is used. `tools/fuzz.sh threads` runs this under ThreadSanitizer.
#include "unit.h"

#include <togguf.h>

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>

// The files are made in the current folder.
#define MODEL "threads-model.safetensors"
#define POLICY "threads-policy.json"
#define JOBS "threads-jobs.json"
#define DAMAGED "threads-damaged.json"
#define CONVERTED "threads-converted.gguf"

enum {
    ROWS = 64,
    COLUMNS = 256,
    ROUNDS = 4,
    COPIES = 2, // of each command, so that it also runs beside itself
    MOST_OPTIONS = 3,
    LARGEST_OUTPUT = 1 << 18,
};

typedef struct {
    togguf_report *(*run)(const char *input, const togguf_options *options);
    const char *input;
    const char *options[MOST_OPTIONS][2];
    const char *output_extension; // NULL if it writes nothing
    togguf_status status;
} command_line;

static togguf_report *batch_of_job_file(const char *path, const togguf_options *options) {
    (void)path;
    return togguf_batch(NULL, 0, options);
}

static const command_line commands[] = {
    {togguf_convert, MODEL, {{"type", "q4_k_m"}, {"verify"}, {"threads", "2"}}, "gguf", TOGGUF_OK},
    {togguf_convert, MODEL, {{"policy", POLICY}}, "gguf", TOGGUF_OK},
    {togguf_convert, CONVERTED, {{"type", "f16"}}, "safetensors", TOGGUF_OK},
    {togguf_convert, MODEL, {{"policy", DAMAGED}, {"dry-run"}}, NULL, TOGGUF_FAILED},
    {togguf_inspect, MODEL, {{0}}, NULL, TOGGUF_OK},
    {togguf_verify, CONVERTED, {{"source", MODEL}, {"threads", "2"}}, NULL, TOGGUF_OK},
    {batch_of_job_file, NULL, {{"jobs", JOBS}, {"threads", "2"}}, "gguf", TOGGUF_OK},
};
#define COMMAND_COUNT (sizeof commands / sizeof commands[0])

typedef struct {
    togguf_report *report;
    size_t output_size;
    uint8_t output[LARGEST_OUTPUT];
} command_result;

typedef struct {
    const command_line *command;
    char output_path[48];
    command_result alone, in_parallel;
    pthread_t thread;
} thread_task;

// Runs the command, then reads and removes its output. cmocka's assertions work only on the main
// thread, so the checks come later.
static void run_task(const thread_task *task, command_result *result) {
    const command_line *command = task->command;
    togguf_options *options = togguf_options_new();
    for (size_t i = 0; i < MOST_OPTIONS && command->options[i][0]; i++)
        togguf_options_set(options, command->options[i][0], command->options[i][1]);
    if (command->output_extension)
        togguf_options_set(options, "output", task->output_path);
    result->report = command->run(command->input, options);
    togguf_options_free(options);

    FILE *file = fopen(task->output_path, "rb");
    result->output_size = file ? fread(result->output, 1, LARGEST_OUTPUT, file) : 0;
    if (file)
        (void)fclose(file);
    (void)remove(task->output_path);
}

static void *run_on_thread(void *argument) {
    thread_task *task = argument;
    run_task(task, &task->in_parallel);
    return NULL;
}

static void run_alone(thread_task *task) {
    (void)remove(task->output_path); // an interrupted test may have left it
    run_task(task, &task->alone);
    if (togguf_report_status(task->alone.report) != task->command->status)
        fail_msg("unexpected status: %s", togguf_report_json(task->alone.report));
    if (task->command->output_extension)
        assert_in_range(task->alone.output_size, 1, LARGEST_OUTPUT - 1);
}

static void assert_same(const command_result *got, const command_result *expected) {
    assert_string_equal(togguf_report_json(got->report), togguf_report_json(expected->report));
    assert_int_equal(togguf_report_status(got->report), togguf_report_status(expected->report));
    assert_int_equal(got->output_size, expected->output_size);
    assert_memory_equal(got->output, expected->output, expected->output_size);
}

static void commands_in_parallel_give_the_same_results_as_alone(void **state) {
    (void)state;
    static thread_task tasks[COPIES * COMMAND_COUNT];
    const size_t count = COPIES * COMMAND_COUNT;
    for (size_t i = 0; i < count; i++) {
        const command_line *command = tasks[i].command = &commands[i % COMMAND_COUNT];
        (void)snprintf(tasks[i].output_path, sizeof tasks[i].output_path, "threads-%zu.%s", i,
                       command->output_extension ? command->output_extension : "none");
        run_alone(&tasks[i]);
    }
    for (int round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < count; i++)
            assert_int_equal(pthread_create(&tasks[i].thread, NULL, run_on_thread, &tasks[i]), 0);
        for (size_t i = 0; i < count; i++)
            assert_int_equal(pthread_join(tasks[i].thread, NULL), 0);
        for (size_t i = 0; i < count; i++) {
            assert_same(&tasks[i].in_parallel, &tasks[i].alone);
            togguf_report_free(tasks[i].in_parallel.report);
        }
    }
    for (size_t i = 0; i < count; i++)
        togguf_report_free(tasks[i].alone.report);
}

static bool write_text(const char *path, const char *text) {
    FILE *file = fopen(path, "wb");
    return file && fputs(text, file) >= 0 && fclose(file) == 0;
}

// The smallest file that is detected as FLUX.1: two F32 matrices.
static bool write_model(void) {
    static float values[2 * ROWS * COLUMNS];
    uint32_t random = 1;
    for (size_t i = 0; i < sizeof values / sizeof values[0]; i++) {
        random = random * 1664525 + 1013904223;
        values[i] = (float)(random >> 16) / 65536 - 0.5F;
    }
    char header[512];
    const size_t half = sizeof values / 2;
    uint64_t header_size = (uint64_t)snprintf(
        header, sizeof header,
        "{\"__metadata__\": {\"config\": {\"ratio\": 0.5}},"
        "\"img_in.weight\": {\"dtype\": \"F32\", \"shape\": [%d, %d], \"data_offsets\": [0, %zu]},"
        "\"double_blocks.0.img_attn.proj.weight\":"
        "{\"dtype\": \"F32\", \"shape\": [%d, %d], \"data_offsets\": [%zu, %zu]}}",
        ROWS, COLUMNS, half, ROWS, COLUMNS, half, 2 * half);
    FILE *file = fopen(MODEL, "wb");
    return file && fwrite(&header_size, sizeof header_size, 1, file) == 1 &&
           fputs(header, file) >= 0 && fwrite(values, sizeof values, 1, file) == 1 &&
           fclose(file) == 0;
}

static bool write_converted(void) {
    togguf_options *options = togguf_options_new();
    togguf_options_set(options, "output", CONVERTED);
    togguf_options_set(options, "type", "q8_0");
    togguf_options_set(options, "force", NULL);
    togguf_report *report = togguf_convert(MODEL, options);
    bool written = togguf_report_status(report) == TOGGUF_OK;
    togguf_report_free(report);
    togguf_options_free(options);
    return written;
}

static int make_inputs(void **state) {
    (void)state;
    return !(write_model() && write_converted() &&
             write_text(POLICY, "{\"version\": 1, \"rules\": "
                                "[{\"match\": \"*.proj.weight\", \"type\": \"q5_0\"}]}") &&
             write_text(JOBS, "{\"version\": 1, \"jobs\": "
                              "[{\"input\": \"" MODEL "\", \"type\": \"q6_k\"}]}") &&
             write_text(DAMAGED, "{\"version\": 1, \"rules\": [}"));
}

static int remove_inputs(void **state) {
    (void)state;
    return remove(MODEL) || remove(CONVERTED) || remove(POLICY) || remove(JOBS) || remove(DAMAGED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(commands_in_parallel_give_the_same_results_as_alone),
    };
    return cmocka_run_group_tests(tests, make_inputs, remove_inputs);
}
