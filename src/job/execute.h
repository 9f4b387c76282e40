// Carries out one conversion, from opening the input to renaming the finished outputs.
#ifndef TG_JOB_EXECUTE_H
#define TG_JOB_EXECUTE_H

#include "job/conversion.h"

// Appends the description of a conversion that succeeded.
typedef void tg_conversion_reporter(tg_buffer *out, const tg_conversion *c);

// Prepares the conversion, writes its outputs under temporary names, checks them and those that are
// up to date, reports, and renames them. On failure `out` is as it was, and so is every file,
// unless it is a rename that failed: then all the outputs are kept, and the error says where that
// one is.
bool tg_conversion_execute(tg_conversion *c, const tg_pool *pool, tg_conversion_reporter *report,
                           tg_buffer *out, tg_error *err);

#endif
