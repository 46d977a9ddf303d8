/*
 * What a rank sends to one peer, and receives from one.
 *
 * Errors: reported through failure.h.
 */
#ifndef RW_BENCH_DUPLEX_H
#define RW_BENCH_DUPLEX_H

#include "cli/bench/bench.h"
#include "cli/bench/transport.h"

#define RW_NO_PEER (-1)

/* A flow that is not used stays zeroed. */
struct rw_duplex {
	struct rw_bench_flow out, in;
};

struct rw_duplex_spec {
	int to, from; /* ranks, or RW_NO_PEER */
	struct rw_bench_traffic traffic;
	size_t largest;
};

/* All ranks call it together. Call rw_duplex_close either way. */
int rw_duplex_open(struct rw_duplex *duplex, struct rw_bench *bench,
		   const struct rw_bench_transport *transport, const struct rw_duplex_spec *spec);
void rw_duplex_close(struct rw_duplex *duplex);

/* One round of a polling loop over both flows. */
int rw_duplex_progress(struct rw_duplex *duplex, struct rw_bench *bench);

#endif
