/*
 * A fabric file, parsed: plain data that the engine, the sysfs writer and the stand-in libraries
 * read. Parts refer to each other by index. A host's NICs and GPUs, and a NIC's ports, are
 * consecutive.
 *
 * Threading: immutable once parsed.
 */
#ifndef SIM_SPEC_H
#define SIM_SPEC_H

#include "sim/common.h"

#define SIM_NAME_MAX 64
#define SIM_NETDEV_MAX 16
#define SIM_VPD_MAX 256
#define SIM_MAX_GIDS 24
#define SIM_MAX_PKEYS 16
#define SIM_MAX_NUMA 8
#define SIM_MAX_DEVICES_PER_HOST 128
#define SIM_MAX_SGE 32
#define SIM_MAX_FAILS 8
#define SIM_CERTAIN 100000 /* as a chance, in thousandths of a percent */
#define SIM_NONE UINT32_MAX
#define SIM_MEMLOCK_RLIMIT (UINT64_MAX - 1)

/* Verbs that can be made to fail; from REG_MR_IOVA2 on, they can also be absent or refuse. */
#define SIM_VERBS(X)                                      \
	X(POST_SEND, post_send)                           \
	X(POST_RECV, post_recv)                           \
	X(POLL_CQ, poll_cq)                               \
	X(GET_DEVICE_LIST, get_device_list)               \
	X(OPEN_DEVICE, open_device)                       \
	X(CLOSE_DEVICE, close_device)                     \
	X(QUERY_DEVICE, query_device)                     \
	X(QUERY_PORT, query_port)                         \
	X(QUERY_GID, query_gid)                           \
	X(QUERY_PKEY, query_pkey)                         \
	X(QUERY_QP, query_qp)                             \
	X(ALLOC_PD, alloc_pd)                             \
	X(DEALLOC_PD, dealloc_pd)                         \
	X(REG_MR, reg_mr)                                 \
	X(DEREG_MR, dereg_mr)                             \
	X(CREATE_CQ, create_cq)                           \
	X(DESTROY_CQ, destroy_cq)                         \
	X(CREATE_QP, create_qp)                           \
	X(MODIFY_QP, modify_qp)                           \
	X(DESTROY_QP, destroy_qp)                         \
	X(FORK_INIT, fork_init)                           \
	X(REG_MR_IOVA2, reg_mr_iova2)                     \
	X(REG_DMABUF_MR, reg_dmabuf_mr)                   \
	X(QUERY_GID_EX, query_gid_ex)                     \
	X(QUERY_GID_TABLE, query_gid_table)               \
	X(QUERY_ECE, query_ece)                           \
	X(SET_ECE, set_ece)                               \
	X(QUERY_PORT_SPEED, query_port_speed)             \
	X(QUERY_QP_DATA_IN_ORDER, query_qp_data_in_order) \
	X(IS_FORK_INITIALIZED, is_fork_initialized)       \
	X(GET_PKEY_INDEX, get_pkey_index)

#define SIM_VERB_ENUM(upper, lower) SIM_VERB_##upper,
enum sim_verb {
	SIM_VERBS(SIM_VERB_ENUM) SIM_VERB_COUNT
};

#define SIM_VERB_BIT(verb) (1ULL << (verb))

enum sim_link {
	SIM_LINK_ETHERNET,
	SIM_LINK_IB
};
enum sim_port_state {
	SIM_PORT_ACTIVE,
	SIM_PORT_DOWN,
	SIM_PORT_INIT
};
enum sim_gid_type {
	SIM_GID_IB,
	SIM_GID_V1,
	SIM_GID_V2
}; /* as enum ibv_gid_type */
enum sim_gpu_access {
	SIM_GPU_WORKS,
	SIM_GPU_REFUSED,
	SIM_GPU_BROKEN
};
enum sim_transport {
	SIM_TRANSPORT_IB,
	SIM_TRANSPORT_IWARP,
	SIM_TRANSPORT_USNIC,
	SIM_TRANSPORT_EFA
};
enum sim_flush {
	SIM_FLUSH_ALWAYS,
	SIM_FLUSH_FAR,
	SIM_FLUSH_NEVER
};
enum sim_tear {
	SIM_TEAR_FAR,
	SIM_TEAR_NUMA,
	SIM_TEAR_NEVER
};
enum sim_reorder {
	SIM_REORDER_NONE,
	SIM_REORDER_LINES,
	SIM_REORDER_WORDS
};
enum sim_clock_kind {
	SIM_CLOCK_REAL,
	SIM_CLOCK_SCALED,
	SIM_CLOCK_VIRTUAL
};

