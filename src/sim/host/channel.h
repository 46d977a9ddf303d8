/*
 * The socket between a process and its fabric's server. The calls go straight to the kernel, so
 * they are no cancellation points, and neither sanitizers nor a test's own wrappers see them.
 *
 * Errors: a negative errno.
 */
#ifndef SIM_CHANNEL_H
#define SIM_CHANNEL_H

#include "sim/protocol.h"

int sim_channel_listen(const char *folder);
int sim_channel_connect(const char *folder);

/* Passes fd along unless it is negative. */
int sim_channel_send(int channel, const void *message, size_t size, int fd, int flags);

/* Returns the size; 0 if the other end has gone. *fd, if asked for, is -1 if none came. */
long sim_channel_receive(int channel, void *message, size_t size, int *fd, int flags);

/* The reply's err is EIO if the server has gone. */
void sim_channel_call(int channel, const struct sim_request *request, int fd,
		      struct sim_reply *reply);

#endif
