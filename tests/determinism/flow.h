/*
 * One connection's traffic, driven and checked as NCCL would drive it.
 *
 * Sizes and bytes follow from the flow's key, so each end knows them. A buffer holds poison
 * whenever the plugin has no claim on it, which shows a write after done, a write past the end,
 * and a source that is read too late.
 */
#ifndef RW_DETERMINISM_FLOW_H
#define RW_DETERMINISM_FLOW_H

#include "determinism/process.h"

#define MAX_GROUP 8
#define MAX_DEPTH 8
#define ENDLESS 10000000U

enum side {
	SENDER,
	RECEIVER
};

struct end_plan {
	int process;
	int proxy; /* which of the process's pairs of threads */
	int dev;
	enum {
		HOST_MEMORY,
		PEER_MEMORY,
		DMA_BUF
	} memory;
	uint64_t start_delay;
	unsigned pause_percent; /* per request, that NCCL stops calling for a while */
	uint64_t longest_pause;
	unsigned abort_after; /* requests posted; 0: never */
	bool registers_more;  /* another buffer, while traffic runs */
};

struct flow_plan {
	struct end_plan ends[2];
	unsigned receives;
	size_t least_size, most_size;
	unsigned group; /* the most buffers in a receive */
	unsigned depth;
	uint64_t pace;    /* between receives */
	bool equal_parts; /* in a group, as in an all-to-all */
	bool low_latency;
};

struct end {
	struct flow *flow;
	const struct end_plan *plan;
	struct process *process;
	enum side side;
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

	void *listener, *comm, *mr, *other_mr;
	uint8_t *buffer;
	uint8_t *view; /* the same bytes, where the CPU may touch them */
	unsigned posted, arrived, done;
	unsigned next_receive, next_part; /* sender */
	bool prepared;
	uint64_t next_post_at;
	void *requests[MAX_DEPTH * MAX_GROUP];
};

struct flow {
	struct flow_plan plan;
	int index;
	uint64_t key;
	unsigned slots;
	size_t stride;
	uint8_t handle[NCCL_HANDLE_BYTES];
	bool has_handle;
	struct end ends[2];

	uint64_t excused_from;  /* an error before this time fails the run */
	uint64_t last_moved_at; /* at either end, set-up included */
	uint64_t last_done_at;
	uint64_t longest_gap; /* between receives done */
};

void flow_init(struct flow *flow, const struct flow_plan *plan, int index);

/* One turn of the proxy's service thread, or of its progress thread. True if anything happened. */
bool end_serve(struct end *end);
bool end_progress(struct end *end);

/* Gives up as NCCL does on an abort. From the thread whose turn it is. */
void end_abort(struct end *end);

void flow_excuse(struct flow *flow, uint64_t from);

/* When all is over. */
void flow_check(const struct flow *flow);

/* Shared by the two files of the flow. */
bool end_succeeded(struct end *end, const char *call, nccl_result_t result);
void end_poison(const struct end *end);
void end_check_poison(const struct end *end, size_t offset, size_t size, const char *what);

static inline size_t flow_bytes(const struct flow *flow)
{
	return RW_ROUND_UP(flow->stride * flow->slots * flow->plan.group, 4096);
}

#endif
