// Making a model from a checkpoint.
#ifndef TG_SCHEME_OPEN_H
#define TG_SCHEME_OPEN_H

#include "scheme/model.h"

#endif
