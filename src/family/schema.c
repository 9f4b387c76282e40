#include "family/schema.h"

#include <string.h>

// The member `key` of the object that the enclosing function calls `field`.
#define MEMBER(key) ((const tg_field[]){tg_field_member(field, key)})
#define PUSH(list) TG_PUSH(field->document->arena, list, field->document->err)

static const char *const role_names[TG_ROLE_COUNT] = {"embedding", "vision", "sensitive", "value",
                                                      "down",      "qkv",    "output",    "other"};

static bool read_clue(const tg_field *field, void *target) {
    static const char *const keys[] = {"tensor", "rows", "rows_multiple_of", "folder", "label"};
    tg_clue *clue = PUSH((tg_clues *)target);
    if (!clue)
        return false;
    if (cJSON_IsString(field->json))
        return tg_field_text(field, &clue->tensor);
    if (!tg_field_object(field, keys, TG_COUNT(keys), 0) ||
        !tg_field_text(MEMBER("tensor"), &clue->tensor) ||
        !tg_field_count(MEMBER("rows"), &clue->rows) ||
        !tg_field_count(MEMBER("rows_multiple_of"), &clue->rows_multiple_of) ||
        !tg_field_pattern(MEMBER("folder"), &clue->folder) ||
        !tg_field_text(MEMBER("label"), &clue->label))
        return false;
    return clue->tensor ||
           ((clue->folder || clue->label) && !clue->rows && !clue->rows_multiple_of) ||
           tg_field_fail(field, "the key \"tensor\" is missing");
}

static bool read_clues(const tg_field *field, void *target) {
    tg_clues *clues = PUSH((tg_signature *)target);
    return clues && tg_field_each(field, read_clue, clues) &&
           (clues->count > 0 || tg_field_fail(field, "it must name at least one tensor"));
}

// A list of clues, or a list of such lists.
static bool read_signature(const tg_field *field, tg_signature *signature) {
    if (!field->json)
        return true;
    *signature = (tg_signature){0};
    return cJSON_IsArray(field->json->child) ? tg_field_each(field, read_clues, signature)
                                             : read_clues(field, signature);
}

static size_t count_numbers(const char *name) {
    size_t count = 0;
    for (; *name; name++)
        count += *name == '#';
    return count;
}

// Where renames go, and the rule, if any, whose "inside" they are.
typedef struct {
    tg_renames *renames;
    const tg_rename *outer;
} rename_scope;

static bool place_inside(const tg_document *document, const tg_rename *outer, tg_rename *rename) {
    for (size_t i = 0; i < rename->from.count; i++) {
        const char **from = &rename->from.items[i];
        *from =
            tg_arena_format(document->arena, document->err, "%s.%s", outer->from.items[0], *from);
        if (!*from)
            return false;
    }
    rename->to = tg_arena_format(document->arena, document->err, "%s.%s", outer->to, rename->to);
    return rename->to != NULL;
}

static bool check_rename(const tg_field *field, const tg_rename *rename) {
    if (rename->from.count == 0 || rename->to[0] == '\0')
        return tg_field_fail(field, "\"from\" and \"to\" must each give a name");
    size_t numbers = count_numbers(rename->to);
    for (size_t i = 0; i < rename->from.count; i++)
        if (numbers > 1 || count_numbers(rename->from.items[i]) != numbers)
            return tg_field_fail(field, "\"from\" and \"to\" must have one '#' each, or none");
    return rename->from.count == 1 || (rename->swap == TG_SWAP_NEVER && !MEMBER("inside")->json) ||
           tg_field_fail(field, "a rule that fuses tensors can't have \"swap\" or \"inside\"");
}

static bool read_rename(const tg_field *field, void *target) {
    static const char *const keys[] = {"from", "to", "swap", "add", "inside"};
    static const char *const swaps[] = {"never", "always", "last-block"};
    const rename_scope *scope = target;
    tg_rename rename = {.to = ""};
    int swap = TG_SWAP_NEVER;
    if (!tg_field_object(field, keys, TG_COUNT(keys), 2) ||
        !tg_field_texts(MEMBER("from"), &rename.from) || !tg_field_text(MEMBER("to"), &rename.to) ||
        !tg_field_word(MEMBER("swap"), swaps, TG_COUNT(swaps), &swap))
        return false;
    rename.swap = (tg_swap)swap;
    const cJSON *addend = MEMBER("add")->json;
    if (addend &&
        !(cJSON_IsNumber(addend) && addend->valuedouble >= -1e6 && addend->valuedouble <= 1e6))
        return tg_field_fail(MEMBER("add"), "it must be a number from -1e6 to 1e6");
    rename.addend = addend ? (float)addend->valuedouble : 0;
    if ((scope->outer && !place_inside(field->document, scope->outer, &rename)) ||
        !check_rename(field, &rename))
        return false;
    if (MEMBER("inside")->json)
        return tg_field_each(MEMBER("inside"), read_rename,
                             &(rename_scope){scope->renames, &rename});
    tg_rename *slot = PUSH(scope->renames);
    if (slot)
        *slot = rename;
    return slot != NULL;
}

