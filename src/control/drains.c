#include "control/drains.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/drain_files.h"
#include "base/mutex.h"
#include "base/settings.h"
#include "control/descriptors.h"
#include "control/thread.h"

#define READING 1

struct ports {
	unsigned count;
	char names[RW_MAX_DRAINS][RW_DRAIN_PORT_BYTES];
};

struct reading {
	struct ports ports;
	int err;
	struct rw_why why;
};

static struct {
	void (*changed)(void);
	struct ports ports;
	int logged_err;
	bool running;
	pthread_t thread;
	uintptr_t last_ticket;
} watch RW_LOOP_GUARDED;

/* Never held across a call into the file system. It comes after the loop's. */
static struct rw_mutex lock = RW_MUTEX_INIT;
static pthread_cond_t dismissed;
static char named_place[PATH_MAX] RW_GUARDED_BY(lock);
static struct reading latest RW_GUARDED_BY(lock);

/*
 * The even ticket of the thread on duty, plus READING while it may hang; 0 if there is none. A
 * thread that comes back to find its ticket gone has been left behind, and touches nothing more.
 */
static atomic_uintptr_t duty;

/* So that a folder that hangs keeps one thread, however often the plugin starts again. */
static atomic_bool folder_is_busy;

static bool holds(const struct ports *ports, const char *name)
{
	for (unsigned i = 0; i < ports->count; i++)
		if (!strcmp(ports->names[i], name))
			return true;
	return false;
}

static bool are_same(const struct ports *a, const struct ports *b)
{
	for (unsigned i = 0; i < a->count; i++)
		if (!holds(b, a->names[i]))
			return false;
	return a->count == b->count;
}

static void add(struct ports *ports, const char *name)
{
	if (ports->count < RW_MAX_DRAINS && !holds(ports, name))
		snprintf(ports->names[ports->count++], RW_DRAIN_PORT_BYTES, "%s", name);
}

static int add_drain(const struct rw_drain *drain, void *ports, struct rw_why *why)
{
	(void)why;
	add(ports, drain->port);
	return 0;
}

static RW_LOOP_LOCKED void take_news(struct rw_signal *signal)
{
	struct reading news;

	(void)signal;
	if (!watch.running)
		return;
	rw_mutex_lock(&lock);
	news = latest;
	rw_mutex_unlock(&lock);

	if (news.err && news.err != watch.logged_err) {
		const bool is_mistake = rw_settings.dir && rw_folder_was_refused(news.err);

		rw_log(is_mistake ? NCCL_LOG_WARN : NCCL_LOG_INFO, __FILE__, __LINE__,
		       "railweave drain may not reach this process: %s", news.why.text);
		watch.logged_err = news.err;
	}
	if (are_same(&news.ports, &watch.ports))
		return;
	watch.ports = news.ports;
	if (watch.changed)
		watch.changed();
}

/* A drain ends only when it is known to be gone: the cable may be out. */
static RW_REQUIRES(lock) void report(struct reading *fresh)
{
	static struct rw_signal news = { .raised = take_news };

	if (fresh->err && !rw_folder_was_refused(fresh->err))
		for (unsigned i = 0; i < latest.ports.count; i++)
			add(&fresh->ports, latest.ports.names[i]);
	if (fresh->err == latest.err && are_same(&fresh->ports, &latest.ports))
		return;
	latest = *fresh;
	rw_signal_raise(&news);
}

static bool change_duty(uintptr_t from, uintptr_t to)
{
	return atomic_compare_exchange_strong(&duty, &from, to);
}

/* False if the thread is no longer on duty. */
static bool look(uintptr_t ticket, const char *place)
{
	struct reading fresh;

	if (atomic_exchange(&folder_is_busy, true))
		return duty == ticket;
	fresh.ports.count = 0;
	fresh.err = 0;
	if (change_duty(ticket, ticket + READING))
		fresh.err = rw_drain_files_list(place[0] ? place : NULL, RW_OBEYED_FOLDERS,
						add_drain, &fresh.ports, &fresh.why);
	folder_is_busy = false;
	if (!change_duty(ticket + READING, ticket))
		return false;
	rw_mutex_lock(&lock);
	report(&fresh);
	rw_mutex_unlock(&lock);
	return true;
}

static void rest(uintptr_t ticket)
{
	const uint64_t until = rw_now() + RW_DRAINS_INTERVAL;

	rw_mutex_lock(&lock);
	while (duty == ticket && rw_condition_wait(&dismissed, &lock.mutex, until))
		continue;
	rw_mutex_unlock(&lock);
}

static void *watcher_main(void *ticket)
{
	char place[PATH_MAX];

	rw_mutex_lock(&lock);
	memcpy(place, named_place, sizeof(place));
	rw_mutex_unlock(&lock);
	while (look((uintptr_t)ticket, place))
		rest((uintptr_t)ticket);
	return NULL;
}

static void prepare(void)
{
	rw_condition_init(&dismissed);

	rw_mutex_lock(&lock);
	snprintf(named_place, sizeof(named_place), "%s", rw_settings.dir ? rw_settings.dir : "");
	latest.ports.count = 0;
	latest.err = 0;
	rw_mutex_unlock(&lock);
}

void rw_drains_watch(void (*changed)(void))
{
	int err;

	watch.changed = changed;
	if (watch.running || !changed)
		return;
	prepare();
	watch.last_ticket += 2;
	duty = watch.last_ticket;
	err = rw_thread_start(&watch.thread, "railweave-drain", watcher_main,
			      (void *)watch.last_ticket);
	watch.running = !err;
	if (err) {
		struct rw_why why;

		rw_explain_descriptor(&why, err, "start a thread for that", 0);
		rw_info("railweave drain will not reach this process: %s", why.text);
	}
}

bool rw_drained(const char *nic, unsigned port)
{
	char name[RW_DRAIN_PORT_BYTES];

	if (!watch.ports.count)
		return false;
	snprintf(name, sizeof(name), "%s:%u", nic, port);
	return holds(&watch.ports, name);
}

void rw_drains_stop(void)
{
	pthread_t thread;
	bool running;

	rw_loop_lock();
	running = watch.running;
	thread = watch.thread;
	watch.running = false;
	watch.ports.count = 0;
	watch.logged_err = 0;
	rw_loop_unlock();
	if (!running)
		return;

	if (atomic_exchange(&duty, 0) & READING) {
		pthread_detach(thread);
	} else {
		rw_mutex_lock(&lock);
		pthread_cond_signal(&dismissed);
		rw_mutex_unlock(&lock);
		pthread_join(thread, NULL);
	}
	pthread_cond_destroy(&dismissed);
}
