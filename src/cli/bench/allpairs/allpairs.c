/*
 * Rank 0 plans each round, and gives every rank its own orders and the invitations that it needs.
 * So what a rank sends, receives and keeps does not grow with the cluster, but for rank 0.
 */
#include "cli/bench/allpairs/allpairs.h"

#include <string.h>

#include "cli/bench/allpairs/plan.h"
#include "cli/bench/allpairs/report.h"
#include "cli/bench/allpairs/round.h"
#include "cli/bench/allpairs/survey.h"
#include "cli/bench/failure.h"
#include "cli/bench/table.h"
#include "cli/bench/warnings.h"
#include "cli/output.h"
#include "cli/text.h"

/* In Gbit/s. One process copies the bytes of all simulated NICs, and may get no further. */
#define SIMULATOR_CEILING 10

/* What rank 0 tells all before each round, and at the end. */
struct bulletin {
	uint8_t more;
	uint8_t saw_failure;
};

struct run {
	struct rw_bench *bench;
	struct rw_bench_transport transport;
	struct rw_survey survey;
	struct rw_round round;
	struct bulletin bulletin;
	struct rw_round_excuse
		warning; /* the first before any failure; later ones are about that */

	/* Only on rank 0. The arrays are by rw_survey_slot. */
	bool leads;
	struct rw_plan plan;
	struct rw_round_order *orders;
	struct rw_invitation *listeners, *invitations;
	struct rw_round_outcome *outcomes;
};

static int prepare_to_lead(struct run *run)
{
	const size_t slots = (size_t)run->bench->team.ranks * (size_t)run->survey.width;
	const struct rw_bench_plan *asked = run->bench->plan;
	struct rw_fleet *fleet = &run->survey.fleet;

	fleet->same_rail = asked->same_rail;
	fleet->every_pair = asked->full;
	fleet->window = rw_round_window(asked);
	fleet->ceiling = run->bench->simulated ? SIMULATOR_CEILING : 0;
	run->orders = rw_allocate(slots, sizeof(*run->orders));
	run->listeners = rw_allocate(slots, sizeof(*run->listeners));
	run->invitations = rw_allocate(slots, sizeof(*run->invitations));
	run->outcomes = rw_allocate(slots, sizeof(*run->outcomes));
	if (!run->orders || !run->listeners || !run->invitations || !run->outcomes)
		return -ENOMEM;
	return rw_plan_create(&run->plan, fleet);
}

static int write_orders(struct run *run)
{
	const struct rw_fleet *fleet = &run->survey.fleet;
	const int *group = run->plan.networks.group;
	const int trials = rw_plan_next(&run->plan);

	run->bulletin.more = trials > 0;
	if (trials <= 0)
		return trials;
	rw_progress("round %d: %s", fleet->rounds + 1, run->plan.purpose);
	for (int port = 0; port < fleet->port_count; port++) {
		const struct rw_trial *trial = &run->plan.trials[port];
		const bool sends = trial->to != RW_NO_PORT;

		run->orders[rw_survey_slot(&run->survey, port)] = (struct rw_round_order){
			.to = trial->to,
			.sends = sends,
			.receives = run->plan.senders[port] != RW_NO_PORT,
			.brief = trial->brief,
			.explain = sends && !trial->brief &&
				   (fleet->ports[port].rail == fleet->ports[trial->to].rail ||
				    group[port] == group[trial->to]),
		};
	}
	return 0;
}

static void forward_invitations(struct run *run)
{
	for (int port = 0; port < run->survey.fleet.port_count; port++) {
		const int to = run->plan.trials[port].to;

		if (to != RW_NO_PORT)
			run->invitations[rw_survey_slot(&run->survey, port)] =
				run->listeners[rw_survey_slot(&run->survey, to)];
	}
}

static int record_outcomes(struct run *run)
{
	struct rw_fleet *fleet = &run->survey.fleet;

	for (int port = 0; port < fleet->port_count; port++) {
		struct rw_trial *trial = &run->plan.trials[port];
		const struct rw_round_outcome *sender, *receiver;

		if (trial->to == RW_NO_PORT)
			continue;
		sender = &run->outcomes[rw_survey_slot(&run->survey, port)];
		receiver = &run->outcomes[rw_survey_slot(&run->survey, trial->to)];
		trial->rate = sender->rate > 0 ? sender->rate : RW_UNREACHABLE;
		trial->starved = sender->sender_starved || receiver->receiver_starved;
		fleet->ports[trial->to].corrupt |= receiver->corrupt;
		if (trial->rate == RW_UNREACHABLE)
			run->bulletin.saw_failure = true;
	}
	return rw_fleet_record(fleet, run->plan.kind, run->plan.trials);
}

