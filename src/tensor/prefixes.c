#include "tensor/prefixes.h"

const char *const tg_denoiser_prefixes[TG_DENOISER_PREFIX_COUNT] = {
    "",      TG_DENOISER_PREFIX, "model.model.", "net.", "diffusion_model.",
    "unet.", "transformer.",     "model.",
};
