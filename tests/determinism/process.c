#include "determinism/process.h"

#include <errno.h>
#include <malloc.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "determinism/files.h"
#include "determinism/image.h"
#include "determinism/machine.h"
#include "determinism/observer.h"

struct process processes[MAX_PROCESSES];

static struct image images[MAX_PROCESSES];
static const char *plugin_path;
static int process_count;
static const struct process *entered;

/* A killed process leaves libc's own blocks behind. The plugin's are checked here instead. */
const char *__asan_default_options(void)
{
	return "detect_leaks=0:detect_stack_use_after_return=0";
}

static void note_waiting_fence(struct process *process, const char *warning)
{
	static const char *const directions[] = { ": sending on ", ": receiving on " };

	for (int side = 0; side < 2; side++)
		if (strstr(warning, directions[side]))
			process->fence_waits[side] =
				strstr(warning, "on the control link and on a failed path");
}

static void logger(int level, unsigned long subsystems, const char *file, int line,
		   const char *format, ...)
{
	struct process *process = task_process();
	char text[sizeof(process->last_warning)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	process->lines++;
	if (level == NCCL_LOG_WARN) {
		process->warnings++;
		memcpy(process->last_warning, text, sizeof(text));
		note_waiting_fence(process, text);
		if (world.on_warning)
			world.on_warning(text);
	}
	world_trace("%s %s", level == NCCL_LOG_WARN ? "WARN" : "INFO", text);
	observe_log(text);
}

static uint64_t fabric_now(void *unused)
{
	return world.now;
}

static void charge_command(void *unused, uint64_t duration)
{
	world_reach(AT_COMMAND);
	task_sleep(duration);
	task_maybe_preempt();
}

/* Each open NIC holds a real one. */
static void allow_all_descriptors(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

void processes_load(const char *plugin, const char *libibverbs)
{
	/* Keeps the heap, so that each seed does not fault it in again. */
	mallopt(M_TRIM_THRESHOLD, 256 * RW_MIB);
	mallopt(M_MMAP_THRESHOLD, 32 * RW_MIB);
	if (!dlopen(libibverbs, RTLD_NOW) || !(world.sim = rw_sim_find()))
		world_fail("cannot load the simulated fabric: %s", dlerror());
	plugin_path = plugin;
	machine_load(libibverbs);
	for (int i = 0; i < SEED_HOSTS; i++)
		image_load(&images[i], plugin, true);
	allow_all_descriptors();
}

void process_use_abi(struct process *process, int abi)
{
	rw_net_from_table(image_table(&images[process->index], abi), abi, &process->net);
	process->net.logger = logger;
}

void processes_grow(int count)
{
	if (count > MAX_PROCESSES)
		world_fail("more than %d processes", MAX_PROCESSES);
	for (; process_count < count; process_count++) {
		struct process *process = &processes[process_count];
		struct image *image = &images[process_count];

		if (!image->library)
			image_load(image, plugin_path, false);
		image_reset(image);
		*process = (struct process){ .index = process_count };
		snprintf(process->name, sizeof(process->name), "h%hu", (uint16_t)process_count);
		process_use_abi(process, 12);
	}
}

void processes_begin(const char *fabric)
{
	static const struct rw_sim_hooks hooks = {
		.now = fabric_now,
		.charge = charge_command,
		.async_ready = real_file_changed,
	};

	world_trace("fabric:\n%s", fabric);
	if (world.sim->embed(fabric, world.seed, &hooks))
		world_fail("the fabric was refused:\n%s", fabric);
	entered = NULL;
	machine_reset();
	process_count = 0;
	processes_grow(SEED_HOSTS);
}

void process_enter(const struct process *process)
{
	const char *host_index = process->name + 1; /* found faster than a name */

	if (process != entered && world.sim->become(host_index, process->index))
		world_fail("the fabric has no host %s", process->name);
	entered = process;
}

void process_refuse(const char *what, int err)
{
	world_trace("%s is refused", what);
	if (world.on_refusal)
		world.on_refusal(task_process());
	errno = err;
}

static void take_back_everything(struct process *process)
{
	tasks_kill(process);
	files_close_all(process);
	tdestroy(process->blocks, free);
	process->blocks = NULL;
}

void process_kill(struct process *process)
{
	process->killed = true;
	world.sim->kill_process(process->index);
	take_back_everything(process);
}

void processes_end(void)
{
	struct rw_sim_counters all = fabric_counters("*");

	if (all.violations)
		world_fail("%lu rules of the verbs interface were broken", all.violations);
	if (all.queue_full)
		world_fail("%lu posts found their queue full", all.queue_full);
	world.sim->detach();
	for (int i = 0; i < process_count; i++)
		take_back_everything(&processes[i]);
}

void process_check_leaks(const struct process *process)
{
	struct rw_sim_counters left = fabric_counters(process->name);

	if (process->threads != 1 || process->descriptors)
		world_fail("leak: %u threads and %u descriptors", process->threads - 1,
			   process->descriptors);
	if (left.live_qps || left.live_cqs || left.live_mrs || left.live_pds || left.live_contexts)
		world_fail("leak: %lu QPs, %lu CQs, %lu MRs, %lu PDs and %lu contexts",
			   left.live_qps, left.live_cqs, left.live_mrs, left.live_pds,
			   left.live_contexts);
	if (process->blocks)
		world_fail("leak: memory, such as a block of about %zu bytes",
			   malloc_usable_size(*(void **)process->blocks));
}

void fabric_fault(const char *format, ...)
{
	va_list arguments;
	char text[256];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	world_trace("FAULT %s", text);
	if (world.sim->fault(text))
		world_fail("the fault was refused: %s", text);
}

struct rw_sim_counters fabric_counters(const char *scope)
{
	struct rw_sim_counters counters;

	if (world.sim->counters(scope, &counters))
		world_fail("the fabric has no %s", scope);
	return counters;
}
