/*
 * The ports that this process may use, and the verbs devices (NICs) that they belong to.
 *
 * Ownership: everything here lives from rw_ports_open() to rw_ports_close(). Once devices have been
 *            made of the ports, every later opening gives the same ports, up or not.
 * Threading: those two run while nothing else does. The rest is for any thread.
 */
#ifndef RW_DEVICE_PORT_H
#define RW_DEVICE_PORT_H

#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/log.h"
#include "device/pci.h"

#define RW_MAX_PORTS 64
#define RW_MAX_GIDS 4
#define RW_COMMON_DOMAINS 4
#define RW_PORT_NAME_BYTES 72
#define RW_GID_TEXT_BYTES 64

struct rw_gid {
	uint8_t raw[16];
	uint16_t index;
	uint8_t roce_version; /* 0 on InfiniBand, or if unknown */
};

/* What can change under a running job. */
struct rw_port_status {
	bool up; /* active, and with at least one GID */
	bool grh_required;
	uint8_t link_layer; /* IBV_LINK_LAYER_INFINIBAND or _ETHERNET */
	uint8_t mtu;        /* enum ibv_mtu */
	uint16_t lid;
	uint16_t pkey;
	uint16_t pkey_index;
	uint32_t speed; /* Mbit/s */
	uint8_t gid_count;
	struct rw_gid gids[RW_MAX_GIDS]; /* the chosen one, then other addresses worth a try */
};

struct rw_nic {
	struct ibv_context *context; /* its async_fd does not block. NULL: it is absent */
	struct ibv_pd *pd;           /* shared by its ports, and so are registrations */
	int max_cqe;
	unsigned index; /* for rw_nic_at() */
	char name[IBV_SYSFS_NAME_MAX];
	char *pci_folder;         /* its own function's, in sysfs; may be NULL */
	char *data_direct_folder; /* NULL unless it has Data Direct and that is allowed */
	struct ibv_device_attr limits;
	enum ibv_transport_type transport;
	bool peer_memory; /* GPU pointers can be registered */
	bool dmabuf;
	atomic_bool dead; /* absent, or after IBV_EVENT_DEVICE_FATAL; never undone */
	atomic_bool direct_refusal_logged;

	/* Held by this process. */
	atomic_uint live_qps;
	atomic_uint live_cqs;
	atomic_uint live_mrs;
	atomic_int_fast64_t registered_bytes; /* of host memory */
	atomic_uint ways_logged;              /* a bit for each enum rw_way */
	atomic_uint inline_refusals;          /* how many sizes of inline data were too large */
	const char *_Atomic keeps_refusing;   /* a verb that is not worth many tries for now */

	/* Thread domains; see domain.h. The lock is held across slow verbs. */
	pthread_mutex_t domains_lock;
	unsigned own_domains;
	struct rw_thread_domain *common_domains[RW_COMMON_DOMAINS]; /* made in order, as needed */
};

struct rw_port {
	struct rw_nic
		*_Atomic nic; /* changes when a dead one is opened anew; the old one stays valid */
	unsigned index;       /* for rw_port_at() */
	char name[RW_PORT_NAME_BYTES]; /* "mlx5_0:1" */
	struct rw_port_status initial; /* if it is not up, the rest is from an earlier opening */
	unsigned bond_members;         /* 1 unless queue pairs are spread over several links */
	int gid_slots;
	bool adaptive_routing;
	uint8_t max_mtu; /* enum ibv_mtu: the most that its hardware can do */

	uint8_t number;    /* on its NIC, from 1 */
	bool data_direct;  /* the form of the port that reaches GPUs through Data Direct */
	int numa_node;     /* -1: unknown */
	rw_pci_id pci;     /* where its data leaves for the GPU */
	rw_pci_id nic_pci; /* of its NIC, which differs with Data Direct */
	int16_t rail;      /* from NCCL_IB_HCA or the rail policy, else -1 */
	int16_t plane;
	int nccl_index;     /* in the list of NCCL's own transport; -1: not in it, or unknown */
	int nccl_number;    /* the port number that it would report */
	atomic_uint warned; /* a bit for each warning that is given once */
};

/*
 * Fails, with the reason for each device, if no port is usable.
 * -ECANCELED: NCCL_IB_DISABLE is set, which deserves no warning.
 */
int rw_ports_open(struct rw_why *why);
void rw_ports_close(void);

unsigned rw_port_count(void);
struct rw_port *rw_port_at(unsigned index);

/* Every NIC that a port has or has had, up to RW_MAX_PORTS. */
unsigned rw_nic_count(void);
struct rw_nic *rw_nic_at(unsigned index);

