/*
 * Faults on the simulated fabric. A case is the body of a scene and a row of data for it, so that
 * one body covers a whole kind of fault. Host a is end 0, which sends; host b is end 1.
 */
#ifndef RW_TEST_FAULTS_H
#define RW_TEST_FAULTS_H

#include "support/harness.h"

/* The fabric's clock runs this many times as fast as real time, unless a case sets it. */
#define RW_USUAL_SCALE 10

#define RW_ON_BOTH(lines) "host a peermem=yes\n" lines "host b peermem=yes\n" lines
#define RW_ONE_NIC RW_ON_BOTH("nic mlx5_0\ngpu\n")
#define RW_ONE_IB_NIC RW_ON_BOTH("nic mlx5_0 profile=connectx-ib\ngpu\n")
#define RW_TWO_NICS RW_ON_BOTH("nic mlx5_{n} count=2 pcie_switch={n}\ngpu pcie_switch=0\n")
#define RW_TWO_IB_NICS                                                              \
	RW_ON_BOTH("nic mlx5_{n} count=2 pcie_switch={n} profile=connectx-ib\ngpu " \
		   "pcie_switch=0\n")

/* How the log says that an outage has begun, that it is over, and so on. */
#define RW_OUTAGE_BEGUN ") failed: "
#define RW_OUTAGE_OVER "works again after"
#define RW_DETOUR "does not connect|Traffic now uses"
#define RW_GIVING_UP "ing on mlx5_" /* "sending on mlx5_0 to", or "receiving on mlx5_0 from" */

/* A queue pair gives up after about a quarter of a second, not after half a minute. */
#define RW_SHORT_RETRIES "NCCL_IB_TIMEOUT=13 "

struct rw_case {
	const char *name; /* NULL ends a list */
	void (*body)(struct rw_end *end);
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
	struct rw_traffic traffic;

	/* What these mean is up to the body. */
	const char *fault, *second_fault;
	const char *port, *other_port;
	const char *words; /* a query for the log */
	int number;
};

#define RW_CASE(function, label, ...)                                       \
	{                                                                   \
		.name = #function ": " label, .body = function, __VA_ARGS__ \
	}

extern const struct rw_case rw_borrow_cases[], rw_error_cases[], rw_failover_cases[],
	rw_flap_cases[], rw_longevity_cases[], rw_moment_cases[], rw_peer_cases[], rw_reach_cases[],
	rw_report_cases[], rw_socket_cases[];

static inline const struct rw_case *rw_case_of(const struct rw_end *end)
{
	return end->arg;
}

/* A connection from end 0 to end 1 with the case's checked traffic. Both ends make each call. */
struct rw_flow {
	struct rw_end *end;
	struct rw_side side;
	struct rw_stream *stream;
};

int rw_case_device(struct rw_end *end);

/* Returns once some data has arrived. */
void rw_flow_open(struct rw_end *end, struct rw_flow *flow);
void rw_flow_close(struct rw_flow *flow);

/* Has the sender give the fault, to fire in the middle of the traffic to come. */
void rw_flow_arm(struct rw_flow *flow, const char *fault);

/* Arms the fault, and runs until it has fired and a few windows have arrived since. */
void rw_flow_survive(struct rw_flow *flow, const char *fault);

/* Arms the fault, and runs until the plugin gives an error. Returns that. */
nccl_result_t rw_flow_succumb(struct rw_flow *flow, const char *fault);

/* Runs until this port has carried more than probes would. */
void rw_flow_until_used(struct rw_flow *flow, const char *port);

/* Runs until this port carries no more than probes while several windows arrive. */
void rw_flow_until_unused(struct rw_flow *flow, const char *port);

/* Runs until at least this many lines of any end match. */
void rw_flow_until_logged(struct rw_flow *flow, const char *query, int count);

/* Payload from and to a port. */
uint64_t rw_port_bytes(struct rw_end *end, const char *port);

/* More than all the probes of a test, and less than a window of its traffic. */
#define RW_PROBE_BYTES (96 * RW_KIB)

/* Gives a fault at end 0, between two barriers. */
void rw_fault_together(struct rw_end *end, const char *fault);

/* The TCP sockets of this process, which are all the plugin's. Returns how many. */
int rw_for_each_socket(void (*visit)(int fd, void *arg), void *arg);

#endif
