// xxHash's XXH3. Its header is compiled here so that it uses the vector instructions of this set.
#include "kernels/body/body.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

_Static_assert(XXH_VERSION_NUMBER >= 800, "XXH3's results are stable from xxHash 0.8.0");

uint64_t KERNEL(hash)(const void *bytes, size_t size, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes, size, seed);
}
