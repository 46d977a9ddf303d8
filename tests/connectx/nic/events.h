/* A port's state, and the asynchronous events that tell each context of it. */
#ifndef CONNECTX_EVENTS_H
#define CONNECTX_EVENTS_H

#include "connectx/nic/fabric.h"

/* Returns the descriptor that the provider reads and closes, or a negative errno. */
int events_open(struct context *context);
void events_close(struct context *context);

/* Tells the contexts of this process what has changed. */
void events_report(void);

#endif
