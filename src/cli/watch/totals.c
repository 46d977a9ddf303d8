#include "cli/watch/totals.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli/events/array.h"
#include "cli/events/hash.h"
#include "cli/events/lines.h"
#include "cli/events/sources.h"
#include "cli/output.h"
#include "cli/text.h"
#include "cli/watch/own_file.h"

#define STATE_FILE "totals.1"

/* Any user can write any names, so the number of series is bounded. */
#define MOST_OTHER_PORTS 64 /* that the kernel does not list now, as after a NIC's death */
#define MOST_LATEST 32      /* for a port and a blame */
#define LATEST_SECONDS 86400

/* They hold the first event's time, and so tell a file from a later one of its name. */
#define HEAD_BYTES 128

/* What an event adds to a series, once those of all files are in order. */
struct mark {
	json_t *series;
	double start, end; /* no end: it counts as one */
};

struct count {
	json_t *state;
	const char *host;
	char boot[RW_BOOT_ID_BYTES];
	double now;
	size_t most_ports, mark_count;
	struct mark *marks;
};

static json_t *part(json_t *object, const char *key)
{
	json_t *found = json_object_get(object, key);

	if (json_is_object(found))
		return found;
	found = json_object();
	return json_object_set_new(object, key, found) ? NULL : found;
}

static int add_mark(struct count *count, json_t *series, double start, double end)
{
	struct mark *marks = rw_array_grow(count->marks, count->mark_count, sizeof(*marks));

	if (!marks)
		return -ENOMEM;
	count->marks = marks;
	marks[count->mark_count++] = (struct mark){ series, start, end };
	return 0;
}

static void drop_oldest(json_t *latest)
{
	const char *key, *oldest = NULL;
	json_t *when;

	json_object_foreach(latest, key, when)
	{
		if (!oldest ||
		    json_number_value(when) < json_number_value(json_object_get(latest, oldest)))
			oldest = key;
	}
	json_object_del(latest, oldest);
}

/* Here hosts go by the record's names, which are those that their peers know. */
static void note_latest(json_t *latest, const struct rw_event *event, double time)
{
	const bool has_peer = event->blame != RW_FAULT_LOCAL;
	char key[RW_RECORD_LINE_BYTES];

	snprintf(key, sizeof(key), "%s" RW_LABEL_BREAK "%s" RW_LABEL_BREAK "%s" RW_LABEL_BREAK "%s",
		 event->host, rw_fault_kind_names[event->kind], has_peer ? event->peer_host : "",
		 has_peer ? event->peer_port : "");
	if (time > json_number_value(json_object_get(latest, key)))
		json_object_set_new(latest, key, json_real(time));
	if (json_object_size(latest) > MOST_LATEST)
		drop_oldest(latest);
}

static int count_for_port(struct count *count, const struct rw_event *event)
{
	static const char *const blames[] = {
		[RW_FAULT_LOCAL] = "local",
		[RW_FAULT_PEER] = "peer",
		[RW_FAULT_EITHER] = "unknown",
	};
	json_t *ports = part(count->state, "ports"), *port;
	const double time = RW_MIN(event->time, count->now);
	const char *blame = blames[event->blame];

	if (!json_object_get(ports, event->port) && json_object_size(ports) >= count->most_ports)
		return 0;
	port = part(ports, event->port);
	note_latest(part(part(port, "latest"), blame), event, time);
	if (event->blame == RW_FAULT_PEER)
		return 0;
	if (!event->is_return)
		return add_mark(count, part(part(port, blame), rw_fault_kind_names[event->kind]),
				event->start, 0);
	if (event->blame == RW_FAULT_LOCAL && time > event->start)
		return add_mark(count, part(port, "outage"), event->start, time);
	return 0;
}

/* A container has a host name of its own, and a host keeps its name when it restarts. */
static bool is_of_this_host(const struct count *count, const struct rw_event *event)
{
	return !strcmp(event->host, count->host) ||
	       (event->boot && !strcmp(event->boot, count->boot));
}

static int take_line(const char *line, void *argument)
{
	struct count *count = argument;
	struct rw_event event;
	int err = 0;

	if (!line || rw_event_parse(line, &event))
		return 0;
	if (is_of_this_host(count, &event)) {
		if (event.kind == RW_FAULT_ERROR)
			err = add_mark(count, part(count->state, "errors"), event.time, 0);
		if (!err && event.blame != RW_FAULT_NEITHER)
			err = count_for_port(count, &event);
	}
	rw_event_free(&event);
	return err;
}

static json_int_t head_of(int fd, uint64_t used)
{
	char head[HEAD_BYTES];
	const ssize_t size = pread(fd, head, RW_MIN(used, sizeof(head)), 0);

	return (json_int_t)(rw_hash(head, (size_t)RW_MAX(size, 0)) >> 1);
}

