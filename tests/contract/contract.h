/*
 * The contract between NCCL and a network plugin, as cases that any transport can be put through.
 * A case is the body of a scene. main.c runs it on each bed that suits it.
 */
#ifndef RW_TEST_CONTRACT_H
#define RW_TEST_CONTRACT_H

#include "support/harness.h"

enum rw_case_flag {
	RW_MOVES_DATA = 1 << 0,                /* runs on other beds than the plain one too */
	RW_NEEDS_SIM = 1 << 1,                 /* reads counters or gives faults */
	RW_NEEDS_GPU = 1 << 2,                 /* only on a bed with GPU memory */
	RW_PROCESSES = 1 << 3,                 /* its ends cannot be threads */
	RW_OWN_INIT = 1 << 4,                  /* calls init and finalize itself */
	RW_OWN_LOAD = 1 << 5,                  /* loads the library itself */
	RW_MAY_WARN = 1 << 6,                  /* any other case fails at a warning */
	RW_HEAVY = 1 << 7,                     /* runs through one version, and not with --quick */
	RW_GROUPS = 1 << 8,                    /* posts receives of several buffers */
	RW_EVERY_BED = 1 << 9 | RW_MOVES_DATA, /* usually leaves none of them out */
};

struct rw_case {
	const char *name; /* NULL ends a list */
	void (*body)(struct rw_end *end);
	unsigned flags;
	int ends;                   /* 0: two */
	int oldest_abi, newest_abi; /* 0: no limit */
	const char *hosts;          /* in place of the bed's own, as lines of a fabric file */
	const char *env;
	const char *beyond_nccl; /* what NCCL's own transport does instead; NULL if it passes */
};

#define RW_CASE(function, ...)                                   \
	{                                                        \
		.name = #function, .body = function, __VA_ARGS__ \
	}

extern const struct rw_case rw_connect_cases[], rw_device_cases[], rw_lifecycle_cases[],
	rw_memory_cases[], rw_matching_cases[], rw_profiler_cases[], rw_teardown_cases[],
	rw_thread_cases[], rw_transfer_cases[];

struct rw_bed {
	const char *name;
	const char *profile;
	enum rw_memory memory;
	int members[2]; /* ports fused on even and on odd ranks; 0: none */
	bool threads;
	const char *env;
};

extern const struct rw_bed rw_beds[]; /* the plain one first; a NULL name ends the list */

/* What a case runs on: the arg of its scene. */
struct rw_trial {
	const struct rw_case *test;
	const struct rw_bed *bed;
	const char *plugin;
	const char *devices[2]; /* real ones, for even and odd ranks; NULL: the first */
	int abi;
	bool is_nccl; /* NCCL's own transport, whose log and resources are not judged */
	bool real;    /* the machine's own devices */
	bool quick;   /* less traffic */
	char name[160];
};

void rw_trial_run(const struct rw_trial *trial);

static inline const struct rw_trial *rw_trial_of(const struct rw_end *end)
{
	return end->arg;
}

/* The device that this end uses. On a fused bed each call makes a new one. */
int rw_bed_device(struct rw_end *end);

/* A connection from end 0 to end 1, on that device. */
struct rw_side rw_bed_open(struct rw_end *end);

static inline enum rw_memory rw_bed_memory(const struct rw_end *end)
{
	return rw_trial_of(end)->bed->memory;
}

/* An amount of work, cut down for a quick run. */
static inline int rw_amount(const struct rw_end *end, int full)
{
	return rw_trial_of(end)->quick ? RW_DIV_UP(full, 8) : full;
}

/* A few small checked messages, to show that a connection works. */
void rw_prove(struct rw_side *side);

/* The same for a connection that is made for it and then closed. */
void rw_prove_device(struct rw_end *end, int dev);

/* The same for sides that one thread drives. Those of a connection have one index at both ends. */
void rw_prove_all(struct rw_side *sides, int count);

#endif
