/* Requests to the engine, wherever it is, and the time that they take. */
#include <linux/capability.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/resource.h>

#include "sim/host/channel.h"
#include "sim/verbs/driver.h"

uint64_t sim_now(void)
{
	struct timespec now;

	if (sim_session.hooks.now)
		return sim_session.hooks.now(sim_session.hooks.arg);
	clock_gettime(CLOCK_MONOTONIC, &now);
	return sim_ns(&now);
}

void sim_pass_time(uint64_t ns)
{
	if (!ns)
		return;
	if (sim_session.embedded) {
		if (sim_session.hooks.charge)
			sim_session.hooks.charge(sim_session.hooks.arg, ns);
	} else if (sim_session.virtual) {
		sim_session.preload->sleep(ns);
	} else {
		struct timespec left = sim_timespec(ns);
		int cancel;

		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
		while (nanosleep(&left, &left) && errno == EINTR)
			continue;
		pthread_setcancelstate(cancel, NULL);
	}
}

void sim_note_ready(void *arg, int fd)
{
	sim_session.woke = true;
	if (sim_session.virtual)
		sim_session.preload->woke_a_thread();
	if (!sim_session.hooks.async_ready)
		return;
	sim_session.ready_fds = sim_must(
		reallocarray(sim_session.ready_fds, sim_session.ready_count + 1, sizeof(fd)));
	sim_session.ready_fds[sim_session.ready_count++] = fd;
}

void sim_session_unlock(void)
{
	size_t count = sim_session.ready_count;
	int *fds = sim_session.ready_fds;

	sim_session.ready_fds = NULL;
	sim_session.ready_count = 0;
	sim_unlock(&sim_session.lock);
	if (!count)
		return;
	for (size_t i = 0; i < count; i++)
		sim_session.hooks.async_ready(sim_session.hooks.arg, fds[i]);
	free(fds);
}

static void catch_up(void)
{
	uint64_t now = sim_now() - sim_session.epoch;

	while (sim_engine_step(sim_session.engine, now))
		continue;
}

void sim_run_due(void)
{
	SIM_UNSEEN;

	if (!sim_session.engine)
		return;
	sim_lock(&sim_session.lock);
	catch_up();
	sim_session_unlock();
}

uint64_t sim_run_virtually(uint64_t until)
{
	SIM_UNSEEN;

	sim_lock(&sim_session.lock);
	for (sim_session.woke = false;;) {
		uint64_t next = sim_later(sim_session.epoch, sim_engine_next(sim_session.engine));

		sim_session.preload->reach(sim_min(next, until));
		if (!sim_engine_step(sim_session.engine, until - sim_session.epoch))
			break;
		if (sim_session.woke)
			until = next;
	}
	sim_unlock(&sim_session.lock);
	return until;
}

void sim_call_locked(struct sim_verbs_context *context, const struct sim_request *request,
		     struct sim_reply *reply)
{
	*reply = (struct sim_reply){ 0 };
	if (context && context->generation != sim_session.generation) {
		reply->err = EIO;
	} else if (sim_session.engine) {
		catch_up();
		sim_process_request(context ? context->process : sim_session.user->process, request,
				    reply);
	} else {
		sim_channel_call(sim_session.channel, request,
				 request->op == SIM_OP_OPEN ? request->fd : -1, reply);
	}
}

void sim_call_in_turn(struct sim_verbs_context *context, struct sim_request *request,
		      struct sim_reply *reply)
{
	request->turn = (struct sim_turn){ .wanted = true };
	for (;;) {
		sim_call_locked(context, request, reply);
		if (reply->err != EINPROGRESS)
			return;
		request->turn = reply->turn;
		sim_session_unlock();
		sim_pass_time(reply->cost);
		sim_lock(&sim_session.lock);
	}
}

/* A thread that is held to the limit must not look exempt from it. */
static void give_up_ipc_lock(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };

	if (syscall(SYS_capget, &header, sets) || !(sets[0].effective & 1U << CAP_IPC_LOCK))
		return;
	sets[0].effective &= ~(1U << CAP_IPC_LOCK);
	syscall(SYS_capset, &header, sets);
}

static uint64_t memlock_limit(const struct sim_verbs_context *context)
{
	struct rlimit limit;

	if (!context || context->generation != sim_session.generation ||
	    sim_session.spec->hosts[context->nic->host].memlock != SIM_MEMLOCK_RLIMIT ||
	    getrlimit(RLIMIT_MEMLOCK, &limit))
		return SIM_NEVER;
	give_up_ipc_lock();
	return limit.rlim_cur;
}

int sim_call(struct sim_verbs_context *context, struct sim_request *request,
	     struct sim_reply *reply)
{
	int err = context ? 0 : sim_join();
	SIM_UNSEEN;

	if (err) {
		*reply = (struct sim_reply){ .err = err };
		return err;
	}
	request->memlock = memlock_limit(context);
	sim_lock(&sim_session.lock);
	sim_call_in_turn(context, request, reply);
	sim_session_unlock();
	sim_pass_time(reply->cost);
	return reply->err;
}

void sim_ring(struct sim_verbs_qp *qp)
{
	struct sim_work_queues *queues = qp->resource.queue;
	struct sim_request request;
	struct sim_reply reply;

	if (atomic_exchange(&queues->rung, true))
		return;
	request.op = SIM_OP_DOORBELL;
	request.handle = qp->resource.handle;
	if (!sim_session.engine) {
		sim_channel_send(sim_session.channel, &request, SIM_DOORBELL_SIZE, -1, 0);
		return;
	}
	sim_lock(&sim_session.lock);
	catch_up();
	sim_process_request(qp->resource.context->process, &request, &reply);
	sim_session_unlock();
}

int sim_report(struct sim_verbs_context *context, const char *format, ...)
{
	struct sim_request request = { .op = SIM_OP_VIOLATION,
				       .handle = context ? context->handle : SIM_NONE };
	struct sim_reply reply;
	va_list args;

	va_start(args, format);
	vsnprintf(request.text, sizeof(request.text), format, args);
	va_end(args);
	sim_call(context, &request, &reply);
	return EINVAL;
}

void rw_sim_report(const char *text)
{
	sim_report(NULL, "%s", text);
}

void rw_sim_count(size_t counter)
{
	struct sim_request request = { .op = SIM_OP_COUNT, .number = (uint32_t)counter };
	struct sim_reply reply;

	sim_call(NULL, &request, &reply);
}

int sim_failure_due(enum sim_verb verb)
{
	uint64_t bits = SIM_VERB_BIT(verb);
	int err = 0;

	/* A rule for reg_mr covers both ways to register an address. */
	if (verb == SIM_VERB_REG_MR_IOVA2)
		bits |= SIM_VERB_BIT(SIM_VERB_REG_MR);
	sim_lock(&sim_session.fail_lock);
	for (unsigned i = 0; i < sim_session.rule_count; i++) {
		struct sim_fail_rule *rule = &sim_session.rules[i];

		if (!(rule->verbs & bits) || !rule->times)
			continue;
		if (rule->skip) {
			rule->skip--;
		} else {
			rule->times--;
			err = rule->err;
		}
	}
	sim_unlock(&sim_session.fail_lock);
	if (err)
		rw_sim_count(offsetof(struct rw_sim_counters, verbs_failed));
	return err;
}
