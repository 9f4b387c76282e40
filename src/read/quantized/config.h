// How ComfyUI's checkpoints declare a quantized layer: as JSON, in a table in the file's metadata,
// in a tensor named `comfy_quant` beside the weight, or in a GGUF key that names the weight.
#ifndef TG_READ_QUANTIZED_CONFIG_H
#define TG_READ_QUANTIZED_CONFIG_H

#include "read/checkpoint/checkpoint.h"
#include "read/json/parse.h"

#define TG_LAYER_TABLE_KEY "_quantization_metadata"

typedef struct {
    const char *format; // NULL if none is named
    bool rotated;
    bool full_precision; // the layer's input is not rounded to fp8
    uint64_t rotation_group;
    uint64_t group_size;              // 0 if not given
    uint64_t tile_rows, tile_columns; // that share a scale; both are 0 if not given
    uint64_t rows, columns;           // before padding; 0 if not given
} tg_layer_config;

typedef struct {
    const tg_layer_config **by_tensor; // for each raw tensor, the entry that declares it, or NULL
    const char *unmatched;             // an entry that names no layer of the checkpoint, or NULL
} tg_layer_table;

// Gathers the tables of all the checkpoint's files, or the keys of a GGUF file.
bool tg_layer_table_read(tg_arena *arena, const tg_checkpoint *checkpoint, tg_layer_table *table,
                         tg_error *err);

// Parses a tensor whose bytes are a JSON object.
const cJSON *tg_config_tensor_parse(tg_arena *arena, const tg_raw_tensor *config_tensor,
                                    tg_error *err);

const tg_layer_config *tg_layer_config_read(tg_arena *arena, const tg_raw_tensor *config_tensor,
                                            tg_error *err);

// Reads a tile size, [rows, columns] or one number for both, if `json` has that key. Returns false
// if its value is invalid.
bool tg_layer_config_read_tile_size(const cJSON *json, const char *key, tg_layer_config *config);

#endif
