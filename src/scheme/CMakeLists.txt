target_sources(togguf PRIVATE config.c decoder.c gguf_keys.c layer.c open.c packed.c
                              sidecar_cache.c tensor.c tiles.c)
# The tensors that no scheme claims.
target_sources(togguf PRIVATE leftover.c neighbours.c unscaled.c)
# The schemes.
target_sources(togguf PRIVATE awq.c bitsandbytes.c fine_grained.c microscaled.c mxfp4.c plain.c
                              scale_map.c scaled.c w4a4.c w4a8.c)
