#include "base/record_line.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

/* Every character of text may take two, and a counter is its name and 20 digits. */
_Static_assert(2 * (RW_WHY_BYTES + 2 * RW_ENTRY_PORT_BYTES + 2 * RW_HOST_NAME_BYTES +
		    sizeof(struct rw_job)) +
			       RW_NIC_COUNTERS * 56UL + 500 <=
		       RW_RECORD_LINE_BYTES,
	       "a line is never cut");

#define add(line, ...) rw_append(line, RW_RECORD_LINE_BYTES + 1, __VA_ARGS__)

static void add_text(char *line, const char *name, const char *text)
{
	char *end;

	if (!text || !*text) {
		add(line, ",\"%s\":null", name);
		return;
	}
	add(line, ",\"%s\":\"", name);
	for (end = line + strlen(line); *text; text++) {
		if (*text == '"' || *text == '\\')
			*end++ = '\\';
		*end++ = (char)(*text >= ' ' && *text <= '~' ? *text : '?');
	}
	*end++ = '"';
	*end = '\0';
}

/* The host program's locale may write a fraction with a comma. */
static void add_seconds(char *line, const char *name, uint64_t time)
{
	if (time)
		add(line, ",\"%s\":%" PRIu64 ".%03" PRIu64, name, time / RW_SEC,
		    time % RW_SEC / RW_MSEC);
	else
		add_text(line, name, NULL);
}

static void add_counters(char *line, const struct rw_nic_reading *rise)
{
	const char *separator = "";

	add(line, ",\"counters\":{");
	for (unsigned i = 0; i < RW_NIC_COUNTERS; i++) {
		if (!(rise->present >> i & 1))
			continue;
		add(line, "%s\"%s\":%" PRIu64, separator, rw_nic_counters[i].name, rise->values[i]);
		separator = ",";
	}
	add(line, "}");
}

size_t rw_record_line(const struct rw_entry *entry, const struct rw_record_author *author,
		      uint64_t dropped, char line[RW_RECORD_LINE_BYTES + 1])
{
	static const char *const kinds[RW_ENTRY_KINDS] = {
		[RW_ENTRY_OUTAGE] = "outage", [RW_ENTRY_RETURN] = "return",
		[RW_ENTRY_DRAIN] = "drain",   [RW_ENTRY_SLOW] = "slow",
		[RW_ENTRY_LOSSY] = "lossy",   [RW_ENTRY_ERROR] = "error",
	};
	static const char *const blames[RW_BLAME_KINDS] = {
		[RW_BLAME_LOCAL] = "local",
		[RW_BLAME_PEER] = "peer",
		[RW_BLAME_NEITHER] = "neither",
	};
	const char *direction = entry->sending ? "send" : "receive";

	line[0] = '\0';
	add(line, "{\"version\":%d", RW_RECORD_VERSION);
	add_seconds(line, "time", entry->time);
	add_text(line, "event", kinds[entry->kind]);
	add_text(line, "cause", entry->cause);
	add_text(line, "blame", blames[entry->blame]);
	add_text(line, "host", author->host);
	add_text(line, "port", entry->port);
	add_text(line, "peer_host", entry->peer_host);
	add_text(line, "peer_port", entry->peer_port);
	add_text(line, "direction", entry->peer_host[0] ? direction : NULL);
	add_seconds(line, "seconds", entry->duration);
	add_text(line, "job", author->job.id);
	add_text(line, "rank", author->job.rank);
	add(line, ",\"pid\":%d", author->pid);
	add_text(line, "boot", author->boot);
	add_counters(line, &entry->rise);
	add(line, ",\"dropped\":%" PRIu64, dropped);
	add_text(line, "text", entry->text.text);
	add(line, "}\n");
	return strlen(line);
}
