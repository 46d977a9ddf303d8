/* Fortified longjmp refuses to change stacks. */
#undef _FORTIFY_SOURCE

#include "determinism/world.h"

#include <errno.h>
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "control/timer_heap.h"
#include "determinism/process.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define __sanitizer_start_switch_fiber(save, bottom, size) ((void)0)
#define __sanitizer_finish_switch_fiber(save, bottom, size) ((void)0)
#define __asan_unpoison_memory_region(start, size) ((void)0)
#endif

#define MAX_TASKS (MAX_PROCESSES * 72) /* NCCL's five threads, and the plugin's */
#define WAIT_BUCKET_BITS 14
#define STACK_BYTES (256 * RW_KIB)
#define GUARD_BYTES (64 * RW_KIB)
#define START_TIME (1000 * RW_SEC)
#define MAX_STEPS_PER_MSEC 2000000
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* The compiler's own jumps are several times as fast as libc's. The sanitizer needs libc's. */
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__clang__)
typedef void *jump_buffer[5];
#define mark(buffer) __builtin_setjmp(buffer)
#define jump_back(buffer) __builtin_longjmp(buffer, 1)
#else
typedef jmp_buf jump_buffer;
#define mark(buffer) _setjmp(buffer)
#define jump_back(buffer) _longjmp(buffer, 1)
#endif

struct task {
	enum {
		FREE,
		NEW,
		STARTED,
		ENDED
	} state;
	bool serves;
	bool reaps_itself;
	bool has_start; /* is kept, as start is */
	struct process *process;
	void *(*main)(void *);
	void *argument;
	struct rw_timer wake;
	const void *waits_for;
	struct task *next, **link; /* in its bucket of waiters; next is also for the free list */
	uint64_t yield_time;
	struct contexts contexts;

	/* Kept from task to task, and from world to world. */
	char *stack;
	jump_buffer start; /* in the frame at the bottom of the stack */

	jump_buffer context;
};

struct world world;

static struct task tasks[MAX_TASKS];
static struct task *tasks_end = tasks;
static struct task *free_tasks; /* below tasks_end */
static struct task *waiters[1 << WAIT_BUCKET_BITS];
static struct task *current;
static struct rw_timer *events;
static uint64_t random_state;
static void **allocations;

static struct {
	jump_buffer context;
	const void *stack;
	size_t stack_size;
	uint64_t end; /* of the present world_run() */
	const bool *flag;
} scheduler;

uint64_t draw(void)
{
	return mix(random_state += GOLDEN_RATIO);
}

uint64_t draw_between(uint64_t low, uint64_t high)
{
	return low + draw() % (high - low + 1);
}

uint64_t draw_scale(uint64_t low, uint64_t high)
{
	uint64_t floor = low << draw_between(0, 63 - __builtin_clzll(high / low));

	return draw_between(floor, RW_MIN(2 * floor, high));
}

bool chance(unsigned percent)
{
	return draw() % 100 < percent;
}

static void print_line(const char *format, va_list arguments)
{
	printf("%12.6f ", rw_seconds(world.now - START_TIME));
	if (current)
		printf("%s/%-2d ", current->process->name, (int)(current - tasks));
	vprintf(format, arguments);
	putchar('\n');
	fflush(stdout);
}

void world_trace(const char *format, ...)
{
	va_list arguments;

	if (!world.verbose)
		return;
	va_start(arguments, format);
	print_line(format, arguments);
	va_end(arguments);
}

void world_fail(const char *format, ...)
{
	va_list arguments;

	printf("FAIL seed %" PRIu64 ":", world.seed);
	va_start(arguments, format);
	print_line(format, arguments);
	va_end(arguments);
	_exit(WORLD_FAILED);
}

void world_reach(enum milestone milestone)
{
	if (world.milestone)
		world.milestone(milestone);
}

void *world_alloc(size_t size)
{
	void **block = calloc(1, 2 * sizeof(void *) + size);

	if (!block)
		world_fail("the test is out of memory");
	*block = allocations;
	allocations = block;
	return block + 2;
}

void event_cancel(struct rw_timer *event)
{
	if (event->when)
		rw_timer_heap_remove(&events, event);
	event->when = 0;
}

void event_set(struct rw_timer *event, uint64_t when)
{
	event_cancel(event);
	event->when = when;
	rw_timer_heap_insert(&events, event);
}

