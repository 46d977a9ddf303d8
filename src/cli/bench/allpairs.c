/*
 * The pairs are measured in rounds. In each, every port sends to one port and receives from one,
 * so no port is shared. Pairs that look bad are measured again among themselves: then a crowded
 * uplink or a busy CPU does not pass for a fault.
 */
#include "cli/bench/allpairs.h"

#include <string.h>

#include "base/clock.h"
#include "cli/bench/failure.h"
#include "cli/bench/matrix_report.h"
#include "cli/bench/probe.h"
#include "cli/bench/survey.h"
#include "cli/bench/table.h"
#include "cli/bench/warnings.h"
#include "cli/output.h"
#include "cli/text.h"

#define MESSAGE_BYTES (512 * RW_KIB)
#define TIME_FOR_A_PAIR (100 * RW_MSEC)
#define PATIENCE_WITH_A_PAIR (10 * RW_SEC)
#define PATIENCE_WITH_A_DEAD_PORT (300 * RW_MSEC)
#define TRIES_IF_SLOW 3

/* A port is blamed on the evidence of all its pairs. A pair has only its own, so it needs more. */
#define TRIES_TO_BLAME_A_PAIR 8

struct run {
	struct rw_bench *bench;
	struct rw_bench_transport transport;
	struct rw_survey survey;
	struct rw_probe *senders, *receivers; /* by local port; one allocation */
	char first_warning[RW_WARNING_BYTES];
	bool saw_failure;
	bool *slow_ports; /* once they have had their tries */

	/* The round: a port sends to the host `shift` places on, to the port `twist` places on. */
	int pass, shift, twist;
};

struct pair {
	int from, to;
};

static bool is_due(const struct run *run, struct pair pair)
{
	const struct rw_matrix *matrix = &run->survey.matrix;
	float rate;

	if (pair.from == RW_NO_PORT || pair.to == RW_NO_PORT)
		return false;
	if (run->slow_ports)
		return rw_matrix_pair_is_slow(matrix, run->slow_ports, pair.from, pair.to);
	rate = *rw_matrix_rate(matrix, pair.from, pair.to);

	/* Failures take long, and a pair that has failed in both directions has had two tries. */
	if (rate == RW_UNREACHABLE)
		return run->pass == 1 && *rw_matrix_rate(matrix, pair.to, pair.from) > 0;
	return rate < 0 || rate < RW_SLOW_PORT * matrix->typical;
}

static struct pair pair_from(const struct run *run, int host, int index)
{
	const struct rw_survey *survey = &run->survey;

	return (struct pair){ rw_survey_port(rw_survey_host_at(survey, host, 0), index),
			      rw_survey_port(rw_survey_host_at(survey, host, run->shift),
					     (index + run->twist) % survey->width) };
}

static struct pair pair_to(const struct run *run, int host, int index)
{
	const int width = run->survey.width;

	return pair_from(run, host - run->shift + run->survey.host_count,
			 (index - run->twist + width) % width);
}

static bool round_is_due(const struct run *run)
{
	for (int host = 0; host < run->survey.host_count; host++) {
		for (int index = 0; index < run->survey.width; index++) {
			if (is_due(run, pair_from(run, host, index)))
				return true;
		}
	}
	return false;
}

static struct rw_probe_spec probe_spec(const struct run *run, int device)
{
	const struct rw_bench_plan *plan = run->bench->plan;
	struct nccl_props_v12 props;
	const bool known = !rw_net_properties(&run->transport.net, device, &props);

	return (struct rw_probe_spec){
		.flow = { .net = &run->transport.net,
			  .traffic = rw_bench_traffic_plain((unsigned)plan->depth),
			  .largest = plan->largest == RW_NO_SIZE ? MESSAGE_BYTES : plan->largest,
			  .on_gpu = plan->on_gpu,
			  .ptr_support = known ? props.ptr_support : NCCL_PTR_HOST,
			  .route = known && plan->on_gpu ? rw_gpu_route_of(&props)
							 : (struct rw_gpu_route){ 0 } },
		.device = device,
		.check = plan->check,
		.duration = plan->duration ? plan->duration : TIME_FOR_A_PAIR,
		.patience = RW_MIN(run->bench->options->timeout, PATIENCE_WITH_A_PAIR),
	};
}

