#include "weights/adapter/layer.h"

#include "base/bytes.h"

#include <math.h>

#define DAMAGED "the adapter is damaged or incomplete, so download or save it again"

typedef struct {
    tg_arena *arena;
    tg_decoder *decoder;
    const char *stem;
    const tg_raw_tensor *const *parts;
    const tg_peft_config *config;
    tg_updates *updates;
    tg_error *err;
} builder;

#define fail_on(b, raw, ...)                                                                       \
    tg_fail_tensor((b)->err, TG_ERROR_MALFORMED, (raw)->file->path, (raw)->name, __VA_ARGS__)

static bool fail_mismatch(const builder *b, const tg_raw_tensor *raw, const tg_raw_tensor *other) {
    return fail_on(b, raw, "its shape %s does not fit %s of '%s'; " DAMAGED,
                   tg_format_shape(&raw->shape).text, tg_format_shape(&other->shape).text,
                   other->name);
}

static bool fail_incomplete(const builder *b, const tg_raw_tensor *present) {
    return fail_on(b, present, "a factor of its layer is missing; " DAMAGED);
}

static uint64_t rows_of(const tg_raw_tensor *raw) {
    return raw->shape.rank > 0 ? raw->shape.extents[0] : 1;
}

static uint64_t columns_of(const tg_raw_tensor *raw) {
    return tg_shape_count(&raw->shape) / rows_of(raw);
}

static bool check_values(const builder *b, const tg_raw_tensor *raw) {
    if (tg_shape_count(&raw->shape) == 0)
        return fail_on(b, raw, "it is empty; " DAMAGED);
    return tg_type_of(raw->type)->kind == TG_KIND_FLOAT ||
           tg_fail_tensor(b->err, TG_ERROR_UNSUPPORTED, raw->file->path, raw->name,
                          "it is %s, and a quantized adapter can't be merged; use the adapter's "
                          "F16, BF16 or F32 release",
                          tg_type_name(raw->type));
}

static bool make_whole(const builder *b, const tg_raw_tensor *raw, tg_adapter_matrix *m) {
    if (!check_values(b, raw))
        return false;
    *m = (tg_adapter_matrix){.rows = rows_of(raw), .columns = columns_of(raw), .left = raw};
    return true;
}

// Works out the sizes of a product whose tensors are set. `present` is any tensor of its layer.
static bool size_product(const builder *b, const tg_raw_tensor *present, tg_adapter_matrix *m) {
    if (!m->left || !m->right)
        return fail_incomplete(b, present);
    if (!check_values(b, m->left) || !check_values(b, m->right) ||
        (m->core && !check_values(b, m->core)))
        return false;
    m->rows = m->left_transposed ? columns_of(m->left) : rows_of(m->left);
    m->columns = m->right_transposed ? rows_of(m->right) : columns_of(m->right);
    m->rank = tg_shape_count(&m->right->shape) / m->columns;
    if (tg_shape_count(&m->left->shape) / m->rows != m->rank)
        return fail_mismatch(b, m->left, m->right);
    if (m->rank > TG_MAX_ADAPTER_RANK)
        return tg_fail_tensor(b->err, TG_ERROR_LIMIT, m->right->file->path, m->right->name,
                              "its rank is above %d; resize the adapter", TG_MAX_ADAPTER_RANK);
    if (!m->core)
        return true;
    const tg_shape *core = &m->core->shape;
    return (core->rank >= 2 && core->extents[0] == m->rank && core->extents[1] == m->rank &&
            tg_checked_multiply(m->columns, columns_of(m->core) / m->rank, &m->columns)) ||
           fail_mismatch(b, m->core, m->right);
}

// LyCORIS stores the left factor transposed when there is a core.
static tg_adapter_matrix lycoris_product(const tg_raw_tensor *left, const tg_raw_tensor *right,
                                         const tg_raw_tensor *core) {
    return (tg_adapter_matrix){
        .left = left, .right = right, .core = core, .left_transposed = core != NULL};
}

// The first tensor that the layer has of those parts, or NULL.
static const tg_raw_tensor *any_of(const builder *b, tg_adapter_part first, tg_adapter_part last) {
    for (tg_adapter_part part = first; part <= last; part++)
        if (b->parts[part])
            return b->parts[part];
    return NULL;
}

