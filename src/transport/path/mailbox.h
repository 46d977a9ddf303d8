/*
 * A control link's frames, over a connected QP. Each end writes all that it has to say into the
 * other's box, again and again, so mail that is lost, torn or read twice does no harm.
 *
 * Threading: the loop's lock.
 */
#ifndef RW_TRANSPORT_PATH_MAILBOX_H
#define RW_TRANSPORT_PATH_MAILBOX_H

#include "control/link.h"
#include "transport/queue/pool.h"

#define RW_MAIL_BYTES ((size_t)2048)
#define RW_MAIL_DEPTH 32

struct rw_mailbox {
	/* Set by its owner. */
	struct rw_pool *pool;
	struct rw_queue queue;
	struct rw_block block; /* the mail that comes in, then the mail that goes out */
	struct rw_span span;   /* from the latter to the other end's block */
	uint64_t seed;

	uint32_t completed RW_POOL_GUARDED;
	bool failed RW_POOL_GUARDED;
	uint32_t posted;
	uint32_t seen_completed;
	uint64_t last_check; /* of the mail that was read last */
	uint64_t posted_at;
	uint64_t asked_until; /* the other end has no TCP, whether or not this one has noticed */
	uint64_t news_at;     /* when there was last something new to say */
};

/* For its queue. */
RW_POOL_LOCKED void rw_mailbox_completed(struct rw_queue *queue,
					 const struct rw_completion *completion);

/* Hands new mail to the link, whose handler is called. False: the QP has failed. */
RW_LOOP_LOCKED bool rw_mailbox_read(struct rw_mailbox *box, struct rw_link *link);

/* Returns whether either end needs the mail. */
RW_LOOP_LOCKED bool rw_mailbox_write(struct rw_mailbox *box, struct rw_link *link);

#endif