static bool read_renames(const tg_field *field, tg_renames *renames) {
    return tg_field_each(field, read_rename, &(rename_scope){renames, NULL});
}

static bool read_layout(const tg_field *field, void *family) {
    static const char *const keys[] = {"name", "detect", "rename"};
    tg_name_layout *layout = PUSH(&((tg_family *)family)->layouts);
    return layout && tg_field_object(field, keys, TG_COUNT(keys), 2) &&
           tg_field_text(MEMBER("name"), &layout->name) &&
           read_signature(MEMBER("detect"), &layout->detect) &&
           read_renames(MEMBER("rename"), &layout->renames);
}

static bool read_drop(const tg_field *field, void *family) {
    static const char *const keys[] = {"match", "reason", "if_present"};
    tg_drop *drop = PUSH(&((tg_family *)family)->drops);
    return drop && tg_field_object(field, keys, TG_COUNT(keys), 2) &&
           tg_field_patterns(MEMBER("match"), &drop->patterns) &&
           tg_field_text(MEMBER("reason"), &drop->reason) &&
           tg_field_text(MEMBER("if_present"), &drop->if_present);
}

static bool read_interleave(const tg_field *field, void *family) {
    static const char *const keys[] = {"match", "heads"};
    tg_interleave *interleave = PUSH(&((tg_family *)family)->interleaves);
    return interleave && tg_field_object(field, keys, TG_COUNT(keys), 2) &&
           tg_field_patterns(MEMBER("match"), &interleave->patterns) &&
           tg_field_count(MEMBER("heads"), &interleave->heads);
}

static bool read_promoting_mix(const tg_field *field, void *promotion) {
    const char *name = "";
    const tg_mix **mix = PUSH(&((tg_promotion *)promotion)->mixes);
    if (!mix || !tg_field_text(field, &name))
        return false;
    *mix = tg_mix_find(name);
    return (*mix && tg_type_is_block((*mix)->base)) ||
           tg_field_fail(field, "'%s' is no quantized value of --type, such as Q4_K_M", name);
}

static bool read_promoted_role(const tg_field *field, void *promotion) {
    int role = TG_ROLE_OTHER;
    if (!tg_field_word(field, role_names, TG_ROLE_COUNT, &role))
        return false;
    ((tg_promotion *)promotion)->roles |= 1U << role;
    return true;
}

static bool read_promotion(const tg_field *field, void *family) {
    static const char *const keys[] = {"type", "mixes", "roles", "where", "count"};
    static const char *const places[TG_WHERE_COUNT] = {
        "everywhere", "first-tensors", "first-blocks", "end-blocks", "spread-blocks"};
    tg_promotion *promotion = PUSH(&((tg_family *)family)->promotions);
    int where = TG_EVERYWHERE;
    if (!promotion || !tg_field_object(field, keys, TG_COUNT(keys), 1) ||
        !tg_field_word(MEMBER("where"), places, TG_WHERE_COUNT, &where))
        return false;
    *promotion = (tg_promotion){.where = (tg_where)where, .count = 1};
    return tg_field_type(MEMBER("type"), &promotion->type) &&
           tg_field_each(MEMBER("mixes"), read_promoting_mix, promotion) &&
           tg_field_each(MEMBER("roles"), read_promoted_role, promotion) &&
           tg_field_count(MEMBER("count"), &promotion->count);
}

static bool read_roles(const tg_field *field, tg_family *family) {
    if (!field->json)
        return true;
    if (!tg_field_object(field, role_names, TG_ROLE_OTHER, 0))
        return false;
    for (int role = 0; role < TG_ROLE_OTHER; role++)
        if (!tg_field_patterns(MEMBER(role_names[role]), &family->roles[role]))
            return false;
    return true;
}

