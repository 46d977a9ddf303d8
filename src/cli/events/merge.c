#include "cli/events/merge.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/events/lines.h"

#define NOT_A_RECORD 1

/* Another file of a folder is a record if an event is among its first lines, as after dshbak. */
#define LINES_TO_TRY 8

struct file {
	struct rw_merge *merge;
	bool is_record, has_long_line;
	uint64_t events, bad_lines; /* events of any version */
};

static int newest_first(const void *left, const void *right)
{
	const struct rw_kept_line *a = left, *b = right;

	if (a->time != b->time)
		return a->time > b->time ? -1 : 1;
	return strcmp(a->line, b->line);
}

void rw_merge_finish(struct rw_merge *merge)
{
	if (!merge->line_count)
		return;
	qsort(merge->lines, merge->line_count, sizeof(*merge->lines), newest_first);
	while (merge->line_count > merge->lines_wanted) {
		merge->lines_from = merge->lines[--merge->line_count].time;
		free(merge->lines[merge->line_count].line);
	}
}

static int keep_line(struct rw_merge *merge, const char *line, double time)
{
	const size_t room = 2 * merge->lines_wanted;
	char *copy;

	if (!room || time < merge->lines_from)
		return 0;
	if (!merge->lines)
		merge->lines = calloc(room, sizeof(*merge->lines));
	copy = merge->lines ? strdup(line) : NULL;
	if (!copy)
		return -ENOMEM;
	merge->lines[merge->line_count++] = (struct rw_kept_line){ time, copy };
	if (merge->line_count == room)
		rw_merge_finish(merge);
	return 0;
}

static int is_new(struct rw_merge *merge, const void *bytes, size_t size)
{
	return merge->seen.count - merge->files >= RW_MOST_EVENTS
		       ? -E2BIG
		       : rw_seen_add(&merge->seen, bytes, size);
}

static int add_event(struct rw_merge *merge, const char *line, const struct rw_event *event)
{
	int err = is_new(merge, line, strlen(line));

	if (err <= 0) {
		merge->repeated += !err;
		return err;
	}
	if (json_object_size(merge->hosts) + merge->faults.port_count >= RW_MOST_NAMES)
		return -E2BIG;
	merge->first = merge->events++ ? RW_MIN(merge->first, event->time) : event->time;
	merge->last = RW_MAX(merge->last, event->time);
	merge->dropped += (uint64_t)event->dropped;
	if (!merge->hosts)
		merge->hosts = json_object();
	if (json_object_set_new_nocheck(merge->hosts, event->host, json_null()))
		return -ENOMEM;
	err = keep_line(merge, line, event->time);
	return err ? err : rw_faults_add(&merge->faults, event);
}

static int count_once(struct rw_merge *merge, const char *line, uint64_t *count)
{
	const int result = is_new(merge, line, strlen(line));

	*count += result > 0;
	return RW_MIN(result, 0);
}

static int skip_line(struct file *file, const char *line, const struct rw_event *newer)
{
	struct rw_merge *merge = file->merge;

	if (!file->is_record)
		return ++file->bad_lines == LINES_TO_TRY ? NOT_A_RECORD : 0;
	if (newer) {
		file->events++;
		merge->newest_version = RW_MAX(merge->newest_version, newer->version);
		return count_once(merge, line, &merge->newer);
	}
	file->bad_lines++;
	if (line)
		return count_once(merge, line, &merge->torn);
	merge->too_long++;
	file->has_long_line = true;
	return 0;
}

static int take_line(const char *line, void *argument)
{
	struct file *file = argument;
	struct rw_event event;
	int err = line ? rw_event_parse(line, &event) : -EINVAL;

	if (err)
		return skip_line(file, line, err == -EPROTO ? &event : NULL);
	file->is_record = true;
	file->events++;
	if (event.time < file->merge->since)
		file->merge->earlier++;
	else
		err = add_event(file->merge, line, &event);
	rw_event_free(&event);
	return err;
}

int rw_merge_read(const struct rw_source *source, void *argument)
{
	const uint64_t identity[] = { source->status.st_dev, source->status.st_ino };
	struct file file = { argument, .is_record = source->is_surely_a_record };
	struct rw_lines lines = { take_line, &file, .most_bytes = source->most_bytes };
	int err = rw_seen_add(&file.merge->seen, identity, sizeof(identity));

	if (err <= 0)
		return err;
	file.merge->files++;
	err = rw_lines_read(source->fd, &lines);
	if (!file.is_record) {
		file.merge->files--;
		return 0;
	}
	/* One torn line alone is a writer that was killed in its first event. */
	return !err && !file.events && (file.bad_lines > 1 || file.has_long_line) ? -EILSEQ : err;
}

void rw_merge_free(struct rw_merge *merge)
{
	for (size_t i = 0; i < merge->line_count; i++)
		free(merge->lines[i].line);
	free(merge->lines);
	json_decref(merge->hosts);
	rw_faults_free(&merge->faults);
	rw_seen_free(&merge->seen);
}
