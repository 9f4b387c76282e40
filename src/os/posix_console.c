#include "os/console.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static atomic_int caught_signal;

static void catch_signal(int number) {
    atomic_store(&caught_signal, number);
}

// NOLINTNEXTLINE(readability-non-const-parameter): Windows replaces the arguments
void tg_console_start(int *argc, char ***argv) {
    (void)argc, (void)argv;
    static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < sizeof stop_signals / sizeof *stop_signals; i++) {
        struct sigaction action = {.sa_handler = catch_signal, .sa_flags = SA_RESTART}, inherited;
        // A signal that nohup or a shell set to be ignored stays ignored.
        if (sigaction(stop_signals[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(stop_signals[i], &action, NULL);
    }
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
}

bool tg_console_expand(tg_arena *arena, const char *argument, tg_strings *paths, tg_error *err) {
    return tg_strings_add(arena, paths, argument, err);
}

bool tg_console_interrupted(void) {
    return atomic_load(&caught_signal) != 0;
}

void tg_console_exit_interrupted(void) {
    int number = atomic_load(&caught_signal);
    (void)signal(number, SIG_DFL);
    (void)raise(number);
    _Exit(128 + number);
}

unsigned tg_console_columns(FILE *stream) {
    const char *kind = getenv("TERM");
    if (!isatty(fileno(stream)) || (kind && strcmp(kind, "dumb") == 0))
        return 0;
    struct winsize size;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void tg_console_write(FILE *stream, const char *text) {
    (void)fputs(text, stream);
}

bool tg_console_flush(void) {
    return (fflush(stdout) == 0 && !ferror(stdout)) || errno == EPIPE;
}
