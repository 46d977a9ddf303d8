/* What the parts of the judge share. */
#ifndef RW_BENCH_VERDICTS_H
#define RW_BENCH_VERDICTS_H

#include "base/compiler.h"
#include "cli/bench/allpairs/judge.h"

/* The two arguments for "%s %s". */
#define RW_HOST_AND_PORT(fleet, port) \
	(fleet)->hosts[(fleet)->ports[port].host].name, (fleet)->ports[port].offer.name

/* `port` and `peer` may be RW_NO_PORT. */
struct rw_outlier rw_verdict_problem(const struct rw_judge *judge, const char *kind, int port,
				     int peer);
struct rw_outlier rw_verdict_note(const struct rw_judge *judge, const char *kind, int port);

/* `reason` is what the plugin said, or NULL. */
RW_PRINTF(4, 5)
void rw_verdict_give(const struct rw_judge *judge, struct rw_outlier outlier, const char *reason,
		     const char *format, ...);

/* All its trials in one direction failed. */
bool rw_verdict_is_dead(const struct rw_judge *judge, int port);

/* judge_reach.c */
void rw_judge_missing_ports(const struct rw_judge *judge);
void rw_judge_dead_port(const struct rw_judge *judge, int port);
void rw_judge_networks(const struct rw_judge *judge);

/* judge_rates.c */
bool rw_verdict_is_slow(const struct rw_judge *judge, int port);
void rw_judge_slow_port(const struct rw_judge *judge, int port);
void rw_judge_typical_rates(const struct rw_judge *judge);

/* judge_pairs.c. 0 or -ENOMEM. */
int rw_judge_pairs(const struct rw_judge *judge);

#endif
