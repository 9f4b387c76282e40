// Finds what a known model lacks. ComfyUI would fill a missing layer with zeros and say little, and
// stable-diffusion.cpp would refuse the file. A model that is whole but for a few tensors is
// refused. One that lacks much is a fragment or a relative, and gets a warning.
#include "base/bytes.h"
#include "base/name_list.h"
#include "base/pattern.h"
#include "base/text.h"
#include "policy/arrange/common/arrangement.h"
#include "policy/detect/layers.h"

#include <stdlib.h>
#include <string.h>

enum {
    // Blocks with higher numbers are not checked.
    MOST_BLOCKS = 512
};

// Which blocks of a stack something is in.
typedef struct {
    uint64_t bits[MOST_BLOCKS / 64];
    size_t count, end; // `end` is one more than the highest number
} block_set;

// A stack of blocks, such as "blocks.", or one tensor of each of its blocks.
typedef struct {
    const char *name;   // the local name of the first tensor that was seen
    size_t stem_length; // the part of `name` before the block's number
    const char *rest;   // the part after it; NULL for a stack
    size_t stack;       // the position of its stack

    block_set blocks;
} group;

typedef struct {
    tg_arrangement *a;
    const tg_submodel *submodel;
    TG_LIST(group) groups;
    tg_index index; // the stem followed by the rest, to position in `groups`
    tg_name_list missing;
    size_t tensor_count, in_blocks;
    bool is_relative; // a tensor is missing from too many blocks for that to be an accident
} checker;

static bool has_block(const block_set *set, size_t block) {
    return set->bits[block / 64] >> block % 64 & 1;
}

static void add_block(block_set *set, size_t block) {
    set->count += !has_block(set, block);
    set->bits[block / 64] |= UINT64_C(1) << block % 64;
    set->end = (size_t)tg_max(set->end, block + 1);
}

// Adds a block to the group that `sought` describes. Returns its position, or TG_NOT_FOUND.
static size_t add_to_group(checker *c, group sought, size_t block) {
    tg_arrangement *a = c->a;
    const char *rest = sought.rest ? sought.rest : "";
    size_t position = tg_index_find_joined(&c->index, sought.name, sought.stem_length, rest);
    if (position >= c->groups.count) {
        position = c->groups.count;
        const char *key = tg_arena_format(a->scratch, a->err, "%.*s%s", (int)sought.stem_length,
                                          sought.name, rest);
        if (!key || !TG_PUSH(a->scratch, &c->groups, a->err) ||
            !tg_index_put(a->scratch, &c->index, key, position, a->err))
            return TG_NOT_FOUND;
        c->groups.items[position] = sought;
    }
    add_block(&c->groups.items[position].blocks, block);
    return position;
}

static bool add_tensor(checker *c, const tg_output_tensor *tensor) {
    const char *name = tensor->local_name, *number = tg_find_block_number(name);
    char *rest = NULL;
    unsigned long long block = number ? strtoull(number, &rest, 10) : MOST_BLOCKS;
    c->tensor_count++;
    // A sequence of layers, unlike a stack of blocks, has no names within each step.
    if (block >= MOST_BLOCKS || !strchr(rest + 1, '.'))
        return true;
    c->in_blocks++;
    group sought = {.name = name, .stem_length = (size_t)(number - name)};
    sought.stack = add_to_group(c, sought, (size_t)block);
    sought.rest = rest;
    return sought.stack != TG_NOT_FOUND && add_to_group(c, sought, (size_t)block) != TG_NOT_FOUND;
}

// Names the members of `expected` that the group is not in. NULL stands for every number up to its
// last. They are missing only if the group is in at least as many blocks as it is not in.
static bool list_missing(checker *c, const group *g, const block_set *expected) {
    size_t wanted = expected ? expected->count : g->blocks.end;
    if (2 * g->blocks.count < wanted + !expected)
        return true;
    c->is_relative |= expected && wanted - g->blocks.count > tg_max(wanted / 8, 1);
    for (size_t block = 0; block < (expected ? expected->end : wanted); block++) {
        if (has_block(&g->blocks, block) || (expected && !has_block(expected, block)))
            continue;
        const char *name =
            tg_arena_format(c->a->scratch, c->a->err, "%.*s%zu%s", (int)g->stem_length, g->name,
                            block, g->rest ? g->rest : ".*");
        if (!name)
            return false;
        tg_name_list_add(&c->missing, name);
    }
    return true;
}

