// The arranger for ACE-Step's engines.
#ifndef TG_POLICY_ARRANGE_ACESTEP_ACESTEP_H
#define TG_POLICY_ARRANGE_ACESTEP_ACESTEP_H

#include "policy/arrange/common/arrangement.h"

// Both follow tg_select_submodels.
bool tg_arrange_for_acestep(tg_arrangement *a);
void tg_take_as_acestep_file(tg_arrangement *a);

// config.c
bool tg_set_acestep_config(tg_arrangement *a);

// needs.c: refuses a file whose engine's keys are missing or do not fit the tensors.
bool tg_check_acestep_needs(tg_arrangement *a);

#endif