static bool read_tokenizer(const tg_field *field, tg_tokenizer *tokenizer) {
    static const char *const keys[] = {"tensor", "file", "listed"};
    if (!field->json)
        return true;
    *tokenizer = (tg_tokenizer){.file = ""};
    return tg_field_object(field, keys, TG_COUNT(keys), 2) &&
           tg_field_text(MEMBER("tensor"), &tokenizer->tensor) &&
           tg_field_text(MEMBER("file"), &tokenizer->file) &&
           tg_field_flag(MEMBER("listed"), &tokenizer->listed) &&
           (!strpbrk(tokenizer->file, "/\\") ||
            tg_field_fail(MEMBER("file"), "it must be a file's name, with no folder"));
}

static bool read_kind(const tg_field *field, tg_family *family) {
    static const char *const engines[TG_ENGINE_COUNT] = {"diffusion", "acestep-dit", "acestep-lm",
                                                         "acestep-text-enc", "acestep-vae"};
    const char *components[TG_COMPONENT_COUNT];
    for (int i = 0; i < TG_COMPONENT_COUNT; i++)
        components[i] = tg_component_name((tg_component)i);
    int component = (int)family->component, engine = (int)family->engine;
    if (!tg_field_word(MEMBER("component"), components, TG_COMPONENT_COUNT, &component) ||
        !tg_field_word(MEMBER("engine"), engines, TG_ENGINE_COUNT, &engine))
        return false;
    family->component = (tg_component)component;
    family->engine = (tg_engine)engine;
    return tg_field_text(MEMBER("label"), &family->label);
}

bool tg_schema_read_inherited(const tg_field *field, tg_family *family) {
    return read_kind(field, family) && tg_field_flag(MEMBER("cautious"), &family->cautious) &&
           read_renames(MEMBER("rename"), &family->renames) &&
           read_renames(MEMBER("aliases"), &family->aliases) &&
           tg_field_each(MEMBER("drop"), read_drop, family) &&
           tg_field_each(MEMBER("interleave"), read_interleave, family) &&
           tg_field_patterns(MEMBER("parameters"), &family->parameters) &&
           tg_field_patterns(MEMBER("floats"), &family->floats) &&
           tg_field_patterns(MEMBER("stacks"), &family->stacks) &&
           tg_field_patterns(MEMBER("protect"), &family->protect) &&
           tg_field_patterns(MEMBER("f16"), &family->f16) &&
           tg_field_patterns(MEMBER("hazards"), &family->hazards) &&
           tg_field_patterns(MEMBER("vae_hazards"), &family->vae_hazards) &&
           read_roles(MEMBER("roles"), family) &&
           tg_field_each(MEMBER("promotions"), read_promotion, family) &&
           read_tokenizer(MEMBER("tokenizer"), &family->tokenizer) &&
           tg_field_texts(MEMBER("needs_metadata"), &family->needs_metadata) &&
           tg_field_text(MEMBER("sdcpp_prefix"), &family->sdcpp_prefix) &&
           tg_field_flag(MEMBER("sdcpp_needs_text_encoder"), &family->sdcpp_needs_text_encoder);
}

bool tg_schema_read_identity(const tg_field *field, tg_family *family) {
    static const char *const keys[] = {"name",         "extends",
                                       "abstract",     "detect",
                                       "layouts",      "label",
                                       "component",    "engine",
                                       "cautious",     "rename",
                                       "aliases",      "drop",
                                       "interleave",   "parameters",
                                       "floats",       "stacks",
                                       "protect",      "f16",
                                       "hazards",      "vae_hazards",
                                       "roles",        "promotions",
                                       "tokenizer",    "needs_metadata",
                                       "sdcpp_prefix", "sdcpp_needs_text_encoder"};
    family->name = "";
    if (!tg_field_object(field, keys, TG_COUNT(keys), 1) ||
        !tg_field_text(MEMBER("name"), &family->name))
        return false;
    size_t length = strspn(family->name, "abcdefghijklmnopqrstuvwxyz0123456789.-_");
    if (length == 0 || family->name[length] != '\0')
        return tg_field_fail(MEMBER("name"), "it must be made of a-z, 0-9, '.', '-' and '_'");
    return tg_field_flag(MEMBER("abstract"), &family->abstract) &&
           read_signature(MEMBER("detect"), &family->detect) &&
           tg_field_each(MEMBER("layouts"), read_layout, family);
}
