/*
 * One connection in simulated time, from listen to close: when NCCL makes each call, pauses or
 * aborts, and which errors are justified. A driver at each end makes and checks the traffic.
 */
#ifndef DETERMINISM_FLOW_H
#define DETERMINISM_FLOW_H

#include "determinism/process.h"
#include "support/driver.h"

#define MAX_DEPTH 8
#define ENDLESS 10000000U

enum role {
	SENDER,
	RECEIVER
};

struct end_plan {
	int process;
	int proxy; /* which of the process's pairs of threads */
	int dev;
	enum memory memory;
	int gpu;
	bool maps_for_pcie; /* a dma-buf, as with Data Direct */
	uint64_t start_delay;
	unsigned pause_percent; /* per request, that NCCL stops calling for a while */
	uint64_t longest_pause;
	unsigned abort_after; /* requests posted; 0: never */
	bool registers_twice; /* a sender's buffer, for the later members of a group */
	bool registers_more;  /* another buffer, while traffic runs */
};

struct flow_end;

/* What a connection carries. */
struct cargo {
	nccl_result_t (*register_buffers)(struct flow_end *end);
	bool (*move)(struct flow_end *end); /* true if anything happened */
	void (*deregister_buffers)(struct flow_end *end);
};

struct flow_plan {
	const struct cargo *cargo; /* NULL: a driver's traffic, as described here */
	void *cargo_state;
	struct end_plan ends[2];
	unsigned receives;
	size_t least_size, most_size;
	unsigned group; /* the most buffers in a receive */
	unsigned depth;
	uint64_t pace;     /* between receives */
	bool equal_parts;  /* in a group, as in an all-to-all */
	bool back_to_back; /* no test comes between sends that can be made */
	bool low_latency;
};

struct flow_end {
	struct flow *flow;
	const struct end_plan *plan;
	struct process *process;
	enum role side;
	enum {
		UNSTARTED,
		CONNECTING,
		RUNNING,
		FINISHED,
		CLOSED
	} state;
	struct rw_list node; /* in its proxy */
	uint64_t resume_at;
	nccl_result_t result;
	uint64_t failed_at;
	bool cut_short;

	void *listener, *comm, *other_mr;
	struct driver driver;
	unsigned posted, done; /* requests */
	uint64_t next_post_at;
};

struct flow {
	struct flow_plan plan;
	int index;
	char name[16];
	uint64_t key;
	uint8_t handle[NCCL_HANDLE_BYTES];
	bool has_handle;
	struct flow_end ends[2];

	/* An error fails the run, unless it comes after the first of these, or after both the
	 * others. */
	uint64_t excused_from;              /* the other end is really gone */
	uint64_t troubled_from;             /* there may be no way on */
	uint64_t doomed_from;               /* NCCL's own transport would have failed */
	bool may_not_register;              /* memory or a verb was refused */
	void (*on_post)(struct flow *flow); /* may be NULL */

	uint64_t last_moved_at; /* at either end, set-up included */
	uint64_t last_done_at;
	uint64_t longest_gap; /* between receives done */
};

void flow_init(struct flow *flow, const struct flow_plan *plan, int index);

/* One turn of the proxy's service thread, or of its progress thread. True if anything happened. */
bool end_serve(struct flow_end *end);
bool end_progress(struct flow_end *end);

/* For a cargo. After an error that is justified the end gives up; any other fails the run. */
bool end_succeeded(struct flow_end *end, const char *call, nccl_result_t result);
bool end_may_call(const struct flow_end *end);
nccl_result_t end_register(const struct flow_end *end, struct buffer *buffer);
void end_deregister(const struct flow_end *end, const struct buffer *buffer);

/* Gives up as NCCL does on an abort. From the thread whose turn it is. */
void end_abort(struct flow_end *end);

void flow_excuse(struct flow *flow, uint64_t from);
bool flow_touches(const struct flow *flow, int process);

/* When all is over. */
void flow_check(const struct flow *flow);

#endif