static int read_new_lines(const struct rw_source *source, void *argument)
{
	const uint64_t size = (uint64_t)source->status.st_size;
	struct rw_lines lines = { take_line, argument, .leave_unended = true };
	json_t *files = part(((struct count *)argument)->state, "files");
	const json_t *file = json_object_get(files, source->path);
	int err;

	lines.used = (uint64_t)json_integer_value(json_object_get(file, "used"));
	if (lines.used > size ||
	    head_of(source->fd, lines.used) != json_integer_value(json_object_get(file, "head")))
		lines.used = 0;
	lines.most_bytes = size - lines.used;
	/* A name that JSON cannot hold would be counted again in every run. */
	if (!json_object_get(files, source->path) && !part(files, source->path))
		return -EILSEQ;
	if (lseek(source->fd, (off_t)lines.used, SEEK_SET) < 0)
		return -errno;
	err = rw_lines_read(source->fd, &lines);
	if (json_object_set_new(files, source->path,
				json_pack("{s:I, s:I}", "used", (json_int_t)lines.used, "head",
					  head_of(source->fd, lines.used))))
		return -ENOMEM;
	return err;
}

static int by_start(const void *left, const void *right)
{
	const struct mark *a = left, *b = right;

	return (a->start > b->start) - (a->start < b->start);
}

static void add_up(const struct count *count)
{
	if (count->mark_count)
		qsort(count->marks, count->mark_count, sizeof(*count->marks), by_start);
	for (size_t i = 0; i < count->mark_count; i++) {
		const struct mark *mark = &count->marks[i];
		double at = json_number_value(json_object_get(mark->series, "mark"));
		const double more = mark->end > 0 ? rw_outage_adds(&at, mark->start, mark->end)
						  : rw_fault_is_new(&at, mark->start);

		json_object_set_new(mark->series, "total",
				    json_real(rw_series_total(mark->series) + more));
		json_object_set_new(mark->series, "mark", json_real(at));
	}
}

static void forget_the_past(const struct count *count)
{
	json_t *files = json_object_get(count->state, "files"), *port, *latest, *value;
	const char *name, *blame, *key;
	void *next;

	json_object_foreach_safe(files, next, key, value)
	{
		if (access(key, F_OK) && errno == ENOENT)
			json_object_del(files, key);
	}
	json_object_foreach(json_object_get(count->state, "ports"), name, port)
	{
		json_object_foreach(json_object_get(port, "latest"), blame, latest)
		{
			json_object_foreach_safe(latest, next, key, value)
			{
				if (json_number_value(value) < count->now - LATEST_SECONDS)
					json_object_del(latest, key);
			}
		}
	}
}

static int count_events(struct rw_totals *totals, const struct rw_nics *nics)
{
	char host[RW_HOST_NAME_BYTES], name[sizeof(nics->ports->name)];
	struct count count = { totals->state, host, .most_ports = nics->count + MOST_OTHER_PORTS };
	struct rw_sources sources = { read_new_lines, &count, .quiet = true };
	struct rw_why why;

	rw_text_make_printable(memcpy(host, rw_host_name(), sizeof(host)));
	rw_boot_id(count.boot, &why);
	count.now = (double)time(NULL) + 1;
	for (size_t i = 0; i < nics->count; i++)
		part(part(totals->state, "ports"),
		     rw_text_make_printable(memcpy(name, nics->ports[i].name, sizeof(name))));
	rw_sources_read_host(&sources);
	add_up(&count);
	forget_the_past(&count);
	free(count.marks);
	totals->unread = sources.unread;
	if (sources.fatal)
		rw_cli_error("cannot count the record: %s", strerror(-sources.fatal));
	return sources.fatal;
}

/* A file that a crash has spoilt starts the totals again; one that cannot be opened is kept. */
static int load(const char *path, json_t **state)
{
	FILE *in = fopen(path, "re");
	json_error_t error;

	if (!in)
		return errno == ENOENT ? 0 : -errno;
	*state = json_loadf(in, 0, &error);
	fclose(in);
	if (json_is_object(*state))
		return 0;
	rw_cli_error("%s is damaged, so the totals start again from the record", path);
	json_decref(*state);
	*state = NULL;
	return 0;
}

static int print_state(FILE *out, const void *state)
{
	if (json_dumpf(state, out, JSON_COMPACT) || fflush(out) || fsync(fileno(out)))
		return -errno;
	return 0;
}

int rw_totals_update(struct rw_totals *totals, const struct rw_nics *nics)
{
	json_t *before = NULL;
	char path[PATH_MAX];
	struct rw_why why;
	int err = rw_own_file(STATE_FILE, "json", path, &why), count_err;
	const bool has_folder = !err;

	if (has_folder)
		err = load(path, &before);
	totals->state = before ? json_deep_copy(before) : json_object();
	count_err = count_events(totals, nics);
	if (!err && !count_err && !json_equal(before, totals->state))
		err = rw_replace_file(path, 0600, print_state, totals->state);
	json_decref(before);
	if (err && has_folder)
		rw_why_write(&why, "cannot use %s: %s.", path, strerror(-err));
	if (err)
		rw_cli_error("%s Until that is mended, the totals may go back.", why.text);
	return count_err;
}

void rw_totals_free(struct rw_totals *totals)
{
	json_decref(totals->state);
}
