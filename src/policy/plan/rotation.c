// ConvRot that stays in the file. An engine that rotates the activations of some layers lets their
// int8 codes be kept. Anywhere else a rotated weight would give noise.
#include "base/text.h"
#include "policy/plan/planner.h"

#include <string.h>

bool tg_rotation_may_stay(const tg_planner *p, const tg_output_tensor *tensor) {
    uint32_t group = tg_values_stored_form(&tensor->values).rotation;
    // The key that lists the rotated tensors has no way to escape its separators.
    return p->request->rotation != TG_ROTATION_UNDO && tensor->values.piece_count == 1 &&
           tg_runtimes_rotation_caveat(p->outline->runtimes, group) &&
           !strpbrk(tensor->name, ":;") &&
           tg_patterns_match(&p->outline->engine->rotated, tensor->name);
}

static uint32_t kept_group(const tg_entry *entry) {
    return entry->keep_rotation ? tg_values_stored_form(&entry->tensor->values).rotation : 0;
}

static bool are_alike(const tg_entry *a, const tg_entry *b) {
    return a->type == b->type &&
           tg_shape_row_length(&a->tensor->shape) == tg_shape_row_length(&b->tensor->shape);
}

// The layers of one block that share an input. Their names start with `stem_length` bytes of
// `name`.
typedef struct {
    const tg_shared_input *shared;
    const char *name;
    size_t stem_length;
} layer_group;

// NULL if the model lacks that layer.
static tg_entry *member_of(const tg_planner *p, layer_group group, size_t i) {
    size_t position = tg_index_find_joined(&p->outline->index, group.name, group.stem_length,
                                           group.shared->layers.items[i]);
    return position == TG_NOT_FOUND ? NULL : &p->plan->entries[position];
}

static void make_group_consistent(const tg_planner *p, const tg_override *overrides,
                                  layer_group group, const tg_entry *rotated) {
    bool agree = true, alike = true;
    for (size_t i = 0; i < group.shared->layers.count; i++) {
        const tg_entry *member = member_of(p, group, i);
        agree &= !member || kept_group(member) == kept_group(rotated);
        alike &= !member || are_alike(member, rotated);
    }
    if (agree || (group.shared->only_if_alike && !alike))
        return;
    for (size_t i = 0; i < group.shared->layers.count; i++) {
        tg_entry *member = member_of(p, group, i);
        if (member && member->keep_rotation)
            *member =
                tg_entry_choose(p, member->tensor, overrides[member - p->plan->entries], false);
    }
}

void tg_rotation_make_consistent(const tg_planner *p, const tg_override *overrides) {
    const tg_engine *engine = p->outline->engine;
    for (size_t k = 0; k < engine->shared_inputs.count; k++) {
        const tg_shared_input *shared = &engine->shared_inputs.items[k];
        for (size_t i = 0; i < p->plan->entry_count; i++) {
            const tg_entry *entry = &p->plan->entries[i];
            const char *name = entry->tensor->name;
            for (size_t j = 0; entry->keep_rotation && j < shared->layers.count; j++) {
                const char *layer = shared->layers.items[j];
                if (tg_ends_with(name, layer))
                    make_group_consistent(p, overrides,
                                          (layer_group){shared, name, strlen(name) - strlen(layer)},
                                          entry);
            }
        }
    }
}
