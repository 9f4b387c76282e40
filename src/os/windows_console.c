#include "os/console.h"
#include "os/windows_base.h"

#include <fcntl.h>
#include <io.h>
#include <shellapi.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static atomic_bool interrupted;

// The console outlives the program, so its original modes are restored at exit.
static struct {
    HANDLE screen; // NULL if its mode was not changed
    DWORD mode;
} inherited_modes[2];

static BOOL WINAPI catch_event(DWORD event) {
    atomic_store(&interrupted, true);
    // When the window closes, the process is ended as soon as this returns, or after some seconds.
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT)
        Sleep(INFINITE);
    return TRUE;
}

static HANDLE handle_of(FILE *stream) {
    return tg_windows_handle(_get_osfhandle(_fileno(stream)));
}

static void restore_console(void) {
    (void)fflush(NULL);
    // Backwards, since both streams may share one screen.
    for (size_t i = TG_COUNT(inherited_modes); i-- > 0;)
        if (inherited_modes[i].screen)
            SetConsoleMode(inherited_modes[i].screen, inherited_modes[i].mode);
}

static void prepare_streams(void) {
    FILE *const streams[TG_COUNT(inherited_modes)] = {stdout, stderr};
    for (size_t i = 0; i < TG_COUNT(streams); i++) {
        // Files and pipes get the same bytes as on other systems.
        (void)_setmode(_fileno(streams[i]), _O_BINARY);
        HANDLE screen = handle_of(streams[i]);
        if (!GetConsoleMode(screen, &inherited_modes[i].mode))
            continue;
        inherited_modes[i].screen = screen;
        SetConsoleMode(screen, inherited_modes[i].mode | ENABLE_PROCESSED_OUTPUT |
                                   ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    }
    (void)atexit(restore_console);
}

// The arguments that main receives have lost every character outside the system's code page.
static bool read_arguments(int *argc, char ***argv) {
    static tg_arena arena; // lasts as long as the process
    tg_error err;
    wchar_t **wide = CommandLineToArgvW(GetCommandLineW(), argc);
    char **utf8 = wide ? TG_NEW(&arena, char *, (size_t)*argc + 1, &err) : NULL;
    bool ok = utf8 != NULL;
    for (int i = 0; ok && i < *argc; i++) {
        int size = WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, NULL, 0, NULL, NULL);
        utf8[i] = TG_NEW(&arena, char, (size_t)size, &err);
        ok = utf8[i] && WideCharToMultiByte(CP_UTF8, 0, wide[i], -1, utf8[i], size, NULL, NULL);
    }
    LocalFree(wide);
    *argv = utf8;
    return ok;
}

void tg_console_start(int *argc, char ***argv) {
    prepare_streams();
    SetConsoleCtrlHandler(catch_event, TRUE);
    if (!read_arguments(argc, argv)) {
        (void)fputs("togguf: out of memory; close other programs\n", stderr);
        exit(EXIT_FAILURE);
    }
}

bool tg_console_interrupted(void) {
    return atomic_load(&interrupted);
}

void tg_console_exit_interrupted(void) {
    // The status at which cmd.exe offers to end a batch file.
    exit((int)STATUS_CONTROL_C_EXIT);
}

unsigned tg_console_columns(FILE *stream) {
    HANDLE screen = handle_of(stream);
    DWORD mode;
    CONSOLE_SCREEN_BUFFER_INFO info;
    if (!GetConsoleMode(screen, &mode) || !(mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) ||
        !GetConsoleScreenBufferInfo(screen, &info))
        return 0;
    return (unsigned)(info.srWindow.Right - info.srWindow.Left + 1);
}

void tg_console_write(FILE *stream, const char *text) {
    HANDLE screen = handle_of(stream);
    DWORD unused;
    if (!GetConsoleMode(screen, &unused)) {
        (void)fputs(text, stream);
        return;
    }
    (void)fflush(stream);
    wchar_t wide[4096];
    for (size_t left = strlen(text), size; left > 0; text += size, left -= size) {
        size = left < TG_COUNT(wide) ? left : TG_COUNT(wide);
        // Don't split a UTF-8 character between two writes.
        while (size > 1 && (text[size] & 0xC0) == 0x80)
            size--;
        int length = MultiByteToWideChar(CP_UTF8, 0, text, (int)size, wide, TG_COUNT(wide));
        WriteConsoleW(screen, wide, (DWORD)length, &unused, NULL);
    }
}

bool tg_console_flush(void) {
    // The C library reports a closed pipe as EINVAL, and a pipe fails in no other way.
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           GetFileType(handle_of(stdout)) == FILE_TYPE_PIPE;
}