static int run_round(struct run *run)
{
	struct rw_team *team = &run->bench->team;
	const size_t width = (size_t)run->survey.width;
	struct rw_round_order orders[RW_FLEET_MAX_WIDTH];
	struct rw_invitation invitations[RW_FLEET_MAX_WIDTH] = { 0 };
	struct rw_round_outcome outcomes[RW_FLEET_MAX_WIDTH] = { 0 };
	int err = rw_team_deal(team, run->orders, width * sizeof(*orders), orders);

	if (err)
		return err;
	rw_round_listen(&run->round, orders, invitations);
	err = rw_team_collect(team, invitations, width * sizeof(*invitations), run->listeners);
	if (!err && run->leads)
		forward_invitations(run);
	if (!err)
		err = rw_team_deal(team, run->invitations, width * sizeof(*invitations),
				   invitations);
	if (!err)
		err = rw_round_send(&run->round, orders, invitations, outcomes);
	if (!err)
		err = rw_team_collect(team, outcomes, width * sizeof(*outcomes), run->outcomes);
	return !err && run->leads ? record_outcomes(run) : err;
}

static int measure_all(struct run *run)
{
	int err;

	do {
		err = run->leads ? write_orders(run) : 0;
		if (!err)
			err = rw_team_announce(&run->bench->team, &run->bulletin,
					       sizeof(run->bulletin));
		if (!run->bulletin.saw_failure && !*run->warning.text)
			rw_warnings_find("", run->warning.text, sizeof(run->warning.text));
		rw_round_close(&run->round);
		if (!err && run->bulletin.more)
			err = run_round(run);
	} while (!err && run->bulletin.more);
	return err;
}

/* NULL if it is empty. The report can do without it. */
static char *keep_text(struct rw_round_excuse *excuse)
{
	rw_text_received(excuse->text, sizeof(excuse->text));
	return *excuse->text ? strdup(excuse->text) : NULL;
}

/* Of the index-th port of each host; past the widest host's last, the hosts' warnings. */
static int collect_excuses(struct run *run, int index)
{
	static const struct rw_round_excuse none;
	struct rw_fleet *fleet = &run->survey.fleet;
	const bool warnings = index == run->survey.width;
	const struct rw_round_excuse *mine = warnings ? &run->warning : &none;
	struct rw_round_excuse *all = NULL;
	int err;

	if (index < run->round.ports)
		mine = &run->round.excuses[index];
	err = rw_bench_collect(run->bench, mine, sizeof(*mine), (void **)&all);
	for (int number = 0; all && number < fleet->host_count; number++) {
		struct rw_round_excuse *excuse = &all[run->survey.ranks[number]];
		struct rw_fleet_host *host = &fleet->hosts[number];

		if (warnings) {
			host->warning = keep_text(excuse);
		} else if (index < host->ports) {
			fleet->ports[host->first_port + index].reason = keep_text(excuse);
			fleet->ports[host->first_port + index].failed_peer = excuse->to;
		}
	}
	free(all);
	return err;
}

/* Every rank exits with the same status. */
static int share_verdict(struct rw_bench *bench)
{
	uint8_t problem = bench->found_problem;
	const int err = rw_team_announce(&bench->team, &problem, sizeof(problem));

	bench->found_problem |= problem != 0;
	return err;
}

static int measure_and_report(struct run *run)
{
	int err = rw_round_create(&run->round, run->bench, &run->transport, run->survey.ports);

	if (!err && run->leads)
		err = prepare_to_lead(run);
	if (!err)
		err = measure_all(run);
	for (int index = 0; !err && index <= run->survey.width; index++)
		err = collect_excuses(run, index);
	if (!err && run->leads)
		err = rw_fleet_report(run->bench, &run->survey.fleet);
	if (!err)
		err = share_verdict(run->bench);
	rw_round_destroy(&run->round);
	rw_plan_destroy(&run->plan);
	free(run->outcomes);
	free(run->invitations);
	free(run->listeners);
	free(run->orders);
	return err;
}

static int start_transport(struct run *run)
{
	const struct rw_bench_options *options = run->bench->options;
	int err;

	/* Stay on the pair asked for, and give it up in seconds instead of minutes. */
	setenv("NCCL_RAILWEAVE_RECOVERY", "0", 1);
	setenv("NCCL_RAILWEAVE_GRACE_SECONDS", "2", 0);
	setenv("NCCL_IB_TIMEOUT", "14", 0);

	/* Pairs that are not meant to connect would blame sound ports in the host's record. */
	setenv("NCCL_RAILWEAVE_EVENTS", "off", 0);
	err = rw_bench_transport_load(&run->transport, options->plugin, options->abi);
	if (err)
		return err;
	run->transport.net.logger = rw_warnings_log;

	/* A host with no port says so itself. It is a finding, and the others go on. */
	if (rw_bench_transport_start(&run->transport)) {
		run->transport.device_count = 0;
		run->bench->found_problem = true;
	}
	return 0;
}

int rw_allpairs_run(struct rw_bench *bench)
{
	struct run run = { .bench = bench, .leads = !bench->team.rank };
	int err = start_transport(&run);

	if (!err)
		err = rw_survey_create(&run.survey, bench, &run.transport);
	if (!err) {
		rw_bench_table_name_transports(bench, &run.transport, 1);
		err = rw_bench_table_tell_flush(bench, &run.transport, 1);
	}
	if (!err)
		err = measure_and_report(&run);
	rw_survey_destroy(&run.survey);
	rw_bench_transport_stop(&run.transport);
	return err;
}
