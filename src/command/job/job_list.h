// The jobs of a batch, from its inputs and from a job file.
#ifndef TG_COMMAND_JOB_JOB_LIST_H
#define TG_COMMAND_JOB_JOB_LIST_H

#include "command/options/settings.h"

typedef struct {
    const char *input;
    const tg_settings *settings;
} tg_job;
typedef struct {
    tg_job *items;
    size_t count, capacity;
    tg_notices notices; // of what was passed over
} tg_job_list;

// Adds a job for each model among `inputs`. A folder that is not itself a model stands for the
// checkpoints and model folders in it. The shards of one model make one job. What togguf wrote into
// the folder of the outputs is no input, unless there is no other.
bool tg_job_list_add(tg_arena *arena, tg_job_list *jobs, const char *const *inputs, size_t count,
                     const tg_settings *settings, tg_error *err);

// Adds the jobs of a job file. Each takes the file's defaults, then `command_line`, then its own
// options. Paths in the file are relative to the file.
bool tg_job_file_read(tg_arena *arena, tg_job_list *jobs, const char *path,
                      const tg_setting_list *command_line, tg_error *err);

#endif
