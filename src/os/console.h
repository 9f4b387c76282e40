// Terminal and process functions for the program. They are not part of the library.
#ifndef TG_OS_CONSOLE_H
#define TG_OS_CONSOLE_H

#include "base/arena.h"

#include <stdio.h>

// Call first. Makes the arguments UTF-8, sets up the standard streams, and stops Ctrl-C, a request
// to terminate, a closed pipe or a file-size limit from killing the process, so that it can clean
// up first.
void tg_console_start(int *argc, char ***argv);

// Appends the paths that a file argument expands to. On Windows, whose shells leave wildcards to
// the program, these are the sorted matches of `*` and `?`. Elsewhere, or if nothing matches, it is
// the argument itself.
bool tg_console_expand(tg_arena *arena, const char *argument, tg_strings *paths, tg_error *err);

// Whether Ctrl-C or a request to terminate has been received.
bool tg_console_interrupted(void);
// Ends the process so that a calling shell sees that it was interrupted.
_Noreturn void tg_console_exit_interrupted(void);

// The width of the terminal behind `stream`; 0 if it is not a terminal, or does not support escape
// sequences.
unsigned tg_console_columns(FILE *stream);

// Prints UTF-8 text, which the C library can't do on a Windows console.
void tg_console_write(FILE *stream, const char *text);

// Whether all that was printed has reached standard output. A pipe that its reader closed early, as
// `head` does, does not count as a failure.
bool tg_console_flush(void);

#endif