static bool make_lora(const builder *b, const tg_raw_tensor *present, tg_update *u) {
    const tg_raw_tensor *const *parts = b->parts;
    u->form = TG_FORM_LORA;
    if (any_of(b, TG_PART_UP, TG_PART_MID))
        u->first = (tg_adapter_matrix){
            .left = parts[TG_PART_UP], .right = parts[TG_PART_DOWN], .core = parts[TG_PART_MID]};
    else
        u->first = (tg_adapter_matrix){.left = parts[TG_PART_EMBEDDING_A],
                                       .right = parts[TG_PART_EMBEDDING_B],
                                       .left_transposed = true,
                                       .right_transposed = true};
    if (!size_product(b, present, &u->first))
        return false;
    u->rows = u->first.rows;
    u->columns = u->first.columns;
    u->rank = u->first.rank;
    return true;
}

static bool make_loha(const builder *b, const tg_raw_tensor *present, tg_update *u) {
    const tg_raw_tensor *const *parts = b->parts;
    u->form = TG_FORM_LOHA;
    u->first =
        lycoris_product(parts[TG_PART_HADA_W1_A], parts[TG_PART_HADA_W1_B], parts[TG_PART_HADA_T1]);
    u->second =
        lycoris_product(parts[TG_PART_HADA_W2_A], parts[TG_PART_HADA_W2_B], parts[TG_PART_HADA_T2]);
    if (!size_product(b, present, &u->first) || !size_product(b, present, &u->second))
        return false;
    u->rows = u->first.rows;
    u->columns = u->first.columns;
    u->rank = u->first.rank;
    if (u->second.rows != u->rows)
        return fail_mismatch(b, u->second.left, u->first.left);
    return u->second.columns == u->columns || fail_mismatch(b, u->second.right, u->first.right);
}

static bool make_lokr(const builder *b, const tg_raw_tensor *present, tg_update *u) {
    const tg_raw_tensor *const *parts = b->parts;
    const tg_raw_tensor *w1 = parts[TG_PART_LOKR_W1], *w2 = parts[TG_PART_LOKR_W2];
    u->form = TG_FORM_LOKR;
    u->first = lycoris_product(parts[TG_PART_LOKR_W1_A], parts[TG_PART_LOKR_W1_B], NULL);
    u->second =
        lycoris_product(parts[TG_PART_LOKR_W2_A], parts[TG_PART_LOKR_W2_B], parts[TG_PART_LOKR_T2]);
    if (!(w1 ? make_whole(b, w1, &u->first) : size_product(b, present, &u->first)) ||
        !(w2 ? make_whole(b, w2, &u->second) : size_product(b, present, &u->second)))
        return false;
    u->rank = u->second.rank > 0 ? u->second.rank : u->first.rank;
    return (tg_checked_multiply(u->first.rows, u->second.rows, &u->rows) &&
            tg_checked_multiply(u->first.columns, u->second.columns, &u->columns)) ||
           fail_mismatch(b, u->first.left, u->second.left);
}

static bool read_scale(const builder *b, tg_update *u) {
    if (u->rank == 0)
        return true;
    if (!u->alpha)
        return !b->config || tg_peft_scale(b->config, u->stem, u->rank, &u->scale, b->err);
    float alpha;
    if (tg_shape_count(&u->alpha->shape) != 1)
        return fail_on(b, u->alpha, "its shape is %s, but an alpha is one number; " DAMAGED,
                       tg_format_shape(&u->alpha->shape).text);
    if (!tg_adapter_read(b->decoder, u->alpha, 0, 1, &alpha, b->err))
        return false;
    u->scale = alpha / (float)u->rank;
    return true;
}

static bool read_dora(const builder *b, tg_update *u) {
    const tg_raw_tensor *m = u->magnitude = any_of(b, TG_PART_DORA_SCALE, TG_PART_MAGNITUDE);
    if (!m)
        return true;
    if (!check_values(b, m))
        return false;
    uint64_t count = tg_shape_count(&m->shape);
    // PEFT holds the update of an embedding transposed, and its norms with it.
    if (!b->parts[TG_PART_DORA_SCALE])
        u->dora = b->parts[TG_PART_EMBEDDING_A] ? TG_DORA_CHANNELS : TG_DORA_ROWS_AFTER;
    else if (m->shape.rank < 2)
        return tg_fail_tensor(b->err, TG_ERROR_UNSUPPORTED, m->file->path, m->name,
                              "it has one dimension, so it may scale rows or columns; save it as "
                              "[rows, 1] or [1, columns]");
    else
        u->dora = rows_of(m) == u->rows ? TG_DORA_ROWS_BEFORE : TG_DORA_CHANNELS;
    bool fits = u->dora == TG_DORA_CHANNELS
                    ? (rows_of(m) == 1 || m->shape.rank == 1) && u->columns % count == 0
                    : count == u->rows;
    return fits || fail_mismatch(b, m, u->first.left);
}

