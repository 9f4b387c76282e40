// Numbers are read and written with a decimal point, whatever locale the calling program has set.
#ifndef TG_OS_LOCALE_H
#define TG_OS_LOCALE_H

#include "base/arena.h"

typedef struct tg_locale tg_locale;

// Puts the calling thread, and no other, in the "C" locale until `arena` is freed.
tg_locale *tg_locale_enter(tg_arena *arena, tg_error *err);

// Around a call back into the program, which expects its own locale.
void tg_locale_suspend(tg_locale *locale);
void tg_locale_resume(tg_locale *locale);

#endif
