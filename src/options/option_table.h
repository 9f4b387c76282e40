// The one table of the library's options. It is plain data, from which the parser, --help, the man
// page and the completions are all made.
#ifndef TG_OPTIONS_OPTION_TABLE_H
#define TG_OPTIONS_OPTION_TABLE_H

#include "togguf.h"

// Positions for togguf_option_at, in the order of --help.
typedef enum {
    TG_OPTION_OUTPUT,
    TG_OPTION_TYPE,
    TG_OPTION_MAX_SIZE,
    TG_OPTION_TEXT_ENCODER_TYPE,
    TG_OPTION_VAE_TYPE,
    TG_OPTION_TENSOR_TYPE,
    TG_OPTION_LORA,
    TG_OPTION_POLICY,
    TG_OPTION_LIKE,
    TG_OPTION_COMPONENT,
    TG_OPTION_RUNTIME,
    TG_OPTION_ARCH,
    TG_OPTION_DONOR,
    TG_OPTION_ROTATION,
    TG_OPTION_NO_RUNTIME_ROTATION,
    TG_OPTION_SAFE_ACTIVATIONS,
    TG_OPTION_NON_FINITE,
    TG_OPTION_EFFORT,
    TG_OPTION_IMATRIX,
    TG_OPTION_NAME,
    TG_OPTION_SET,
    TG_OPTION_UNSET,
    TG_OPTION_KEEP_KEY,
    TG_OPTION_JOBS,
    TG_OPTION_SHARD,
    TG_OPTION_DRY_RUN,
    TG_OPTION_VERIFY,
    TG_OPTION_SOURCE,
    TG_OPTION_MAX_ERROR,
    TG_OPTION_STRICT,
    TG_OPTION_ALLOW,
    TG_OPTION_FORCE,
    TG_OPTION_THREADS,
    TG_OPTION_BRIEF,
    TG_OPTION_COUNT
} tg_option;

#endif
