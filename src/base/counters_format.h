/*
 * The counters as a process publishes them: a header and three tables in one System V shared
 * memory segment.
 *
 * The segment is marked for removal from the start, so the kernel frees it when the process ends,
 * however it ends. Until then Linux lets anyone whom its mode admits attach it, with no help from
 * the process. Nothing in it is a key, a secret or a memory address.
 *
 * A reader may be of another release. Records may grow at the end, as each table gives its own
 * stride, and the header ends where the ports begin; any other change raises RW_COUNTERS_VERSION.
 * Every record is whole 64-bit words.
 */
#ifndef RW_BASE_COUNTERS_FORMAT_H
#define RW_BASE_COUNTERS_FORMAT_H

#include <stddef.h>
#include <stdint.h>

#define RW_COUNTERS_MAGIC UINT64_C(0x76776c6961525f43)
#define RW_COUNTERS_VERSION 1

/* The segment's size leaves this remainder, so that readers attach no stranger's memory. */
#define RW_COUNTERS_SIZE_UNIT 4096
#define RW_COUNTERS_SIZE_MARK 0x527

#define RW_COUNTERS_MAX_PORTS 64
#define RW_COUNTERS_MAX_PEERS 32768 /* the last stands for all that found no room */
#define RW_COUNTERS_MAX_CONNS 65536
#define RW_COUNTERS_MAX_PATHS 16

/* These only ever grow. */
enum rw_total {
	RW_TOTAL_SENT_BYTES,
	RW_TOTAL_RECEIVED_BYTES,
	RW_TOTAL_STALLS,
	RW_TOTAL_FAILOVERS,
	RW_TOTAL_ERRORS,
	RW_TOTAL_KINDS,
};

/* What an open request waits for. */
enum rw_wait {
	RW_WAIT_OFFER, /* a send: the peer has posted no receive for it */
	RW_WAIT_ACK,   /* a send: its data is on the way */
	RW_WAIT_DATA,  /* a receive */
	RW_WAIT_FLUSH, /* a flush: the read from the GPU */
	RW_WAIT_KINDS,
};

/* Room for later kinds. */
#define RW_COUNTERS_KIND_SLOTS 8

enum rw_conn_condition {
	RW_CONDITION_FREE, /* the record is not in use */
	RW_CONDITION_WORKING,
	RW_CONDITION_NO_PATH,
	RW_CONDITION_FAILED,
	RW_CONDITION_KINDS,
};

enum rw_path_flag {
	RW_PATH_FLAG_SUSPECT = 1,
	RW_PATH_FLAG_BORROWED = 2,
	RW_PATH_FLAG_SLOW = 4,
};

struct rw_counters_table {
	uint64_t offset;
	uint64_t stride;
	uint64_t count; /* only grows, and only once the new record is filled in */
};

struct rw_counters_header {
	uint64_t magic; /* written last */
	uint64_t version;
	uint64_t updated; /* CLOCK_REALTIME in nanoseconds */
	struct rw_counters_table ports;
	struct rw_counters_table peers;
	struct rw_counters_table conns;
	int64_t pid; /* as the process sees it, and as its peers name it */
	char host[64];
	char program[32];
	char job[32];          /* from the launcher; may be empty */
	char rank[16];         /* likewise */
	uint64_t staged_bytes; /* of LL128 data that went through a shadow; only grows */
	uint64_t shadow_bytes; /* pinned for that now */
};

struct rw_counters_port {
	char name[72];
	uint32_t speed; /* as the port reports it, in Mbit/s */
	uint32_t up;
	uint64_t totals[RW_COUNTERS_KIND_SLOTS];
	uint32_t drained;  /* the process has seen that it is */
	uint32_t carrying; /* queue pairs on it that may still carry data */
};

struct rw_counters_peer {
	char name[128];
	uint64_t totals[RW_COUNTERS_KIND_SLOTS];
};

struct rw_counters_path {
	uint64_t rate; /* as the sender measured it, in bit/s; 0 if it has not */
	uint8_t port;
	uint8_t flags;
	char remote_port[22];
};

struct rw_counters_conn {
	uint64_t sequence;       /* odd while the record is being written */
	uint64_t still_since;    /* CLOCK_REALTIME when it last moved; 0 if nothing is waiting */
	uint64_t pathless_ports; /* a bit for each port of its device that it has no path on */
	uint32_t id;
	uint32_t peer;
	uint8_t condition;
	uint8_t sending;
	uint8_t path_count;
	uint8_t spare[5];
	uint16_t waiting[RW_COUNTERS_KIND_SLOTS];
	struct rw_counters_path paths[RW_COUNTERS_MAX_PATHS];
};

/* A word of any record. */
typedef uint64_t __attribute__((may_alias)) rw_counters_word;

/* Unlike memcpy, keeps the words whole and in order for another process. */
static inline void rw_counters_copy(void *to, const void *from, size_t size)
{
	rw_counters_word *target = to;
	const rw_counters_word *source = from;

	for (size_t i = 0; i < size / sizeof(*source); i++)
		__atomic_store_n(&target[i], __atomic_load_n(&source[i], __ATOMIC_ACQUIRE),
				 __ATOMIC_RELEASE);
}

_Static_assert(sizeof(struct rw_counters_header) == 264, "published layout");
_Static_assert(sizeof(struct rw_counters_port) == 152, "published layout");
_Static_assert(sizeof(struct rw_counters_peer) == 192, "published layout");
_Static_assert(sizeof(struct rw_counters_conn) == 568, "published layout");

#endif
