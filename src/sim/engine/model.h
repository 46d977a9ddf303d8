/* The engine's state, and what its parts ask of each other. Errors are positive errno values. */
#ifndef SIM_MODEL_H
#define SIM_MODEL_H

#include <sys/queue.h>

#include "sim/engine/engine.h"
#include "sim/engine/table.h"
#include "sim/engine/timer.h"
#include "sim/sysfs/sysfs.h"

#define SIM_PSN_MASK 0xffffffU
#define SIM_LINE 128         /* bytes that land whole, their last word last, unless they are torn */
#define SIM_ALL_WORDS 0xffff /* a bit for each 8 bytes of a line */
#define SIM_ENOTSUPP 524     /* the kernel's own, which NVIDIA's driver lets out */

TAILQ_HEAD(sim_qp_list, sim_qp);
TAILQ_HEAD(sim_piece_list, sim_piece);
TAILQ_HEAD(sim_gpu_write_list, sim_gpu_write);
TAILQ_HEAD(sim_packet_list, sim_packet);
TAILQ_HEAD(sim_fault_list, sim_fault);

/* One bond member, or the whole of a plain port. Its queue pairs send in turn. */
struct sim_lane {
	struct sim_port *port;
	double tx_free, rx_free; /* when each direction has carried what it was given */
	struct sim_qp_list ready;
	struct sim_timer turn;
};

struct sim_port {
	struct sim_engine *engine;
	const struct sim_port_spec *spec;
	struct sim_nic *nic;
	struct sim_lane *lanes;
	uint32_t next_lane;
	uint32_t state, lid;
	uint64_t rate;
	struct sim_gid gids[SIM_MAX_GIDS];
	bool unaddressed;
	bool lost[SIM_MAX_GIDS]; /* those of gids that were removed one by one */
	struct sim_timer readdress;
	uint32_t gid_shift;
	bool gid_events;
	struct sim_fault_list triggers; /* waiting for bytes */
	struct sim_fault_list filters;  /* drop, hold, rnr and hang in force; when=acked */
	uint32_t forced_status;
	uint64_t nic_counters[SIM_NIC_COUNTERS];
	struct sim_timer recount;
	struct rw_sim_counters counters;
};

struct sim_nic {
	const struct sim_nic_spec *spec;
	struct sim_port *ports;
	struct sim_table qps, mrs;
	uint32_t first_qpn, first_key;
	uint32_t cqs, pds;
	uint64_t registered; /* bytes of host memory */
	bool fatal;
	uint16_t deaths;
	uint64_t commands_end; /* of all that have been given a turn */
	LIST_HEAD(, sim_context) contexts;
};

struct sim_uplink {
	double up_free, down_free;
};

struct sim_process {
	struct sim_engine *engine;
	LIST_ENTRY(sim_process) link;
	int id;
	char *arena;
	struct sim_unmap_log *unmaps;
	bool gone;
	uint64_t locked;
	LIST_HEAD(, sim_context) contexts;
	struct sim_piece_list pieces;         /* all that have not landed, oldest first */
	struct sim_gpu_write_list gpu_writes; /* likewise */
	uint64_t gpu_write_bytes, gpu_write_count;
	struct rw_sim_counters counters;
};

enum sim_kind {
	SIM_CONTEXT = 1,
	SIM_PD,
	SIM_MR,
	SIM_CQ,
	SIM_QP
};

/* The first member of each verbs object. */
struct sim_object {
	enum sim_kind kind;
	uint32_t handle;
	uint32_t users; /* objects that need it */
	uint64_t cookie;
	uint64_t locked, queue_bytes;
	struct sim_context *context;
	LIST_ENTRY(sim_object) link;
};

struct sim_event {
	TAILQ_ENTRY(sim_event) link;
	uint32_t type, port;
	struct sim_object *about;
};

struct sim_context {
	struct sim_object object;
	struct sim_engine *engine;
	struct sim_process *process;
	struct sim_nic *nic;
	LIST_ENTRY(sim_context) of_process, of_nic;
	LIST_HEAD(, sim_object) objects; /* newest first, so users come before what they use */
	TAILQ_HEAD(, sim_event) events;
	int async_fd;
	bool dead;
};

/* How a region's writes reach a GPU. All zero for host memory. */
struct sim_gpu_way {
	const struct sim_gpu_spec *gpu;
	const struct sim_pci *function; /* the NIC's own, or its Data Direct one */
	uint64_t hold;                  /* how long they stay hidden */
	bool torn, pcie_mapping;
};

struct sim_mr {
	struct sim_object object;
	struct sim_object *pd;
	struct sim_region region;
	uint32_t slot, lkey, rkey;
	struct sim_gpu_way way;
	bool freed; /* its GPU memory was, and goes with the last region */
	uint64_t pieces;
	uint64_t unmaps_seen;
	uint64_t stale_start, stale_end; /* round what was unmapped; the end is 0 if nothing was */
};

