target_sources(togguf PRIVATE config.c decoder.c gguf_keys.c layer.c leftover.c open.c packed.c
                              tensor.c)
# The schemes.
target_sources(togguf PRIVATE awq.c bitsandbytes.c microscaled.c mxfp4.c plain.c scaled.c w4a4.c
                              w4a8.c)
