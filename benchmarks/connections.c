/* What a connection costs, at both ends together: the growth of the process, shared out. */
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "greeting.h"

struct usage {
	struct rw_sim_counters verbs;
	double resident_kib, descriptors, cpu_us;
};

/* The simulator keeps its queues in a shared mapping, which this leaves out. */
static double anonymous_kib(void)
{
	FILE *status = fopen("/proc/self/smaps_rollup", "re");
	char line[256];
	double kib = 0;

	while (status && fgets(line, sizeof(line), status)) {
		if (!strncmp(line, "Anonymous:", strlen("Anonymous:")))
			kib = strtod(line + strlen("Anonymous:"), NULL);
	}
	if (status)
		fclose(status);
	return kib;
}

static struct usage read_usage(void)
{
	struct timespec cpu;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
	return (struct usage){ rig_counters(NULL), anonymous_kib(), rig_descriptors(),
			       (double)cpu.tv_sec * 1e6 + (double)cpu.tv_nsec / 1e3 };
}

static json_t *share_out(const struct usage *before, const struct usage *after, double count)
{
#define EACH(field) ((double)(after->field - before->field) / count)
	return json_pack("{s:f, s:f, s:f, s:f, s:f, s:f, s:f}", "resident_kib", EACH(resident_kib),
			 "commands",
			 EACH(verbs.create_cq) + EACH(verbs.create_qp) + EACH(verbs.modify_qp) +
				 EACH(verbs.reg_mr) + EACH(verbs.alloc_pd),
			 "qps", EACH(verbs.live_qps), "cqs", EACH(verbs.live_cqs), "descriptors",
			 EACH(descriptors), "descriptors_in_all", EACH(descriptors) * count,
			 "cpu_us", EACH(cpu_us));
#undef EACH
}

json_t *run_connections(const struct parameters *parameters)
{
	struct rw_bench_transport transport, from, to;
	struct usage before, after;
	json_t *figures;

	rig_start(&transport, parameters->plugin);
	from = rig_end(&transport, parameters->from, 0);
	to = rig_end(&transport, parameters->to, 0);
	before = read_usage();
	open_and_greet(&from, &to, parameters->count);
	after = read_usage();

	figures = share_out(&before, &after, parameters->count);
	json_object_set_new(figures, "transport", json_string(transport.label));
	return figures;
}
