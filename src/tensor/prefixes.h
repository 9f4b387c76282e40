// The prefixes that tools put before the names of a denoiser's tensors.
#ifndef TG_TENSOR_PREFIXES_H
#define TG_TENSOR_PREFIXES_H

// Where both diffusion runtimes look for the denoiser in a file with several components.
#define TG_DENOISER_PREFIX "model.diffusion_model."

enum {
    TG_DENOISER_PREFIX_COUNT = 8,
    // The prefixes from this position on are also part of some models' own names.
    TG_FIRST_AMBIGUOUS_PREFIX = 6
};

// The first is the empty prefix.
extern const char *const tg_denoiser_prefixes[TG_DENOISER_PREFIX_COUNT];

#endif
