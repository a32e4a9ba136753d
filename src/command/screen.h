/*
 * screen.h: the whole terminal, for a command that redraws it.
 *
 * The terminal is given back as it was found: by screen_close, by a signal that ends the program,
 * and for as long as the program is suspended. A program has one screen, and one thread uses it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/err.h"

struct screen_size {
    size_t columns, rows;
};

/* Whether standard output is a terminal that can be redrawn. */
bool screen_is_available(void);
void screen_open(void);
void screen_close(void);

struct screen_size screen_size(void);
/* Shows lines of printable ASCII in place of what was there, and leaves out what does not fit. */
int screen_draw(const char *lines, struct err *e);

enum { SCREEN_TIMED_OUT = -1, SCREEN_NEEDS_DRAWING = -2 };
/* Waits until a steady-clock deadline. Returns the key that was pressed, or one of those two. */
int screen_await_key(int64_t deadline);
