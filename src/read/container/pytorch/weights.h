// Finding the model's weights among everything that a trainer saved, and reporting the rest.
#ifndef TG_READ_CONTAINER_PYTORCH_WEIGHTS_H
#define TG_READ_CONTAINER_PYTORCH_WEIGHTS_H

#include "read/container/pytorch/pickle_walk.h"
#include "read/container/reader.h"

typedef struct {
    const char *name;
    const tg_pickled *tensor;
} tg_torch_weight;

typedef struct {
    const tg_place *places; // every value of the pickle
    const tg_place *chosen; // the one that holds the weights
    TG_LIST(tg_torch_weight) list;
} tg_torch_weights;

// The list is empty if the pickle has no weights that can be read. `path` names the file.
bool tg_torch_weights_find(tg_arena *arena, const tg_pickle *pickle, const char *path,
                           tg_torch_weights *weights, tg_error *err);

// Adds the pickle's other tensors to the reading's dropped tensors and to its notices. Fails if
// there are some, and no weights.
bool tg_torch_report_rest(tg_arena *scratch, const tg_pickle *pickle,
                          const tg_torch_weights *weights, tg_reading *reading, tg_error *err);

#endif
