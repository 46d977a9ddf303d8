/*
 * Retiring a path that has carried data: fence, then count, then resend.
 *
 * The sender puts its QP in the error state, so that no more offers land through it. The receiver
 * polls every chunk that the sender has called done, does the same, so that no more data lands, and
 * waits until its receives have come back. Some drivers never give them back, and then it resets
 * the QP. RC completes in order, so the number that it has taken says exactly which chunks to send
 * again.
 *
 * path.c says when each step runs. Those that return an event raise it.
 */
#ifndef RW_TRANSPORT_PATH_FENCE_H
#define RW_TRANSPORT_PATH_FENCE_H

#include "transport/path/message.h"

/* At the sender, before it fences a path that may still work: is anyone there to count? */
RW_LOOP_LOCKED void rw_fence_ask(struct rw_path *path);
RW_LOOP_LOCKED void rw_fence_answered(struct rw_path *path);

/* At the receiver, which cannot fence by itself. */
RW_LOOP_LOCKED void rw_fence_complain(struct rw_path *path, bool qp_failed,
				      const struct rw_why *why);
RW_LOOP_LOCKED void rw_fence_tell_of_offers(struct rw_conn *conn, uint32_t until);

/* On FENCE and COUNT; and at the receiver on CLOSE, which has the sender's count too. */
RW_LOOP_LOCKED void rw_fence_take_count(struct rw_path *path, const struct rw_message *message);
RW_LOOP_LOCKED void rw_fence_expect(struct rw_path *path, uint32_t chunks);

RW_LOOP_LOCKED bool rw_fence_has_chunks_in_doubt(const struct rw_path *path);

/* On entering a state. */
RW_LOOP_LOCKED enum rw_path_event rw_fence_prepare(struct rw_path *path);
RW_LOOP_LOCKED enum rw_path_event rw_fence_send_fence(struct rw_path *path);
RW_LOOP_LOCKED enum rw_path_event rw_fence_begin_wait(struct rw_path *path);

/* Again and again while it lasts. */
RW_LOOP_LOCKED enum rw_path_event rw_fence_catch_up(struct rw_path *path);
RW_LOOP_LOCKED enum rw_path_event rw_fence_drain(struct rw_path *path);
RW_LOOP_LOCKED enum rw_path_event rw_fence_resend(struct rw_path *path);

/* On a worker, with no lock. */
enum rw_path_event rw_fence_stop_qp(struct rw_path *path);

/* On a transition. */
RW_LOOP_LOCKED void rw_fence_report_error(struct rw_path *path);
RW_LOOP_LOCKED void rw_fence_try_again(struct rw_path *path);
RW_LOOP_LOCKED void rw_fence_send_count(struct rw_path *path);

#endif
