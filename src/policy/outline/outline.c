#include "policy/outline/outline.h"

#include "base/text.h"

#include <string.h>

const char *tg_submodel_local_name(const tg_submodel *submodel, const char *name) {
    if (tg_starts_with(name, submodel->full_prefix))
        return name + strlen(submodel->full_prefix);
    return tg_starts_with(name, submodel->prefix) ? name + strlen(submodel->prefix) : name;
}

bool tg_submodel_goes_with(const tg_submodel *submodel, const tg_submodel *owner) {
    return submodel->component == TG_VOCODER && strcmp(owner->name, TG_AUDIO_VAE) == 0;
}

size_t tg_outline_count_selected(const tg_outline *outline, tg_component component) {
    size_t count = 0;
    for (size_t i = 0; i < outline->submodels.count; i++) {
        const tg_submodel *submodel = &outline->submodels.items[i];
        count += submodel->selected &&
                 (component == TG_COMPONENT_COUNT || submodel->component == component);
    }
    return count;
}
