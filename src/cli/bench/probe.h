/*
 * One end of a short transfer that may well fail. The sender checks the path with one message,
 * then times a stream; the receiver takes whatever comes.
 *
 * Errors: a failure of the network is a result. Others are reported through failure.h.
 */
#ifndef RW_BENCH_PROBE_H
#define RW_BENCH_PROBE_H

#include "cli/bench/flow.h"

struct rw_probe_spec {
	struct rw_bench_flow_spec flow;
	int device;
	bool check;
	uint64_t duration; /* of the stream */
	uint64_t patience; /* without progress */
};

/* What the sender needs from the receiver. */
struct rw_invitation {
	_Alignas(uint64_t) char handle[NCCL_HANDLE_BYTES];
	bool listening;
};

enum rw_probe_stage {
	RW_PROBE_IDLE, /* not started, finished or failed */
	RW_PROBE_ACCEPTING,
	RW_PROBE_RECEIVING,
	RW_PROBE_CONNECTING,
	RW_PROBE_CHECKING,
	RW_PROBE_TIMING,
};

struct rw_probe {
	enum rw_probe_stage stage;
	float rate; /* the sender's result in Gbit/s; 0 after a failure */
	struct rw_bench_flow flow;
	struct rw_probe_spec spec;
	struct rw_invitation invitation;
	void *listen_comm;
	uint64_t started, last_progress;

	/* From the first message that was done to the last. */
	uint64_t last_look, first_done, last_done;
	uint64_t starved; /* between two looks, when the second found every request done */
};

void rw_probe_listen(struct rw_probe *probe, const struct rw_probe_spec *spec);
void rw_probe_connect(struct rw_probe *probe, const struct rw_probe_spec *spec,
		      const struct rw_invitation *invitation);

/* Never blocks. Returns more than 0 if it moved. */
int rw_probe_progress(struct rw_probe *probe);

/* Whether this end left the link idle, or nearly so, for most of the time. */
bool rw_probe_was_starved(const struct rw_probe *probe);

/* At any stage. Leaves the probe zeroed, which is idle. */
void rw_probe_close(struct rw_probe *probe);

#endif
