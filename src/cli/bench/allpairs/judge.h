/* Explains a fleet's results with the fewest causes: ports first, then the pairs left over. */
#ifndef RW_BENCH_JUDGE_H
#define RW_BENCH_JUDGE_H

#include "cli/bench/allpairs/networks.h"
#include "cli/bench/allpairs/norms.h"

struct rw_outlier {
	const char *kind; /* a fixed word, for programs */
	bool problem;     /* or only worth knowing */
	const char *host; /* NULL if it is about the whole fabric */
	const char *port; /* NULL if it is about a whole host */
	int peer;         /* the other port of a pair, or RW_NO_PORT */
	char text[2048];
};

struct rw_judge {
	const struct rw_fleet *fleet;
	struct rw_networks networks;
	struct rw_norms norms;

	void (*found)(const struct rw_outlier *outlier, void *argument);
	void *argument;
};

/* It borrows the fleet. 0 or -ENOMEM; call rw_judge_destroy either way. */
int rw_judge_create(struct rw_judge *judge, const struct rw_fleet *fleet);
void rw_judge_destroy(struct rw_judge *judge);

/* Calls `found` for each. 0 or -ENOMEM. */
int rw_judge_find_outliers(struct rw_judge *judge,
			   void (*found)(const struct rw_outlier *outlier, void *argument),
			   void *argument);

/* Appends the names of the rails that a network has. */
void rw_judge_name_network(const struct rw_judge *judge, int network, char *text, size_t size);

#endif
