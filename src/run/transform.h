// Turns one chunk of source into the bytes that a plan's entry asks for. A transformer belongs to
// one thread, and decodes a chunk only once however many outputs want it.
#ifndef TG_RUN_TRANSFORM_H
#define TG_RUN_TRANSFORM_H

#include "plan/plan.h"

typedef enum {
    TG_NON_FINITE_ERROR,
    TG_NON_FINITE_ZERO,
    TG_NON_FINITE_KEEP
} tg_non_finite;

typedef struct {
    tg_effort effort;
    tg_non_finite non_finite;
} tg_encoding;

// What the source values turned out to be. Zeroed, it has seen nothing.
typedef struct {
    tg_range range; // after --non-finite has had its way
    uint64_t non_finite_count, first_non_finite;
} tg_findings;

// The result is the same in whatever order findings are added.
void tg_findings_add(tg_findings *sum, const tg_findings *more);

// Whether the entry's type can take values of that range.
bool tg_entry_holds(const tg_entry *entry, tg_range range);

typedef struct tg_transformer tg_transformer;
tg_transformer *tg_transformer_new(tg_arena *arena, const tg_kernels *kernels, tg_encoding encoding,
                                   tg_error *err);

// Reads `count` values, at most TG_MAX_SPAN, from `first`, and says what they are like.
bool tg_transform_read(tg_transformer *transformer, const tg_entry *entry, uint64_t first,
                       size_t count, tg_findings *findings, tg_error *err);

// The entry's bytes for the values just read, valid until the next call. NULL on failure.
const void *tg_transform_encode(tg_transformer *transformer, const tg_entry *entry, uint64_t first,
                                size_t count, tg_error *err);

#endif
