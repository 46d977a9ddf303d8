/* The table that sim_api.h declares. */
#include <string.h>

#include "sim/verbs/driver.h"

#define IDLE_RECHECK (100 * SIM_US)

static int call_with_text(enum sim_op op, const char *text, struct sim_reply *reply)
{
	struct sim_request request = { .op = op };
	int err;

	SIM_COPY_TEXT(request.text, text);
	if (strlen(text) >= sizeof(request.text)) {
		sim_complain("'%.40s...' is too long", text);
		return -EINVAL;
	}
	err = sim_call(NULL, &request, reply);
	if (err && reply->text[0])
		sim_complain("'%s': %s", text, reply->text);
	return -err;
}

static int fault(const char *text)
{
	struct sim_reply reply;

	return call_with_text(SIM_OP_FAULT, text, &reply);
}

static int fail_verb(const char *verb, uint64_t nth, int err, uint64_t times)
{
	uint64_t verbs = nth ? sim_find_verbs(verb) : 0;
	int joined = sim_join();

	if (joined)
		return -joined;
	if (nth && (!verbs || err <= 0)) {
		sim_complain("fail_verb needs a verb's name and a positive errno, not '%s' and %d",
			     verb, err);
		return -EINVAL;
	}
	sim_lock(&sim_session.fail_lock);
	sim_session.rules[0] = (struct sim_fail_rule){ verbs, nth - 1, sim_max(times, 1), err };
	sim_session.rule_count = nth != 0;
	sim_unlock(&sim_session.fail_lock);
	return 0;
}

static int counters(const char *scope, struct rw_sim_counters *out)
{
	struct sim_reply reply;
	int err = call_with_text(SIM_OP_COUNTERS, scope ? scope : "", &reply);

	if (!err)
		*out = reply.counters;
	return err;
}

static int port_state(const char *port)
{
	struct sim_reply reply;
	int err = call_with_text(SIM_OP_PORT_STATE, port, &reply);

	return err ? err : (int)sim_verbs_port_state(reply.port.state);
}

static int call_with_number(enum sim_op op, uint32_t *number, struct sim_reply *reply)
{
	struct sim_request request = { .op = op, .number = *number };
	int err = sim_call(NULL, &request, reply);

	if (!err)
		*number = reply->number;
	return -err;
}

static int next_qp(uint32_t *cursor, struct rw_sim_qp_info *out)
{
	struct sim_reply reply;
	int err = call_with_number(SIM_OP_NEXT_QP, cursor, &reply);

	if (!err)
		*out = reply.qp;
	return err;
}

static int next_mr(uint32_t *cursor, struct rw_sim_mr_info *out)
{
	struct sim_reply reply;
	int err = call_with_number(SIM_OP_NEXT_MR, cursor, &reply);

	if (!err)
		*out = reply.mr;
	return err;
}

static long gpu_land(unsigned pieces)
{
	struct sim_reply reply;
	int err = call_with_number(SIM_OP_GPU_LAND, &pieces, &reply);

	return err ? err : (long)pieces;
}

static uint64_t now(void)
{
	sim_join();
	return sim_now();
}

static void advance(uint64_t ns)
{
	if (sim_join())
		return;
	if (sim_session.virtual)
		sim_session.preload->spend(ns);
	else
		sim_pass_time(ns);
}

static uint64_t next_event(void)
{
	uint64_t next;

	if (sim_join() || !sim_session.engine)
		return RW_SIM_NEVER;
	sim_lock(&sim_session.lock);
	next = sim_later(sim_session.epoch, sim_engine_next(sim_session.engine));
	sim_unlock(&sim_session.lock);
	return next;
}

static void wait_idle(void)
{
	struct sim_reply reply;
	uint32_t busy = 0;

	while (!call_with_number(SIM_OP_BUSY, &busy, &reply) && busy) {
		uint64_t next = next_event(), time = sim_now();

		if (!sim_session.engine)
			sim_real_sleep(IDLE_RECHECK);
		else if (next > time)
			advance(next - time);
	}
}

static int kill_process(int id)
{
	struct sim_user *user;
	SIM_UNSEEN;

	sim_run_due();
	sim_lock(&sim_session.lock);
	for (user = LIST_FIRST(&sim_session.users); user && user->id != id;)
		user = LIST_NEXT(user, link);
	if (user)
		sim_process_kill(user->process);
	sim_session_unlock();
	if (!user)
		sim_complain("there is no logical process %d", id);
	return user ? 0 : -ESRCH;
}

const struct rw_sim_api rw_sim_api = {
	.fault = fault,
	.fail_verb = fail_verb,
	.counters = counters,
	.next_qp = next_qp,
	.next_mr = next_mr,
	.become = sim_become,
	.now = now,
	.advance = advance,
	.wait_idle = wait_idle,
	.gpu_alloc = sim_gpu_alloc,
	.gpu_free = sim_gpu_free,
	.gpu_view = sim_gpu_view,
	.gpu_land = gpu_land,
	.dmabuf_export = sim_dmabuf_export,
	.dmabuf_export_pcie = sim_dmabuf_export_pcie,
	.embed = sim_embed,
	.next_event = next_event,
	.run = sim_run_due,
	.kill_process = kill_process,
	.detach = sim_detach,
	.port_state = port_state,
};
