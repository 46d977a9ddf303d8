/* A NIC's firmware runs one command at a time, in the order asked, and none while it hangs. */
#include <errno.h>

#include "sim/engine/model.h"

#define COMMAND_TIMEOUT (60 * SIM_SECOND) /* mlx5's */
#define HANG_RECHECK (10 * SIM_MS)        /* a sleeping caller cannot be told of healing */

void sim_nic_tally(struct sim_process *process, struct sim_nic *nic, size_t counter)
{
	sim_add_to(&nic->ports->counters, counter, 1);
	sim_add_to(&process->counters, counter, 1);
	sim_add_to(&process->engine->counters, counter, 1);
}

static int come_back(struct sim_reply *reply, uint64_t now, uint64_t wake)
{
	reply->turn.wake = wake;
	reply->cost = wake - now;
	return EINPROGRESS;
}

static int block(struct sim_process *process, struct sim_nic *nic, uint64_t now, uint64_t hang_end,
		 struct sim_reply *reply)
{
	struct sim_turn *turn = &reply->turn;

	turn->granted = false;
	if (!turn->deadline) {
		turn->deadline = now + COMMAND_TIMEOUT;
		sim_nic_tally(process, nic, SIM_COUNTER(commands_blocked));
	}
	if (now < turn->deadline)
		return come_back(reply, now,
				 sim_min(now + HANG_RECHECK, sim_min(hang_end, turn->deadline)));
	sim_nic_tally(process, nic, SIM_COUNTER(commands_timed_out));
	return ETIMEDOUT;
}

int sim_take_turn(struct sim_process *process, struct sim_nic *nic, const struct sim_turn *asked,
		  struct sim_reply *reply)
{
	uint64_t duration = process->engine->spec->cost.command;
	uint64_t hang_end = sim_faults_hang_end(nic);
	/* Where commands are free, the caller has not slept. */
	uint64_t now = sim_max(process->engine->now, asked->wake), start = asked->wake;

	reply->turn = *asked;
	if (hang_end > now)
		return block(process, nic, now, hang_end, reply);
	if (!asked->granted) {
		start = sim_max(now, nic->commands_end);
		nic->commands_end = start + duration;
		reply->turn.granted = true;
	}
	if (start > now)
		return come_back(reply, now, start);
	sim_nic_tally(process, nic, SIM_COUNTER(commands_run));
	reply->cost = duration - sim_min(duration, now - start);
	return 0;
}
