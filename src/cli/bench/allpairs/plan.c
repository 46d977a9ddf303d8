#include "cli/bench/allpairs/plan.h"

#include <stdlib.h>

#include "cli/bench/allpairs/stages.h"
#include "cli/bench/failure.h"

bool rw_plan_has_every_pair(const struct rw_fleet *fleet)
{
	return fleet->every_pair || fleet->host_count <= RW_SMALL_CLUSTER;
}

/* A port tries two networks in a round, and a few rounds go to the network of its own rail. */
static int rounds_to_join(const struct rw_plan *plan)
{
	return plan->fleet->rail_count + 4;
}

static int rounds_for_every_pair(const struct rw_plan *plan)
{
	const struct rw_fleet *fleet = plan->fleet;

	return rw_plan_has_every_pair(fleet) ? (fleet->host_count - 1) * fleet->rail_count : 0;
}

static int rounds_for_samples(const struct rw_plan *plan)
{
	return RW_SAMPLES_ALONE * plan->norms.count;
}

static const struct stage {
	const char *purpose;
	void (*book)(struct rw_plan *plan);
	enum rw_round_kind kind;
	int rounds; /* at most; or else: */
	int (*count_rounds)(const struct rw_plan *plan);
	bool adapts; /* it looks at the last round's results, and ends when it finds no work */
} stages[] = {
	{ "along each rail", rw_plan_along_rails, RW_ROUND_SURVEY,
	  .rounds = RW_ROUNDS_ALONG_RAILS },
	{ "between networks", rw_plan_join_networks, RW_ROUND_SURVEY,
	  .count_rounds = rounds_to_join, .adapts = true },
	{ "among ports that are cut off", rw_plan_among_strays, RW_ROUND_SURVEY,
	  .rounds = RW_ROUNDS_AMONG_STRAYS },
	{ "across rails", rw_plan_across_rails, RW_ROUND_SURVEY, .rounds = RW_ROUNDS_ACROSS_RAILS },
	{ "every pair", rw_plan_remaining_pairs, RW_ROUND_SURVEY,
	  .count_rounds = rounds_for_every_pair },
	{ "doubtful ports again", rw_plan_ports_again, RW_ROUND_AGAIN,
	  .rounds = RW_ROUNDS_WITH_NEW_PARTNERS, .adapts = true },
	{ "doubtful ports alone", rw_plan_ports_alone, RW_ROUND_ALONE,
	  .rounds = RW_ROUNDS_FOR_SUSPECTS, .adapts = true },
	{ "doubtful pairs again", rw_plan_pairs_again, RW_ROUND_AGAIN,
	  .rounds = RW_ROUNDS_FOR_SUSPECTS, .adapts = true },
	{ "doubtful pairs alone", rw_plan_pairs_alone, RW_ROUND_ALONE,
	  .rounds = RW_ROUNDS_FOR_SUSPECTS, .adapts = true },
	{ "typical pairs alone", rw_plan_samples_alone, RW_ROUND_ALONE,
	  .count_rounds = rounds_for_samples },
};

int rw_plan_create(struct rw_plan *plan, const struct rw_fleet *fleet)
{
	const size_t ports = (size_t)fleet->port_count;

	*plan = (struct rw_plan){
		.fleet = fleet,
		.trials = rw_allocate(ports, sizeof(*plan->trials)),
		.senders = rw_allocate(ports, sizeof(*plan->senders)),
		.list = rw_allocate(RW_DIRECTIONS * ports, sizeof(*plan->list)),
		.failures = rw_allocate(ports, (size_t)fleet->rail_count),
	};
	if (!plan->trials || !plan->senders || !plan->list || !plan->failures)
		return -ENOMEM;
	return rw_networks_create(&plan->networks, fleet);
}

void rw_plan_destroy(struct rw_plan *plan)
{
	rw_norms_destroy(&plan->norms);
	rw_networks_destroy(&plan->networks);
	free(plan->failures);
	free(plan->list);
	free(plan->senders);
	free(plan->trials);
}

bool rw_plan_can_book(const struct rw_plan *plan, int from, int to)
{
	const struct rw_fleet_port *ports = plan->fleet->ports;

	return from != RW_NO_PORT && to != RW_NO_PORT && ports[from].host != ports[to].host &&
	       (!plan->fleet->same_rail || ports[from].rail == ports[to].rail) &&
	       plan->trials[from].to == RW_NO_PORT && plan->senders[to] == RW_NO_PORT;
}

bool rw_plan_book(struct rw_plan *plan, int from, int to)
{
	if (!rw_plan_can_book(plan, from, to))
		return false;
	plan->trials[from].to = to;
	plan->senders[to] = from;
	plan->booked++;
	return true;
}

static void book_round(struct rw_plan *plan, const struct stage *stage)
{
	for (int port = 0; port < plan->fleet->port_count; port++) {
		plan->trials[port] = (struct rw_trial){ .to = RW_NO_PORT };
		plan->senders[port] = RW_NO_PORT;
	}
	if (stage->adapts || !plan->step)
		rw_networks_find(&plan->networks, plan->fleet);
	plan->kind = stage->kind;
	plan->purpose = stage->purpose;
	stage->book(plan);
	plan->step++;
}

int rw_plan_next(struct rw_plan *plan)
{
	plan->booked = 0;
	for (; plan->stage < (int)RW_ARRAY_SIZE(stages); plan->stage++, plan->step = 0) {
		const struct stage *stage = &stages[plan->stage];
		int rounds;

		if (stage->kind != RW_ROUND_SURVEY && !plan->norms.each) {
			rw_networks_find(&plan->networks, plan->fleet);
			if (rw_norms_create(&plan->norms, plan->fleet, &plan->networks))
				return -ENOMEM;
		}
		rounds = stage->count_rounds ? stage->count_rounds(plan) : stage->rounds;
		while (plan->step < rounds) {
			book_round(plan, stage);
			if (plan->booked)
				return plan->booked;
			if (stage->adapts)
				break;
		}
	}
	return 0;
}