struct sim_gid {
	uint8_t raw[16];
	uint32_t index;
	uint32_t prefix; /* bits of raw */
	uint32_t type;
	char netdev[SIM_NETDEV_MAX];
};

/* domain << 16 | bus << 8 | device << 3 | function, as Linux packs it. */
#define SIM_PCI_ASSIGN (UINT32_MAX - 1)
#define SIM_PCI_TEXT 16

static inline const char *sim_pci_text(uint32_t address, char out[SIM_PCI_TEXT])
{
	snprintf(out, SIM_PCI_TEXT, "%04x:%02x:%02x.%x", address >> 16, address >> 8 & 0xff,
		 address >> 3 & 31, address & 7);
	return out;
}

struct sim_pci {
	uint32_t address; /* SIM_NONE: not a PCI device */
	uint32_t numa;
	uint32_t width, speed;
	bool acs;
	char label[SIM_NAME_MAX]; /* of its PCIe switch */
};

struct sim_port_spec {
	uint32_t nic, number;
	uint32_t link, state;
	uint64_t rate, real_rate;
	uint32_t bond, mtu, max_mtu;
	uint32_t attached; /* a switch, or SIM_NONE */
	uint32_t lid;
	bool grh;
	uint32_t pkey_count, gid_count, gid_table;
	uint16_t pkeys[SIM_MAX_PKEYS];
	struct sim_gid gids[SIM_MAX_GIDS];
	bool own_gids; /* the file gave the table */
	uint8_t subnet[16];
	char netdev[SIM_NETDEV_MAX];
};

struct sim_profile {
	const char *name, *driver;
	uint32_t vendor, part, link;
	uint32_t max_inline, max_sge, max_qp_wr, max_cqe, rd_atomic;
	bool atomics, dmabuf, ece;
	bool mlx5; /* scatter-to-CQE, and libmlx5 accepts it */
	bool negates_post_errors;
	bool ionic; /* the driver makes up the flushed completions */
};

struct sim_nic_spec {
	char name[SIM_NAME_MAX];
	uint32_t host, first_port, port_count;
	struct sim_profile profile; /* with the file's changes */
	struct sim_pci pci;
	uint64_t guid;
	bool can_open, has_provider, has_node;
	uint32_t transport;
	uint64_t max_registered, max_region; /* bytes of host memory */
	uint32_t max_qp, max_cq, max_mr, max_pd;
	uint64_t refused; /* verb bits */
	uint32_t gpu_access;
	struct sim_pci direct; /* its Data Direct function */
	uint32_t ooo_recv;
	char vpd[SIM_VPD_MAX];
};

struct sim_gpu_spec {
	struct sim_pci pci;
	uint32_t flush, tear;
	bool c2c, gpudirect, dmabuf;
	uint64_t hold;
};

struct sim_host_spec {
	char name[SIM_NAME_MAX];
	uint32_t first_nic, nic_count, first_gpu, gpu_count;
	bool peermem;
	uint64_t memlock, page;
};

struct sim_switch_spec {
	char name[SIM_NAME_MAX], spine[SIM_NAME_MAX];
	uint32_t mtu, uplinks;
	uint64_t uplink_rate;
	uint32_t network; /* the first switch that needs no router to reach */
	uint32_t router;  /* the line of the router that joins it; SIM_NONE without one */
	bool cable;
};

