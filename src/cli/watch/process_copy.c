#include "cli/watch/snapshot.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/compiler.h"
#include "base/counters.h"
#include "cli/text.h"

/* A writer that was stopped in mid-record never finishes it. */
#define TRIES_PER_RECORD 3

/* The first release's records ended here. */
#define SHORTEST_PORT offsetof(struct rw_counters_port, drained)
#define SHORTEST_HEADER offsetof(struct rw_counters_header, staged_bytes)

#define CLEAN(text) clean(text, sizeof(text))

static void clean(char *text, size_t size)
{
	text[size - 1] = '\0';
	rw_text_make_printable(text);
}

static bool fits(const struct rw_counters_table *table, size_t record, size_t most, size_t size)
{
	return table->count <= most && table->stride >= record && table->stride <= size &&
	       (table->offset | table->stride) % sizeof(uint64_t) == 0 && table->offset <= size &&
	       table->count <= (size - table->offset) / table->stride;
}

static bool understood(const struct rw_counters_header *header, size_t size)
{
	return header->magic == RW_COUNTERS_MAGIC && header->version == RW_COUNTERS_VERSION &&
	       fits(&header->ports, SHORTEST_PORT, RW_COUNTERS_MAX_PORTS, size) &&
	       fits(&header->peers, sizeof(struct rw_counters_peer), RW_COUNTERS_MAX_PEERS, size) &&
	       fits(&header->conns, sizeof(struct rw_counters_conn), RW_COUNTERS_MAX_CONNS, size);
}

static const void *record_at(const char *segment, const struct rw_counters_table *table, size_t i)
{
	return segment + table->offset + i * table->stride;
}

static void copy_conn(struct rw_counters_conn *to, const struct rw_counters_conn *from)
{
	for (int try = 0; try < TRIES_PER_RECORD; try++) {
		uint64_t sequence = __atomic_load_n(&from->sequence, __ATOMIC_ACQUIRE);

		rw_counters_copy(to, from, sizeof(*to));
		if (sequence % 2 == 0 &&
		    sequence == __atomic_load_n(&from->sequence, __ATOMIC_RELAXED))
			return;
		sched_yield();
	}
}

/* A record may also name a peer that was added after we read the header. */
static bool keep_conn(struct rw_counters_conn *conn, const struct rw_watched_process *process)
{
	if (conn->condition == RW_CONDITION_FREE || conn->condition >= RW_CONDITION_KINDS ||
	    conn->peer >= process->peer_count || conn->path_count > RW_COUNTERS_MAX_PATHS)
		return false;
	for (unsigned i = 0; i < conn->path_count; i++) {
		if (conn->paths[i].port >= process->port_count)
			return false;
		CLEAN(conn->paths[i].remote_port);
	}
	return true;
}

static void copy_tables(const char *segment, struct rw_watched_process *process)
{
	const struct rw_counters_header *header = &process->header;

	for (size_t i = 0; i < process->port_count; i++) {
		rw_counters_copy(&process->ports[i], record_at(segment, &header->ports, i),
				 RW_MIN(sizeof(process->ports[i]), header->ports.stride));
		CLEAN(process->ports[i].name);
	}
	for (size_t i = 0; i < process->peer_count; i++) {
		rw_counters_copy(&process->peers[i], record_at(segment, &header->peers, i),
				 sizeof(process->peers[i]));
		CLEAN(process->peers[i].name);
	}
	for (size_t i = 0; i < header->conns.count; i++) {
		struct rw_counters_conn *conn = &process->conns[process->conn_count];

		copy_conn(conn, record_at(segment, &header->conns, i));
		process->conn_count += keep_conn(conn, process);
	}
}

int rw_watched_process_copy(const void *segment, size_t size, struct rw_watched_process *process)
{
	struct rw_counters_header *header = &process->header;

	if (size < sizeof(*header))
		return -EPROTO;
	process->copied = rw_wall_time();
	rw_counters_copy(header, segment, sizeof(*header));
	if (!understood(header, size))
		return -EPROTO;
	if (header->ports.offset < sizeof(*header))
		memset((char *)header + SHORTEST_HEADER, 0, sizeof(*header) - SHORTEST_HEADER);
	process->knows_drains = header->ports.stride > SHORTEST_PORT;
	CLEAN(header->host);
	CLEAN(header->program);
	CLEAN(header->job);
	CLEAN(header->rank);

	process->port_count = header->ports.count;
	process->peer_count = header->peers.count;
	process->conn_count = 0;
	process->ports = calloc(process->port_count + 1, sizeof(*process->ports));
	process->peers = calloc(process->peer_count + 1, sizeof(*process->peers));
	process->conns = calloc(header->conns.count + 1, sizeof(*process->conns));
	if (!process->ports || !process->peers || !process->conns) {
		rw_watched_process_free(process);
		return -ENOMEM;
	}
	copy_tables(segment, process);
	return 0;
}

void rw_watched_process_free(struct rw_watched_process *process)
{
	free(process->ports);
	free(process->peers);
	free(process->conns);
	memset(process, 0, sizeof(*process));
}
