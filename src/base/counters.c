#include "base/counters.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/compiler.h"
#include "base/fork.h"
#include "base/launcher.h"

#define PEER_BUCKETS 2048
#define OTHER_PEERS (RW_COUNTERS_MAX_PEERS - 1)

/* Links below are an index plus one, so that untouched memory is an empty list. */
struct segment {
	struct rw_counters_header header;
	struct rw_counters_port ports[RW_COUNTERS_MAX_PORTS];
	struct rw_counters_peer peers[RW_COUNTERS_MAX_PEERS];
	struct rw_counters_conn conns[RW_COUNTERS_MAX_CONNS];

	/* The writer's own, kept here because these pages cost nothing until they are used. */
	uint32_t first_free_conn;
	uint16_t first_peer[PEER_BUCKETS];
	uint16_t next_peer[RW_COUNTERS_MAX_PEERS];
	uint32_t next_free_conn[RW_COUNTERS_MAX_CONNS];
};

#define SEGMENT_BYTES \
	(RW_ROUND_UP(sizeof(struct segment), RW_COUNTERS_SIZE_UNIT) + RW_COUNTERS_SIZE_MARK)

#define TABLE_OF(member)                                    \
	((struct rw_counters_table){                        \
		.offset = offsetof(struct segment, member), \
		.stride = sizeof(segment->member[0]),       \
	})

static struct segment *segment;

/* Some emulators and sandboxes ignore MADV_DONTFORK. */
static void forget_in_child(void)
{
	if (segment)
		shmdt(segment);
	segment = NULL;
}

static RW_WATCHES_FORKS(RW_FORK_COUNTERS) void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_in_child);
}

static int attach_new_segment(mode_t mode)
{
	int id = shmget(IPC_PRIVATE, SEGMENT_BYTES, IPC_CREAT | SHM_NORESERVE | (int)mode);
	void *memory;
	int err;

	if (id < 0)
		return -errno;
	memory = shmat(id, NULL, 0);
	err = memory == (void *)-1 ? -errno : 0;
	if (shmctl(id, IPC_RMID, NULL) && !err) {
		err = -errno;
		shmdt(memory);
	}
	if (err)
		return err;

	/* A child that outlives us must not keep it alive; a core dump would touch every page. */
	madvise(memory, SEGMENT_BYTES, MADV_DONTFORK);
	madvise(memory, SEGMENT_BYTES, MADV_DONTDUMP);
	madvise(memory, SEGMENT_BYTES, MADV_NOHUGEPAGE);
	segment = memory;
	return 0;
}

static void describe_process(struct rw_counters_header *header, const char *host)
{
	const struct rw_job job = rw_launcher_job();

	header->pid = getpid();
	snprintf(header->host, sizeof(header->host), "%s", host);
	snprintf(header->program, sizeof(header->program), "%s", program_invocation_short_name);
	snprintf(header->job, sizeof(header->job), "%s", job.id);
	snprintf(header->rank, sizeof(header->rank), "%s", job.rank);
}

int rw_counters_open(mode_t mode, const char *host)
{
	struct rw_counters_header *header;
	int err;

	if (segment)
		return -EEXIST;
	err = attach_new_segment(mode);
	if (!segment)
		return err;

	header = &segment->header;
	header->version = RW_COUNTERS_VERSION;
	header->updated = rw_wall_time();
	header->ports = TABLE_OF(ports);
	header->peers = TABLE_OF(peers);
	header->conns = TABLE_OF(conns);
	describe_process(header, host);
	__atomic_store_n(&header->magic, RW_COUNTERS_MAGIC, __ATOMIC_RELEASE);
	return 0;
}

void rw_counters_close(void)
{
	if (segment)
		shmdt(segment);
	segment = NULL;
}

bool rw_counters_published(void)
{
	return segment;
}

static void reveal(struct rw_counters_table *table, uint64_t index)
{
	if (index >= table->count)
		__atomic_store_n(&table->count, index + 1, __ATOMIC_RELEASE);
}

void rw_counters_set_port(unsigned port, const char *name, uint32_t speed, bool up)
{
	struct rw_counters_port *record;

	if (!segment || port >= RW_COUNTERS_MAX_PORTS)
		return;
	record = &segment->ports[port];
	if (!record->name[0])
		snprintf(record->name, sizeof(record->name), "%s", name);
	record->speed = speed;
	record->up = up;
	reveal(&segment->header.ports, port);
}

