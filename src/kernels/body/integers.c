// Decoding the integer types that hold indices, masks and the like rather than weights. Their speed
// doesn't matter, so these are scalar loops.
#include "kernels/body/body.h"

#define DECODER(name, type)                                                                        \
    void KERNEL(name)(const void *stored, float *values, size_t count) {                           \
        for (size_t i = 0; i < count; i++) {                                                       \
            type value;                                                                            \
            memcpy(&value, (const uint8_t *)stored + i * sizeof value, sizeof value);              \
            values[i] = (float)value;                                                              \
        }                                                                                          \
    }

DECODER(decode_i64, int64_t)
DECODER(decode_i32, int32_t)
DECODER(decode_i16, int16_t)
DECODER(decode_u64, uint64_t)
DECODER(decode_u32, uint32_t)
DECODER(decode_u16, uint16_t)
DECODER(decode_u8, uint8_t)

void KERNEL(decode_bool)(const void *stored, float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = ((const uint8_t *)stored)[i] ? 1 : 0;
}
