/* Runs the queue pairs of this process: on a thread, or in steps. */
#ifndef CONNECTX_ENGINE_H
#define CONNECTX_ENGINE_H

#include <stdbool.h>
#include <stdint.h>

/* The thread runs from the first hold to the last release, unless it is paused. */
void engine_hold(void);
void engine_release(void);
void engine_pause(bool paused);

bool engine_step(void);
bool engine_advance(uint64_t ns);

/* Takes the doorbells, and does nothing about them yet. This alone needs the fabric's lock. */
void engine_listen(void);

#endif