static struct task **bucket_of(const void *object)
{
	return &waiters[(uintptr_t)object * GOLDEN_RATIO >> (64 - WAIT_BUCKET_BITS)];
}

static void start_waiting(struct task *task, const void *object)
{
	task->waits_for = object;
	task->link = bucket_of(object);
	task->next = *task->link;
	if (task->next)
		task->next->link = &task->next;
	*task->link = task;
}

static void stop_waiting(struct task *task)
{
	if (!task->waits_for)
		return;
	task->waits_for = NULL;
	*task->link = task->next;
	if (task->next)
		task->next->link = task->link;
}

/* Never inlined, as the compiler's jump may not be in the function that marks. */
static __attribute__((noinline)) _Noreturn void jump(jump_buffer to)
{
	jump_back(to);
}

static void leave_task(void)
{
	struct task *self = current;
	int saved_errno = errno;

	if (!mark(self->context)) {
		__sanitizer_start_switch_fiber(NULL, scheduler.stack, scheduler.stack_size);
		jump(scheduler.context);
	}
	__sanitizer_finish_switch_fiber(NULL, NULL, NULL);
	errno = saved_errno;
}

static void enter_task(void)
{
	(void)mark(current->start);
	__sanitizer_finish_switch_fiber(NULL, &scheduler.stack, &scheduler.stack_size);
	current->main(current->argument);
	current->state = ENDED;
	task_wake(current, true);
	leave_task();
}

static _Noreturn void jump_to(struct task *task)
{
	static ucontext_t fresh;

	__sanitizer_start_switch_fiber(NULL, task->stack, STACK_BYTES);
	if (task->state == STARTED)
		jump(task->context);
	task->state = STARTED;
	if (task->has_start) /* which spares two system calls */
		jump(task->start);
	task->has_start = true;
	getcontext(&fresh);
	fresh.uc_stack = (stack_t){ .ss_sp = task->stack, .ss_size = STACK_BYTES };
	makecontext(&fresh, enter_task, 0);
	setcontext(&fresh);
	abort();
}

static void note_turn(const struct task *task)
{
	world.digest =
		mix(world.digest + world.now * RW_ARRAY_SIZE(tasks) + (uint64_t)(task - tasks));
}

static uint64_t cpu_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (uint64_t)time.tv_sec * RW_SEC + (uint64_t)time.tv_nsec;
}

static void give_turn(struct task *task)
{
	current = task;
	if (!mark(scheduler.context))
		jump_to(current);
	__sanitizer_finish_switch_fiber(NULL, NULL, NULL);
	current = NULL;
}

static void free_task(struct task *task)
{
	event_cancel(&task->wake);
	stop_waiting(task);
	task->state = FREE;
	task->next = free_tasks;
	free_tasks = task;
}

static void resume(struct rw_timer *wake)
{
	struct task *task = rw_container_of(wake, struct task, wake);
	uint64_t began;

	if (task->process->stopped_until > world.now) {
		event_set(wake, task->process->stopped_until + draw_between(0, 100 * RW_USEC));
		return;
	}
	note_turn(task);
	process_enter(task->process);
	stop_waiting(task);
	began = world.times_service && task->serves ? cpu_time() : 0;
	give_turn(task);
	if (began)
		task->process->service_cpu += cpu_time() - began;
	if (task->state == ENDED && task->reaps_itself)
		free_task(task);
}

static char *make_stack(void)
{
	char *stack = mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (stack == MAP_FAILED || mprotect(stack, GUARD_BYTES, PROT_NONE))
		world_fail("the test cannot map a stack");
	return stack + GUARD_BYTES;
}

/* As long as a kernel takes to get a thread running. */
static void wake_soon(struct task *task)
{
	uint64_t when = world.now + draw_scale(RW_USEC, 32 * RW_USEC);

	stop_waiting(task);
	if (!task->wake.when || when < task->wake.when)
		event_set(&task->wake, when);
}

static struct task *take_task(void)
{
	struct task *task = free_tasks;

	if (!task && tasks_end == tasks + RW_ARRAY_SIZE(tasks))
		world_fail("more than %d threads", MAX_TASKS);
	if (!task)
		return tasks_end++;
	free_tasks = task->next;
	return task;
}

struct task *task_start(struct process *process, void *(*main)(void *), void *argument)
{
	struct task *task = take_task();

