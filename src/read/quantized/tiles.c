#include "read/quantized/tiles.h"

#include "base/bytes.h"

#include <inttypes.h>

// The scale's shape, without trailing 1s, is a prefix of the weight's: [], [N], [N, 1], [E, N],
// [O, 1, 1, 1].
bool tg_scale_covers_rows(const tg_shape *scale, const tg_shape *weight) {
    unsigned rank = scale->rank;
    while (rank > 0 && scale->extents[rank - 1] == 1)
        rank--;
    for (unsigned i = 0; i < rank; i++)
        if (i >= weight->rank || scale->extents[i] != weight->extents[i])
            return false;
    return true;
}

// Counts the tiles of [R, C] or [N, C, 1] on a matrix, or with a leading E on a stack of them.
static bool count_tiles(tg_tiles *tiles, const tg_shape *scale, const tg_shape *weight) {
    unsigned rank = weight->rank;
    bool has_same_rank =
        scale->rank == rank || (scale->rank == rank + 1 && scale->extents[rank] == 1);
    if (rank < 2 || rank > 3 || !has_same_rank ||
        (rank == 3 && scale->extents[0] != weight->extents[0]))
        return false;
    *tiles = (tg_tiles){.rows = weight->extents[rank - 2],
                        .row_length = weight->extents[rank - 1],
                        .down = scale->extents[rank - 2],
                        .across = scale->extents[rank - 1]};
    return tiles->down > 0 && tiles->down <= tiles->rows && tiles->across > 0 &&
           tiles->across <= tg_min(tiles->row_length, TG_MAX_SPAN);
}

static bool size_fits(uint64_t size, uint64_t extent, uint64_t count) {
    return (extent + size - 1) / size == count;
}

static bool use_declared_size(const tg_layer *layer, const tg_raw_tensor *scale, tg_tiles *tiles,
                              tg_error *err) {
    const tg_layer_config *config = &layer->config;
    tiles->tile_columns = config->tile_columns ? config->tile_columns : config->group_size;
    tiles->tile_rows = config->tile_columns ? config->tile_rows : config->group_size;
    // Producers give the same group size for square tiles and for groups within one row.
    if (tiles->down == tiles->rows)
        tiles->tile_rows = 1;
    return (size_fits(tiles->tile_rows, tiles->rows, tiles->down) &&
            size_fits(tiles->tile_columns, tiles->row_length, tiles->across)) ||
           tg_layer_fail(layer, err, TG_ERROR_MALFORMED,
                         "'%s' is %s, which does not fit a weight of %s in the declared tiles of "
                         "%" PRIu64 " x %" PRIu64 "; quantize the model again, or use another "
                         "release of it",
                         scale->name, tg_format_shape(&scale->shape).text,
                         tg_format_shape(&layer->tensor->shape).text, tiles->tile_rows,
                         tiles->tile_columns);
}

// Whether `count` tiles could also be of a power of two, the usual size, with a partial last one.
// Two tiles on 192 rows may be 96 + 96 or 128 + 64.
static bool could_end_in_partial_tile(uint64_t extent, uint64_t count) {
    uint64_t size = 1;
    while (size * count < extent)
        size *= 2;
    return count > 1 && size * count != extent && size_fits(size, extent, count);
}

static bool derive_size(const tg_layer *layer, const tg_raw_tensor *scale, tg_tiles *tiles,
                        tg_error *err) {
    // The form [N, C, 1] comes from reshaping the weight into whole groups.
    bool whole_groups = scale->shape.rank > layer->tensor->shape.rank;
    if (!whole_groups && (could_end_in_partial_tile(tiles->rows, tiles->down) ||
                          could_end_in_partial_tile(tiles->row_length, tiles->across)))
        return tg_layer_fail(
            layer, err, TG_ERROR_MALFORMED,
            "'%s' is %s for a weight of %s, which leaves the size of its tiles open, and no size "
            "is declared; if the model came with a config.json, put that beside it, or "
            "else " TG_USE_OTHER_RELEASE,
            scale->name, tg_format_shape(&scale->shape).text,
            tg_format_shape(&layer->tensor->shape).text);
    tiles->tile_rows = tiles->rows / tiles->down;
    tiles->tile_columns = tiles->row_length / tiles->across;
    return (tiles->rows % tiles->down == 0 && tiles->row_length % tiles->across == 0) ||
           tg_layer_fail_mismatch(layer, scale, err);
}

bool tg_tiles_fit(const tg_layer *layer, const tg_raw_tensor *scale, tg_tiles *tiles,
                  tg_error *err) {
    const tg_shape *weight = &layer->tensor->shape;
    if (tg_scale_covers_rows(&scale->shape, weight)) {
        // The values that share a scale are contiguous, so they can be treated as one row.
        uint64_t length = tg_shape_count(weight) / tg_max(tg_shape_count(&scale->shape), 1);
        *tiles = (tg_tiles){1, length, 1, length, 1, 1};
        return true;
    }
    if (!count_tiles(tiles, &scale->shape, weight))
        return tg_layer_fail_mismatch(layer, scale, err);
    bool declared = layer->config.tile_columns || layer->config.group_size;
    // One scale for each column needs no size.
    bool by_column = tiles->down == 1 && tiles->across == tiles->row_length;
    return (declared && !by_column ? use_declared_size : derive_size)(layer, scale, tiles, err);
}
