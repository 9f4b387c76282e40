// The plan: every tensor of an output, where its values come from, and how and why it is stored.
// The dry run, the size, the JSON and the conversion all read the same plan.
//
// Planning has two steps. The outline settles what does not depend on types: the family, the
// components, and the tensors' names, order and sources. The plan then gives each a type. Several
// outputs share one outline, and so do the plans made after a tensor turns out not to fit.
#ifndef TG_PLAN_PLAN_H
#define TG_PLAN_PLAN_H

#include "plan/request.h"

// The tensors of one network in a checkpoint: its denoiser, or one of its text encoders.
typedef struct {
    tg_component component;
    const char *name; // what tells text encoders apart: "t5xxl"; else empty
    const tg_family *family;
    const tg_name_layout *layout; // NULL if the tensors have the family's own names
    // The source's names start with `prefix`, most of them with the longer `full_prefix`.
    const char *prefix, *full_prefix;
    bool selected; // it goes into the output
    // What replaces the prefix, once the family's renames have been applied; NULL if neither
    // happens.
    const char *output_prefix;
    uint32_t block_count; // one more than the highest block number of a weight that has a role
} tg_part;

// How runtimes use a tensor, which limits its types.
typedef enum {
    TG_USE_LINEAR, // the matrix of a linear layer or an embedding
    TG_USE_TABLE,  // the same, but it can't be quantized
    TG_USE_CONV2D,
    TG_USE_CONV,      // with one or three dimensions
    TG_USE_PARAMETER, // read by the model's own code rather than by a layer
    TG_USE_VECTOR,    // scalars and empty markers too
    TG_USE_INTEGERS,
    TG_USE_TOKENIZER,
    TG_USE_ONLY_F32, // read as that type, unchecked
    TG_USE_ONLY_BF16,
} tg_use;

enum {
    TG_NO_BLOCK = -1
};

// A run of a source tensor's values: whole rows, or any part of a vector.
typedef struct {
    const tg_tensor *tensor;
    uint64_t first, count;
} tg_piece;

// One tensor of the output, before it has a type.
typedef struct {
    const char *name;
    tg_shape shape; // the true one
    tg_component component;
    // The values are those of the pieces in turn: several when tensors are fused or halves swapped.
    const tg_piece *pieces;
    size_t piece_count;
    // 0, or the rows in an attention head whose halves are interleaved: within each head, row 2i
    // is source row i and row 2i + 1 is source row head_rows / 2 + i.
    uint32_t head_rows;
    // Instead of that, the interleaving is undone: source row 2i becomes row i.
    bool deinterleave;
    float addend; // added to every value

    const tg_part *part;
    const char *local_name; // `name` without the part's prefix
    tg_use use;
    tg_role role;
    bool is_protected;  // left unquantized for quality
    bool prefers_f16;   // over BF16
    bool hazard;        // its activations can overflow f16
    int32_t block;      // the first number in its name, or TG_NO_BLOCK
    uint32_t role_rank; // how many earlier items of the part have its role
    uint32_t priority;  // 0 for the first item that a budget raises to the next type
} tg_item;

typedef struct {
    const tg_model *model;
    const char *family;          // a stable lower-case word: "flux1", "generic"
    const char *architecture;    // the label
    TG_LIST(tg_item) items;      // in the order of the output
    TG_LIST(tg_dropped) dropped; // the model's and the family's
    tg_notices notices;          // the model's and the outline's

    TG_LIST(tg_part) parts;   // all of the model's, selected or not
    const tg_part *main_part; // gives the family: the denoiser, else the first that is selected
    tg_index index;           // name to position in `items`
    tg_metadata metadata;     // what the source, the donor and the files beside them supply
} tg_outline;

// Ignores the parts of `request` that choose types. May read small files beside the model.
const tg_outline *tg_outline_make(tg_arena *arena, const tg_model *model, const tg_request *request,
                                  tg_error *err);

// The outline of a model as it stands: an item for each tensor, in order and under its own name,
// with nothing dropped, added, rearranged or refused. It serves to describe or judge a file.
// Heeds only `policy` and `arch` of `request`, which may be NULL.
const tg_outline *tg_outline_survey(tg_arena *arena, const tg_model *model,
                                    const tg_request *request, tg_error *err);

typedef enum {
    // The stored bytes, unchanged: every piece's `plain_type` is the entry's type, or the two are
    // U8 and I8.
    TG_COPY,
    // To a float through f32, or from an integer type to a signed one, exactly.
    TG_CAST,
    // int8 codes into Q8_0 blocks: every piece is TG_REPACK_YES.
    TG_REPACK,
    // To a block type through f32.
    TG_QUANTIZE,
} tg_action;

// "copy", "cast", "repack" or "quantize".
const char *tg_action_name(tg_action action);

typedef enum {
    TG_REMARK_WIDENED = 1,         // the type that was wanted can't hold the values
    TG_REMARK_RULE_UNLOADABLE = 2, // a user's rule asked for a type that the tensor can't have
    TG_REMARK_RULE_TOO_NARROW = 4, // a user's rule would have taken a text encoder below 8 bits
    TG_REMARK_TYPE_SET_ASIDE = 8,  // its component does not follow --type
} tg_remark;

typedef struct {
    const tg_item *item;
    tg_action action;
    tg_type type;
    const char *reason;
    tg_shape stored_shape;              // after folding or regrouping
    bool keep_rotation;                 // the values stay in their rotated basis
    uint8_t remarks;                    // bits of tg_remark, from which the notices are made
    const tg_imatrix_entry *importance; // NULL, or usable and of the right size for the item
} tg_entry;

static inline uint64_t tg_entry_bytes(const tg_entry *entry) {
    return tg_type_bytes(entry->type, tg_shape_count(&entry->item->shape));
}

typedef struct {
    const tg_outline *outline;
    const char *type_name; // what {type} stands for in the output's name
    tg_entry *entries;     // one for each item of the outline, in order
    size_t entry_count;
    tg_metadata metadata; // complete
    tg_notices notices;   // those that the outline does not have
} tg_plan;

// A pure function of its arguments. `ranges` is NULL, or has for each item what is known of its
// values; no entry that is cast to a float or quantized gets a type that does not hold its range,
// and the range of one item changes no other entry, unless `request->max_size` forces it to.
const tg_plan *tg_plan_make(tg_arena *arena, const tg_outline *outline, const tg_request *request,
                            const tg_range *ranges, tg_error *err);

// With `request->max_size`, plans are numbered by `request->step`. Step 0 is Q2_K throughout, each
// later one raises one more item to the next type, and the last is `auto`. Finding the step that
// fits the budget is the caller's task.
size_t tg_plan_last_step(const tg_outline *outline);

#endif
