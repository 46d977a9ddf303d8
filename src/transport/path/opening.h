/*
 * Opening a path. Until it is live, the sender calls it a trial.
 *
 * Threading: the loop's lock. Each slow step is a job on a worker.
 */
#ifndef RW_TRANSPORT_PATH_OPENING_H
#define RW_TRANSPORT_PATH_OPENING_H

#include "transport/recovery/port_pair.h"

/* At the sender, in trial.c. */

/* False: the connection has no free slot, or there is no memory. */
bool rw_trial_start(struct rw_conn *conn, struct rw_port_pair *pair);

/* Only before it joins. */
void rw_trial_drop(struct rw_path *path);
void rw_trial_failed(struct rw_path *path, const struct rw_why *why);

void rw_on_opened(struct rw_path *path, const struct rw_message *message);
void rw_on_refused(struct rw_path *path, const struct rw_message *message);
void rw_on_keys(struct rw_path *path, const struct rw_message *message);

/* At the receiver, in admission.c. */

void rw_on_open(struct rw_conn *conn, const struct rw_message *message);
void rw_on_use(struct rw_path *path, const struct rw_message *message);
void rw_on_drop(struct rw_path *path, const struct rw_message *message);

#endif
