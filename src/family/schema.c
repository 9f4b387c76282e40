#include "family/schema.h"

#include "base/text.h"

#include <string.h>

static const char *const role_names[TG_ROLE_COUNT] = {"embedding", "vision", "sensitive", "value",
                                                      "down",      "qkv",    "output",    "other"};

static bool read_condition(const tg_field *field, void *target) {
    static const char *const keys[] = {"tensor",  "rows",  "rows_multiple_of", "folder", "label",
                                       "columns", "absent"};
    tg_condition *condition = TG_FIELD_PUSH((tg_conditions *)target);
    if (!condition)
        return false;
    if (cJSON_IsString(field->json))
        return tg_field_text(field, &condition->tensor);
    if (!tg_field_object(field, keys, TG_COUNT(keys), 0) ||
        !tg_field_text(TG_MEMBER("tensor"), &condition->tensor) ||
        !tg_field_count(TG_MEMBER("rows"), &condition->rows) ||
        !tg_field_count(TG_MEMBER("rows_multiple_of"), &condition->rows_multiple_of) ||
        !tg_field_count(TG_MEMBER("columns"), &condition->columns) ||
        !tg_field_pattern(TG_MEMBER("absent"), &condition->absent) ||
        !tg_field_pattern(TG_MEMBER("folder"), &condition->folder) ||
        !tg_field_text(TG_MEMBER("label"), &condition->architecture))
        return false;
    return condition->tensor ||
           ((condition->folder || condition->architecture || condition->absent) &&
            !condition->columns && !condition->rows && !condition->rows_multiple_of) ||
           tg_field_fail(field, "the key \"tensor\" is missing");
}

static bool read_conditions(const tg_field *field, void *target) {
    tg_conditions *conditions = TG_FIELD_PUSH((tg_signature *)target);
    return conditions && tg_field_each(field, read_condition, conditions) &&
           (conditions->count > 0 || tg_field_fail(field, "it must name at least one tensor"));
}

// A list of conditions, or a list of such lists.
static bool read_signature(const tg_field *field, tg_signature *signature) {
    if (!field->json)
        return true;
    *signature = (tg_signature){0};
    return cJSON_IsArray(field->json->child) ? tg_field_each(field, read_conditions, signature)
                                             : read_conditions(field, signature);
}

static size_t count_numbers(const char *name) {
    size_t count = 0;
    for (; *name; name++)
        count += *name == '#';
    return count;
}

// The list that renames are added to, and the rule that they are nested in, if any.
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
    return rename->from.count == 1 ||
           (rename->swap == TG_SWAP_NEVER && !TG_MEMBER("inside")->json) ||
           tg_field_fail(field, "a rule that fuses tensors can't have \"swap\" or \"inside\"");
}

static bool read_rename(const tg_field *field, void *target) {
    static const char *const keys[] = {"from", "to", "swap", "add", "inside"};
    static const char *const swaps[] = {"never", "always", "last-block"};
    const rename_scope *scope = target;
    tg_rename rename = {.to = ""};
    int swap = TG_SWAP_NEVER;
    if (!tg_field_object(field, keys, TG_COUNT(keys), 2) ||
        !tg_field_texts(TG_MEMBER("from"), &rename.from) ||
        !tg_field_text(TG_MEMBER("to"), &rename.to) ||
        !tg_field_word(TG_MEMBER("swap"), swaps, TG_COUNT(swaps), &swap))
        return false;
    rename.swap = (tg_swap)swap;
    const cJSON *addend = TG_MEMBER("add")->json;
    if (addend &&
        !(cJSON_IsNumber(addend) && addend->valuedouble >= -1e6 && addend->valuedouble <= 1e6))
        return tg_field_fail(TG_MEMBER("add"), "it must be a number from -1e6 to 1e6");
    rename.addend = addend ? (float)addend->valuedouble : 0;
    if ((scope->outer && !place_inside(field->document, scope->outer, &rename)) ||
        !check_rename(field, &rename))
        return false;
    if (TG_MEMBER("inside")->json)
        return tg_field_each(TG_MEMBER("inside"), read_rename,
                             &(rename_scope){scope->renames, &rename});
    tg_rename *slot = TG_FIELD_PUSH(scope->renames);
    if (slot)
        *slot = rename;
    return slot != NULL;
}

static bool read_renames(const tg_field *field, tg_renames *renames) {
    return tg_field_each(field, read_rename, &(rename_scope){renames, NULL});
}

