#include "cli/events/event.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "base/compiler.h"
#include "cli/text.h"

#define LONGEST_NAME 512
#define LAST_TIME 253402300799.0 /* the end of the year 9999 */

const char *const rw_fault_kind_names[RW_FAULT_KINDS] = {
	[RW_FAULT_OUTAGE] = "outage",
	[RW_FAULT_SLOW] = "slow",
	[RW_FAULT_LOSSY] = "lossy",
	[RW_FAULT_ERROR] = "error",
};

#define FIELD(name, member)                             \
	{                                               \
		name, offsetof(struct rw_event, member) \
	}

static const struct field {
	const char *name;
	size_t offset;
} texts[] = {
	FIELD("event", word),
	FIELD("cause", cause),
	FIELD("blame", blame_word),
	FIELD("host", host),
	FIELD("boot", boot),
	FIELD("port", port),
	FIELD("peer_host", peer_host),
	FIELD("peer_port", peer_port),
	FIELD("direction", direction),
	FIELD("job", job),
	FIELD("rank", rank),
	FIELD("text", text),
}, numbers[] = {
	FIELD("version", version), FIELD("time", time),       FIELD("seconds", seconds),
	FIELD("pid", pid),         FIELD("dropped", dropped),
};

static void *find(struct rw_event *event, const struct field *fields, size_t count,
		  const char *name)
{
	for (size_t i = 0; i < count; i++) {
		if (*name == *fields[i].name && !strcmp(name, fields[i].name))
			return (char *)event + fields[i].offset;
	}
	return NULL;
}

/* No number of an event is negative, or as large as the last time. */
static void take_member(struct rw_event *event, cJSON *member)
{
	if (cJSON_IsString(member)) {
		const char **text = find(event, texts, RW_ARRAY_SIZE(texts), member->string);

		if (text && *member->valuestring)
			*text = rw_text_make_printable(member->valuestring);
	} else if (cJSON_IsNumber(member)) {
		double *number = find(event, numbers, RW_ARRAY_SIZE(numbers), member->string);

		if (number && member->valuedouble >= 0 && member->valuedouble <= LAST_TIME)
			*number = member->valuedouble;
	} else if (cJSON_IsObject(member) && !strcmp(member->string, "counters")) {
		event->counters = member;
		for (cJSON *counter = member->child; counter; counter = counter->next)
			rw_text_make_printable(counter->string);
	}
}

static bool is_whole(const struct rw_event *event)
{
	const char *const names[] = { event->host, event->port, event->peer_host, event->peer_port,
				      event->cause };

	for (size_t i = 0; i < RW_ARRAY_SIZE(names); i++) {
		if (names[i] && strlen(names[i]) > LONGEST_NAME)
			return false;
	}
	return event->version == RW_RECORD_VERSION && !isnan(event->time) && event->word &&
	       event->host;
}

static enum rw_fault_blame blame_of(const struct rw_event *event)
{
	const bool has_peer = event->peer_host && event->peer_port;

	if (event->kind == RW_FAULT_KINDS || !event->port)
		return RW_FAULT_NEITHER;
	if (!event->blame_word)
		return has_peer ? RW_FAULT_EITHER : RW_FAULT_NEITHER;
	if (!strcmp(event->blame_word, "local"))
		return RW_FAULT_LOCAL;
	return has_peer && !strcmp(event->blame_word, "peer") ? RW_FAULT_PEER : RW_FAULT_NEITHER;
}

static void interpret(struct rw_event *event)
{
	event->is_return = !strcmp(event->word, "return");
	event->kind = RW_FAULT_OUTAGE;
	while (!event->is_return && event->kind < RW_FAULT_KINDS &&
	       strcmp(event->word, rw_fault_kind_names[event->kind]) != 0)
		event->kind++;
	event->blame = blame_of(event);
	event->start = event->seconds <= event->time ? event->time - event->seconds : event->time;
}

int rw_event_parse(const char *line, struct rw_event *event)
{
	*event = (struct rw_event){ .time = NAN, .seconds = NAN, .pid = NAN };
	event->tree = cJSON_ParseWithOpts(line, NULL, true);
	if (cJSON_IsObject(event->tree)) {
		for (cJSON *member = event->tree->child; member; member = member->next)
			take_member(event, member);
	}
	if (!is_whole(event)) {
		rw_event_free(event);
		return event->version > RW_RECORD_VERSION ? -EPROTO : -EINVAL;
	}
	interpret(event);
	return 0;
}

void rw_event_free(struct rw_event *event)
{
	cJSON_Delete(event->tree);
}

/* A clock may have been set back, so an earlier start is new too. */
bool rw_fault_is_new(double *last, double start)
{
	if (fabs(start - *last) <= RW_SAME_FAULT_SECONDS)
		return false;
	*last = start;
	return true;
}

double rw_outage_adds(double *until, double start, double end)
{
	const double from = RW_MAX(start, *until);

	if (end <= from)
		return 0;
	*until = end;
	return end - from;
}
