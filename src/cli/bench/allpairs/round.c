#include "cli/bench/allpairs/round.h"

#include <unistd.h>

#include "base/clock.h"
#include "cli/bench/failure.h"
#include "cli/bench/warnings.h"

#define MESSAGE_BYTES (512 * RW_KIB)
#define TIME_FOR_A_PAIR (100 * RW_MSEC)
#define PATIENCE_WITH_A_PAIR (10 * RW_SEC)
#define BRIEF_PATIENCE (300 * RW_MSEC)

/* A rest is too short a part of the time between two messages to change a rate. */
#define IDLE_BEFORE_REST (200 * RW_USEC)
#define IDLE_FOR_EACH_REST 8
#define LONGEST_REST (5 * RW_MSEC)

int rw_round_create(struct rw_round *round, struct rw_bench *bench,
		    const struct rw_bench_transport *transport, int ports)
{
	*round = (struct rw_round){
		.bench = bench,
		.transport = transport,
		.senders = rw_allocate(2 * (size_t)ports, sizeof(*round->senders)),
		.excuses = rw_allocate((size_t)ports, sizeof(*round->excuses)),
	};
	if (!round->senders || !round->excuses)
		return -ENOMEM;
	round->ports = ports;
	round->receivers = round->senders + ports;
	return 0;
}

void rw_round_destroy(struct rw_round *round)
{
	rw_round_close(round);
	free(round->excuses);
	free(round->senders);
}

static size_t message_size(const struct rw_bench_plan *plan)
{
	return plan->largest == RW_NO_SIZE ? MESSAGE_BYTES : plan->largest;
}

size_t rw_round_window(const struct rw_bench_plan *plan)
{
	return (size_t)plan->depth * message_size(plan);
}

static struct rw_probe_spec probe_spec(const struct rw_round *round, int device)
{
	const struct rw_bench_plan *plan = round->bench->plan;
	const struct rw_net *net = &round->transport->net;
	struct nccl_props_v12 props;
	const bool known = !rw_net_properties(net, device, &props);

	return (struct rw_probe_spec){
		.flow = { .net = net,
			  .traffic = rw_bench_traffic_plain((unsigned)plan->depth),
			  .largest = message_size(plan),
			  .on_gpu = plan->on_gpu,
			  .ptr_support = known ? props.ptr_support : NCCL_PTR_HOST,
			  .route = known && plan->on_gpu ? rw_gpu_route_of(&props)
							 : (struct rw_gpu_route){ 0 } },
		.device = device,
		.check = plan->check,
		.duration = plan->duration ? plan->duration : TIME_FOR_A_PAIR,
		.patience = RW_MIN(round->bench->options->timeout, PATIENCE_WITH_A_PAIR),
	};
}

void rw_round_listen(struct rw_round *round, const struct rw_round_order *orders,
		     struct rw_invitation *invitations)
{
	for (int port = 0; port < round->ports; port++) {
		if (orders[port].receives) {
			const struct rw_probe_spec spec = probe_spec(round, port);

			rw_probe_listen(&round->receivers[port], &spec);
			invitations[port] = round->receivers[port].invitation;
		}
	}
}

/* A dead port is waited for over seconds, and simulated hosts share the cores of their NICs. */
static void rest_if_idle(struct rw_round *round, bool moved)
{
	const uint64_t now = rw_now(), idle = now - round->last_move;

	if (moved)
		round->last_move = now;
	else if (idle > IDLE_BEFORE_REST)
		usleep((useconds_t)(RW_MIN(idle / IDLE_FOR_EACH_REST, LONGEST_REST) / RW_USEC));
}

static int progress_probes(struct rw_round *round)
{
	int total = 0;

	for (int i = 0; i < 2 * round->ports; i++) {
		const int moved = rw_probe_progress(&round->senders[i]);

		if (moved < 0)
			return moved;
		total += moved;
	}
	rest_if_idle(round, total);
	return total;
}

static int serve_other_senders(void *argument)
{
	struct rw_round *round = argument;
	const int moved = progress_probes(round);

	rw_bench_relax(round->bench, moved);
	return RW_MIN(moved, 0);
}

static int finish_probes(struct rw_round *round)
{
	struct rw_team *team = &round->bench->team;
	int err = 0;

	for (int port = 0; port < round->ports; port++) {
		/* A probe has its own time limit, which counts as progress here. */
		while (!err && round->senders[port].stage != RW_PROBE_IDLE) {
			round->bench->last_progress = rw_now();
			err = rw_bench_pace(round->bench, progress_probes(round), "the round");
		}
	}

	/* With nothing to receive, this rank leaves its core to those that have. */
	for (int port = 0; port < round->ports; port++) {
		if (round->receivers[port].stage != RW_PROBE_IDLE)
			team->meanwhile = serve_other_senders;
	}
	team->argument = round;
	err = err ? err : rw_team_barrier(team);
	team->meanwhile = NULL;
	return err;
}

/* A warning names the peer's port too, and "mlx5_1" is the start of "mlx5_10". */
static void keep_excuse(struct rw_round *round, int port, int to)
{
	struct rw_round_excuse *excuse = &round->excuses[port];
	struct nccl_props_v12 props;
	char words[RW_NAME_BYTES + sizeof("sending on  ")];

	if (rw_net_properties(&round->transport->net, port, &props) || !props.name)
		return;
	snprintf(words, sizeof(words), "sending on %s ", props.name);
	if (rw_warnings_find(words, excuse->text, sizeof(excuse->text)) ||
	    rw_warnings_find(props.name, excuse->text, sizeof(excuse->text)))
		excuse->to = to;
}

int rw_round_send(struct rw_round *round, const struct rw_round_order *orders,
		  const struct rw_invitation *invitations, struct rw_round_outcome *outcomes)
{
	int err;

	rw_warnings_restart();
	round->last_move = rw_now();
	for (int port = 0; port < round->ports; port++) {
		if (orders[port].sends) {
			struct rw_probe_spec spec = probe_spec(round, port);

			if (orders[port].brief)
				spec.patience = BRIEF_PATIENCE;
			rw_probe_connect(&round->senders[port], &spec, &invitations[port]);
		}
	}
	err = finish_probes(round);
	for (int port = 0; !err && port < round->ports; port++) {
		outcomes[port] = (struct rw_round_outcome){
			.rate = round->senders[port].rate,
			.sender_starved = rw_probe_was_starved(&round->senders[port]),
			.receiver_starved = rw_probe_was_starved(&round->receivers[port]),
			.corrupt = round->receivers[port].flow.wrong != 0,
		};
		if (orders[port].sends && orders[port].explain && !outcomes[port].rate)
			keep_excuse(round, port, orders[port].to);
	}
	return err;
}

void rw_round_close(struct rw_round *round)
{
	for (int i = 0; i < 2 * round->ports; i++)
		rw_probe_close(&round->senders[i]);
}
