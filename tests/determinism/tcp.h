/*
 * TCP in memory, with Linux's retransmission, keepalive and reset behaviour. Nothing is dialled.
 *
 * Host h has 203.0.113.(h+1) on the management network, and 192.0.2.(16n+h+1) on its nth NIC.
 * Only the first 15 hosts can have the latter. From h254 on, the former is 198.19.0.0 plus h.
 */
#ifndef DETERMINISM_TCP_H
#define DETERMINISM_TCP_H

#include "determinism/process.h"

#define MANAGEMENT MAX_NICS /* in place of a NIC's index */

struct network {
	bool has_management;
	unsigned nics_with_ip; /* whose addresses the hosts really hold */
	uint64_t least_delay, most_delay;
	size_t send_buffer;
	unsigned down[MAX_PROCESSES][MAX_NICS + 1]; /* reasons why the interface passes nothing */
	unsigned connections;                       /* ever made */

	/* Reasons why a firewall answers all TCP from or to the host with a reset. */
	unsigned rejects[MAX_PROCESSES];
};

extern struct network network;

void network_begin(void);

/* Resets the host's connections, and loses what is in flight. The far end may not be told. */
unsigned network_break(const struct process *process, bool tell_peer);

#endif
