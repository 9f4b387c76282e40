// Restores shapes that other converters changed. Writers built on ggml lose leading 1s and fold a
// fifth dimension into the fourth, and stable-diffusion.cpp once stored linear layers as 1x1
// kernels.
#include "base/name_list.h"
#include "base/text.h"
#include "policy/arrange/common/arrangement.h"

#include <string.h>

// The number of output channels of a kernel, from the length of its bias; 0 if it has none.
static uint64_t output_channels(const tg_outline *outline, const char *name) {
    if (!tg_ends_with(name, ".weight"))
        return 0;
    size_t bias =
        tg_index_find_joined(&outline->index, name, strlen(name) - strlen("weight"), "bias");
    return bias == TG_NOT_FOUND ? 0 : tg_shape_count(&outline->tensors.items[bias].shape);
}

// The result has another rank than `rank` if the shape can't be restored.
static tg_shape restore(const tg_outline *outline, const tg_output_tensor *tensor, unsigned rank) {
    tg_shape shape = tensor->shape;
    while (shape.rank > rank && shape.extents[shape.rank - 1] == 1)
        shape.rank--;
    while (shape.rank < rank) {
        uint64_t outer = shape.rank < 4 ? 1 : output_channels(outline, tensor->name);
        if (outer == 0 || (shape.rank == 4 && shape.extents[0] % outer != 0))
            break;
        memmove(shape.extents + 1, shape.extents, shape.rank++ * sizeof *shape.extents);
        shape.extents[0] = outer;
        shape.extents[1] /= outer;
    }
    return shape;
}

bool tg_repair_shapes(tg_arrangement *a) {
    tg_outline *outline = a->outline;
    tg_name_list repaired = {0};
    if (a->model->checkpoint->container != TG_GGUF)
        return true;
    for (size_t i = 0; i < outline->tensors.count; i++) {
        tg_output_tensor *tensor = &outline->tensors.items[i];
        unsigned rank = tg_family_rank(tensor->submodel->family, tensor->local_name);
        if (rank == 0 || rank == tensor->shape.rank)
            continue;
        tg_shape shape = restore(outline, tensor, rank);
        if (shape.rank == rank) {
            tensor->shape = shape;
            tg_name_list_add(&repaired, tensor->name);
        }
    }
    return repaired.count == 0 ||
           tg_add_outline_notice(
               a, TG_NOTICE_REPAIRED,
               "the input's converter changed the shape of %s; the original shape is restored",
               tg_format_names(&repaired).text);
}
