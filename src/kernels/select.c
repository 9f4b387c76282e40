#include "kernels/kernels.h"

#include "os/cpu.h"

#include <stdlib.h>
#include <string.h>

extern const tg_kernels tg_table_portable, tg_table_avx2, tg_table_neon;

// The SIMD kernel set of this build, or NULL if there is none or the processor doesn't support it.
static const tg_kernels *vector_set(void) {
#if defined(TG_HAS_AVX2_KERNELS)
    return tg_cpu_has_avx2() ? &tg_table_avx2 : NULL;
#elif defined(TG_HAS_NEON_KERNELS)
    return &tg_table_neon;
#else
    return NULL;
#endif
}

const tg_kernels *tg_kernels_at(size_t index) {
    if (index == 0)
        return &tg_table_portable;
    return index == 1 ? vector_set() : NULL;
}

const tg_kernels *tg_kernels_select(tg_error *err) {
    const tg_kernels *portable = &tg_table_portable, *vector = vector_set();
    const char *wanted = getenv("TOGGUF_ISA");
    if (!wanted || !*wanted)
        return vector ? vector : portable;
    if (strcmp(wanted, portable->name) == 0)
        return portable;
    if (vector && strcmp(wanted, vector->name) == 0)
        return vector;
    tg_fail(err, TG_ERROR_USAGE,
            "TOGGUF_ISA is '%s', which this processor does not run: unset it, or use %s%s%s",
            wanted, portable->name, vector ? " or " : "", vector ? vector->name : "");
    return NULL;
}
