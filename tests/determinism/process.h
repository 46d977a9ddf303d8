/* A simulated process: a copy of the plugin, alone on the host of the same index. */
#ifndef DETERMINISM_PROCESS_H
#define DETERMINISM_PROCESS_H

#include "cli/net.h"
#include "determinism/world.h"

#define MAX_PROCESSES 513
#define MAX_NICS 8
#define SEED_HOSTS 3 /* every run has these; a script may add more */
#define SEED_NICS 4

struct process {
	int index;
	char name[8];                       /* of its host too: h0, h1 and so on */
	unsigned allocations_until_failure; /* 0: none fails */
	struct rw_net net;
	uint64_t stopped_until;
	uint64_t drained_nics; /* a bit for each; see folder.h */
	bool allocations_refused;
	bool descriptors_refused; /* by socket, accept4 and F_DUPFD */
	bool killed;
	bool finalized;
	bool fence_waits[2]; /* by its last warning as a sender, and as a receiver */
	uint64_t freed_at;   /* a descriptor can be had again at that moment, and no later */

	/* Its record of events; see record.h. */
	struct record_line *record; /* the newest */
	uint64_t write_time;
	uint64_t counter_time; /* to read one */
	bool folder_hangs;
	bool folder_is_full;
	bool has_nic_counters; /* then each port shows these */
	unsigned symbol_errors, checksum_errors, times_down;

	/* What it holds. */
	unsigned threads;
	unsigned descriptors;
	void *blocks; /* a tsearch() tree */

	unsigned long wakeups; /* of its service thread */
	unsigned long locks_taken;
	uint64_t service_steps; /* the plugin's threads' clock readings, locks, verbs and sends */
	uint64_t service_cpu;   /* their real time, while world.times_service */
	unsigned warnings;
	unsigned lines;
	char last_warning[2048];
};

extern struct process processes[MAX_PROCESSES];

/* Once. */
void processes_load(const char *plugin, const char *libibverbs);

/* After world_begin(): fresh processes on a fresh fabric. The end kills those that are left. */
void processes_begin(const char *fabric);
void processes_end(void);

/* Brings their number up to this. The fabric must have the hosts. */
void processes_grow(int count);

/* Before it starts. Otherwise it is the newest. */
void process_use_abi(struct process *process, int abi);

/* Makes the fabric take the calls that follow as this process's. */
void process_enter(const struct process *process);

/* Sets errno, and tells the world that the calling task's process was refused this. */
void process_refuse(const char *what, int err);

/* Outside any task. */
void process_kill(struct process *process);

/* From its only task, after finalize. */
void process_check_leaks(const struct process *process);

RW_PRINTF(1, 2) void fabric_fault(const char *format, ...);

/* The scope is "*", a host or a port. */
struct rw_sim_counters fabric_counters(const char *scope);

#endif
