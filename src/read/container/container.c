#include "read/container/container.h"

#include "read/container/zeros.h"

// In the order in which they are tried. Safetensors has no magic number, so it comes last.
static const tg_container_reader *const readers[TG_CONTAINER_COUNT] = {
    [TG_GGUF] = &tg_gguf_reader,
    [TG_PYTORCH] = &tg_pytorch_reader,
    [TG_SAFETENSORS] = &tg_safetensors_reader,
};

const char *tg_container_name(tg_container container) {
    return readers[container]->name;
}

tg_container tg_container_recognise(const tg_head *head) {
    int container = 0;
    while (container < TG_CONTAINER_COUNT && !readers[container]->recognises(head))
        container++;
    return (tg_container)container;
}

bool tg_container_read(tg_container container, tg_reading *reading, tg_error *err) {
    size_t first = reading->tensors->count;
    return readers[container]->read(reading, err) && tg_diagnose_zero_tail(reading, first, err);
}
