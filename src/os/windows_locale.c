// The old msvcrt.dll has no locales for single threads. There the locale stays as it is.
#include "os/locale.h"

#include <locale.h>
#include <string.h>

struct tg_locale {
    const char *callers; // its name
    int mode;            // whether the thread had a locale of its own; -1 if it can't have one
};

void tg_locale_suspend(tg_locale *locale) {
    if (locale->mode == -1)
        return;
    (void)setlocale(LC_NUMERIC, locale->callers);
    _configthreadlocale(locale->mode);
}

void tg_locale_resume(tg_locale *locale) {
    locale->mode = _configthreadlocale(_ENABLE_PER_THREAD_LOCALE);
    if (locale->mode != -1)
        (void)setlocale(LC_NUMERIC, "C");
}

static void leave(void *locale) {
    tg_locale_suspend(locale);
}

tg_locale *tg_locale_enter(tg_arena *arena, tg_error *err) {
    const char *name = setlocale(LC_NUMERIC, NULL);
    tg_locale *locale = TG_NEW(arena, tg_locale, 1, err);
    if (!locale || !(locale->callers = tg_arena_text(arena, name, strlen(name), err)))
        return NULL;
    tg_locale_resume(locale);
    return tg_arena_defer(arena, leave, locale, err) ? locale : NULL;
}
