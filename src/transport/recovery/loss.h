/*
 * Tells a port pair that loses packets from one that is congested, and has it left for a while.
 *
 * Both stall a path. But under congestion a probe is slow, and so is a chunk that is sent again.
 * After a loss that chunk arrives at once.
 */
#ifndef RW_TRANSPORT_RECOVERY_LOSS_H
#define RW_TRANSPORT_RECOVERY_LOSS_H

#include "transport/recovery/notes.h"

/* A sender's path that had stalled has been counted, and is about to send again. */
RW_LOOP_LOCKED void rw_loss_watch(struct rw_path *stalled);

/* A sender's path is being fenced, and may be gone before that stall is judged. */
RW_LOOP_LOCKED void rw_loss_hear(const struct rw_path *path);

/* As the connection closes. */
RW_LOOP_LOCKED void rw_loss_forget(struct rw_conn *conn);

#endif
