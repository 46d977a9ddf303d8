/* The events that speak against a port, kept small: names are replaced by numbers. */
#ifndef RW_CLI_EVENTS_FAULTS_H
#define RW_CLI_EVENTS_FAULTS_H

#include <jansson.h>
#include <stdint.h>

#include "cli/events/event.h"

#define RW_NO_PORT UINT32_MAX
#define RW_MOST_CAUSES 64 /* further ones go unnamed */

struct rw_fault {
	double start, time;
	uint64_t counters; /* a bit for each of rw_nic_counters that rose at the writer's port */
	uint32_t port;     /* the one to blame, if that is known */
	uint32_t other;    /* may be RW_NO_PORT if it is */
	uint8_t kind;      /* enum rw_fault_kind */
	uint8_t cause;     /* RW_MOST_CAUSES if unnamed */
	bool is_blamed, is_return, was_written_by_other;
};

struct rw_fault_port {
	char *host, *name;
	uint32_t host_number;
};

/* Zeroed, it is empty. */
struct rw_faults {
	size_t count, port_count, cause_count;
	struct rw_fault *list;
	struct rw_fault_port *ports;
	char *causes[RW_MOST_CAUSES];
	json_t *numbers; /* by host, then by port */
};

/* Passes over an event that blames neither end. 0 or -ENOMEM. */
int rw_faults_add(struct rw_faults *faults, const struct rw_event *event);
void rw_faults_free(struct rw_faults *faults);

#endif
