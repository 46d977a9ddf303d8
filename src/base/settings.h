/*
 * Every setting, read from the environment through one table.
 *
 * Threading: rw_settings_load() runs while nothing else does; afterwards the values are read-only.
 */
#ifndef RW_BASE_SETTINGS_H
#define RW_BASE_SETTINGS_H

#include <stdbool.h>
#include <stdint.h>

#include "base/log.h"

/* A number of seconds: 68 years, which still fit in nanoseconds. */
#define RW_FOR_EVER INT32_MAX
#define RW_USUAL_GRACE_SECONDS 120
#define RW_USUAL_RETRY_SECONDS (rw_timeout_seconds(20) * 8)

/* Of the buffers that NCCL registers for each connection, unless it is told otherwise. */
#define RW_USUAL_LL_BYTES 524288
#define RW_USUAL_LL128_BYTES 4915200

#define RW_SETTING_TEXT_BYTES 4096

/* How far from its home port a connection may look for another. */
enum rw_borrow {
	RW_BORROW_NONE,
	RW_BORROW_SWITCH, /* without crossing a PCIe host bridge */
	RW_BORROW_NUMA,   /* GPU memory: on the GPU's NUMA node; host memory: any port */
	RW_BORROW_ANY,
};

/* The order of two rails among the cards of each half of a host. */
enum rw_rail_policy {
	RW_RAILS_NONE,
	RW_RAILS_FLIP,      /* 0 1 1 0 */
	RW_RAILS_ALTERNATE, /* 0 1 0 1 */
	RW_RAILS_BLOCK,     /* 0 0 1 1 */
};

enum rw_flush_method {
	RW_FLUSH_READ,
	RW_FLUSH_CUDA, /* the read, then cudaDeviceFlushGPUDirectRDMAWrites */
};

enum rw_queues {
	RW_QUEUES_VERBS,
	RW_QUEUES_MLX5, /* written and read in place, where that can be done */
};

enum rw_events_place {
	RW_EVENTS_OFF,
	RW_EVENTS_FILE,
	RW_EVENTS_SYSLOG, /* as well */
};

enum rw_counters_access {
	RW_COUNTERS_OFF,
	RW_COUNTERS_OWNER,
	RW_COUNTERS_GROUP,
	RW_COUNTERS_ALL,
};

/* How far from a GPU NCCL lets a NIC be, for GPUDirect. */
enum rw_gdr_level {
	RW_GDR_AUTOMATIC, /* not set, or not understood */
	RW_GDR_OFF,
	RW_GDR_PIX,
	RW_GDR_PXB,
	RW_GDR_P2C,
	RW_GDR_PXN,
	RW_GDR_PHB,
	RW_GDR_SYS,
};

struct rw_address_range {
	int family; /* AF_UNSPEC: no range */
	int bits;
	uint8_t address[16]; /* IPv4 in the first four bytes */
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): there is only one */
struct rw_settings {
	/* NCCL's own: devices and memory */
	bool disable;
	const char *hca;       /* may be NULL */
	bool hca_tidied;       /* NCCL itself trips over its blanks or quotes */
	const char *verbs_lib; /* may be NULL */
	bool pci_order;
	bool merge_vfs;
	bool merge_nics;
	bool sort_members;
	int rail_policy;
	bool query_port_speed;
	int data_direct;
	int relaxed_ordering; /* 0: off */

	/* NCCL's own, which may name our devices; each may be NULL */
	const char *force_merge;
	const char *oob_ifname;
	const char *topology_file;

	/* NCCL's own, which are read only to be checked */
	const char *net;            /* may be NULL */
	const char *merge_level;    /* likewise */
	const char *gdr_level_text; /* likewise */
	enum rw_gdr_level gdr_level;
	bool gdr_read;
	bool dmabuf;

	/* NCCL's own: addressing */
	int gid_index;      /* -1: automatic */
	int address_family; /* AF_UNSPEC: IPv4 if there is any */
	struct rw_address_range address_range;
	int roce_version; /* 0: 2 if there is any */
	int flid_gid_index;
	int subnet_prefix_bits;
	int pkey_index; /* -1: automatic */
	int pkey_value; /* -1: none */

	/* NCCL's own: queue pairs and sockets */
	int adaptive_routing; /* -2: by link layer */
	bool ece;
	int timeout;
	int retry_count;
	int service_level;      /* -1: the communicator's traffic class, else 0 */
	int traffic_class;      /* likewise */
	int fifo_traffic_class; /* -1: the data class */
	int qps_per_connection; /* 1..16 */
	bool split_data_on_qps;
	int ar_threshold;
	bool flush_disable;
	int ll_bytes;              /* negative: NCCL's default */
	int ll128_bytes;           /* likewise */
	const char *socket_ifname; /* NULL: automatic */
	int socket_family;         /* AF_UNSPEC, AF_INET or AF_INET6 */
	const char *comm_id;       /* may be NULL */
	int socket_retry_count;
	int socket_retry_sleep_ms;
	int socket_rcvbuf;
	int socket_sndbuf;
	bool patient_set_up; /* the user asked to wait, so a peer with no route is waited for too */

	/* NCCL_RAILWEAVE_* */
	bool recovery;              /* RECOVERY, on */
	int grace_seconds;          /* GRACE_SECONDS, 120 or twice the retry budget */
	int peer_exit_seconds;      /* PEER_EXIT_SECONDS, the retry budget */
	int stall_ms;               /* STALL_MS, 200 */
	int borrow;                 /* BORROW=none|switch|numa|any, any */
	bool borrow_ll128;          /* BORROW_LL128, off */
	bool redraw;                /* REDRAW, off */
	int flush_method;           /* FLUSH=read|cuda, read */
	int queues;                 /* QUEUES=verbs|mlx5, verbs */
	int counters;               /* COUNTERS=off|owner|group|all, owner */
	int events;                 /* EVENTS=off|file|syslog, file */
	const char *collnet_plugin; /* COLLNET_PLUGIN; may be NULL */
	const char *dir;            /* DIR; may be NULL */
};

extern struct rw_settings rw_settings;

/* A bad value gets one warning and the default. */
void rw_settings_load(void);

/* With NCCL_NET=Railweave, NCCL does not fall back to another network. */
bool rw_fallback_is_forbidden(void);

/* How long a NIC waits for one acknowledgement, given a code from 0 to 31. 0: for ever. */
static inline double rw_timeout_seconds(int code)
{
	return code ? 4.096e-6 * (double)(UINT64_C(1) << code) : 0;
}

/* How long a NIC retries before it reports a dead path. 0: for ever. */
double rw_retry_budget_seconds(void);

enum rw_note_kind {
	RW_NOTE_BAD_VALUE,
	RW_NOTE_UNKNOWN_NAME,
	RW_NOTE_NOT_NEEDED, /* harmless */
	RW_NOTE_DOUBTFUL,   /* valid, but probably not what was meant */
};

/* What was logged about one variable. Both strings may hold any bytes that the user typed. */
struct rw_setting_note {
	enum rw_note_kind kind;
	char name[64];
	char text[RW_WHY_BYTES]; /* whole sentences, which name the variable */
};

#define RW_MAX_NOTES 64

/* The first RW_MAX_NOTES since rw_settings_load(), rw_ports_open()'s included; then NULL. */
const struct rw_setting_note *rw_settings_note_at(unsigned index);

/* Logs a note and keeps it. Any thread. */
RW_COLD RW_PRINTF(3, 4) void rw_settings_note(enum rw_note_kind kind, const char *name,
					      const char *format, ...);

#endif
