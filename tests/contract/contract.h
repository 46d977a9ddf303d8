/*
 * The contract between NCCL and a network plugin, as cases that any transport can be put through.
 * A case is the body of a scene. main.c runs it on each bed that suits it.
 */
#ifndef TEST_CONTRACT_H
#define TEST_CONTRACT_H

#include "support/harness.h"

enum case_flag {
	MOVES_DATA = 1 << 0,             /* runs on other beds than the plain one too */
	NEEDS_SIM = 1 << 1,              /* reads counters or gives faults, as ConnectX can too */
	NEEDS_GPU = 1 << 2,              /* only on a bed with GPU memory */
	PROCESSES = 1 << 3,              /* its ends cannot be threads */
	OWN_INIT = 1 << 4,               /* calls init and finalize itself */
	OWN_LOAD = 1 << 5,               /* loads the library itself */
	MAY_WARN = 1 << 6,               /* any other case fails at a warning */
	HEAVY = 1 << 7,                  /* runs through one version, and not with --quick */
	GROUPS = 1 << 8,                 /* posts receives of several buffers */
	EVERY_BED = 1 << 9 | MOVES_DATA, /* usually leaves none of them out */
	FORKS = 1 << 10, /* a child allocates, and may find a sanitizer's own locks held */
};

struct contract_case {
	const char *name; /* NULL ends a list */
	void (*body)(struct end *end);
	unsigned flags;
	int ends;                   /* 0: two */
	int oldest_abi, newest_abi; /* 0: no limit */
	const char *hosts;          /* in place of the bed's own, as lines of a fabric file */
	const char *connectx;       /* the same hosts, as variables of tests/connectx/run */
	const char *env;
	const char *beyond_nccl; /* what NCCL's own transport does instead; NULL if it passes */
};

#define CONTRACT_CASE(function, ...)                             \
	{                                                        \
		.name = #function, .body = function, __VA_ARGS__ \
	}

extern const struct contract_case connect_cases[], descriptor_cases[], fork_cases[], device_cases[],
	lifecycle_cases[], memory_cases[], matching_cases[], placement_cases[], profiler_cases[],
	teardown_cases[], thread_cases[], transfer_cases[];

struct bed {
	const char *name;
	const char *profile;
	enum memory memory;
	int members[2]; /* ports fused on even and on odd ranks; 0: none */
	bool threads;
	const char *env;
};

/* The plain one is first, and a NULL name ends each list. */
extern const struct bed simulated_beds[], connectx_beds[];

/* What a case runs on: the arg of its scene. */
struct trial {
	const struct contract_case *test;
	const struct bed *bed;
	const char *plugin;
	const char *devices[2]; /* real ones, for even and odd ranks; NULL: the first */
	const char *connectx;   /* on the emulated ConnectX, the queues that must be used there */
	int abi;
	bool is_nccl; /* NCCL's own transport, whose log and resources are not judged */
	bool real;    /* the machine's own devices */
	bool quick;   /* less traffic */
	char name[160];
};

void trial_run(const struct trial *trial);

static inline const struct trial *trial_of(const struct end *end)
{
	return end->arg;
}

/* The device that this end uses. On a fused bed each call makes a new one. */
int bed_device(struct end *end);

/* A connection from end 0 to end 1, on that device. */
struct side bed_open(struct end *end);

static inline enum memory bed_memory(const struct end *end)
{
	return trial_of(end)->bed->memory;
}

/* An amount of work, cut down for a quick run. */
static inline int amount(const struct end *end, int full)
{
	return trial_of(end)->quick ? RW_DIV_UP(full, 8) : full;
}

/* A few small checked messages, to show that a connection works. */
void prove(struct side *side);

/* The same for a connection that is made for it and then closed. */
void prove_device(struct end *end, int dev);

/* The same for sides that one thread drives. Those of a connection have one index at both ends. */
void prove_all(struct side *sides, int count);

#endif