void rw_counters_set_drained(unsigned port, bool drained)
{
	if (segment && port < RW_COUNTERS_MAX_PORTS)
		__atomic_store_n(&segment->ports[port].drained, drained, __ATOMIC_RELEASE);
}

void rw_counters_add_carrying(unsigned port, int queue_pairs)
{
	if (segment && port < RW_COUNTERS_MAX_PORTS)
		__atomic_add_fetch(&segment->ports[port].carrying, (uint32_t)queue_pairs,
				   __ATOMIC_RELEASE);
}

void rw_counters_add_staged(uint64_t bytes)
{
	if (segment && bytes)
		__atomic_add_fetch(&segment->header.staged_bytes, bytes, __ATOMIC_RELEASE);
}

void rw_counters_add_shadow(int64_t bytes)
{
	if (segment)
		__atomic_add_fetch(&segment->header.shadow_bytes, (uint64_t)bytes,
				   __ATOMIC_RELEASE);
}

static uint16_t *bucket_of(const char *name)
{
	unsigned hash = 0;

	for (; *name; name++)
		hash = hash * 31 + (unsigned char)*name;
	return &segment->first_peer[hash % PEER_BUCKETS];
}

static void name_peer(uint32_t peer, const char *name)
{
	snprintf(segment->peers[peer].name, sizeof(segment->peers[peer].name), "%s", name);
	reveal(&segment->header.peers, peer);
}

uint32_t rw_counters_peer(const char *name)
{
	const size_t kept = sizeof(segment->peers[0].name) - 1;
	uint16_t *first;
	uint32_t peer;

	if (!segment)
		return 0;
	first = bucket_of(name);
	for (uint32_t link = *first; link; link = segment->next_peer[link - 1]) {
		if (!strncmp(segment->peers[link - 1].name, name, kept))
			return link - 1;
	}

	peer = (uint32_t)segment->header.peers.count;
	if (peer == OTHER_PEERS)
		name_peer(peer, "(others)");
	if (peer >= OTHER_PEERS)
		return OTHER_PEERS;
	name_peer(peer, name);
	segment->next_peer[peer] = *first;
	*first = (uint16_t)(peer + 1);
	return peer;
}

static void add_to(uint64_t *total, uint64_t amount)
{
	__atomic_store_n(total, *total + amount, __ATOMIC_RELAXED);
}

void rw_counters_add(uint32_t peer, unsigned port, enum rw_total total, uint64_t amount)
{
	if (!segment || !amount)
		return;
	add_to(&segment->peers[peer].totals[total], amount);
	if (port < RW_COUNTERS_MAX_PORTS)
		add_to(&segment->ports[port].totals[total], amount);
}

static uint32_t take_slot(void)
{
	uint32_t slot = segment->first_free_conn;

	if (slot)
		segment->first_free_conn = segment->next_free_conn[slot - 1];
	else if (segment->header.conns.count < RW_COUNTERS_MAX_CONNS)
		slot = (uint32_t)segment->header.conns.count + 1;
	return slot;
}

static void write_conn(uint32_t index, const struct rw_counters_conn *record)
{
	struct rw_counters_conn *target = &segment->conns[index];
	const size_t start = sizeof(target->sequence);
	const size_t end = offsetof(struct rw_counters_conn, paths) +
			   record->path_count * sizeof(record->paths[0]);

	__atomic_fetch_add(&target->sequence, 1, __ATOMIC_RELEASE);
	rw_counters_copy((char *)target + start, (const char *)record + start, end - start);
	__atomic_fetch_add(&target->sequence, 1, __ATOMIC_RELEASE);
	reveal(&segment->header.conns, index);
	__atomic_store_n(&segment->header.updated, rw_wall_time(), __ATOMIC_RELAXED);
}

void rw_counters_set_conn(uint32_t *slot, const struct rw_counters_conn *record)
{
	if (!segment)
		return;
	if (!*slot)
		*slot = take_slot();
	if (*slot)
		write_conn(*slot - 1, record);
}

void rw_counters_drop_conn(uint32_t *slot)
{
	static const struct rw_counters_conn unused = { .condition = RW_CONDITION_FREE };

	if (segment && *slot) {
		write_conn(*slot - 1, &unused);
		segment->next_free_conn[*slot - 1] = segment->first_free_conn;
		segment->first_free_conn = *slot;
	}
	*slot = 0;
}