	if (!task->stack)
		task->stack = make_stack();
	__asan_unpoison_memory_region(task->stack, STACK_BYTES);
	task->state = NEW;
	task->process = process;
	task->main = main;
	task->argument = argument;
	task->wake = (struct rw_timer){ .expired = resume };
	task->yield_time = 0;
	task->serves = false;
	task->reaps_itself = false;
	task->contexts = (struct contexts){ 0 };
	process->threads++;
	wake_soon(task);
	return task;
}

struct task *task_self(void)
{
	return current;
}

struct process *task_process(void)
{
	return current->process;
}

void task_serve(struct task *task)
{
	task->serves = true;
}

bool task_serves(void)
{
	return current->serves;
}

struct contexts *task_contexts(void)
{
	return &current->contexts;
}

void task_count_step(void)
{
	if (current)
		current->process->service_steps += current->serves;
}

void task_join(struct task *task)
{
	while (task->state != ENDED)
		task_wait(task, FOREVER);
	free_task(task);
	task->process->threads--;
}

void task_detach(struct task *task)
{
	if (task != current)
		return;
	task->reaps_itself = true;
	task->process->threads--;
}

void tasks_kill(const struct process *process)
{
	for (struct task *task = tasks; task < tasks_end; task++)
		if (task->state != FREE && task->process == process)
			free_task(task);
}

static void advance_to(uint64_t time)
{
	static uint64_t millisecond, steps;

	world.now = RW_MAX(world.now, time);
	steps = world.now / RW_MSEC == millisecond ? steps + 1 : 0;
	millisecond = world.now / RW_MSEC;
	if (steps > MAX_STEPS_PER_MSEC)
		world_fail("something spins without letting time pass");
}

/* Whether the scheduler would do nothing but come back to this task then. */
static bool is_next(uint64_t time)
{
	return (!events || time < events->when) && time <= scheduler.end &&
	       !(scheduler.flag && *scheduler.flag) && current->process->stopped_until <= time &&
	       time < world.sim->next_event();
}

void task_wait(const void *object, uint64_t until)
{
	current->yield_time = 0;
	if (is_next(until)) {
		advance_to(until);
		note_turn(current);
		return;
	}
	if (object)
		start_waiting(current, object);
	if (until != FOREVER)
		event_set(&current->wake, until);
	leave_task();
}

void task_sleep(uint64_t duration)
{
	task_wait(NULL, world.now + duration);
}

/* Ever longer, so that spinning on a lock through a long preemption stays cheap. */
void task_yield(void)
{
	uint64_t time = RW_MIN(current->yield_time * 3 / 2 + RW_USEC, 10 * RW_MSEC);

	task_sleep(time);
	current->yield_time = time;
}

void task_maybe_preempt(void)
{
	task_count_step();
	if (world.preempt_percent && chance(world.preempt_percent))
		task_sleep(draw_scale(100, world.longest_preemption));
}

void task_wake(const void *object, bool all)
{
	struct task *chosen = NULL;
	unsigned seen = 0;

	for (struct task *next, *task = *bucket_of(object); task; task = next) {
		next = task->next;
		if (task->waits_for != object)
			continue;
		if (all)
			wake_soon(task);
		else if (!seen++ || draw() % seen == 0)
			chosen = task;
	}
	if (chosen)
		wake_soon(chosen);
}

bool world_run(uint64_t duration, const bool *flag)
{
	uint64_t end = world.now + duration;

	scheduler.end = end;
	scheduler.flag = flag;
	while (!flag || !*flag) {
		uint64_t fabric = world.sim->next_event();
		struct rw_timer *event = events;
		uint64_t next = RW_MIN(fabric, event ? event->when : FOREVER);

		advance_to(RW_MIN(next, end));
		if (next > end)
			return false;
		if (next == fabric) {
			world.sim->run();
			if (world.on_fabric)
				world.on_fabric();
		} else {
			event_cancel(event);
			event->expired(event);
		}
	}
	return true;
}

void world_begin(uint64_t seed)
{
	if (tasks_end > tasks) { /* a script failed in mid-run */
		processes_end();
		world_end();
	}
	world = (struct world){ seed, START_TIME, .verbose = world.verbose, .sim = world.sim };
	random_state = mix(seed);
}

void world_end(void)
{
	events = NULL;
	free_tasks = NULL;
	while (tasks_end > tasks)
		stop_waiting(--tasks_end);
	while (allocations) {
		void **block = allocations;

		allocations = *block;
		free(block);
	}
}
