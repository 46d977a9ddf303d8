/*
 * An entry of the host's record, and its line of JSON.
 *
 * Threading: any thread.
 */
#ifndef RW_BASE_RECORD_LINE_H
#define RW_BASE_RECORD_LINE_H

#include "base/folder.h"
#include "base/launcher.h"
#include "base/nic_counters.h"
#include "base/record_format.h"

#define RW_ENTRY_PORT_BYTES 72

enum rw_entry_kind {
	RW_ENTRY_OUTAGE,
	RW_ENTRY_RETURN,
	RW_ENTRY_DRAIN,
	RW_ENTRY_SLOW,
	RW_ENTRY_LOSSY,
	RW_ENTRY_ERROR,
	RW_ENTRY_KINDS,
};

enum rw_blame {
	RW_BLAME_UNKNOWN, /* either end, or the way between */
	RW_BLAME_LOCAL,
	RW_BLAME_PEER,
	RW_BLAME_NEITHER,
	RW_BLAME_KINDS,
};

/* Text that is empty is unknown. */
struct rw_entry {
	enum rw_entry_kind kind;
	enum rw_blame blame;
	const char *cause; /* a word; static */
	uint64_t time;     /* rw_wall_time() */
	uint64_t duration; /* 0: unknown */
	char port[RW_ENTRY_PORT_BYTES];
	char peer_host[RW_HOST_NAME_BYTES];
	char peer_port[RW_ENTRY_PORT_BYTES];
	bool sending; /* to that peer */
	struct rw_nic_reading rise;
	struct rw_why text;
};

/* The process that writes. */
struct rw_record_author {
	const char *host;
	char boot[RW_BOOT_ID_BYTES];
	struct rw_job job;
	int pid;
};

/* Gives the length, with the newline. `dropped` counts the entries that were lost before it. */
size_t rw_record_line(const struct rw_entry *entry, const struct rw_record_author *author,
		      uint64_t dropped, char line[RW_RECORD_LINE_BYTES + 1]);

#endif
