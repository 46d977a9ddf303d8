/*
 * Virtual time, seeded chance, and the coroutines that stand for every thread of every process.
 *
 * One real thread runs everything, so a seed fixes the whole run. Time moves only when all tasks
 * sleep, and a task loses the processor only inside a call that says so.
 */
#ifndef DETERMINISM_WORLD_H
#define DETERMINISM_WORLD_H

#include "base/clock.h"
#include "control/loop.h"
#include "sim/sim_api.h"
#include "support/pattern.h"

#define WORLD_FAILED 3 /* the exit status of world_fail() */
#define FOREVER UINT64_MAX
#define MINUTE (60 * RW_SEC)

struct process;
struct task;

/* Moments that a fault can be timed by. */
enum milestone {
	AT_COMMAND, /* a verb that creates, changes or destroys */
	AT_CONTROL_MESSAGE,
	AT_SEND,
	AT_FLUSH,
	AT_FENCE,
	AT_COUNT,
	AT_CLOSE,
	MILESTONES,
};

struct world {
	uint64_t seed;
	uint64_t now;
	uint64_t digest; /* of all that has happened, and when */
	bool verbose;
	const struct rw_sim_api *sim;

	/* These may be set after world_begin(). */
	unsigned preempt_percent;
	uint64_t longest_preemption;
	uint64_t longest_command_wait; /* before it takes effect */
	void (*milestone)(enum milestone milestone);
	void (*on_refusal)(struct process *process); /* of an allocation or a descriptor */
	void (*on_warning)(const char *text);
	void (*on_fabric)(void); /* after its events, outside any task */
	bool times_service;      /* in real CPU time, which costs a system call at each switch */
};

extern struct world world;

void world_begin(uint64_t seed);
void world_end(void);

/* Outside any task. Stops early, and returns true, once *flag is; it may be NULL. */
bool world_run(uint64_t duration, const bool *flag);

RW_PRINTF(1, 2) _Noreturn void world_fail(const char *format, ...);
RW_PRINTF(1, 2) void world_trace(const char *format, ...);
void world_reach(enum milestone milestone);

uint64_t draw(void);
uint64_t draw_between(uint64_t low, uint64_t high);
/* Each power of two between them is as likely as any other. */
uint64_t draw_scale(uint64_t low, uint64_t high);
bool chance(unsigned percent);

#define DRAW_FROM(array) ((array)[draw() % RW_ARRAY_SIZE(array)])

/* Timers of the world, not of a plugin. They expire outside any task. */
void event_set(struct rw_timer *event, uint64_t when);
void event_cancel(struct rw_timer *event);

/* Zeroed, and freed when the world ends. */
void *world_alloc(size_t size);

struct task *task_start(struct process *process, void *(*main)(void *), void *argument);
struct task *task_self(void);
struct process *task_process(void);

/* Makes it one of the plugin's own threads, whose work its process counts. */
void task_serve(struct task *task);
void task_count_step(void);

/* Its stack of CUDA contexts. NCCL's threads start with one, and the plugin's with none. */
struct contexts {
	int gpus[4];
	unsigned count;
	bool known;
};
struct contexts *task_contexts(void);
bool task_serves(void);

void task_join(struct task *task);

/* A task does this to itself as it ends. One that another task abandons counts as a leak. */
void task_detach(struct task *task);

void tasks_kill(const struct process *process);

/* These give the processor away. A wait may end early, so callers check again. */
void task_sleep(uint64_t duration);
void task_wait(const void *object, uint64_t until);
void task_yield(void);
void task_maybe_preempt(void);

/* Wakes the tasks that wait for the object, or one of them. */
void task_wake(const void *object, bool all);

#endif
