// Parsers for the values of options. Each failure is a usage error that names the option.
#ifndef TG_COMMAND_OPTIONS_OPTION_VALUES_H
#define TG_COMMAND_OPTIONS_OPTION_VALUES_H

#include "command/options/option_table.h"
#include "policy/outline/request.h"

typedef struct {
    const togguf_option_info *option;
    const char *text;
} tg_option_value;

bool tg_parse_switch(tg_option_value value, bool *on, tg_error *err);
// The position of the value among the option's choices, in any letter case.
bool tg_parse_choice(tg_option_value value, unsigned *position, tg_error *err);
bool tg_parse_count(tg_option_value value, unsigned largest, unsigned *count, tg_error *err);
bool tg_parse_size(tg_option_value value, uint64_t *bytes, tg_error *err);
bool tg_parse_fraction(tg_option_value value, double *fraction, tg_error *err);
bool tg_parse_shard(tg_option_value value, unsigned *number, unsigned *total, tg_error *err);

// "auto" gives a NULL mix.
bool tg_parse_mix(tg_option_value value, const tg_mix **mix, tg_error *err);
// Adds a list to the `*count` that are there, without repeats. `mixes` must have room for every mix
// and "auto".
bool tg_parse_mixes(tg_arena *arena, tg_option_value value, const tg_mix **mixes, size_t *count,
                    tg_error *err);

// A list of notices' codes, which the gate then allows.
bool tg_parse_allowed(tg_arena *arena, tg_option_value value, tg_gate *gate, tg_error *err);

// The colon before the strength in FILE[:STRENGTH], or the end of the text if it has none.
const char *tg_find_strength(const char *text, double *strength);

// These add to the request.
bool tg_parse_adapter(tg_arena *arena, tg_option_value value, tg_request *request, tg_error *err);
bool tg_parse_type_rule(tg_arena *arena, tg_option_value value, tg_request *request, tg_error *err);

#endif
