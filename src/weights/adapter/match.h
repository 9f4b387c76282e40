// Pairing each update of an adapter with the values of a model, and checking that they belong
// together. It reads no more of the adapter than it takes to see that it is not all zeros.
#ifndef TG_WEIGHTS_ADAPTER_MATCH_H
#define TG_WEIGHTS_ADAPTER_MATCH_H

#include "base/name_list.h"
#include "policy/detect/description.h"
#include "weights/adapter/open.h"
#include "weights/adapter/target.h"

typedef struct {
    tg_update update;         // transposed, if its target is
    tg_adapter_target target; // its pieces point into the model's tensors
    tg_shape shape;           // of the target once it has grown
} tg_match;

typedef struct {
    TG_LIST(tg_match) matches; // in the adapter's order
    tg_name_list unused;       // the adapter's tensors that are in none of them
    size_t unused_of_encoders;
    const char *lost_module; // NULL, or one that PEFT saved whole and that has no place
    const tg_family *family; // the model's
    bool used_only_encoders; // every match is of a layer with a text encoder's prefix
} tg_matching;

// Fails if the adapter is for another model, has a wrong shape, or would change nothing.
bool tg_match_adapter(tg_arena *arena, tg_decoder *decoder, const tg_adapter *adapter,
                      const tg_model *model, const tg_description *description,
                      tg_matching *matching, tg_error *err);

#endif
