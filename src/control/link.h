/*
 * Control links: one per peer process, this one included. A link delivers each message once and
 * in order, however often its TCP connection breaks and is made again.
 *
 * Threading: the loop's lock is held for every call and callback, unless it says otherwise.
 *            Callbacks come only from the service thread, never from inside a call.
 * Ownership: a link lives while it is held, and while its peer may still use it.
 */
#ifndef RW_CONTROL_LINK_H
#define RW_CONTROL_LINK_H

#include "control/loop.h"

#define RW_LINK_ADDRESS_BYTES 80
#define RW_LINK_MAX_MESSAGE 4096

/* Where a process listens, who it is, and the secret that admits a peer. Opaque and portable. */
struct rw_link_address {
	uint8_t bytes[RW_LINK_ADDRESS_BYTES];
};

struct rw_link;

struct rw_link_handler {
	/* The first may come on a link that the peer opened, whose user pointer is still NULL. */
	void (*message)(struct rw_link *link, const uint8_t *data, size_t size);

	/*
	 * For good, after its last message: the process has given the link up, cannot be
	 * understood, or was never reached. Only for a held link, which stays held.
	 */
	void (*lost)(struct rw_link *link, const struct rw_why *why);

	/* Whether this host's address (16 bytes, IPv4-mapped if need be) is on an RDMA port. */
	bool (*on_rdma_port)(const uint8_t *address);
};

/* Without the lock, while the loop runs. Stopping first sends what it can without waiting. */
RW_LOOP_UNLOCKED int rw_links_start(const struct rw_link_handler *handler, struct rw_why *why);
RW_LOOP_UNLOCKED void rw_links_stop(void);

RW_LOOP_LOCKED void rw_link_own_address(struct rw_link_address *address);

/* Finds or starts the link, and holds it. Never blocks. -EINVAL: not an address of ours. */
RW_LOOP_LOCKED int rw_link_open(const struct rw_link_address *address, struct rw_link **link,
				struct rw_why *why);

/* A held link is kept connected. One that nobody holds still delivers what was sent on it. */
RW_LOOP_LOCKED void rw_link_hold(struct rw_link *link);
RW_LOOP_LOCKED void rw_link_release(struct rw_link *link);

/*
 * Never blocks, and hands the bytes to the kernel before it returns if it can, so that they
 * outlive the process. If they cannot be queued, the link is lost at both ends.
 */
RW_LOOP_LOCKED void rw_link_send(struct rw_link *link, const void *data, size_t size);

/*
 * Whether a message that nothing depends on may be sent now: it would wait behind little, take no
 * room in a relay, and not lose the link for lack of memory.
 */
RW_LOOP_LOCKED bool rw_link_has_room(struct rw_link *link, size_t size);

/*
 * 0 while connected; else the rw_now() time when the peer's host was last heard, or first tried.
 * A stopped process whose kernel still answers counts as connected, and so does a relay that works.
 */
RW_LOOP_LOCKED uint64_t rw_link_silent_since(const struct rw_link *link);

/*
 * 0, or since when the link has been lost, or the peer's host has refused to connect it. The
 * process may be gone, but a firewall looks the same, so a held link keeps trying. why may be NULL.
 */
RW_LOOP_LOCKED uint64_t rw_link_refused_since(const struct rw_link *link, struct rw_why *why);

/* How long to try for a connection. */
RW_LOOP_LOCKED uint64_t rw_link_patience(const struct rw_link *link);

/*
 * While TCP is down, a relay may carry the frames by another way. It may lose or repeat what it
 * carries. The export says what has been received, and holds the oldest messages that fit.
 */
RW_LOOP_LOCKED bool rw_link_needs_relay(const struct rw_link *link);
RW_LOOP_LOCKED size_t rw_link_export(const struct rw_link *link, uint8_t *buffer, size_t room);
RW_LOOP_LOCKED void rw_link_import(struct rw_link *link, const uint8_t *data, size_t size);

/* The peer's host has just taken what a relay carried. */
RW_LOOP_LOCKED void rw_link_relayed(struct rw_link *link);

/*
 * Whether the peer's process is stopped: its host is there, but its service thread has left a ping
 * unanswered for that long. Calling this is what sends the pings, so call it again and again.
 */
RW_LOOP_LOCKED bool rw_link_peer_paused(struct rw_link *link, uint64_t limit);

/* A hint that the route may just have failed: find out soon, and try the peer's other addresses. */
RW_LOOP_LOCKED void rw_link_doubt(struct rw_link *link);

/* The same when a local port has changed: a connect that began before that is given up. */
RW_LOOP_LOCKED void rw_link_route_changed(struct rw_link *link);

/* "node7 (192.0.2.7, pid 4242)", as far as known. Printable and constant; needs no lock. */
const char *rw_link_name(const struct rw_link *link);

/* The peer's host. A long name may be cut until the link has been connected. */
RW_LOOP_LOCKED const char *rw_link_host(const struct rw_link *link);

/* The interface on which this process listens. */
const char *rw_link_interface(void);

RW_LOOP_LOCKED void rw_link_set_user(struct rw_link *link, void *user);
RW_LOOP_LOCKED void *rw_link_user(const struct rw_link *link);

#endif
