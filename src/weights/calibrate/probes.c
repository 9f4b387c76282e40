#include "weights/calibrate/probes.h"

#include <math.h>

// So few probes may all miss a unit that real inputs do switch on. Each unit therefore also counts
// with this share of the mean square that it has before the activation.
static const double unactivated_share = 0.02;

static float bounded(float value) {
    return fabsf(value) < 0x1p60F ? value : 0;
}

void tg_zero_unbounded(float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = bounded(values[i]);
}

void tg_probes_fill(tg_probes probes, const float *values) {
    for (size_t channel = 0; channel < probes.channels; channel++)
        for (size_t probe = 0; probe < TG_PROBES; probe++)
            *tg_probe_at(probes, channel, probe) = values ? values[channel] : 0;
}

void tg_probes_add(tg_probes probes, tg_probes more) {
    for (size_t i = 0; i < probes.channels * TG_PROBES; i++)
        probes.values[i] = bounded(probes.values[i] + more.values[i]);
}

void tg_probes_add_noise(tg_probes probes, float size, uint64_t *seed) {
    _Static_assert(TG_PROBES <= 32, "only the high half of the generator's state is random enough");
    for (size_t channel = 0; channel < probes.channels; channel++) {
        // Knuth's linear congruential generator for MMIX.
        *seed = *seed * 6364136223846793005U + 1442695040888963407U;
        for (size_t probe = 0; probe < TG_PROBES; probe++)
            *tg_probe_at(probes, channel, probe) +=
                size * (float)((int)(*seed >> (63 - probe) & 1) * 2 - 1);
    }
}

void tg_probes_normalize(tg_probes from, bool centred, tg_probes to) {
    const double count = (double)from.channels;
    for (size_t probe = 0; probe < TG_PROBES; probe++) {
        double sum = 0, squares = 0;
        for (size_t channel = 0; channel < from.channels; channel++) {
            double value = (double)*tg_probe_at(from, channel, probe);
            sum += value;
            squares += value * value;
        }
        double mean = centred ? sum / count : 0, variance = squares / count - mean * mean;
        double factor = variance > 0 ? 1 / sqrt(variance) : 0;
        for (size_t channel = 0; channel < from.channels; channel++)
            *tg_probe_at(to, channel, probe) =
                (float)(((double)*tg_probe_at(from, channel, probe) - mean) * factor);
    }
}

void tg_probes_scale(tg_probes probes, const float *gains, const float *biases) {
    for (size_t channel = 0; channel < probes.channels; channel++) {
        for (size_t probe = 0; probe < TG_PROBES; probe++) {
            float *value = tg_probe_at(probes, channel, probe);
            *value = bounded(*value * gains[channel] + biases[channel]);
        }
    }
}

static double mean_square(tg_probes probes, size_t channel) {
    double sum = 0;
    for (size_t probe = 0; probe < TG_PROBES; probe++) {
        double value = (double)*tg_probe_at(probes, channel, probe);
        sum += value * value;
    }
    return sum / TG_PROBES;
}

void tg_probes_measure(tg_probes probes, double *mean_squares) {
    for (size_t channel = 0; channel < probes.channels; channel++)
        mean_squares[channel] = mean_square(probes, channel);
}

// Takes exp(-x) as (1 - x / 64)^64, since C libraries round expf differently.
static float sigmoid(float x) {
    float power = 1 - (x < -32 ? -32 : x > 32 ? 32 : x) / 64;
    for (int i = 0; i < 6; i++)
        power *= power;
    return 1 / (1 + power);
}

void tg_probes_activate(tg_probes up, tg_probes gate, double *mean_squares) {
    // SiLU for a gate, and otherwise GELU. Which of the two a model really has hardly matters.
    const bool gated = gate.channels > 0;
    const float slope = gated ? 1 : 1.702F;
    const tg_probes activated = gated ? gate : up;
    for (size_t unit = 0; unit < up.channels; unit++) {
        double before = mean_square(activated, unit);
        for (size_t panel = 0; panel < TG_PROBES; panel += TG_PANEL_COLUMNS) {
            float *values = tg_probe_at(activated, unit, panel);
            for (size_t i = 0; i < TG_PANEL_COLUMNS; i++)
                values[i] *= sigmoid(slope * values[i]);
        }
        // The product of the two mean squares varies less by chance than that of the products.
        mean_squares[unit] = (mean_square(activated, unit) + unactivated_share * before) *
                             (gated ? mean_square(up, unit) : 1);
    }
    for (size_t i = 0; i < gate.channels * TG_PROBES; i++)
        up.values[i] = bounded(up.values[i] * gate.values[i]);
}
