// What may happen to the file that has an output's name.
#ifndef TG_COMMAND_JOB_REPLACING_H
#define TG_COMMAND_JOB_REPLACING_H

#include "command/job/conversion.h"

// Before the work: fails if that file must not or can't be replaced, as far as is known yet. In a
// batch it fills in the output's `existing`.
bool tg_replacing_check(tg_conversion *c, tg_job_output *output, const tg_kernels *kernels,
                        tg_error *err);

// In a batch, once the output has its fingerprint: finds whether the file is up to date, and fails
// if it is not and must stay.
bool tg_replacing_settle(tg_conversion *c, tg_job_output *output, tg_error *err);

#endif