static bool read_growth(const builder *b, tg_update *u) {
    const tg_raw_tensor *raw = u->reshape = b->parts[TG_PART_RESHAPE];
    if (!raw)
        return true;
    float extents[TG_MAX_RANK];
    uint64_t rank = tg_shape_count(&raw->shape);
    bool valid = rank > 0 && rank <= TG_MAX_RANK;
    if (valid && !tg_adapter_read(b->decoder, raw, 0, (size_t)rank, extents, b->err))
        return false;
    for (; valid && u->grown.rank < rank; u->grown.rank++) {
        float extent = extents[u->grown.rank];
        valid = extent >= 1 && extent < 0x1p24F && extent == floorf(extent);
        u->grown.extents[u->grown.rank] = valid ? (uint64_t)extent : 0;
    }
    u->grows = true;
    return (valid && tg_shape_within_limit(&u->grown)) ||
           fail_on(b, raw, "it holds no valid shape; " DAMAGED);
}

static bool add(const builder *b, const tg_update *update) {
    tg_update *added = TG_PUSH(b->arena, b->updates, b->err);
    if (added)
        *added = *update;
    return added != NULL;
}

// Sets `*scale` to that of the update, if there is one.
static bool add_factored(const builder *b, float *scale) {
    const tg_raw_tensor *loha = any_of(b, TG_PART_HADA_W1_A, TG_PART_HADA_T2);
    const tg_raw_tensor *lokr = any_of(b, TG_PART_LOKR_W1, TG_PART_LOKR_T2);
    const tg_raw_tensor *lora = any_of(b, TG_PART_UP, TG_PART_EMBEDDING_B);
    if (!loha && !lokr && !lora)
        return true;
    tg_update u = {.stem = b->stem, .scale = 1, .alpha = b->parts[TG_PART_ALPHA]};
    bool ok = lokr   ? make_lokr(b, lokr, &u)
              : loha ? make_loha(b, loha, &u)
                     : make_lora(b, lora, &u);
    ok = ok && read_scale(b, &u) && read_dora(b, &u) && read_growth(b, &u) && add(b, &u);
    *scale = u.scale;
    return ok;
}

// Does nothing if `raw` is NULL.
static bool add_whole(const builder *b, const tg_raw_tensor *raw, tg_update_form form, bool of_bias,
                      float scale) {
    if (!raw)
        return true;
    tg_update u = {.stem = b->stem,
                   .of_bias = of_bias,
                   .form = form,
                   .scale = scale,
                   .alpha = b->parts[TG_PART_ALPHA]};
    if (!make_whole(b, raw, &u.first))
        return false;
    u.rows = u.first.rows;
    u.columns = u.first.columns;
    return add(b, &u);
}

static bool add_modulation_difference(const builder *b) {
    const tg_raw_tensor *raw = b->parts[TG_PART_MODULATION_DIFFERENCE];
    builder of_table = *b;
    if (raw && !(of_table.stem = tg_arena_format(b->arena, b->err, "%s.modulation", b->stem)))
        return false;
    return add_whole(&of_table, raw, TG_FORM_DIFFERENCE, false, 1);
}

bool tg_layer_add_updates(tg_arena *arena, tg_decoder *decoder, const tg_adapter_layer *layer,
                          const tg_peft_config *config, tg_updates *updates, tg_error *err) {
    const tg_raw_tensor *const *parts = layer->parts;
    const builder *b = &(builder){arena, decoder, layer->stem, parts, config, updates, err};
    // PEFT saves a layer's own weights beside the factors if training may have changed them.
    if (!add_whole(b, parts[TG_PART_BASE_WEIGHT], TG_FORM_REPLACEMENT, false, 1) ||
        !add_whole(b, parts[TG_PART_BASE_BIAS], TG_FORM_REPLACEMENT, true, 1))
        return false;
    // As in ComfyUI, a replacement wins over a difference, and that over factors.
    const tg_raw_tensor *replacement = any_of(b, TG_PART_REPLACEMENT, TG_PART_NORM_SCALE);
    const tg_raw_tensor *difference = parts[TG_PART_DIFFERENCE];
    float scale = 1;
    bool ok = replacement  ? add_whole(b, replacement, TG_FORM_REPLACEMENT, false, 1)
              : difference ? add_whole(b, difference, TG_FORM_DIFFERENCE, false, 1)
                           : add_factored(b, &scale);
    return ok && add_modulation_difference(b) &&
           add_whole(b, parts[TG_PART_BIAS_DIFFERENCE], TG_FORM_DIFFERENCE, true, 1) &&
           add_whole(b, parts[TG_PART_UP_BIAS], TG_FORM_DIFFERENCE, true, config ? scale : 1);
}
