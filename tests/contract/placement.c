/* On which CPUs queues are made, and the plugin's threads run. NCCL binds its proxy after init. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "contract/contract.h"
#include "support/redirect.h"

#define CONNECTIONS 8

static __typeof__(ibv_create_cq) *real_create_cq;
static __typeof__(ibv_create_qp) *real_create_qp;
static __typeof__(ibv_open_device) *real_open_device;
static struct ibv_cq_ex *(*_Atomic real_create_cq_ex)(struct ibv_context *,
						      struct ibv_cq_init_attr_ex *);
static struct ibv_qp *(*_Atomic real_create_qp_ex)(struct ibv_context *,
						   struct ibv_qp_init_attr_ex *);
static cpu_set_t all_cpus, proxy_cpus;
static atomic_int cqs, qps, misplaced, refusals;

static cpu_set_t cpus_of(pid_t thread)
{
	cpu_set_t cpus = all_cpus; /* for one that has just ended */

	sched_getaffinity(thread, sizeof(cpus), &cpus);
	return cpus;
}

static void note_queue(atomic_int *count)
{
	const cpu_set_t cpus = cpus_of(0);

	misplaced += !CPU_EQUAL(&cpus, &proxy_cpus);
	++*count;
}

static struct ibv_cq *create_cq(struct ibv_context *context, int entries, void *own,
				struct ibv_comp_channel *channel, int vector)
{
	note_queue(&cqs);
	return real_create_cq(context, entries, own, channel, vector);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	note_queue(&qps);
	return real_create_qp(pd, attr);
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	note_queue(&cqs);
	return real_create_cq_ex(context, attr);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *attr)
{
	note_queue(&qps);
	return real_create_qp_ex(context, attr);
}

/* The extended verbs have no symbols: each context holds them. */
static struct ibv_context *open_device(struct ibv_device *device)
{
	struct ibv_context *context = real_open_device(device);
	struct verbs_context *verbs = context ? verbs_get_ctx_op(context, create_cq_ex) : NULL;

	if (verbs) {
		real_create_cq_ex = verbs->create_cq_ex;
		verbs->create_cq_ex = create_cq_ex;
	}
	verbs = context ? verbs_get_ctx_op(context, create_qp_ex) : NULL;
	if (verbs) {
		real_create_qp_ex = verbs->create_qp_ex;
		verbs->create_qp_ex = create_qp_ex;
	}
	return context;
}

static void *find_verb(void *library, const char *name, const char *version)
{
	void *verb = dlvsym(library, name, version);

	if (!strcmp(name, "ibv_open_device")) {
		real_open_device = verb;
		return open_device;
	}
	if (!strcmp(name, "ibv_create_cq")) {
		real_create_cq = verb;
		return create_cq;
	}
	if (!strcmp(name, "ibv_create_qp")) {
		real_create_qp = verb;
		return create_qp;
	}
	return verb;
}

static void init_watched(struct end *end)
{
	all_cpus = cpus_of(0);
	assert_true(redirect(end, "dlvsym", find_verb));
	check_ok(rw_net_init(&end->net));
}

/* Binds the caller to one of the process's CPUs. */
static void become_proxy(int nth)
{
	int cpu = -1;

	for (int left = nth % CPU_COUNT(&all_cpus) + 1; left; left -= !!CPU_ISSET(cpu, &all_cpus))
		cpu++;
	CPU_ZERO(&proxy_cpus);
	CPU_SET(cpu, &proxy_cpus);
	assert_int_equal(sched_setaffinity(0, sizeof(proxy_cpus), &proxy_cpus), 0);
}

/* The second proxy has the first one's thread id, as a later communicator's often does. */
static void queues_are_made_where_the_proxy_runs(struct end *end)
{
	struct side sides[2];

	init_watched(end);
	for (int i = 0; i < 2; i++) {
		become_proxy(i);
		cqs = qps = 0;
		sides[i] = bed_open(end);
		prove(&sides[i]);
		assert_int_equal(misplaced, 0);
		assert_true(qps && (cqs || CPU_COUNT(&all_cpus) == 1));
	}
	side_close(&sides[0]);
	side_close(&sides[1]);
	check_ok(rw_net_finalize(&end->net));
}

