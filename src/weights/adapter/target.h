// The values of a model that one layer of an adapter is for.
#ifndef TG_WEIGHTS_ADAPTER_TARGET_H
#define TG_WEIGHTS_ADAPTER_TARGET_H

#include "policy/outline/values.h"

typedef struct {
    // In the order of the adapter's rows. There are several if the model holds apart what the
    // adapter has fused, or has its halves exchanged. There are none if nothing was found.
    tg_piece *pieces;
    size_t piece_count;
    tg_shape shape; // of all the pieces together
    uint64_t heads; // 0, or the attention heads that the rows of its only piece are interleaved for
    bool swapped;   // the adapter has the two halves of the family's own tensor exchanged
    bool transposed; // the model holds the transpose of the layer's weight
    bool by_naming;  // the adapter calls it as one of the family's other layouts does
} tg_adapter_target;

#endif