/* Slow. Opens the port's dead NIC anew, as the last of those. NULL: it is not back. */
struct rw_nic *rw_nic_open_again(const struct rw_port *port);

enum rw_left_out_kind {
	RW_LEFT_OUT_SETTING,
	RW_LEFT_OUT_CANNOT_OPEN,
	RW_LEFT_OUT_DOWN,
	RW_LEFT_OUT_NO_GID,
	RW_LEFT_OUT_LINK_LAYER,
	RW_LEFT_OUT_SWITCH_MANAGEMENT,
	RW_LEFT_OUT_LIMIT,
	RW_LEFT_OUT_OTHER,
	RW_LEFT_OUT_NOT_ACTIVE,  /* it has a link */
	RW_LEFT_OUT_TRANSPORT,   /* iWARP, EFA or usNIC */
	RW_LEFT_OUT_NO_PROVIDER, /* libibverbs does not list it, though it could serve this job */
	RW_LEFT_OUT_NOT_LISTED,  /* likewise, but it is another container's, or has no link */
};

struct rw_left_out {
	char name[RW_PORT_NAME_BYTES]; /* a port, or a whole NIC */
	enum rw_left_out_kind kind;
	char reason[384]; /* follows the name: "is down (check the cable ...)" */
};

/* What the last rw_ports_open() saw and did not use, even if it failed. Up to 256; then NULL. */
unsigned rw_left_out_count(void);
const struct rw_left_out *rw_left_out_at(unsigned index);

/* The peer-memory module that is loaded; NULL if none is. Static. */
const char *rw_peer_memory_module(void);

/* "InfiniBand" or "RoCE" */
const char *rw_link_layer_name(uint8_t link_layer);

/* Slow. False once it is dead or answers no query. */
bool rw_nic_responds(struct rw_nic *nic);

/* From a RoCE port's network interface, which costs no query of the driver. False if unknown. */
bool rw_port_has_no_carrier(const struct rw_port *port);

/* Slow. Reads the port afresh. One that cannot be read is down. */
void rw_port_query(struct rw_port *port, struct rw_port_status *status);

/* Same address family and RoCE version: a queue pair can join them. */
bool rw_gids_compatible(const struct rw_gid *a, const struct rw_gid *b);
bool rw_gids_share_subnet(const struct rw_gid *a, const struct rw_gid *b);

/* Leading bits that they share, as far as the end of the subnet's. */
unsigned rw_gids_common_bits(const struct rw_gid *a, const struct rw_gid *b);
const char *rw_gid_text(const struct rw_gid *gid, char text[RW_GID_TEXT_BYTES]);

/*
 * Slow. What to check when a port that is up reaches nobody: on InfiniBand the P_Key in use and the
 * others present; on RoCE the GID in use and the routes.
 */
void rw_port_advice(struct rw_port *port, struct rw_why *why);

/* Slow. If a setting rules out the port's GID in that address's subnet, adds a sentence. */
bool rw_explain_better_gid(const struct rw_port *port, const struct rw_gid *peer,
			   struct rw_why *why);

/*
 * True only if this host surely has no route to those IPv4 addresses. Routes through
 * other_interface do not count, unless it is a port's. Reads /proc.
 */
bool rw_gids_have_no_route(const struct rw_gid *gids, unsigned count, const char *other_interface);

/* Adds a sentence with the settings that choose GIDs here. False if none is set. */
bool rw_explain_gid_settings(struct rw_why *why);

/* A sentence: what to check when the port loses packets. Static. */
const char *rw_loss_advice(const struct rw_port *port);

/* Adds a sentence: how to raise the port's MTU, as far as it can go, towards that one. */
void rw_explain_mtu_remedy(const struct rw_port *port, uint8_t mtu, uint8_t wanted,
			   struct rw_why *why);

enum rw_event_kind {
	RW_EVENT_PORT_DOWN,
	RW_EVENT_PORT_CHANGED, /* active again; a new GID, LID, P_Key or speed */
	RW_EVENT_NIC_DEAD,     /* nic->dead is already set */
	RW_EVENT_CQ_ERROR,
	RW_EVENT_QP_ERROR,
	RW_EVENT_OTHER,
};

struct rw_event {
	enum rw_event_kind kind;
	const char *name;  /* "IBV_EVENT_DEVICE_FATAL"; static */
	uint64_t ports;    /* a bit for the index of each port concerned; may be 0 */
	struct ibv_cq *cq; /* of RW_EVENT_CQ_ERROR; only for comparison */
};

/*
 * Takes and acknowledges one asynchronous event, without blocking.
 * -EAGAIN: there is none. Any other error: stop watching this NIC.
 */
int rw_nic_next_event(struct rw_nic *nic, struct rw_event *event);

#endif
