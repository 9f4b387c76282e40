#include "os/locale.h"

#include <locale.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

struct tg_locale {
    locale_t plain, callers;
};

void tg_locale_suspend(tg_locale *locale) {
    uselocale(locale->callers);
}

void tg_locale_resume(tg_locale *locale) {
    locale->callers = uselocale(locale->plain);
}

static void leave(void *object) {
    tg_locale *locale = object;
    tg_locale_suspend(locale);
    freelocale(locale->plain);
}

tg_locale *tg_locale_enter(tg_arena *arena, tg_error *err) {
    tg_locale *locale = TG_NEW(arena, tg_locale, 1, err);
    if (!locale)
        return NULL;
    locale->plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!locale->plain) {
        (void)tg_fail_memory(err);
        return NULL;
    }
    tg_locale_resume(locale);
    return tg_arena_defer(arena, leave, locale, err) ? locale : NULL;
}
