/* A listener's connections, from CONNECT until accept takes them. */
#ifndef RW_TRANSPORT_NET_LISTENER_H
#define RW_TRANSPORT_NET_LISTENER_H

#include "transport/net/recv.h"

struct rw_listener {
	uint64_t id;
	unsigned forks; /* rw_forks, as it was made */
	const struct rw_context *context;
	const struct rw_device *device;
	struct rw_pool *pool;

	struct rw_list coming RW_LOOP_GUARDED;
	struct rw_list ready RW_LOOP_GUARDED; /* established, or failed */
	bool refused RW_LOOP_GUARDED;         /* a connection, for lack of memory */
	atomic_bool has_news;                 /* of either */
};

/* NULL: there was no memory for it. */
RW_LOOP_LOCKED void rw_listener_add(struct rw_listener *listener, struct rw_comm *comm);
RW_LOOP_LOCKED void rw_listener_conn_changed(struct rw_conn *conn);

/* One piece of news. NULL: a refusal. */
RW_LOOP_LOCKED struct rw_comm *rw_listener_take_news(struct rw_listener *listener);

/* Any of its connections, or NULL. */
RW_LOOP_LOCKED struct rw_comm *rw_listener_take_any(struct rw_listener *listener);

#endif
