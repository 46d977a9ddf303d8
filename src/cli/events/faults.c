#include "cli/events/faults.h"

#include <errno.h>
#include <string.h>

#include "base/nic_counters.h"
#include "cli/events/array.h"

/* No port has an empty name, so a host's own number is kept under that. */
#define HOST_NUMBER ""

static json_t *find_host(struct rw_faults *faults, const char *name)
{
	json_t *host = json_object_get(faults->numbers, name);

	if (host)
		return host;
	if (!faults->numbers)
		faults->numbers = json_object();
	host = json_pack("{s:I}", HOST_NUMBER, (json_int_t)json_object_size(faults->numbers));
	return json_object_set_new(faults->numbers, name, host) ? NULL : host;
}

static int find_port(struct rw_faults *faults, const char *host_name, const char *name,
		     uint32_t *number)
{
	json_t *host = find_host(faults, host_name);
	const json_t *known = json_object_get(host, name);
	struct rw_fault_port *ports, *port;

	if (known) {
		*number = (uint32_t)json_integer_value(known);
		return 0;
	}
	ports = rw_array_grow(faults->ports, faults->port_count, sizeof(*ports));
	if (!ports)
		return -ENOMEM;
	faults->ports = ports;
	*number = (uint32_t)faults->port_count++;
	port = &ports[*number];
	port->host = strdup(host_name);
	port->name = strdup(name);
	port->host_number = (uint32_t)json_integer_value(json_object_get(host, HOST_NUMBER));
	if (!port->host || !port->name || json_object_set_new(host, name, json_integer(*number)))
		return -ENOMEM;
	return 0;
}

static uint8_t find_cause(struct rw_faults *faults, const char *cause)
{
	size_t i = 0;

	if (!cause)
		return RW_MOST_CAUSES;
	while (i < faults->cause_count && strcmp(cause, faults->causes[i]) != 0)
		i++;
	if (i == faults->cause_count && i < RW_MOST_CAUSES) {
		faults->causes[i] = strdup(cause);
		if (!faults->causes[i])
			return RW_MOST_CAUSES;
		faults->cause_count++;
	}
	return (uint8_t)i;
}

static uint64_t counters_of(const struct rw_event *event)
{
	const cJSON *counter;
	uint64_t bits = 0;

	cJSON_ArrayForEach(counter, event->counters) {
		for (unsigned i = 0; i < RW_NIC_COUNTERS; i++)
			bits |= (uint64_t)!strcmp(counter->string, rw_nic_counters[i].name) << i;
	}
	return bits;
}

int rw_faults_add(struct rw_faults *faults, const struct rw_event *event)
{
	const bool swapped = event->blame == RW_FAULT_PEER;
	uint32_t writer, peer = RW_NO_PORT;
	struct rw_fault *list;

	if (event->blame == RW_FAULT_NEITHER)
		return 0;
	if (find_port(faults, event->host, event->port, &writer) ||
	    (event->peer_host && event->peer_port &&
	     find_port(faults, event->peer_host, event->peer_port, &peer)))
		return -ENOMEM;
	list = rw_array_grow(faults->list, faults->count, sizeof(*list));
	if (!list)
		return -ENOMEM;
	faults->list = list;
	list[faults->count++] = (struct rw_fault){
		.start = event->start,
		.time = event->time,
		.counters = counters_of(event),
		.port = swapped ? peer : writer,
		.other = peer == writer ? RW_NO_PORT
			 : swapped      ? writer
					: peer,
		.kind = (uint8_t)event->kind,
		.cause = find_cause(faults, event->cause),
		/* What a port loses on the way to itself, it has lost itself. */
		.is_blamed = event->blame != RW_FAULT_EITHER || peer == writer,
		.is_return = event->is_return,
		.was_written_by_other = swapped,
	};
	return 0;
}

void rw_faults_free(struct rw_faults *faults)
{
	for (size_t i = 0; i < faults->port_count; i++) {
		free(faults->ports[i].host);
		free(faults->ports[i].name);
	}
	for (size_t i = 0; i < faults->cause_count; i++)
		free(faults->causes[i]);
	free(faults->ports);
	free(faults->list);
	json_decref(faults->numbers);
}
