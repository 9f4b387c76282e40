// Turns the layers of a mixture of experts into stacks. After the renames, a checkpoint has either
// a matrix for each expert, "BLOCK.experts.7.LAYER.weight", or a stack already,
// "BLOCK.experts.LAYER". Either may hold the rows of several of the output's stacks.
#include "base/text.h"
#include "policy/arrange/common/arrangement.h"
#include "policy/arrange/llamacpp/config.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define EXPERTS ".experts."

typedef struct {
    tg_arrangement *a;
    uint64_t expert_count;
    TG_LIST(tg_output_tensor) tensors; // the new list; in the scratch arena
    tg_index stacks;                   // name to position in `tensors`
} stacker;

// A source tensor that holds a layer of one expert, or of all of them.
typedef struct {
    const tg_output_tensor *tensor;
    const tg_expert_layer *layer; // NULL if it is no such tensor
    int block_length;             // of the name before EXPERTS
    bool stacked;
    uint64_t expert; // 0 if it is stacked
} member;

static member recognise(const tg_output_tensor *tensor) {
    const tg_language_model *rules = &tensor->submodel->family->language_model;
    member m = {.tensor = tensor};
    const char *found = strstr(tensor->name, EXPERTS);
    if (!found)
        return m;
    const char *rest = found + strlen(EXPERTS);
    size_t digits = strspn(rest, "0123456789");
    m.block_length = (int)(found - tensor->name);
    m.stacked = digits == 0 || rest[digits] != '.';
    if (!m.stacked) {
        m.expert = strtoull(rest, NULL, 10);
        rest += digits + 1;
    }
    for (size_t i = 0; i < rules->experts.count; i++) {
        const char *from = rules->experts.items[i].from;
        if (tg_starts_with(rest, from) &&
            (!rest[strlen(from)] || strcmp(rest + strlen(from), ".weight") == 0))
            m.layer = &rules->experts.items[i];
    }
    return m;
}

static bool append(stacker *s, tg_output_tensor tensor) {
    tg_output_tensor *slot = TG_PUSH(s->a->scratch, &s->tensors, s->a->err);
    if (slot)
        *slot = tensor;
    return slot != NULL;
}

// Makes the stack, with no expert in it, if this is its first member.
static tg_output_tensor *find_stack(stacker *s, const member *m, const char *layer,
                                    const tg_shape *shape) {
    tg_arrangement *a = s->a;
    const char *name = tg_arena_format(a->scratch, a->err, "%.*s.%s.weight", m->block_length,
                                       m->tensor->name, layer);
    if (!name)
        return NULL;
    size_t position = tg_index_find(&s->stacks, name);
    if (position != TG_NOT_FOUND)
        return &s->tensors.items[position];
    tg_output_tensor stack = *m->tensor;
    stack.name = stack.local_name = tg_arena_text(a->arena, name, strlen(name), a->err);
    stack.shape = *shape;
    stack.values =
        (tg_values){.pieces = TG_NEW(a->arena, tg_piece, (size_t)s->expert_count, a->err),
                    .piece_count = (size_t)s->expert_count};
    position = s->tensors.count;
    return stack.name && stack.values.pieces && append(s, stack) &&
                   tg_index_put(a->scratch, &s->stacks, stack.name, position, a->err)
               ? &s->tensors.items[position]
               : NULL;
}

static bool fail_misfit(const stacker *s, const tg_tensor *source) {
    return tg_fail_source_tensor(
        s->a, source,
        "with its name and its shape %s, it has no place among the config's "
        "%" PRIu64 " experts; convert the model with its own config.json",
        tg_format_shape(&source->shape).text, s->expert_count);
}

static bool add_member(stacker *s, const member *m) {
    const tg_tensor *source = tg_values_origin(&m->tensor->values);
    const uint64_t *matrix = source->shape.extents + m->stacked;
    uint64_t parts = m->layer->to.count, experts = m->stacked ? s->expert_count : 1;
    if (source->shape.rank != 2U + m->stacked || matrix[0] % parts != 0 ||
        m->expert >= s->expert_count || (m->stacked && source->shape.extents[0] != experts))
        return fail_misfit(s, source);
    tg_shape shape = {3, {s->expert_count, matrix[0] / parts, matrix[1]}};
    uint64_t count = shape.extents[1] * shape.extents[2];
    for (size_t part = 0; part < parts; part++) {
        tg_output_tensor *stack = find_stack(s, m, m->layer->to.items[part], &shape);
        if (!stack)
            return false;
        tg_piece *pieces = (tg_piece *)stack->values.pieces + m->expert;
        for (uint64_t i = 0; i < experts; i++) {
            if (pieces[i].tensor || !tg_shape_equal(&stack->shape, &shape))
                return fail_misfit(s, source);
            pieces[i] = (tg_piece){source, (i * parts + part) * count, count};
        }
    }
    return true;
}

static bool check_whole(const stacker *s, const tg_output_tensor *tensor) {
    for (size_t i = 0; i < tensor->values.piece_count; i++)
        if (!tensor->values.pieces[i].tensor)
            return tg_fail(s->a->err, TG_ERROR_MALFORMED,
                           "%s: it lacks expert %zu of the %" PRIu64
                           " that make '%s'; download the whole model again",
                           s->a->path, i, s->expert_count, tensor->name);
    return true;
}

bool tg_stack_experts(tg_arrangement *a) {
    enum {
        MOST_EXPERTS = 4096
    };
    tg_outline *outline = a->outline;
    if (outline->main->family->language_model.experts.count == 0)
        return true;
    stacker s = {.a = a, .expert_count = tg_outline_hyperparameter(outline, TG_KEY_EXPERT_COUNT)};
    if (s.expert_count > MOST_EXPERTS)
        return tg_fail(a->err, TG_ERROR_LIMIT,
                       "%s: its config has over %d experts; download the config again", a->path,
                       MOST_EXPERTS);
    for (size_t i = 0; i < outline->tensors.count; i++) {
        member m = recognise(&outline->tensors.items[i]);
        if (!(m.layer ? add_member(&s, &m) : append(&s, *m.tensor)))
            return false;
    }
    outline->tensors.count = 0;
    for (size_t i = 0; i < s.tensors.count; i++) {
        tg_output_tensor *slot = TG_PUSH(a->arena, &outline->tensors, a->err);
        if (!slot || !check_whole(&s, &s.tensors.items[i]))
            return false;
        *slot = s.tensors.items[i];
    }
    return true;
}