struct sim_cq {
	struct sim_object object;
	struct sim_completion_queue *queue;
	uint32_t depth;
	uint64_t written; /* the tail, once published */
	uint64_t polls_counted;
	struct sim_timer publish;
};

/* A place in the send queue. Packet numbers here do not wrap. */
struct sim_cursor {
	uint64_t position; /* of a work request */
	uint64_t psn;      /* of its first packet */
	uint64_t bytes;    /* in all the requests before it */
};

struct sim_requester {
	uint64_t posted;
	struct sim_cursor oldest, sending;
	uint64_t unacked, next_psn, highest_psn;
	uint32_t retries, rnr_retries, reads;
	bool missed_response; /* and has asked for it again */
};

/* What a fetch-and-add found, kept to answer its duplicates. */
struct sim_add {
	uint64_t packet; /* of all that were taken, from 1 */
	uint64_t found;
};

struct sim_responder {
	uint64_t position;
	uint32_t psn;
	uint64_t taken;       /* packets */
	bool complained;      /* of the gap before this packet */
	struct sim_add *adds; /* a ring of the last max_dest_rd_atomic; NULL before the first */
	uint64_t add_count;
};

struct sim_route {
	struct sim_port *peer; /* NULL: nowhere */
	struct sim_gid source;
	uint32_t uplink; /* SIM_NONE if there is none on the way */
};

struct sim_qp {
	struct sim_object object;
	struct sim_engine *engine;
	struct sim_object *pd;
	struct sim_cq *send_cq, *recv_cq;
	struct sim_work_queues *queues;
	struct sim_posted counted;
	struct sim_qp_request made;
	struct ibv_qp_attr attr;
	uint32_t slot, number;
	uint64_t life; /* changes when it fails or is reset */
	bool ece_set;

	struct sim_port *port;
	uint32_t lane;
	struct sim_route route;
	uint64_t last_request, last_answer; /* when they arrive */
	bool queued;
	TAILQ_ENTRY(sim_qp) ready;
	struct sim_timer wake, resume, retry, flush;

	struct sim_requester send;
	struct sim_responder recv;
	struct sim_piece_list unplaced;
	struct sim_gpu_write_list torn; /* and not hidden */
	uint64_t bytes_sent, bytes_received;
};

enum sim_packet_kind {
	SIM_REQUEST,
	SIM_READ_RESPONSE,
	SIM_ACK, /* psn is the next one expected, here and below */
	SIM_NAK_SEQUENCE,
	SIM_NAK_RNR,
	SIM_NAK_ERROR,
};

/* A run of packets of one message, which the model moves as one. */
struct sim_packet {
	struct sim_timer arrival;
	TAILQ_ENTRY(sim_packet) link;
	struct sim_port *from, *to;
	struct sim_gid source;
	uint32_t sender;
	uint64_t sender_life;
	uint64_t lives; /* the engine's, when it was sent */
	uint32_t dest_qpn, psn, mtu;
	uint16_t pkey;
	uint8_t kind, opcode;
	uint32_t detail; /* reads outstanding, an RNR timer code or a status */
	bool ooo_recv, released, outlives_sender;
	uint64_t remote_addr, addend;
	uint32_t rkey, imm;
	uint32_t length, offset, size; /* the message, and this part of it */
	bool has_data;
	char data[];
};

struct sim_engine {
	const struct sim_spec *spec;
	struct sim_engine_host host;
	uint64_t now, random, lives;
	struct sim_timers timers;
	struct sim_nic *nics;
	struct sim_port *ports;
	struct sim_uplink **uplinks; /* for each switch */
	struct sim_table objects;
	LIST_HEAD(, sim_process) processes;
	struct sim_packet_list packets;
	struct sim_fault_list faults;
	struct rw_sim_counters counters;
};

#define SIM_COUNTER(field) offsetof(struct rw_sim_counters, field)

/* Add to a counter of the process, the fabric, and the queue pair's port or the device's first. */
#define SIM_TALLY(context, field, amount) \
	sim_tally(context, (context)->nic->ports, SIM_COUNTER(field), (uint64_t)(amount))
#define SIM_QP_TALLY(qp, field, amount) \
	sim_tally((qp)->object.context, (qp)->port, SIM_COUNTER(field), (uint64_t)(amount))

static inline void sim_add_to(struct rw_sim_counters *counters, size_t offset, uint64_t amount)
{
	*(uint64_t *)(void *)((char *)counters + offset) += amount;
}

static inline void sim_tally(struct sim_context *context, struct sim_port *port, size_t offset,
			     uint64_t amount)
{
	sim_add_to(&port->counters, offset, amount);
	sim_add_to(&context->process->counters, offset, amount);
	sim_add_to(&context->engine->counters, offset, amount);
}

