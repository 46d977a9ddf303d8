/* The terminal while top has it. It is given back on q, an ending signal and Ctrl-Z. */
#ifndef RW_CLI_WATCH_SCREEN_H
#define RW_CLI_WATCH_SCREEN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Without full_screen, frames follow one another as plain text. */
void rw_screen_open(bool full_screen);
void rw_screen_close(void);

/* 0: there is no limit. */
size_t rw_screen_lines(void);

void rw_screen_show(const char *frame);

/* Returns false if the user wants to stop. */
bool rw_screen_wait(uint64_t nanoseconds);

#endif
