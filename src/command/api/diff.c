#include "verify/diff/diff.h"

#include "command/api/command.h"
#include "command/api/metadata_json.h"
#include "read/quantized/open.h"

#include <string.h>

static const char *const side_names[2] = {"a", "b"};

static bool is_same(const tg_pair *a, const tg_pair *b) {
    return a && b && a->type == b->type && a->size == b->size &&
           memcmp(a->bytes, b->bytes, a->size) == 0;
}

// Returns how many differ.
static size_t put_keys(tg_buffer *out, const tg_model *const models[2]) {
    size_t count = 0;
    tg_json_open(out, "keys", '[');
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < models[side]->metadata.pairs.count; i++) {
            const char *key = models[side]->metadata.pairs.items[i].key;
            const tg_pair *pairs[2] = {tg_metadata_find(&models[0]->metadata, key),
                                       tg_metadata_find(&models[1]->metadata, key)};
            bool is_listed = side == 1 && pairs[0];
            if (is_listed || is_same(pairs[0], pairs[1]))
                continue;
            tg_json_open(out, NULL, '{');
            tg_json_string(out, "key", key);
            for (size_t s = 0; s < 2; s++)
                if (pairs[s])
                    tg_json_pair(out, side_names[s], pairs[s]);
            tg_json_close(out, '}');
            count++;
        }
    }
    tg_json_close(out, ']');
    return count;
}

// Packed or scaled codes are named by their format, as their type would say too little.
static const char *type_of(const tg_tensor *tensor) {
    return tensor->plain_type || tensor->layer_type ? tg_type_name(tg_tensor_shown_type(tensor))
                                                    : tensor->format;
}

// Returns how many differ.
static size_t put_shared(tg_buffer *out, const tg_diff *diff) {
    static const char *const type_keys[2] = {"type_a", "type"};
    static const char *const shape_keys[2] = {"shape_a", "shape"};
    size_t count = 0;
    tg_json_open(out, "tensors", '[');
    for (size_t i = 0; i < diff->shared.count; i++) {
        const tg_shared_tensor *shared = &diff->shared.items[i];
        tg_json_open(out, NULL, '{');
        tg_json_string(out, "name", shared->error.name);
        for (size_t s = 0; s < 2; s++) {
            const tg_output_tensor *tensor = shared->sides[s];
            tg_json_string(out, type_keys[s], type_of(tg_values_origin(&tensor->values)));
            tg_json_integers(out, shape_keys[s], tensor->shape.extents, tensor->shape.rank);
        }
        tg_json_tensor_error(out, &shared->error);
        tg_json_close(out, '}');
        count += !shared->error.ok;
    }
    tg_json_close(out, ']');
    return count;
}

// Returns whether the models are the same.
static bool put_document(tg_buffer *out, const char *const paths[2],
                         const tg_model *const models[2], const tg_diff *diff) {
    tg_json_document(out);
    for (size_t s = 0; s < 2; s++)
        tg_json_string(out, side_names[s], paths[s]);
    size_t differences = put_keys(out, models);
    differences += put_shared(out, diff) + diff->only_in[0].count + diff->only_in[1].count;
    tg_json_strings(out, "only_in_a", &diff->only_in[0]);
    tg_json_strings(out, "only_in_b", &diff->only_in[1]);
    tg_json_bool(out, "same", differences == 0);
    tg_json_close(out, '}');
    return differences == 0;
}

static bool compare(tg_command *command, const char *const paths[2]) {
    tg_arena *arena = &command->arena;
    tg_error *err = &command->error;
    const tg_kernels *kernels = command->pool.kernels;
    tg_inputs inputs = tg_inputs_in(arena);
    tg_request request;
    if (!tg_settings_request(arena, &command->settings, kernels, &inputs, &request, err))
        return false;
    const tg_model *models[2];
    for (size_t s = 0; s < 2; s++)
        if (!(models[s] = tg_model_open(arena, &inputs.data, paths[s], kernels, err)))
            return false;
    tg_diff diff;
    return tg_diff_pair(arena, models, request.policy, &diff, err) &&
           tg_diff_measure(arena, &diff, &command->pool, err) &&
           tg_source_check_unchanged(&inputs.data, err) &&
           (put_document(&command->json, paths, models, &diff) ||
            tg_fail(err, TG_ERROR_VERIFY, "%s and %s differ", paths[0], paths[1]));
}

togguf_report *togguf_diff(const char *a, const char *b, const togguf_options *options) {
    const char *const *paths = (const char *const[]){a, b};
    tg_command command;
    bool ok = tg_command_begin(&command, options, TOGGUF_DIFF) &&
              tg_command_name_inputs(&command, &paths, 2) && compare(&command, paths);
    return tg_command_end(&command, ok);
}