static inline uint32_t sim_below(struct sim_engine *engine, uint64_t bound)
{
	return (uint32_t)(sim_random(&engine->random) % bound);
}

static inline uint64_t sim_jitter(struct sim_engine *engine)
{
	return engine->spec->jitter ? sim_random(&engine->random) % engine->spec->jitter : 0;
}

static inline void sim_schedule(struct sim_engine *engine, struct sim_timer *timer, uint64_t at)
{
	sim_timer_set(&engine->timers, timer, sim_max(at, engine->now));
}

static inline uint32_t sim_qp_mtu(const struct sim_qp *qp)
{
	return 128U << qp->attr.path_mtu;
}

static inline uint32_t sim_packet_count(uint64_t bytes, uint32_t mtu)
{
	return bytes ? (uint32_t)((bytes + mtu - 1) / mtu) : 1;
}

static inline uint64_t sim_mr_backing(const struct sim_mr *mr, uint64_t address)
{
	return mr->region.backing + (address - mr->region.iova);
}

static inline bool sim_port_is_up(const struct sim_port *port)
{
	return port->state == SIM_PORT_ACTIVE && !port->nic->fatal;
}

typedef int sim_command(struct sim_process *process, struct sim_object *object,
			const struct sim_request *request, struct sim_reply *reply);

/* engine.c. The context may be NULL. Returns EINVAL. */
int sim_violation(struct sim_process *process, struct sim_context *context, const char *format, ...)
	SIM_PRINTF(3, 4);

/* command_queue.c. 0: the command runs now. Otherwise EINPROGRESS or ETIMEDOUT. Sets the cost. */
int sim_take_turn(struct sim_process *process, struct sim_nic *nic, const struct sim_turn *asked,
		  struct sim_reply *reply);
void sim_nic_tally(struct sim_process *process, struct sim_nic *nic, size_t counter);

/* objects.c */
sim_command sim_open, sim_alloc_pd, sim_destroy, sim_get_event;
struct sim_object *sim_object_find(struct sim_process *process, uint32_t handle,
				   enum sim_kind kind);
int sim_object_may_lock(struct sim_context *context, const struct sim_request *request,
			uint64_t bytes);
void *sim_object_new(struct sim_context *context, enum sim_kind kind, size_t size,
		     const struct sim_request *request, struct sim_reply *reply);
void sim_object_lock(struct sim_object *object, uint64_t bytes);
void sim_object_free(struct sim_object *object);
void *sim_queue_at(struct sim_process *process, uint64_t offset, size_t size);
void sim_context_die(struct sim_context *context);
void sim_raise(struct sim_context *context, uint32_t type, uint32_t port, struct sim_object *about);

/* inspect.c */
sim_command sim_query_port, sim_query_gid, sim_query_pkey, sim_query_qp, sim_read_counters,
	sim_read_port_state, sim_list_nics, sim_next_qp, sim_next_mr;
void sim_collect_counts(struct sim_object *object);

/* completion.c */
sim_command sim_create_cq;
void sim_cq_release(struct sim_cq *cq);
void sim_cq_publish(struct sim_cq *cq);
/* These end the oldest request of a queue. The packet is NULL on failure. */
void sim_complete_send(struct sim_qp *qp, enum ibv_wc_status status);
void sim_complete_recv(struct sim_qp *qp, enum ibv_wc_status status,
		       const struct sim_packet *packet);

/* queue_pair.c */
sim_command sim_create_qp, sim_modify_qp;
bool sim_qp_cannot_resolve(struct sim_qp *qp, const struct sim_request *modify);
void sim_qp_release(struct sim_qp *qp);
struct sim_qp *sim_qp_find(const struct sim_nic *nic, uint32_t number);
void sim_qp_doorbell(struct sim_qp *qp);
void sim_qp_halt(struct sim_qp *qp, enum ibv_qp_state state);
void sim_qp_fail(struct sim_qp *qp);

/* memory.c */
enum sim_access {
	SIM_ACCESS_FINE,
	SIM_ACCESS_DENIED,
	SIM_ACCESS_UNREACHABLE
};

sim_command sim_reg_mr;
void sim_mr_release(struct sim_mr *mr);
enum sim_access sim_mr_check(struct sim_qp *qp, uint32_t key, uint64_t address, uint64_t length,
			     unsigned rights, struct sim_mr **out);
void sim_dma_read(struct sim_mr *mr, uint64_t address, void *to, size_t size);
void sim_dma_write(struct sim_mr *mr, uint64_t address, const void *from, size_t size);
/* Into GPU memory, and only these words of each line. */
void sim_dma_write_words(struct sim_process *process, uint64_t backing, const char *from,
			 size_t size, uint16_t words);