enum sim_fault_kind {
	SIM_FAULT_DOWN,
	SIM_FAULT_UP,
	SIM_FAULT_UNADDRESS,
	SIM_FAULT_ADDRESS,
	SIM_FAULT_DROP,
	SIM_FAULT_HOLD,
	SIM_FAULT_RNR,
	SIM_FAULT_RATE,
	SIM_FAULT_HEAL,
	SIM_FAULT_LID,
	SIM_FAULT_FATAL,
	SIM_FAULT_REVIVE,
	SIM_FAULT_HANG,
	SIM_FAULT_ERROR,
	SIM_FAULT_EVENT,
	SIM_FAULT_CLOCK,
};

enum sim_what {
	SIM_WHAT_ALL,
	SIM_WHAT_ACKS,
	SIM_WHAT_DATA
};
enum sim_when {
	SIM_WHEN_DUE,
	SIM_WHEN_ACKED
};
enum sim_direction {
	SIM_DIR_BOTH,
	SIM_DIR_IN,
	SIM_DIR_OUT
};

struct sim_fault_spec {
	uint32_t kind, port, peer;
	uint64_t value; /* the rate, LID, status or event; the clock's scale in thousandths */
	uint64_t at, after, duration, every, times;
	uint64_t gid_delay, above;
	uint32_t gid, gid_shift, lid, what, when, direction, chance;
	bool events, damage;
};

struct sim_fail_spec {
	uint64_t verbs, nth, times;
	uint32_t err, host;
};

struct sim_costs {
	uint64_t latency, fetch, doorbell, poll, completion, command, per_gib, resolve;
};

#define SIM_IDLE_ROUTER                                                                         \
	"this router has no effect, as its switches do not hold two subnets; give their ports " \
	"different ones with ip= (subnet= on InfiniBand), or remove the line"

struct sim_spec {
	uint32_t version;
	uint32_t idle_router; /* the line of one that has no effect, which version 1 allows; or 0 */
	uint64_t seed;
	uint32_t clock;
	uint64_t scale; /* thousandths */
	struct sim_costs cost;
	uint64_t jitter;
	uint32_t reorder;
	bool short_polls, reuse;
	uint64_t copy_limit; /* longer messages move no bytes */
	uint64_t absent;     /* verb bits */

	struct sim_host_spec *hosts;
	struct sim_nic_spec *nics;
	struct sim_port_spec *ports;
	struct sim_gpu_spec *gpus;
	struct sim_switch_spec *switches;
	struct sim_fault_spec *faults;
	struct sim_fail_spec fails[SIM_MAX_FAILS];
	uint32_t host_count, nic_count, port_count, gpu_count, switch_count, fault_count,
		fail_count;
};

struct sim_error {
	unsigned line; /* 0 if the cause is on no line */
	char text[400];
};

/* NULL with the cause in error. */
struct sim_spec *sim_spec_parse(const char *text, size_t size, struct sim_error *error);
void sim_spec_free(struct sim_spec *spec);

/* Applies RAILWEAVE_SIM_SEED, if it is set. */
bool sim_spec_reseed(struct sim_spec *spec, struct sim_error *error);

/* The file's bytes with a NUL after them, to free. NULL with the cause in error. */
char *sim_read_file(const char *path, size_t *size, struct sim_error *error);

bool sim_fault_parse(const struct sim_spec *spec, const char *text, struct sim_fault_spec *out,
		     struct sim_error *error);

/* These give an index, or SIM_NONE. A host may be given by its index. */
uint32_t sim_find_host(const struct sim_spec *spec, const char *name);
uint32_t sim_find_nic(const struct sim_spec *spec, uint32_t host, const char *name);
uint32_t sim_find_port(const struct sim_spec *spec, const char *name, struct sim_error *error);

/* The bits for a verb's name, "any" or "control"; 0 for anything else. */
uint64_t sim_find_verbs(const char *name);
const char *sim_verb_name(enum sim_verb verb);

void sim_port_name(const struct sim_spec *spec, uint32_t port, char *out, size_t size);
bool sim_gid_is_ipv4(const uint8_t raw[16]);
bool sim_gid_is_link_local(const uint8_t raw[16]);
bool sim_in_subnet(const struct sim_gid *gid, const uint8_t raw[16]);

/* The codes that query_port gives for a rate. False if no pair of them makes it. */
bool sim_rate_codes(uint64_t rate, uint8_t *width, uint32_t *speed);

#endif
