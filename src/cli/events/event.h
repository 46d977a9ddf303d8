/*
 * One line of the record, as docs/record.md gives it.
 *
 * Lines are parsed by cJSON: Jansson takes four times as long, which is too slow for a fleet's.
 */
#ifndef RW_CLI_EVENTS_EVENT_H
#define RW_CLI_EVENTS_EVENT_H

#include <cjson/cJSON.h>
#include <stdbool.h>

#include "base/record_format.h"

/* Every rank writes a fault, for each of its peers. Those that begin this close are one. */
#define RW_SAME_FAULT_SECONDS 2.0

enum rw_fault_kind {
	RW_FAULT_OUTAGE,
	RW_FAULT_SLOW,
	RW_FAULT_LOSSY,
	RW_FAULT_ERROR,
	RW_FAULT_KINDS, /* a drain, or a word that this release does not know */
};

enum rw_fault_blame {
	RW_FAULT_LOCAL,
	RW_FAULT_PEER,
	RW_FAULT_EITHER,
	RW_FAULT_NEITHER, /* also what names no port to blame */
};

extern const char *const rw_fault_kind_names[RW_FAULT_KINDS];

/* Its strings are printable, belong to the tree, and are NULL where they are unknown. */
struct rw_event {
	cJSON *tree;
	double version, time;
	double seconds, pid; /* NAN if unknown */
	double dropped;
	const char *word, *cause, *blame_word, *direction, *text;
	const char *host, *boot, *port, *peer_host, *peer_port, *job, *rank;
	const cJSON *counters; /* may be NULL; its members' names are printable */

	enum rw_fault_kind kind; /* of a return: an outage */
	enum rw_fault_blame blame;
	bool is_return;
	double start;
};

/* -EINVAL: torn, or no event. -EPROTO: of the newer event->version. Free it only after 0. */
int rw_event_parse(const char *line, struct rw_event *event);
void rw_event_free(struct rw_event *event);

/* Whether a fault that began at `start` is another than the one at *last. If so it moves *last. */
bool rw_fault_is_new(double *last, double start);

/* The seconds of an outage that lie after *until, which it moves. Give outages by their start. */
double rw_outage_adds(double *until, double start, double end);

#endif
