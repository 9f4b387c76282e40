// A dense tensor is pickled as one of these calls:
//
//     _rebuild_tensor_v2(storage, first, shape, strides, requires_grad, hooks[, flags])
//     _rebuild_tensor_v3(storage, first, shape, strides, requires_grad, hooks, dtype[, flags])
//
// where `storage` is the persistent id ("storage", class, key, device, length). A parameter, or a
// tensor that has attributes, wraps such a call in another.
#include "read/container/pytorch/tensor.h"

#include "base/text.h"
#include "read/container/reader.h"

#include <string.h>

// The class of a storage gives the type; the newer types have no class and are named as a dtype.
static const struct {
    const char *storage, *dtype;
    tg_type type;
} types[] = {
    {"FloatStorage", "float32", TG_F32},
    {"HalfStorage", "float16", TG_F16},
    {"BFloat16Storage", "bfloat16", TG_BF16},
    {"DoubleStorage", "float64", TG_F64},
    {"LongStorage", "int64", TG_I64},
    {"IntStorage", "int32", TG_I32},
    {"ShortStorage", "int16", TG_I16},
    {"CharStorage", "int8", TG_I8},
    {"ByteStorage", "uint8", TG_U8},
    {"BoolStorage", "bool", TG_BOOL},
    {NULL, "uint16", TG_U16},
    {NULL, "uint32", TG_U32},
    {NULL, "uint64", TG_U64},
    {NULL, "float8_e4m3fn", TG_F8_E4M3},
    {NULL, "float8_e5m2", TG_F8_E5M2},
    {NULL, "float8_e4m3fnuz", TG_F8_E4M3FNUZ},
    {NULL, "float8_e5m2fnuz", TG_F8_E5M2FNUZ},
    {NULL, "float8_e8m0fnu", TG_F8_E8M0},
};

static const tg_pickled absent = {.kind = TG_PICKLED_OTHER};

static const tg_pickled *item(const tg_pickled *tuple, size_t position) {
    return tuple->kind == TG_PICKLED_TUPLE && position < tuple->items.count
               ? tuple->items.items[position]
               : &absent;
}

// The last part of the name of one of torch's globals, or "".
static const char *torch_name(const tg_pickled *value) {
    bool in_torch =
        value && value->kind == TG_PICKLED_GLOBAL && tg_starts_with(value->text, "torch.");
    return in_torch ? strrchr(value->text, '.') + 1 : "";
}

bool tg_is_torch_tensor(const tg_pickled *value) {
    return value->kind == TG_PICKLED_OBJECT &&
           tg_starts_with(torch_name(value->callee), "_rebuild_");
}

const tg_pickled *tg_torch_tensor_attributes(const tg_pickled *tensor) {
    const char *function = torch_name(tensor->callee);
    const tg_pickled *state = item(tensor->arguments, 3);
    bool has_state = tg_starts_with(function, "_rebuild_from_type") ||
                     strcmp(function, "_rebuild_parameter_with_state") == 0;
    return has_state && state != &absent ? state : NULL;
}

typedef struct {
    const char *function;
    const tg_pickled *arguments;
} call;

static call unwrap(const tg_pickled *value) {
    call inner = {torch_name(value->callee), value->arguments};
    for (int depth = 0; depth < TG_MAX_PICKLE_DEPTH; depth++) {
        const tg_pickled *first = item(inner.arguments, 0);
        const char *class_name = torch_name(item(inner.arguments, 1));
        if (tg_starts_with(inner.function, "_rebuild_parameter") && tg_is_torch_tensor(first))
            inner = (call){torch_name(first->callee), first->arguments};
        else if (tg_starts_with(inner.function, "_rebuild_from_type") &&
                 (strcmp(class_name, "Tensor") == 0 || strcmp(class_name, "Parameter") == 0))
            inner = (call){torch_name(first), item(inner.arguments, 2)};
        else
            break;
    }
    return inner;
}

static tg_type find_type(const char *name) {
    for (size_t i = 0; i < TG_COUNT(types); i++)
        if (strcmp(name, types[i].dtype) == 0 ||
            (types[i].storage && strcmp(name, types[i].storage) == 0))
            return types[i].type;
    return TG_TYPE_NONE;
}

static bool read_non_negative(const tg_pickled *value, uint64_t *whole) {
    if (value->kind != TG_PICKLED_INTEGER || value->integer < 0)
        return false;
    *whole = (uint64_t)value->integer;
    return true;
}

static bool read_view(const tg_pickled *arguments, tg_torch_tensor *tensor) {
    const tg_pickled *shape = item(arguments, 2);
    const tg_pickled *strides = item(arguments, 3);
    if (!read_non_negative(item(arguments, 1), &tensor->first) || shape->kind != TG_PICKLED_TUPLE ||
        strides->items.count != shape->items.count)
        return false;
    tensor->shape.rank = (unsigned)shape->items.count;
    for (unsigned axis = 0; axis < tensor->shape.rank; axis++)
        if (!read_non_negative(item(shape, axis), &tensor->shape.extents[axis]) ||
            !read_non_negative(item(strides, axis), &tensor->strides[axis]))
            return false;
    return tg_shape_within_limit(&tensor->shape);
}

bool tg_torch_tensor_parse(const tg_pickled *value, const char *path, const char *name,
                           tg_torch_tensor *tensor, tg_error *err) {
    *tensor = (tg_torch_tensor){0};
    call rebuild = unwrap(value);
    bool has_dtype = strcmp(rebuild.function, "_rebuild_tensor_v3") == 0;
    bool dense = has_dtype || strcmp(rebuild.function, "_rebuild_tensor_v2") == 0 ||
                 strcmp(rebuild.function, "_rebuild_tensor") == 0;
    // The flags say that the values are the negatives or conjugates of those stored.
    if (!dense || item(rebuild.arguments, has_dtype ? 7 : 6)->items.count > 0)
        return tg_fail_tensor(err, TG_ERROR_UNSUPPORTED, path, name,
                              "it is not a plain dense tensor (torch builds it with %s); save the "
                              "model with ordinary tensors",
                              rebuild.function);
    if (!tg_check_limit(path, "dimensions in a tensor", item(rebuild.arguments, 2)->items.count,
                        TG_MAX_RANK, err))
        return false;
    const tg_pickled *storage = item(rebuild.arguments, 0);
    const tg_pickled *id = storage->kind == TG_PICKLED_PERSISTENT ? storage->arguments : &absent;
    if (item(id, 2)->kind != TG_PICKLED_TEXT || !read_view(rebuild.arguments, tensor))
        return tg_fail_tensor(err, TG_ERROR_MALFORMED, path, name,
                              "its storage, shape or strides are invalid; " TG_DAMAGED);
    tensor->storage_key = item(id, 2)->text;
    const char *type_name = torch_name(has_dtype ? item(rebuild.arguments, 6) : item(id, 1));
    tensor->type = find_type(type_name);
    return tensor->type != TG_TYPE_NONE ||
           tg_fail_tensor(err, TG_ERROR_UNSUPPORTED, path, name,
                          "its type '%s' is not supported; use a BF16 or F16 release of the model",
                          type_name);
}
