/*
 * Faults that NCCL's own IB transport rides out, as cases of tests/faults. Each runs on either
 * transport. The plugin is held to every check that NCCL's is, and to more.
 *
 * A case's number is the end at which its fault lies.
 */
#ifndef TEST_PARITY_H
#define TEST_PARITY_H

#include "faults/faults.h"

extern const struct fault_case departure_cases[], firewall_cases[], memlock_cases[], outage_cases[],
	spare_cases[];

#define AT_EITHER_END(function, label, sender_hosts, receiver_hosts, ...)                     \
	FAULT_CASE(function, label " at the sender", sender_hosts, __VA_ARGS__, .number = 0), \
		FAULT_CASE(function, label " at the receiver", receiver_hosts, __VA_ARGS__,   \
			   .number = 1)

static inline bool is_nccl(const struct end *end)
{
	return end->net.nccl_version;
}

static inline bool is_victim(const struct end *end)
{
	return end->rank == case_of(end)->number;
}

/* Port mlx5_<nic> of the host at which the fault lies. */
const char *victim_port(const struct end *end, int nic);

bool port_is_down(struct end *end, const char *port);

/* Prints what a transport did, for table.py. One end of a case calls it. */
RW_PRINTF(1, 2) void print_outcome(const char *format, ...);

/*
 * Keeps traffic flowing while the script runs on a thread of the sender. Returns, at both ends, the
 * longest time for which no message was finished.
 */
uint64_t feed_during(struct feed *feed, void (*script)(struct end *end));

/* Polls the steps already allowed, which need not finish. */
void feed_poll_for(struct feed *feed, uint64_t nanoseconds);

/*
 * For a fault that is given again if a busy machine kept it from having its effect: slows the clock
 * with each round, from 0 on, and fails the test after too many.
 */
void begin_round(struct end *end, int round, const char *goal);

#endif
