#include "policy/arrange/acestep/acestep.h"

#include "read/checkpoint/open.h"
#include "read/companions/companions.h"
#include "read/tokenizer/vocabulary.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_LATENT = 1 << 22 // values; ACE-Step's has 960,000
};

static const tg_file_conventions conventions = {
    .quantizes_tiny_matrices = true, .sees_row_as_vector = true, .skips_uneven_rows = true};

static bool is_latent(const tg_output_tensor *tensor) {
    const char *latent = tensor->submodel->family->engine.acestep.latent.tensor;
    return latent && strcmp(tensor->name, latent) == 0;
}

// The latent comes last, as it does when it is added from another file.
static int compare_names(const void *left, const void *right) {
    const tg_output_tensor *x = left, *y = right;
    int order = is_latent(x) - is_latent(y);
    return order != 0 ? order : strcmp(x->name, y->name);
}

static bool check_donor_needs(tg_arrangement *a) {
    const tg_model *donor = a->request->donor;
    const tg_engine *engine = a->outline->engine;
    bool lacks_config =
        engine->acestep.config && !tg_metadata_string(&donor->metadata, engine->acestep.config);
    bool lacks_latent = engine->acestep.latent.tensor &&
                        tg_index_find(&donor->index, engine->acestep.latent.tensor) == TG_NOT_FOUND;
    return !(lacks_config || lacks_latent) ||
           tg_fail(a->err, TG_ERROR_DONOR,
                   "%s: the donor lacks the %s %s; use an %s GGUF that was made from the model's "
                   "folder",
                   donor->checkpoint->path, lacks_config ? "key" : "tensor",
                   lacks_config ? engine->acestep.config : engine->acestep.latent.tensor,
                   a->outline->architecture);
}

static float *transpose(const tg_arrangement *a, const tg_raw_tensor *raw, size_t channels,
                        size_t frames) {
    float *row = TG_NEW(a->scratch, float, frames, a->err);
    float *values = row ? TG_NEW(a->arena, float, channels *frames, a->err) : NULL;
    for (size_t channel = 0; values && channel < channels; channel++) {
        if (!tg_raw_read(raw, channel * frames * sizeof *row, row, frames * sizeof *row, a->err))
            return NULL;
        for (size_t frame = 0; frame < frames; frame++)
            values[frame * channels + channel] = row[frame];
    }
    return values;
}

static bool add_latent(tg_arrangement *a, const tg_latent *latent) {
    if (!latent->tensor)
        return true;
    if (!tg_take_from_donor(a, latent->tensor))
        return false;
    if (tg_outline_has(a->outline, latent->tensor))
        return true;
    uint64_t channels = latent->channels;
    const char *path;
    if (!tg_find_companion(a->arena, a->model->checkpoint, latent->file, &path, a->err))
        return false;
    if (!path)
        return true;
    const tg_checkpoint *file =
        tg_checkpoint_open(a->scratch, a->model->checkpoint->log, path, a->err);
    if (!file)
        return false;
    const tg_raw_tensor *stored = file->tensors.count == 1 ? file->tensors.items : NULL;
    uint64_t count = stored ? tg_shape_count(&stored->shape) : 0;
    if (count == 0 || count > LARGEST_LATENT || stored->type != TG_F32 ||
        count / tg_shape_row_length(&stored->shape) != channels)
        return tg_fail(a->err, TG_ERROR_MALFORMED,
                       "%s: it must hold one F32 tensor with %" PRIu64
                       " rows; download it again, or pass --donor",
                       path, channels);
    float *values = transpose(a, stored, (size_t)channels, (size_t)(count / channels));
    // The values are in memory, but messages about a tensor name its file.
    const tg_source *source = values ? tg_source_open(a->arena, NULL, path, a->err) : NULL;
    tg_shape shape = {2, {count / channels, channels}};
    tg_raw_tensor *raw = source ? tg_raw_of_floats(a->arena, values, shape, source, a->err) : NULL;
    return raw && tg_add_raw_tensor(a, latent->tensor, raw);
}

static bool add_vocabulary(tg_arrangement *a) {
    const tg_checkpoint *checkpoint = a->model->checkpoint;
    tg_metadata *keys = &a->outline->metadata;
    const char *tokens, *merges;
    if (!a->outline->engine->acestep.bpe_vocabulary || tg_metadata_find(keys, TG_KEY_TOKENS))
        return true;
    if (!tg_find_companion(a->scratch, checkpoint, "vocab.json", &tokens, a->err) ||
        !tg_find_companion(a->scratch, checkpoint, "merges.txt", &merges, a->err))
        return false;
    return !tokens || !merges ||
           tg_vocabulary_from_bpe(a->arena, checkpoint->log, tokens, merges, keys, a->err);
}

static bool check_complete(const tg_arrangement *a) {
    const tg_outline *outline = a->outline;
    const tg_engine *engine = outline->engine;
    bool lacks_config = engine->acestep.needs_config && engine->acestep.config &&
                        !tg_metadata_string(&outline->metadata, engine->acestep.config);
    bool lacks_latent =
        engine->acestep.latent.tensor && !tg_outline_has(outline, engine->acestep.latent.tensor);
    const char *other = engine->except_for.count > 0 ? engine->except_for.items[0] : NULL;
    if (!lacks_config && !lacks_latent)
        return true;
    const char *remedy =
        other ? tg_arena_format(a->scratch, a->err, "; with --runtime %s it needs no donor", other)
              : "";
    return remedy &&
           tg_fail(
               a->err, TG_ERROR_DONOR,
               "%s: this model can't be loaded without its %s%s%s; pass --donor with any %s GGUF "
               "of the same model size, or put what is missing beside the input%s",
               a->path, lacks_config ? "config.json" : "",
               lacks_config && lacks_latent ? " and " : "",
               lacks_latent ? engine->acestep.latent.file : "", outline->architecture, remedy);
}

bool tg_arrange_for_acestep(tg_arrangement *a) {
    tg_outline *outline = a->outline;
    const tg_latent *latent = &outline->engine->acestep.latent;
    outline->conventions = conventions;
    if (!tg_choose_prefixes(a) || !tg_make_tensors(a, tg_drop_by_family, tg_convert_by_family))
        return false;
    // As the engines' own converter does.
    qsort(outline->tensors.items, outline->tensors.count, sizeof(tg_output_tensor), compare_names);
    if (!tg_index_tensors(a) || !tg_repair_shapes(a) ||
        (a->request->donor && !check_donor_needs(a)))
        return false;
    return tg_check_donor(a, latent->tensor, true) && tg_inherit_metadata(a, "", "") &&
           tg_record_transforms(a) && tg_check_label(a) && tg_set_acestep_config(a) &&
           add_vocabulary(a) && tg_add_tokenizer_tensor(a) && add_latent(a, latent) &&
           check_complete(a) && tg_review_model(a) && tg_check_acestep_needs(a) &&
           tg_review_loading(a);
}

void tg_take_as_acestep_file(tg_arrangement *a) {
    const tg_engine *engine = a->outline->engine;
    a->outline->conventions = conventions;
    a->outline->is_own_donor = tg_engine_has_tensor_in(engine, &a->model->index) &&
                               engine->acestep.config &&
                               tg_metadata_string(&a->model->metadata, engine->acestep.config);
}