/* Such a port is in every round, and would make each as long as it takes the plugin to give up. */
static bool looks_dead(const struct run *run, int port)
{
	const struct rw_matrix *matrix = &run->survey.matrix;
	int failures = 0;

	for (int other = 0; other < matrix->count; other++) {
		const float sent = *rw_matrix_rate(matrix, port, other);
		const float received = *rw_matrix_rate(matrix, other, port);

		if (sent > 0 || received > 0)
			return false;
		failures += (sent == RW_UNREACHABLE) + (received == RW_UNREACHABLE);
	}
	return failures >= 2 * RW_MAX(run->survey.width, 2);
}

static void connect_senders(struct run *run, const struct rw_invitation *all)
{
	const struct rw_survey *survey = &run->survey;
	const int rank = rw_survey_host_at(survey, survey->my_host, run->shift)->rank;

	for (int index = 0; index < survey->width; index++) {
		const struct pair pair = pair_from(run, survey->my_host, index);

		if (is_due(run, pair)) {
			struct rw_probe_spec spec = probe_spec(run, index);

			if (looks_dead(run, pair.from) || looks_dead(run, pair.to))
				spec.patience = PATIENCE_WITH_A_DEAD_PORT;
			rw_probe_connect(
				&run->senders[index], &spec,
				&all[rank * survey->width + (index + run->twist) % survey->width]);
		}
	}
}

static int start_probes(struct run *run)
{
	const struct rw_survey *survey = &run->survey;
	struct rw_invitation *mine = rw_allocate((size_t)survey->width, sizeof(*mine)), *all;
	int err;

	if (!mine)
		return -ENOMEM;
	for (int index = 0; survey->my_host >= 0 && index < survey->width; index++) {
		if (is_due(run, pair_to(run, survey->my_host, index))) {
			const struct rw_probe_spec spec = probe_spec(run, index);

			rw_probe_listen(&run->receivers[index], &spec);
			mine[index] = run->receivers[index].invitation;
		}
	}
	err = rw_bench_gather(run->bench, mine, (size_t)survey->width * sizeof(*mine),
			      (void **)&all);
	free(mine);
	if (err)
		return err;
	if (survey->my_host >= 0)
		connect_senders(run, all);
	free(all);
	return 0;
}

static int progress_probes(struct run *run)
{
	int total = 0;

	for (int i = 0; i < 2 * run->survey.width; i++) {
		const int moved = rw_probe_progress(&run->senders[i]);

		if (moved < 0)
			return moved;
		total += moved;
	}
	return total;
}

static int serve_other_senders(void *argument)
{
	struct run *run = argument;
	const int moved = progress_probes(run);

	rw_bench_relax(run->bench, moved);
	return RW_MIN(moved, 0);
}

static int finish_probes(struct run *run)
{
	struct rw_team *team = &run->bench->team;
	int err = 0;

	for (int index = 0; index < run->survey.width; index++) {
		/* A probe has its own time limit, which counts as progress here. */
		while (!err && run->senders[index].stage != RW_PROBE_IDLE) {
			run->bench->last_progress = rw_now();
			err = rw_bench_pace(run->bench, progress_probes(run), "the round");
		}
	}
	team->meanwhile = serve_other_senders;
	team->argument = run;
	err = err ? err : rw_team_barrier(team);
	team->meanwhile = NULL;
	return err;
}

static void note_trouble(struct run *run, int index)
{
	const struct pair out = pair_from(run, run->survey.my_host, index);
	struct rw_matrix_port *port;

	if (out.from == RW_NO_PORT)
		return;
	port = &run->survey.matrix.ports[out.from];
	port->corrupt |= run->receivers[index].flow.wrong != 0;
	if (is_due(run, out) && !run->senders[index].rate && !*port->reason) {
		port->failed_peer = out.to;
		rw_warnings_find(port->name, port->reason, sizeof(port->reason));
	}
}

static void record_rates(struct run *run, const float *all)
{
	const struct rw_survey *survey = &run->survey;

	for (int host = 0; host < survey->host_count; host++) {
		for (int index = 0; index < survey->width; index++) {
			const struct pair pair = pair_from(run, host, index);
			const float rate = all[survey->hosts[host].rank * survey->width + index];

			if (is_due(run, pair)) {
				float *best = rw_matrix_rate(&survey->matrix, pair.from, pair.to);

				*best = RW_MAX(*best, rate);
				run->saw_failure |= rate == RW_UNREACHABLE;
			}
		}
	}
}

