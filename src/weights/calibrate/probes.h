// The probe vectors of --imatrix auto at one place in a network, and the arithmetic on them that
// needs no matrix. It uses only operations that IEEE 754 defines exactly, so that every machine
// gives the same result.
#ifndef TG_WEIGHTS_CALIBRATE_PROBES_H
#define TG_WEIGHTS_CALIBRATE_PROBES_H

#include "kernels/kernels.h"

enum {
    TG_PROBES = 2 * TG_PANEL_COLUMNS
};

// A row for each channel and a column for each probe, in the panels of a tg_product.
typedef struct {
    float *values;
    size_t channels;
} tg_probes;

static inline float *tg_probe_at(tg_probes probes, size_t channel, size_t probe) {
    size_t panel = probe / TG_PANEL_COLUMNS;
    return &probes.values[(panel * probes.channels + channel) * TG_PANEL_COLUMNS +
                          probe % TG_PANEL_COLUMNS];
}

// Sets to 0 the values that are not finite, or whose products might not be.
void tg_zero_unbounded(float *values, size_t count);

// Gives every probe the same values, or zeros if `values` is NULL.
void tg_probes_fill(tg_probes probes, const float *values);
void tg_probes_add(tg_probes probes, tg_probes more);

// Adds or subtracts `size` at random. `*seed` moves on.
void tg_probes_add_noise(tg_probes probes, float size, uint64_t *seed);

// Scales each probe of `from` to an RMS of 1, after taking away its mean if `centred`. `to` may be
// the same.
void tg_probes_normalize(tg_probes from, bool centred, tg_probes to);
// Multiplies each channel by its gain and adds its bias.
void tg_probes_scale(tg_probes probes, const float *gains, const float *biases);

// The mean square of each channel.
void tg_probes_measure(tg_probes probes, double *mean_squares);

// Turns `up` into a feed-forward layer's hidden units, and estimates their mean squares. `gate` has
// no channels if the layer has no gate.
void tg_probes_activate(tg_probes up, tg_probes gate, double *mean_squares);

#endif
