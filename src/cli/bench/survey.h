/*
 * The ports that take part in an all-pairs run. Every rank holds the whole matrix.
 *
 * Errors: reported through failure.h.
 */
#ifndef RW_BENCH_SURVEY_H
#define RW_BENCH_SURVEY_H

#include "cli/bench/bench.h"
#include "cli/bench/matrix.h"

struct rw_survey_host {
	int rank; /* that drives its ports */
	int first_port, ports;
};

struct rw_survey {
	struct rw_matrix matrix;
	struct rw_survey_host *hosts;
	int host_count;
	int my_host; /* -1 if another rank drives this host's ports */
	int width;   /* the most ports on a host */
};

/* All ranks call these together. Call rw_survey_destroy either way. */
int rw_survey_create(struct rw_survey *survey, struct rw_bench *bench,
		     const struct rw_bench_transport *transport);

/* Gives every rank what each has noted in its own ports. */
int rw_survey_share_ports(struct rw_survey *survey, struct rw_bench *bench);

void rw_survey_destroy(struct rw_survey *survey);

/* The host `shift` places after this one, and its index-th port or RW_NO_PORT. */
const struct rw_survey_host *rw_survey_host_at(const struct rw_survey *survey, int host, int shift);
int rw_survey_port(const struct rw_survey_host *host, int index);

#endif