static bool read_layout(const tg_field *field, void *family) {
    static const char *const keys[] = {"name", "detect", "rename"};
    tg_name_layout *layout = TG_FIELD_PUSH(&((tg_family *)family)->layouts);
    return layout && tg_field_object(field, keys, TG_COUNT(keys), 2) &&
           tg_field_text(TG_MEMBER("name"), &layout->name) &&
           read_signature(TG_MEMBER("detect"), &layout->detect) &&
           read_renames(TG_MEMBER("rename"), &layout->renames);
}

static bool read_drop(const tg_field *field, void *family) {
    static const char *const keys[] = {"match", "reason", "if_present"};
    tg_drop *drop = TG_FIELD_PUSH(&((tg_family *)family)->drops);
    return drop && tg_field_object(field, keys, TG_COUNT(keys), 2) &&
           tg_field_patterns(TG_MEMBER("match"), &drop->patterns) &&
           tg_field_text(TG_MEMBER("reason"), &drop->reason) &&
           tg_field_text(TG_MEMBER("if_present"), &drop->if_present);
}

static bool read_interleave(const tg_field *field, void *family) {
    static const char *const keys[] = {"match", "heads"};
    tg_interleave *interleave = TG_FIELD_PUSH(&((tg_family *)family)->interleaves);
    return interleave && tg_field_object(field, keys, TG_COUNT(keys), 2) &&
           tg_field_patterns(TG_MEMBER("match"), &interleave->patterns) &&
           tg_field_count(TG_MEMBER("heads"), &interleave->heads);
}

static bool read_promoting_mix(const tg_field *field, void *promotion) {
    const char *name = "";
    const tg_mix **mix = TG_FIELD_PUSH(&((tg_promotion *)promotion)->mixes);
    if (!mix || !tg_field_text(field, &name))
        return false;
    *mix = tg_mix_find(name);
    return (*mix && tg_type_is_block((*mix)->base)) ||
           tg_field_fail(field, "'%s' is not a quantized value of --type, such as Q4_K_M", name);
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
    tg_promotion *promotion = TG_FIELD_PUSH(&((tg_family *)family)->promotions);
    int where = TG_EVERYWHERE;
    if (!promotion || !tg_field_object(field, keys, TG_COUNT(keys), 1) ||
        !tg_field_word(TG_MEMBER("where"), places, TG_WHERE_COUNT, &where))
        return false;
    *promotion = (tg_promotion){.where = (tg_where)where, .count = 1};
    return tg_field_type(TG_MEMBER("type"), &promotion->type) &&
           tg_field_each(TG_MEMBER("mixes"), read_promoting_mix, promotion) &&
           tg_field_each(TG_MEMBER("roles"), read_promoted_role, promotion) &&
           tg_field_count(TG_MEMBER("count"), &promotion->count);
}

static bool read_roles(const tg_field *field, tg_family *family) {
    if (!field->json)
        return true;
    if (!tg_field_object(field, role_names, TG_ROLE_OTHER, 0))
        return false;
    for (int role = 0; role < TG_ROLE_OTHER; role++)
        if (!tg_field_patterns(TG_MEMBER(role_names[role]), &family->roles[role]))
            return false;
    return true;
}

static bool read_tokenizer(const tg_field *field, tg_tokenizer *tokenizer) {
    static const char *const keys[] = {"tensor", "file", "listed", "widened"};
    if (!field->json)
        return true;
    *tokenizer = (tg_tokenizer){.file = ""};
    return tg_field_object(field, keys, TG_COUNT(keys), 2) &&
           tg_field_text(TG_MEMBER("tensor"), &tokenizer->tensor) &&
           tg_field_file_name(TG_MEMBER("file"), &tokenizer->file) &&
           tg_field_flag(TG_MEMBER("widened"), &tokenizer->widened) &&
           tg_field_flag(TG_MEMBER("listed"), &tokenizer->listed);
}

static bool read_component(const tg_field *field, tg_component *component) {
    const char *names[TG_COMPONENT_COUNT];
    for (int i = 0; i < TG_COMPONENT_COUNT; i++)
        names[i] = tg_component_name((tg_component)i);
    int position = (int)*component;
    if (!tg_field_word(field, names, TG_COMPONENT_COUNT, &position))
        return false;
    *component = (tg_component)position;
    return true;
}

