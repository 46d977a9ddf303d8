/* The record of what was seen and not used. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "device/internal.h"

/* Other pods' functions must not crowd out what is wrong with this one's. */
#define ROOM_FOR_FAULTS 32

static struct rw_left_out records[256];
static unsigned count;
static bool incomplete;

void rw_left_out_clear(void)
{
	count = 0;
	incomplete = false;
}

bool rw_left_out_is_incomplete(void)
{
	return incomplete;
}

unsigned rw_left_out_count(void)
{
	return count;
}

const struct rw_left_out *rw_left_out_at(unsigned index)
{
	return index < count ? &records[index] : NULL;
}

static bool is_surprising(enum rw_left_out_kind kind)
{
	return kind == RW_LEFT_OUT_LIMIT || kind == RW_LEFT_OUT_OTHER ||
	       kind == RW_LEFT_OUT_CANNOT_OPEN || kind == RW_LEFT_OUT_NO_PROVIDER;
}

void rw_leave_out(const char *nic, int number, enum rw_left_out_kind kind, const char *format, ...)
{
	struct rw_left_out *record;
	va_list args;

	if (count + (is_surprising(kind) ? 0 : ROOM_FOR_FAULTS) >= RW_ARRAY_SIZE(records)) {
		incomplete = true;
		return;
	}
	record = &records[count++];
	record->kind = kind;
	snprintf(record->name, sizeof(record->name), "%s", nic);
	if (number)
		rw_append(record->name, sizeof(record->name), ":%d", number);
	va_start(args, format);
	vsnprintf(record->reason, sizeof(record->reason), format, args);
	va_end(args);
}

/* Lists all that share a record's reason, or as many as fit. False if an earlier record has it. */
static bool describe_group(unsigned first, char *text, size_t size)
{
	const char *reason = records[first].reason;
	unsigned members = 0;
	unsigned named = 0;

	text[0] = '\0';
	for (unsigned i = 0; i < count; i++) {
		if (strcmp(records[i].reason, reason) != 0)
			continue;
		if (i < first)
			return false;
		members++;
		if (!named || strlen(text) + strlen(records[i].name) + strlen(reason) + 32 < size)
			rw_append(text, size, "%s%s", named++ ? ", " : "", records[i].name);
	}
	if (named < members)
		rw_append(text, size, " and %u more", members - named);
	rw_append(text, size, "%s %s", members > 1 ? ": each" : "", reason);
	return true;
}

void rw_left_out_log(void)
{
	char text[3072];

	for (unsigned i = 0; i < count; i++)
		if (describe_group(i, text, sizeof(text)))
			rw_log(is_surprising(records[i].kind) ? NCCL_LOG_WARN : NCCL_LOG_INFO,
			       __FILE__, __LINE__, "Not used: %s.", text);
	if (incomplete)
		rw_info("More ports are not used than the %u that are named.", count);
}

/* What a setting left out comes last, where a long text is cut. */
void rw_left_out_explain(struct rw_why *why)
{
	char text[512];

	rw_why_write(why, "No RDMA port is usable.");
	for (int by_setting = 0; by_setting < 2; by_setting++)
		for (unsigned i = 0; i < count; i++)
			if ((records[i].kind == RW_LEFT_OUT_SETTING) == by_setting &&
			    describe_group(i, text, sizeof(text)))
				rw_explain_more(why, " %s.", text);
}
