#include "policy/family/schema_signature.h"

static bool read_condition(const tg_field *field, void *target) {
    static const char *const keys[] = {"tensor", "rows",    "rows_multiple_of", "folder",
                                       "label",  "columns", "absent",           "last_extent"};
    tg_condition *condition = TG_FIELD_PUSH((tg_conditions *)target);
    if (!condition)
        return false;
    if (cJSON_IsString(field->json))
        return tg_field_text(field, &condition->tensor);
    if (!tg_field_object(field, keys, TG_COUNT(keys), 0) ||
        !tg_field_text(TG_MEMBER("tensor"), &condition->tensor) ||
        !tg_field_count(TG_MEMBER("rows"), &condition->rows) ||
        !tg_field_count(TG_MEMBER("rows_multiple_of"), &condition->rows_multiple_of) ||
        !tg_field_count(TG_MEMBER("last_extent"), &condition->last_extent) ||
        !tg_field_count(TG_MEMBER("columns"), &condition->columns) ||
        !tg_field_pattern(TG_MEMBER("absent"), &condition->absent) ||
        !tg_field_pattern(TG_MEMBER("folder"), &condition->folder) ||
        !tg_field_text(TG_MEMBER("label"), &condition->architecture))
        return false;
    bool needs_tensor = condition->columns || condition->last_extent || condition->rows ||
                        condition->rows_multiple_of;
    bool stands_alone = condition->folder || condition->architecture || condition->absent;
    return condition->tensor || (stands_alone && !needs_tensor) ||
           tg_field_fail(field, "the key \"tensor\" is missing");
}

static bool read_conditions(const tg_field *field, void *target) {
    tg_conditions *conditions = TG_FIELD_PUSH((tg_signature *)target);
    return conditions && tg_field_each(field, read_condition, conditions) &&
           (conditions->count > 0 || tg_field_fail(field, "it must name at least one tensor"));
}

bool tg_read_signature(const tg_field *field, tg_signature *signature) {
    if (!field->json)
        return true;
    *signature = (tg_signature){0};
    return cJSON_IsArray(field->json->child) ? tg_field_each(field, read_conditions, signature)
                                             : read_conditions(field, signature);
}
