// Changes to a tensor's values that can't be seen in the data: interleaved rows and an added
// number. An output records them in its metadata, so that a later conversion need not guess.
#ifndef TG_POLICY_ARRANGE_COMMON_TRANSFORMS_H
#define TG_POLICY_ARRANGE_COMMON_TRANSFORMS_H

#include "policy/arrange/common/arrangement.h"

// transform_record.c

// Whether the model's metadata lists all its transforms.
bool tg_has_transform_record(const tg_model *model);
bool tg_read_transform_record(tg_arrangement *a, const tg_tensor *source,
                              tg_transforms *transforms);

// transform_conventions.c

// What a model with no record has had done to it, by the conventions of the program that wrote it.
// Sets `*assumed` if only the file's label or prefix suggests the interleaving.
tg_transforms tg_conventional_transforms(const tg_arrangement *a, const tg_submodel *submodel,
                                         const tg_tensor *source, bool *assumed);
// The heads that the family interleaves a tensor for, or 0.
uint64_t tg_family_heads(const tg_family *family, const tg_metadata *metadata,
                         const char *local_name);
// Whether llama.cpp's converter interleaves q and k, or adds 1 to the norms, under that label.
bool tg_label_interleaves(const char *label);
bool tg_label_adds(const char *label);

#endif
