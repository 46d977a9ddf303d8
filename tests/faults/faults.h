/*
 * Faults on the simulated fabric. A case is the body of a scene and a row of data for it, so that
 * one body covers a whole kind of fault. Host a is end 0, which sends; host b is end 1.
 */
#ifndef TEST_FAULTS_H
#define TEST_FAULTS_H

#include "support/harness.h"

/* The fabric's clock runs this many times as fast as real time, unless a case sets it. */
#define USUAL_SCALE 10

#define ON_BOTH(lines) "host a peermem=yes\n" lines "host b peermem=yes\n" lines
#define ONE_NIC ON_BOTH("nic mlx5_0 pcie_switch=0\ngpu pcie_switch=0\n")
#define ONE_IB_NIC ON_BOTH("nic mlx5_0 profile=connectx-ib pcie_switch=0\ngpu pcie_switch=0\n")
#define TWO_NICS ON_BOTH("nic mlx5_{n} count=2 pcie_switch={n}\ngpu pcie_switch=0\n")
#define TWO_IB_NICS                                                              \
	ON_BOTH("nic mlx5_{n} count=2 pcie_switch={n} profile=connectx-ib\ngpu " \
		"pcie_switch=0\n")

/* How the log says that an outage has begun, that it is over, and so on. */
#define OUTAGE_BEGUN ") failed: "
#define OUTAGE_OVER "works again after"
#define DETOUR "does not connect|Traffic now uses"
#define GIVING_UP "ing on mlx5_" /* "sending on mlx5_0 to", or "receiving on mlx5_0 from" */

/* A queue pair gives up after about a quarter of a second, not after half a minute. */
#define SHORT_RETRIES "NCCL_IB_TIMEOUT=13 "

struct fault_case {
	const char *name; /* NULL ends a list */
	void (*body)(struct end *end);
	const char *hosts; /* lines of a fabric file */
	const char *env;
	const char *end_env[2];
	int ends;         /* 0: two */
	int abi;          /* 0: each in turn, from oldest_abi */
	int oldest_abi;   /* v9 at least for a fused device, or for LL and LL128 */
	bool own_init;    /* the body calls init and finalize */
	bool not_striped; /* no second run with several paths to each port */

	int dev[2];   /* the device that each end asks for */
	int fused[2]; /* or this many, fused */
	struct traffic traffic;

	/* What these mean is up to the body. */
	const char *fault, *second_fault;
	const char *port, *other_port;
	const char *words; /* a query for the log */
	int number;
};

#define FAULT_CASE(function, label, ...)                                    \
	{                                                                   \
		.name = #function ": " label, .body = function, __VA_ARGS__ \
	}

extern const struct fault_case borrow_cases[], error_cases[], failover_cases[], flap_cases[],
	longevity_cases[], moment_cases[], peer_cases[], reach_cases[], report_cases[],
	socket_cases[];

static inline const struct fault_case *case_of(const struct end *end)
{
	return end->arg;
}

/* A connection from end 0 to end 1 with the case's checked traffic. Both ends make each call. */
struct feed {
	struct end *end;
	struct side side;
	struct stream *stream;
};

int case_device(struct end *end);

/* Returns once some data has arrived. */
void feed_open(struct end *end, struct feed *feed);
void feed_close(struct feed *feed);

/* Has the sender give the fault, to fire in the middle of the traffic to come. */
void feed_arm(struct feed *feed, const char *fault);

/* Arms the fault, and runs until it has fired and a few windows have arrived since. */
void feed_survive(struct feed *feed, const char *fault);

/* Arms the fault, and runs until the plugin gives an error. Returns that. */
nccl_result_t feed_succumb(struct feed *feed, const char *fault);

/* Runs until this port has carried more than probes would. */
void feed_until_used(struct feed *feed, const char *port);

/* Runs until this port carries no more than probes while several windows arrive. */
void feed_until_unused(struct feed *feed, const char *port);

/* Runs until at least this many lines of any end match. */
void feed_until_logged(struct feed *feed, const char *query, int count);

/* Payload from and to a port. */
uint64_t port_bytes(struct end *end, const char *port);

/* Chunks that were posted there or arrived there. A probe is none. */
uint64_t port_chunks(struct end *end, const char *port);

/* Bytes alone do not show it, as a probe may be as long as a chunk. */
bool port_has_carried_data(struct end *end, const char *port);

/* More than all the short probes of a test, and less than a window of its traffic. */
#define PROBE_BYTES (96 * RW_KIB)

/* Gives a fault at end 0, between two barriers. */
void fault_together(struct end *end, const char *fault);

/* The TCP sockets of this process, which are all the plugin's. Returns how many. */
int for_each_socket(void (*visit)(int fd, void *arg), void *arg);

#endif