/* Both check the whole list. With no data they only check. */
bool sim_gather(struct sim_qp *qp, const struct sim_wqe *wqe, uint32_t offset, char *to,
		uint32_t size);
bool sim_scatter(struct sim_qp *qp, const struct sim_wqe *wqe, const struct sim_packet *packet,
		 uint32_t skip, bool through_cqe);

/* placement.c */
void sim_place(struct sim_qp *qp, struct sim_mr *mr, uint64_t address, const char *data,
	       uint32_t size, bool first);
void sim_land_all(struct sim_qp *qp);
void sim_land_region(struct sim_mr *mr);

/* gpu_writes.c */
sim_command sim_gpu_land, sim_gpu_freed;
int sim_gpu_find_way(const struct sim_spec *spec, const struct sim_nic_spec *nic,
		     const struct sim_region *region, struct sim_gpu_way *way);
/* Lands the old writes that a new one to this range must follow. */
void sim_gpu_make_way(struct sim_mr *mr, uint64_t address, uint32_t size);
void sim_gpu_take(struct sim_qp *qp, struct sim_mr *mr, uint64_t address, const char *data,
		  uint32_t size);
/* A completion of a receive or a read lands what is torn but not hidden. */
void sim_gpu_complete(struct sim_qp *qp);
void sim_gpu_read(struct sim_mr *mr);
void sim_gpu_abandon(struct sim_qp *qp);
void sim_gpu_forget(struct sim_process *process, uint64_t backing, uint64_t size);

/* route.c */
const struct sim_gid *sim_port_gid(const struct sim_port *port, uint32_t index);
bool sim_port_holds(const struct sim_port *port, const struct sim_gid *gid);
int sim_route_find(struct sim_qp *qp, const struct ibv_qp_attr *attr, struct sim_route *out);
bool sim_route_holds(const struct sim_qp *qp);
bool sim_route_accepts(const struct sim_qp *qp, const struct sim_packet *packet);

/* wire.c */
struct sim_packet *sim_packet_new(struct sim_qp *qp, enum sim_packet_kind kind, uint32_t psn,
				  uint32_t length, uint32_t size);
void sim_packet_send(struct sim_qp *qp, struct sim_packet *packet);
void sim_packets_free(struct sim_packet_list *packets);
uint32_t sim_burst_size(struct sim_qp *qp);
uint64_t sim_window(const struct sim_qp *qp);

/* requester.c */
void sim_requester_init(struct sim_qp *qp);
void sim_requester_kick(struct sim_qp *qp);
void sim_requester_stop(struct sim_qp *qp);
void sim_requester_receive(struct sim_qp *qp, const struct sim_packet *packet);
void sim_lane_turn(struct sim_timer *timer);

/* responder.c */
void sim_responder_receive(struct sim_qp *qp, const struct sim_packet *packet);

/* fault.c */
enum sim_fate {
	SIM_PASSES,
	SIM_DROPPED,
	SIM_HELD
};

void sim_fault_add(struct sim_engine *engine, const struct sim_fault_spec *spec);
void sim_fault_fire(struct sim_fault *fault);
void sim_faults_free(struct sim_engine *engine);
/* A packet that is held now belongs to the fault. */
enum sim_fate sim_faults_filter(struct sim_packet *packet);
/* Whether a drop of some percent applies, and then whether it takes the burst's next packet. */
bool sim_faults_thin_out(const struct sim_packet *packet);
bool sim_faults_lose_one(const struct sim_packet *packet);
/* 0 if the NIC does not hang; SIM_NEVER if until it is healed. */
uint64_t sim_faults_hang_end(const struct sim_nic *nic);
/* A fault that is to fire in place of the NIC's next receive completion, or NULL. */
struct sim_fault *sim_faults_awaiting_ack(const struct sim_nic *nic);
bool sim_faults_force_rnr(const struct sim_port *port);
void sim_faults_count_bytes(const struct sim_packet *packet, uint64_t bytes);
uint64_t sim_faults_bytes_left(const struct sim_port *port);

/* port.c */
void sim_nic_count(struct sim_port *port, enum sim_nic_counter counter);
void sim_port_init(struct sim_engine *engine, uint32_t index);
void sim_port_raise(struct sim_port *port, uint32_t type);
void sim_link_down(struct sim_port *port, const struct sim_fault_spec *how);
void sim_link_up(struct sim_port *port, const struct sim_fault_spec *how);
void sim_port_unaddress(struct sim_port *port, bool events);
void sim_port_lose_address(struct sim_port *port, uint32_t index, bool events);
void sim_port_address(struct sim_port *port, const struct sim_fault_spec *how);
void sim_port_set_lid(struct sim_port *port, uint32_t lid, bool events);
void sim_nic_die(struct sim_nic *nic);

#endif