static bool check_blocks(checker *c) {
    const tg_outline *outline = c->a->outline;
    for (size_t i = 0; i < outline->tensors.count; i++)
        if (outline->tensors.items[i].submodel == c->submodel &&
            !add_tensor(c, &outline->tensors.items[i]))
            return false;
    for (size_t i = 0; i < c->groups.count; i++) {
        const group *g = &c->groups.items[i];
        // Only a stack that is called one is sure to use every number.
        bool checked = g->rest || tg_counts_blocks(g->name, g->name + g->stem_length);
        // A runtime whose tensors are listed is checked by that list, but takes any bias for
        // optional.
        bool regular = !tg_patterns_match(&c->submodel->family->irregular, g->name) ||
                       (outline->conventions.follows_config && outline->engine->shapes.count > 0 &&
                        g->rest && tg_ends_with(g->rest, ".bias"));
        if (checked && regular &&
            !list_missing(c, g, g->rest ? &c->groups.items[g->stack].blocks : NULL))
            return false;
    }
    return true;
}

static bool has_match(const checker *c, const char *pattern) {
    const tg_outline *outline = c->a->outline;
    for (size_t i = 0; i < outline->tensors.count; i++) {
        const tg_output_tensor *tensor = &outline->tensors.items[i];
        if (tensor->submodel == c->submodel && tg_pattern_matches(pattern, tensor->local_name))
            return true;
    }
    return false;
}

// The family's patterns use its own names, which a naming's tensors have only once they are
// renamed.
static bool has_family_names(const tg_outline *outline, const tg_submodel *submodel) {
    for (size_t i = 0; submodel->naming && i < outline->tensors.count; i++) {
        const tg_output_tensor *tensor = &outline->tensors.items[i];
        const char *before =
            tg_submodel_local_name(submodel, tg_values_origin(&tensor->values)->name);
        if (tensor->submodel == submodel && strcmp(tensor->local_name, before) != 0)
            return true;
    }
    return !submodel->naming && submodel->near_miss.family != submodel->family;
}

// Braces around a single name only make a pattern match that name whole, so they are not shown.
static const char *shown_pattern(tg_arrangement *a, const char *pattern) {
    size_t length = strlen(pattern);
    if (pattern[0] != '{' || strpbrk(pattern, ",}") != pattern + length - 1)
        return pattern;
    return tg_arena_text(a->scratch, pattern + 1, length - 2, a->err);
}

static bool check_submodel(tg_arrangement *a, const tg_submodel *submodel) {
    checker c = {.a = a, .submodel = submodel};
    const tg_family *family = submodel->family;
    for (size_t i = 0; i < family->required.count; i++) {
        if (has_match(&c, family->required.items[i]))
            continue;
        const char *name = shown_pattern(a, family->required.items[i]);
        if (!name)
            return false;
        tg_name_list_add(&c.missing, name);
    }
    size_t lacks_required = c.missing.count;
    if (!check_blocks(&c))
        return false;
    if (c.missing.count == 0)
        return true;
    bool has_both_ends = c.in_blocks > 0 && c.in_blocks < c.tensor_count;
    bool has_most = lacks_required <= 1 || 2 * lacks_required <= family->required.count;
    a->outline->is_fragment |= submodel == a->outline->main && !has_most;
    if (tg_is_fragment(c.tensor_count) || !has_both_ends || !has_most || c.is_relative)
        return tg_add_outline_notice(
            a, TG_NOTICE_MODEL_FRAGMENT,
            "this %s model lacks %s, which runtimes would refuse or fill with zeros; check that it "
            "is a whole model, and not a part or a relative of one",
            family->name, tg_format_names(&c.missing).text);
    return tg_add_outline_notice(
        a, TG_NOTICE_INCOMPLETE_MODEL,
        "this %s model is whole but for %s, which runtimes would refuse or fill with zeros; "
        "download it again, or save it again with all its layers",
        family->name, tg_format_names(&c.missing).text);
}

bool tg_warn_of_missing_layers(tg_arrangement *a) {
    for (size_t i = 0; i < a->outline->submodels.count; i++) {
        const tg_submodel *submodel = &a->outline->submodels.items[i];
        bool known = !tg_family_is_generic(submodel->family);
        if (submodel->selected && known && has_family_names(a->outline, submodel) &&
            !check_submodel(a, submodel))
            return false;
    }
    return true;
}