static int share_results(struct run *run)
{
	const int width = run->survey.width;
	float *mine = rw_allocate((size_t)width, sizeof(*mine)), *all;
	int err;

	if (!mine)
		return -ENOMEM;
	for (int index = 0; run->survey.my_host >= 0 && index < width; index++) {
		mine[index] = run->senders[index].rate;
		note_trouble(run, index);
	}
	if (!*run->first_warning)
		rw_warnings_find("", run->first_warning, sizeof(run->first_warning));
	err = rw_bench_gather(run->bench, mine, (size_t)width * sizeof(*mine), (void **)&all);
	free(mine);
	if (err)
		return err;
	record_rates(run, all);
	free(all);
	return 0;
}

static int run_round(struct run *run)
{
	int err = start_probes(run);

	rw_warnings_restart();
	if (!err)
		err = finish_probes(run);
	if (!err)
		err = share_results(run);
	for (int i = 0; i < 2 * run->survey.width; i++)
		rw_probe_close(&run->senders[i]);
	return err;
}

static int run_pass(struct run *run)
{
	const int twists = run->bench->plan->same_rail ? 1 : run->survey.width;
	const int rounds = (run->survey.host_count - 1) * twists;
	int err = 0;

	for (int round = 0; !err && round < rounds; round++) {
		run->shift = 1 + round / twists;
		run->twist = round % twists;
		if (!run->bench->team.rank)
			rw_progress("%s, round %d of %d",
				    run->pass ? "doubtful pairs again" : "all pairs", round + 1,
				    rounds);
		if (round_is_due(run))
			err = run_round(run);
	}
	return err;
}

static int conclude(struct run *run)
{
	char(*warnings)[RW_WARNING_BYTES];
	int err = rw_survey_share_ports(&run->survey, run->bench);

	/* After a failure, the warnings are about that. */
	if (run->saw_failure)
		*run->first_warning = '\0';
	if (!err)
		err = rw_bench_gather(run->bench, run->first_warning, RW_WARNING_BYTES,
				      (void **)&warnings);
	if (err)
		return err;
	for (int rank = 0; rank < run->bench->team.ranks; rank++)
		rw_text_received(warnings[rank], RW_WARNING_BYTES);
	err = rw_matrix_report(run->bench, &run->survey.matrix,
			       (const char(*)[RW_WARNING_BYTES])warnings);
	free(warnings);
	return err;
}

static int measure_all(struct run *run)
{
	int err = 0;

	run->senders = rw_allocate(2 * (size_t)run->survey.width, sizeof(*run->senders));
	if (!run->senders)
		return -ENOMEM;
	run->receivers = run->senders + run->survey.width;
	for (; !err && run->pass < TRIES_TO_BLAME_A_PAIR; run->pass++) {
		err = run_pass(run);

		/* Later passes have the fabric to themselves, and would raise the bar. */
		if (!err && !(run->survey.matrix.typical > 0))
			err = rw_matrix_set_typical(&run->survey.matrix);
		if (!err && run->pass + 1 == TRIES_IF_SLOW) {
			run->slow_ports = rw_matrix_find_slow_ports(&run->survey.matrix);
			err = run->slow_ports ? 0 : -ENOMEM;
		}
	}
	free(run->slow_ports);
	free(run->senders);
	return err ? err : conclude(run);
}

static int start_transport(struct run *run)
{
	const struct rw_bench_options *options = run->bench->options;
	int err;

	/* Stay on the pair asked for, and give it up in seconds instead of minutes. */
	setenv("NCCL_RAILWEAVE_RECOVERY", "0", 1);
	setenv("NCCL_RAILWEAVE_GRACE_SECONDS", "2", 0);
	setenv("NCCL_IB_TIMEOUT", "14", 0);
	err = rw_bench_transport_load(&run->transport, options->plugin, options->abi);
	run->transport.net.logger = rw_warnings_log;
	return err ? err : rw_bench_transport_start(&run->transport);
}

int rw_allpairs_run(struct rw_bench *bench)
{
	struct run run = { .bench = bench };
	int err = start_transport(&run);

	if (!err)
		err = rw_survey_create(&run.survey, bench, &run.transport);
	if (!err) {
		rw_bench_table_name_transports(bench, &run.transport, 1);
		err = rw_bench_table_tell_flush(bench, &run.transport, 1);
	}
	if (!err)
		err = measure_all(&run);
	rw_survey_destroy(&run.survey);
	rw_bench_transport_stop(&run.transport);
	return err;
}
