/* The NICs' time, in nanoseconds: CLOCK_MONOTONIC, until it is simulated. */
#ifndef CONNECTX_CLOCK_H
#define CONNECTX_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

uint64_t clock_now(void);
void clock_hasten(unsigned factor);
void clock_simulate(bool every_thread);
bool clock_is_simulated(void);
void clock_move_to(uint64_t time);

#endif
