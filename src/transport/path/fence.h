/*
 * Retiring a path that has carried data: fence, then count, then resend.
 *
 * The sender puts its queue pair in the error state, so that no more offers land through it. The
 * receiver does the same, so that no more data does, and waits until every receive has come back.
 * RC completes in order, so the number that succeeded says exactly which chunks to send again.
 *
 * Threading: the loop's lock.
 */
#ifndef RW_TRANSPORT_PATH_FENCE_H
#define RW_TRANSPORT_PATH_FENCE_H

#include "transport/path/message.h"

/* At the sender, for a path that has failed. */
void rw_fence(struct rw_path *path);

/* For one that may still work: only if the peer answers, and the path is then still unwanted. */
void rw_fence_if_answered(struct rw_path *path);

void rw_on_answer(struct rw_path *path, const struct rw_message *message);
void rw_on_count(struct rw_path *path, const struct rw_message *message);

/* At the receiver. */
void rw_on_query(struct rw_path *path, const struct rw_message *message);
void rw_on_fence(struct rw_path *path, const struct rw_message *message);

#endif
