#include "control/recorder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>
#include <unistd.h>

#include "base/mutex.h"
#include "base/record_files.h"
#include "base/settings.h"
#include "control/thread.h"

#define BATCH_BYTES (32 * RW_KIB)
#define LAST_WAIT (100 * RW_MSEC)
#define SAME_REFUSAL_TIME (600 * RW_SEC)

struct queued {
	struct rw_list node;
	uint64_t since;
	struct rw_entry entry;
};

/* The writer takes a copy, as it may hang for longer than the settings live. */
struct orders {
	enum rw_events_place place;
	char dir[PATH_MAX];
	struct rw_job job;
};

/* Never held across a call into the file system. It comes after every other. */
static struct rw_mutex lock = RW_MUTEX_INIT;
static pthread_cond_t changed;

static struct {
	struct orders orders;
	struct rw_list queue;
	unsigned queued;
	uint64_t writing_since;  /* of the oldest entry in the writer's hands; 0: it has none */
	uint64_t last_wait_ends; /* 0: it has not begun since the writer last caught up */
	uint64_t dropped;
	bool warned;
	bool has_writer;
	bool stopped;
	bool dismissed;
	pthread_t writer;
	const char *last_refusal;
	uint64_t refused_at;
} recorder RW_GUARDED_BY(lock) = { .queue = RW_LIST_INIT(recorder.queue), .stopped = true };

/* The writer's own. */
static struct {
	struct orders orders;
	struct rw_record_author author;
	char lines[BATCH_BYTES + RW_RECORD_LINE_BYTES + 1];
	size_t size;
	uint64_t entries; /* that it stands for, those dropped before included */
} batch;

static struct queued *queued_of(struct rw_list *node)
{
	return rw_container_of(node, struct queued, node);
}

/* The lock is given up for each line, so that nobody waits for all. */
static RW_REQUIRES(lock) void fill_batch(void)
{
	struct rw_list *node;

	batch.size = batch.entries = 0;
	while (batch.size < BATCH_BYTES && (node = rw_list_pop(&recorder.queue))) {
		const uint64_t dropped = recorder.dropped;

		recorder.queued--;
		recorder.dropped = 0;
		rw_mutex_unlock(&lock);
		batch.size += rw_record_line(&queued_of(node)->entry, &batch.author, dropped,
					     batch.lines + batch.size);
		batch.entries += 1 + dropped;
		free(queued_of(node));
		rw_mutex_lock(&lock);
	}
}

static int write_batch(struct rw_why *why)
{
	const char *dir = batch.orders.dir;
	int err = rw_record_append(dir[0] ? dir : NULL, batch.author.host, batch.lines, batch.size,
				   why);

	for (char *line = batch.lines; batch.orders.place == RW_EVENTS_SYSLOG && *line;) {
		const size_t length = strcspn(line, "\n");

		syslog(LOG_USER | LOG_WARNING, "railweave: %.*s", (int)length, line);
		line += length + 1;
	}
	return err;
}

static RW_REQUIRES(lock) void write_oldest(void)
{
	struct rw_why why;
	int err;

	recorder.writing_since = queued_of(recorder.queue.next)->since;
	batch.orders = recorder.orders;
	rw_mutex_unlock(&lock);
	batch.author = (struct rw_record_author){ rw_host_name(), "", batch.orders.job, getpid() };
	if (rw_boot_id(batch.author.boot, &why))
		batch.author.boot[0] = '\0';

	rw_mutex_lock(&lock);
	fill_batch();
	rw_mutex_unlock(&lock);
	err = write_batch(&why);

	rw_mutex_lock(&lock);
	if (err && !recorder.warned && !recorder.stopped) /* then the logger may be gone */
		rw_warn("railweave events will miss what happens to this job: %s", why.text);
	recorder.warned |= err;
	recorder.dropped += err ? batch.entries : 0;
	recorder.writing_since = 0;
	if (!recorder.queued)
		recorder.last_wait_ends = 0;
	pthread_cond_broadcast(&changed);
}

static void *writer_main(void *unused)
{
	rw_mutex_lock(&lock);
	while (recorder.queued || !recorder.stopped) {
		if (recorder.queued)
			write_oldest();
		else
			pthread_cond_wait(&changed, &lock.mutex);
	}
	if (!recorder.dismissed) /* it was left to finish alone */
		pthread_detach(recorder.writer);
	recorder.has_writer = false;
	rw_mutex_unlock(&lock);
	return unused;
}

static void prepare(void)
{
	rw_condition_init(&changed);
}