bool tg_schema_read_prefix(const tg_field *field, void *policy) {
    static const char *const keys[] = {"start", "component", "named", "kept"};
    tg_component_prefix *prefix = TG_FIELD_PUSH(&((tg_policy *)policy)->prefixes);
    if (!prefix)
        return false;
    prefix->start = "";
    return tg_field_object(field, keys, TG_COUNT(keys), 2) &&
           tg_field_text(TG_MEMBER("start"), &prefix->start) &&
           (tg_ends_with(prefix->start, ".") ||
            tg_field_fail(TG_MEMBER("start"), "it must end in a dot")) &&
           read_component(TG_MEMBER("component"), &prefix->component) &&
           tg_field_flag(TG_MEMBER("named"), &prefix->named) &&
           tg_field_flag(TG_MEMBER("kept"), &prefix->kept);
}

bool tg_schema_read_inherited(const tg_field *field, tg_family *family) {
    return read_component(TG_MEMBER("component"), &family->component) &&
           tg_field_text(TG_MEMBER("label"), &family->architecture) &&
           tg_field_flag(TG_MEMBER("cautious"), &family->cautious) &&
           read_renames(TG_MEMBER("rename"), &family->renames) &&
           read_renames(TG_MEMBER("aliases"), &family->aliases) &&
           tg_field_each(TG_MEMBER("drop"), read_drop, family) &&
           tg_field_each(TG_MEMBER("interleave"), read_interleave, family) &&
           tg_field_patterns(TG_MEMBER("prediction_markers"), &family->prediction_markers) &&
           tg_field_patterns(TG_MEMBER("requires"), &family->required) &&
           tg_field_patterns(TG_MEMBER("irregular"), &family->irregular) &&
           tg_field_text(TG_MEMBER("comfyui_lacks"), &family->comfyui_lacks) &&
           tg_field_flag(TG_MEMBER("comfyui_guesses"), &family->comfyui_guesses) &&
           tg_field_patterns(TG_MEMBER("parameters"), &family->parameters) &&
           tg_field_patterns(TG_MEMBER("floats"), &family->floats) &&
           tg_field_patterns(TG_MEMBER("stacks"), &family->stacks) &&
           tg_field_patterns(TG_MEMBER("protect"), &family->protect) &&
           tg_field_patterns(TG_MEMBER("f16"), &family->f16) &&
           tg_field_patterns(TG_MEMBER("hazards"), &family->hazards) &&
           tg_field_patterns(TG_MEMBER("vae_hazards"), &family->vae_hazards) &&
           read_roles(TG_MEMBER("roles"), family) &&
           tg_field_each(TG_MEMBER("promotions"), read_promotion, family) &&
           read_tokenizer(TG_MEMBER("tokenizer"), &family->tokenizer) &&
           tg_field_texts(TG_MEMBER("needs_metadata"), &family->needs_metadata) &&
           tg_field_text(TG_MEMBER("sdcpp_prefix"), &family->sdcpp_prefix) &&
           tg_field_flag(TG_MEMBER("sdcpp_needs_text_encoder"), &family->sdcpp_needs_text_encoder);
}

bool tg_schema_read_identity(const tg_field *field, tg_family *family) {
    static const char *const keys[] = {"name",
                                       "extends",
                                       "abstract",
                                       "detect",
                                       "layouts",
                                       "label",
                                       "component",
                                       "engine",
                                       "cautious",
                                       "rename",
                                       "aliases",
                                       "drop",
                                       "interleave",
                                       "parameters",
                                       "floats",
                                       "stacks",
                                       "protect",
                                       "f16",
                                       "hazards",
                                       "vae_hazards",
                                       "roles",
                                       "promotions",
                                       "tokenizer",
                                       "needs_metadata",
                                       "sdcpp_prefix",
                                       "sdcpp_needs_text_encoder",
                                       "requires",
                                       "irregular",
                                       "comfyui_guesses",
                                       "comfyui_lacks",
                                       "prediction_markers"};
    family->name = "";
    if (!tg_field_object(field, keys, TG_COUNT(keys), 1) ||
        !tg_field_text(TG_MEMBER("name"), &family->name))
        return false;
    size_t length = strspn(family->name, "abcdefghijklmnopqrstuvwxyz0123456789.-_");
    if (length == 0 || family->name[length] != '\0')
        return tg_field_fail(TG_MEMBER("name"), "it must be made of a-z, 0-9, '.', '-' and '_'");
    return tg_field_flag(TG_MEMBER("abstract"), &family->abstract) &&
           read_signature(TG_MEMBER("detect"), &family->detect) &&
           tg_field_each(TG_MEMBER("layouts"), read_layout, family);
}
