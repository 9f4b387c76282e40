// Lists what a pass will read, and when, so that files at an address can be fetched ahead of it.
#ifndef TG_WEIGHTS_POOL_READ_AHEAD_H
#define TG_WEIGHTS_POOL_READ_AHEAD_H

#include "weights/pool/pool.h"

extern const tg_read_ahead tg_address_read_ahead;

#endif