/* If there is no thread to be had, the entries wait for the next try. */
static RW_REQUIRES(lock) void wake_writer(void)
{
	static pthread_once_t prepared = PTHREAD_ONCE_INIT;
	int err;

	if (recorder.has_writer) {
		pthread_cond_broadcast(&changed);
		return;
	}
	pthread_once(&prepared, prepare);
	recorder.dismissed = false;
	err = rw_thread_start(&recorder.writer, "railweave-event", writer_main, NULL);
	recorder.has_writer = !err;
	if (err && !recorder.warned)
		rw_warn("railweave events may miss what happens to this job: it got no thread to "
			"write with (%s).",
			rw_errno_text(err));
	recorder.warned |= err;
}

void rw_recorder_add(const struct rw_entry *entry)
{
	struct queued *queued = NULL;

	rw_mutex_lock(&lock);
	if (!recorder.stopped && recorder.orders.place != RW_EVENTS_OFF) {
		if (recorder.queued < RW_RECORDER_QUEUE)
			queued = malloc(sizeof(*queued));
		recorder.dropped += !queued;
	}
	if (queued) {
		*queued = (struct queued){ .since = rw_now(), .entry = *entry };
		rw_list_append(&recorder.queue, &queued->node);
		recorder.queued++;
		wake_writer();
	}
	rw_mutex_unlock(&lock);
}

/* 0 if all is written. */
static RW_REQUIRES(lock) uint64_t waiting_since(void)
{
	if (recorder.writing_since || !recorder.queued)
		return recorder.writing_since;
	return queued_of(recorder.queue.next)->since;
}

/* The last part counts from when a waiter is there, as the process may have been stopped. */
static RW_REQUIRES(lock) uint64_t end_of_patience(uint64_t since)
{
	const uint64_t first_wait_ends = since + RW_RECORDER_PATIENCE - LAST_WAIT;

	if (rw_now() < first_wait_ends)
		return first_wait_ends;
	if (!recorder.last_wait_ends)
		recorder.last_wait_ends = rw_now() + LAST_WAIT;
	return recorder.last_wait_ends;
}

static RW_REQUIRES(lock) void flush(void)
{
	const uint64_t began = rw_now();
	uint64_t since;

	if (recorder.queued)
		wake_writer();
	while (recorder.has_writer && (since = waiting_since()) && since <= began) {
		const uint64_t until = end_of_patience(since);

		if (!rw_condition_wait(&changed, &lock.mutex, until) &&
		    until == recorder.last_wait_ends)
			break;
	}
}

void rw_recorder_flush(void)
{
	rw_mutex_lock(&lock);
	flush();
	rw_mutex_unlock(&lock);
}

void rw_record_refusal(const char *cause, const char *port, const char *text)
{
	struct rw_entry entry = { .kind = RW_ENTRY_ERROR,
				  .blame = RW_BLAME_NEITHER,
				  .cause = cause,
				  .time = rw_wall_time() };
	bool is_news;

	rw_mutex_lock(&lock);
	is_news = !recorder.last_refusal || strcmp(cause, recorder.last_refusal) != 0 ||
		  rw_now() > recorder.refused_at + SAME_REFUSAL_TIME;
	if (is_news) {
		recorder.last_refusal = cause;
		recorder.refused_at = rw_now();
	}
	rw_mutex_unlock(&lock);
	if (is_news) {
		rw_entry_name_port(entry.port, port ? port : "");
		rw_why_write(&entry.text, "%s", text);
		rw_recorder_add(&entry);
	}
	rw_recorder_flush();
}

void rw_recorder_start(void)
{
	rw_mutex_lock(&lock);
	recorder.orders.place = (enum rw_events_place)rw_settings.events;
	snprintf(recorder.orders.dir, sizeof(recorder.orders.dir), "%s",
		 rw_settings.dir ? rw_settings.dir : "");
	recorder.orders.job = rw_launcher_job();
	recorder.stopped = false;
	rw_mutex_unlock(&lock);
}

/* A writer that is slow ends when it is done. If the plugin starts again before, it stays on duty.
 */
void rw_recorder_stop(void)
{
	pthread_t writer;
	bool idle;

	rw_mutex_lock(&lock);
	flush();
	recorder.stopped = true;
	for (; !recorder.has_writer && recorder.queued; recorder.queued--, recorder.dropped++)
		free(queued_of(rw_list_pop(&recorder.queue)));
	idle = recorder.has_writer && !waiting_since();
	writer = recorder.writer;
	if (idle) {
		recorder.dismissed = true;
		pthread_cond_broadcast(&changed);
	}
	rw_mutex_unlock(&lock);
	if (idle)
		pthread_join(writer, NULL);
}

void rw_entry_name_port(char name[RW_ENTRY_PORT_BYTES], const char *port)
{
	const char *form = strstr(port, "_dma:");
	const size_t length = form ? (size_t)(form - port) : strlen(port);

	snprintf(name, RW_ENTRY_PORT_BYTES, "%.*s%s", (int)length, port,
		 form ? strchr(form, ':') : "");
}
