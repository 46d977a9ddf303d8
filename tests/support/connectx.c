#include "support/connectx.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/logs.h"

static int own_host;

const struct connectx *connectx(void)
{
	const struct connectx *found = connectx_find();

	check(found, "there is no emulated ConnectX. Start this test with tests/connectx/run.");
	return found;
}

/* Its NIC's number, or -1. */
static int parse_port(const char *name)
{
	static const char middle[] = ":mlx5_";
	const size_t length = strlen(middle);

	if (name[0] != 'h' || !name[1] || strncmp(name + 2, middle, length) != 0)
		return -1;
	return connectx_nic(name[1] - '0', name[2 + length] - '0');
}

static int fault(const char *text)
{
	const bool up = !strncmp(text, "up ", 3);
	const int nic = up || !strncmp(text, "down ", 5) ? parse_port(strchr(text, ' ') + 1) : -1;

	if (nic < 0)
		return -EINVAL;
	connectx()->set_port(nic, up);
	return 0;
}

static void add_counters(int nic, struct rw_sim_counters *sum)
{
	const struct connectx_counters part = connectx()->counters(nic);

	sum->bytes_sent += part.bytes_written;
	sum->bytes_received += part.bytes_received;
	sum->rnr_events += part.rnr_waits;
	sum->faults_fired += part.port_changes;
	sum->reg_mr += part.registrations;
	sum->create_qp += part.qps_created;
	sum->live_contexts += part.contexts;
	sum->live_pds += part.pds;
	sum->live_mrs += part.mrs;
	sum->live_cqs += part.cqs;
	sum->live_qps += part.qps;
}

static int counters(const char *scope, struct rw_sim_counters *out)
{
	*out = (struct rw_sim_counters){ 0 };
	if (!scope) {
		for (int n = 0; n < CONNECTX_HOST_NICS; n++)
			add_counters(connectx_nic(own_host, n), out);
	} else if (!strcmp(scope, "*")) {
		add_counters(CONNECTX_EVERY_NIC, out);
	} else if (parse_port(scope) >= 0) {
		add_counters(parse_port(scope), out);
	} else {
		return -EINVAL;
	}
	return 0;
}

static int next_qp(uint32_t *cursor, struct rw_sim_qp_info *out)
{
	struct connectx_qp qp;

	if (!connectx()->next_qp(cursor, &qp))
		return -ENOENT;
	*out = (struct rw_sim_qp_info){
		.process = qp.process,
		.qp_num = qp.number,
		.attr.qp_state = qp.state,
		.attr.ah_attr.sl = qp.service_level,
		.attr.ah_attr.grh.traffic_class = qp.traffic_class,
		.bytes_sent = qp.bytes_written,
	};
	return 0;
}

static void *gpu_alloc(int gpu, size_t size)
{
	return connectx()->gpu_alloc(size);
}

static int gpu_free(void *pointer)
{
	connectx()->gpu_free(pointer);
	return 0;
}

/* Writes land at once here, so no piece is ever hidden. */
static long gpu_land(unsigned pieces)
{
	return 0;
}

const struct rw_sim_api *connectx_join(int host)
{
	static struct rw_sim_api api = {
		.fault = fault,
		.counters = counters,
		.next_qp = next_qp,
		.gpu_alloc = gpu_alloc,
		.gpu_free = gpu_free,
		.gpu_land = gpu_land,
	};
	char text[4096];

	api.gpu_view = connectx()->gpu_view;
	api.dmabuf_export = connectx()->dmabuf_export;
	own_host = host;
	snprintf(text, sizeof(text), "%d", host);
	setenv("CONNECTX_HOST", text, 1);
	snprintf(text, sizeof(text), "%s/tests/connectx/libcuda.so.1",
		 getenv("RW_BUILDDIR") ?: ".");
	check(dlopen(text, RTLD_NOW), "%s", dlerror());
	return &api;
}

void connectx_expect_queues(const char *kind)
{
	const int all = logs_count(ANY_END, ANY_LEVEL, "posts and polls with");
	char query[64];

	snprintf(query, sizeof(query), "posts and polls with %s", kind);
	expect_lines(ANY_END, ANY_LEVEL, query,
		     RW_MAX(all, !!connectx()->counters(CONNECTX_EVERY_NIC).qps_created), all);
	expect_lines(ANY_END, ANY_LEVEL, "verbs are used instead", 0, 0);
}

static bool is_stopped(pid_t process, const char *thread)
{
	char text[512];
	const char *state = NULL;
	FILE *file;

	snprintf(text, sizeof(text), "/proc/%d/task/%s/stat", process, thread);
	file = fopen(text, "re");
	if (!file)
		return true;
	if (fgets(text, sizeof(text), file))
		state = strrchr(text, ')');
	fclose(file);
	return state && state[2] == 'T';
}

static bool has_stopped(pid_t process)
{
	const struct dirent *thread;
	bool stopped = true;
	char path[64];
	DIR *threads;

	snprintf(path, sizeof(path), "/proc/%d/task", process);
	threads = opendir(path);
	check(threads, "cannot list %s", path);
	while (stopped && (thread = readdir(threads)))
		stopped = thread->d_name[0] == '.' || is_stopped(process, thread->d_name);
	closedir(threads);
	return stopped;
}

void connectx_stop(pid_t process)
{
	connectx()->lock();
	assert_int_equal(kill(process, SIGSTOP), 0);
	wait_until(has_stopped(process));
	connectx()->unlock();
}