/* The others that are bound, and in *count how many there are in all. */
static int bound_threads(int *count)
{
	DIR *tasks = opendir("/proc/self/task");
	const struct dirent *task;
	int bound = 0;

	assert_non_null(tasks);
	*count = 0;
	while ((task = readdir(tasks))) {
		const pid_t thread = (pid_t)strtol(task->d_name, NULL, 10);
		const cpu_set_t cpus = cpus_of(thread);

		if (thread && thread != gettid()) {
			bound += !CPU_EQUAL(&cpus, &all_cpus);
			++*count;
		}
	}
	closedir(tasks);
	return bound;
}

/* Many connections at once, so that the plugin starts more threads. */
static void no_thread_is_left_on_the_cpu_of_the_proxy(struct end *end)
{
	char handles[CONNECTIONS][NCCL_HANDLE_BYTES];
	void *listeners[CONNECTIONS], *senders[CONNECTIONS] = { 0 },
				      *receivers[CONNECTIONS] = { 0 };
	int missing = 2 * CONNECTIONS, count;

	init_watched(end);
	become_proxy(0);
	for (int i = 0; i < CONNECTIONS; i++)
		check_ok(rw_net_listen(&end->net, 0, handles[i], &listeners[i]));
	guarded_while(missing) {
		missing = 0;
		for (int i = 0; i < CONNECTIONS; i++) {
			if (!senders[i])
				check_ok(rw_net_connect(&end->net, 0, handles[i], &senders[i]));
			if (!receivers[i])
				check_ok(rw_net_accept(&end->net, listeners[i], &receivers[i]));
			missing += !senders[i] + !receivers[i];
		}
	}
	for (int i = 0; i < CONNECTIONS; i++) {
		check_ok(rw_net_close_listen(&end->net, listeners[i]));
		check_ok(rw_net_close_send(&end->net, senders[i]));
		check_ok(rw_net_close_recv(&end->net, receivers[i]));
	}
	wait_until(!bound_threads(&count));
	assert_true(count > 0);
	check_ok(rw_net_finalize(&end->net));
}

static int refuse_affinity(pthread_t thread, size_t size, const cpu_set_t *cpus)
{
	refusals++;
	return EINVAL;
}

/* As a cgroup does whose CPUs have changed. */
static void a_refused_move_does_not_stop_a_connection(struct end *end)
{
	assert_true(redirect(end, "pthread_setaffinity_np", refuse_affinity));
	init_watched(end);
	become_proxy(0);
	prove_device(end, bed_device(end));
	assert_true(refusals && (misplaced || CPU_COUNT(&all_cpus) == 1));
	check_ok(rw_net_finalize(&end->net));
}

static int get_affinity_among_4096(pthread_t thread, size_t size, cpu_set_t *cpus)
{
	return size < CPU_ALLOC_SIZE(4096) ? EINVAL : pthread_getaffinity_np(thread, size, cpus);
}

static void queues_are_placed_on_a_host_with_4096_cpus(struct end *end)
{
	assert_true(redirect(end, "pthread_getaffinity_np", get_affinity_among_4096));
	queues_are_made_where_the_proxy_runs(end);
}

const struct contract_case placement_cases[] = {
	CONTRACT_CASE(queues_are_made_where_the_proxy_runs, OWN_INIT | NEEDS_SIM | PROCESSES),
	CONTRACT_CASE(no_thread_is_left_on_the_cpu_of_the_proxy, OWN_INIT | NEEDS_SIM | PROCESSES,
		      .ends = 1),
	CONTRACT_CASE(a_refused_move_does_not_stop_a_connection, OWN_INIT | NEEDS_SIM | PROCESSES,
		      .beyond_nccl = "never moves a thread"),
	CONTRACT_CASE(queues_are_placed_on_a_host_with_4096_cpus, OWN_INIT | NEEDS_SIM | PROCESSES,
		      .beyond_nccl = "never moves a thread"),
	{ NULL },
};
