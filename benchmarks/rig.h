/*
 * Both ends of connections in one process, on the simulated fabric or the emulated ConnectX, for
 * experiments that treat every transport alike. An experiment returns its figures as JSON, and any
 * failure ends the process.
 */
#ifndef RW_BENCHMARKS_RIG_H
#define RW_BENCHMARKS_RIG_H

#include "base/compiler.h"
#include "cli/bench/transport.h"
#include "cli/json.h"
#include "connectx/connectx.h"
#include "sim/sim_api.h"

struct parameters {
	const char *plugin;
	const char *from, *to; /* devices, as for railweave bench --device */
	const char *traffic;   /* NULL: plain, 8 in flight */
	const char *pattern;   /* of exchange.h */
	const char *fault;     /* applied halfway through the warm-up */
	size_t size;           /* 0: each of the traffic's */
	int count;             /* of connections or threads */
	uint64_t warmup, duration, poll_interval;
	bool one_pool, exact_doorbells, then_load;
};

struct link {
	struct rw_bench_flow sender, receiver;
};

/* The two comms of a connection, while it is being made and after. */
struct comms {
	_Alignas(uint64_t) char handle[NCCL_HANDLE_BYTES];
	void *listen, *send, *recv;
};

/* One of the two is set. */
extern const struct rw_sim_api *sim;
extern const struct connectx *connectx;

/* For the results of calls that report through failure.h, and of calls into the plugin. */
void must(int err);
void must_succeed(const char *call, nccl_result_t result);
void *must_allocate(size_t count, size_t size);

/* Sets `sim`, without joining its fabric. */
void rig_find_sim(void);

/* Loads and initialises the plugin as another communicator, and finds the simulator. */
void rig_start(struct rw_bench_transport *transport, const char *plugin);

/* The same on the emulated ConnectX, whose NICs and clock then move only when told to. */
void rig_start_on_connectx(struct rw_bench_transport *transport, const char *plugin);

/* A copy of a started transport, on entry `turn` of a list of devices. */
struct rw_bench_transport rig_end(const struct rw_bench_transport *transport, const char *devices,
				  int turn);

/* One call each. They return true once the comm is there. */
bool rig_try_connect(const struct rw_bench_transport *end, struct comms *comms);
bool rig_try_accept(const struct rw_bench_transport *end, struct comms *comms);

/* Makes `count` connections, all at once. */
void rig_connect(const struct rw_bench_transport *from, const struct rw_bench_transport *to,
		 struct comms *comms, int count);

/* The ends must outlive the link. */
void link_open(struct link *link, const struct rw_bench_transport *from,
	       const struct rw_bench_transport *to, const struct rw_bench_traffic *traffic,
	       size_t largest);
void link_close(struct link *link);

/* One round over both ends. True if anything moved. */
bool link_progress(struct link *link);

/* Moves this many more messages, and waits for them. */
void link_transfer(struct link *link, uint64_t messages);

struct rw_sim_counters rig_counters(const char *scope);

/* Open in this process. */
int rig_descriptors(void);

json_t *run_instructions(const struct parameters *parameters);
json_t *run_pinned(const struct parameters *parameters);
json_t *run_replay(const struct parameters *parameters);
json_t *run_throughput(const struct parameters *parameters);
json_t *run_connections(const struct parameters *parameters);
json_t *run_fanout(const struct parameters *parameters);
json_t *run_shared_core(const struct parameters *parameters);
json_t *run_sharing(const struct parameters *parameters);

#endif
