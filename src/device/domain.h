/*
 * What a NIC offers beyond plain verbs, to queues that one lock guards. Only libmlx5 is asked for
 * more: its source shows which locks a thread domain removes, and its extended calls cost less.
 *
 * Threading: opening and closing are slow verbs. All posts to a domain's QPs must be serialised.
 */
#ifndef RW_DEVICE_DOMAIN_H
#define RW_DEVICE_DOMAIN_H

#include "base/spin.h"
#include "device/port.h"

/* How work is posted, or polled. */
enum rw_way {
	RW_WAY_PLAIN,    /* ibv_post_send and ibv_poll_cq */
	RW_WAY_EXTENDED, /* ibv_wr_* and ibv_start_poll */
	RW_WAY_DIRECT,   /* a ConnectX's rings, in place */
};

/* Its QPs have one doorbell register, and libmlx5 takes no lock to post to them. */
struct rw_thread_domain {
	struct ibv_td *td;
	struct ibv_pd *pd; /* the NIC's PD, in it */

	/* If it is one of the NIC's common ones. */
	struct rw_spin lock; /* for posts */
	unsigned users;      /* domains that have none of their own */
};

struct rw_domain {
	struct rw_nic *nic;
	struct rw_thread_domain *own; /* may be NULL */
	struct rw_thread_domain
		*common;    /* for QPs outside that; NULL: libmlx5 finds them registers */
	bool extended;      /* the extended calls are worth asking for */
	atomic_bool direct; /* new queues are to be direct; never set again once cleared */
};

/* It cannot fail: it goes without whatever is refused. */
void rw_domain_open(struct rw_nic *nic, struct rw_domain *domain);

/* After its QPs. */
void rw_domain_close(struct rw_domain *domain);

/* As the NIC is closed. */
void rw_nic_close_common_domains(struct rw_nic *nic);

/* Later queues use verbs. The reason is a sentence; a NIC's first is logged as a warning. */
RW_COLD RW_PRINTF(2, 3) void rw_domain_refuse_direct(struct rw_domain *domain, const char *format,
						     ...);

/* Once for each NIC and way. */
void rw_nic_log_way(struct rw_nic *nic, enum rw_way way);

#endif
