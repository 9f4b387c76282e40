// cmocka.h with the standard headers that must come before it.
#ifndef TG_TESTS_UNIT_H
#define TG_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

// Use this in place of skip(), which gives no reason. test_programs.py reads the line.
#define SKIP_BECAUSE(reason)                                                                       \
    do {                                                                                           \
        print_message("Skipped: %s\n", reason);                                                    \
        skip();                                                                                    \
    } while (0)

#endif
