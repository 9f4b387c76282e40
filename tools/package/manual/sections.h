// The parts of the templates that come from the command line's tables. Each appends whole lines.
#ifndef TG_TOOLS_MANUAL_SECTIONS_H
#define TG_TOOLS_MANUAL_SECTIONS_H

#include "base/buffer.h"

void man_heading(tg_buffer *out);
void man_synopsis(tg_buffer *out);
void man_commands(tg_buffer *out);
void man_examples(tg_buffer *out);
void man_options(tg_buffer *out);
void man_notices(tg_buffer *out);
void man_exit_codes(tg_buffer *out);

void bash_values(tg_buffer *out);
void bash_options(tg_buffer *out);
void zsh_commands(tg_buffer *out);
void zsh_options(tg_buffer *out);
void fish_commands(tg_buffer *out);
void fish_options(tg_buffer *out);

#endif
