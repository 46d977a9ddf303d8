/*
 * The stand-in libibverbs: the driver's side of the protocol. The engine is in the fabric's
 * server, or, on a virtual clock and when embedded, in this process behind the session's lock.
 *
 * Errors are positive errno values until they leave a verb, each by that verb's own convention.
 */
#ifndef SIM_DRIVER_H
#define SIM_DRIVER_H

#include <errno.h>
#include <sys/queue.h>

#include "sim/engine/engine.h"
#include "sim/lock.h"
#include "sim/preload/preload.h"
#include "sim/unseen.h"
#include "sim/verbs/private.h"

#define SIM_ARENA_CLASSES 33

struct sim_device {
	struct ibv_device ibv;
	const struct sim_nic_spec *spec;
	uint16_t deaths; /* when it was last listed */
};

/* A logical process of an engine in this process. */
struct sim_user {
	LIST_ENTRY(sim_user) link;
	int id;
	struct sim_process *process;
};

/* What every verbs object has. Closing a context frees what is left of its objects. */
struct sim_resource {
	LIST_ENTRY(sim_resource) link;
	struct sim_verbs_context *context;
	void *owner; /* the allocation that holds this */
	uint32_t handle;
	void *queue;
	size_t queue_size;
	struct sim_allocation *pinned;
	atomic_uint unacked; /* events */
};

struct sim_verbs_context {
	LIST_ENTRY(sim_verbs_context) link;
	LIST_HEAD(, sim_resource) resources;
	const struct sim_nic_spec *nic;
	struct sim_process *process; /* NULL with a server */
	uint32_t handle;
	unsigned generation;
	struct verbs_context verbs;
};

struct sim_verbs_pd {
	struct ibv_pd ibv;
	struct sim_resource resource;
};

/* One of an ionic queue pair's two queues, under the lock of its completion queue. */
struct sim_ionic_queue {
	TAILQ_ENTRY(sim_ionic_queue) link;
	struct sim_verbs_qp *qp;
	bool flushing, listed;
};

/* A record of a posted receive, and beside it the slot of the ring that has the same index. */
struct sim_ionic_entry {
	uint64_t wr_id;
	uint32_t next_free;
	bool posted;
	uint32_t slot_record;
};

struct sim_ionic_qp {
	struct sim_ionic_queue queues[2]; /* sends, receives */
	uint64_t first_position;          /* of the receive that took slot 0 */
	uint32_t slots, first_free;
	struct sim_ionic_entry *entries; /* under the queue pair's lock */
};

struct sim_verbs_cq {
	struct ibv_cq ibv;
	struct sim_resource resource;
	struct sim_lock lock;
	uint64_t random;
	TAILQ_HEAD(, sim_ionic_queue) to_flush[2]; /* sends, receives */
	bool flush_due;
};

struct sim_verbs_qp {
	struct ibv_qp ibv;
	struct sim_resource resource;
	struct sim_lock lock;
	struct ibv_qp_cap cap;
	bool signal_all;
	_Atomic uint64_t sq_freed, rq_freed;
	struct sim_ionic_qp ionic;
};

struct sim_fail_rule {
	uint64_t verbs, skip, times;
	int err;
};

struct sim_session {
	struct sim_lock lock;
	atomic_bool joined;
	bool embedded, virtual, woke;
	unsigned generation; /* contexts of an earlier one belong to a parent process */
	uint32_t host;
	struct sim_spec *spec;
	struct sim_device *devices;
	LIST_HEAD(, sim_verbs_context) contexts;
	const struct sim_preload *preload;

	int channel; /* with an engine of our own: the lock that keeps other processes out */
	char *arena;
	uint64_t arena_used;
	void *free_blocks[SIM_ARENA_CLASSES];

	struct sim_engine *engine;
	struct sim_unmap_log unmaps;
	char *folder;
	LIST_HEAD(, sim_user) users;
	struct sim_user *user;
	struct rw_sim_hooks hooks;
	uint64_t epoch;
	_Atomic uint64_t last_activity;
	int *ready_fds; /* to tell the hook of, once unlocked */
	size_t ready_count;

	struct sim_lock fail_lock;
	atomic_uint rule_count;
	struct sim_fail_rule rules[SIM_MAX_FAILS];
};

extern struct sim_session sim_session;

static inline struct sim_verbs_context *sim_context_of(struct ibv_context *context)
{
	return SIM_CONTAINER(context, struct sim_verbs_context, verbs.context);
}

/* session.c. Joining says why it failed on stderr. */
int sim_join(void);
int sim_embed(const char *text, uint64_t seed, const struct rw_sim_hooks *hooks);
int sim_become(const char *host, int process);
void sim_detach(void);
void sim_complain(const char *format, ...) SIM_PRINTF(1, 2);

/* call.c. A NULL context means the current process. */
uint64_t sim_now(void);
void sim_pass_time(uint64_t ns);
void sim_run_due(void);
uint64_t sim_run_virtually(uint64_t until);
void sim_note_ready(void *arg, int fd);
void sim_session_unlock(void);
void sim_call_locked(struct sim_verbs_context *context, const struct sim_request *request,
		     struct sim_reply *reply);
/* As that, but lets go of the lock while the command waits for its NIC. */
void sim_call_in_turn(struct sim_verbs_context *context, struct sim_request *request,
		      struct sim_reply *reply);
int sim_call(struct sim_verbs_context *context, struct sim_request *request,
	     struct sim_reply *reply);
void sim_ring(struct sim_verbs_qp *qp);
/* Returns EINVAL. */
int sim_report(struct sim_verbs_context *context, const char *format, ...) SIM_PRINTF(2, 3);
int sim_failure_due(enum sim_verb verb);

/* The error that this call of a verb must give, or 0. The context may be NULL. */
static inline int sim_verb_fails(struct sim_verbs_context *context, enum sim_verb verb)
{
	if (context && (context->nic->refused & SIM_VERB_BIT(verb)))
		return EOPNOTSUPP;
	return atomic_load_explicit(&sim_session.rule_count, memory_order_relaxed)
		       ? sim_failure_due(verb)
		       : 0;
}

/* resource.c. Creating sends the request, and frees the owner if that fails. */
void *sim_fail_with(int err);
int sim_resource_create(struct sim_resource *resource, struct ibv_context *context, void *owner,
			size_t queue_size, struct sim_request *request, struct sim_reply *reply);
/* If this is true, the caller frees it. */
bool sim_resource_destroy(struct sim_resource *resource, enum sim_op op, enum sim_verb verb,
			  int *err);
void sim_resource_free(struct sim_resource *resource);
void sim_context_free(struct sim_verbs_context *context);

/* data_path.c */
int sim_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int sim_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int sim_poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc);
void sim_purge_completions(struct sim_verbs_qp *qp);

/* ionic.c. The entries lie after the queue pair, in its allocation. */
static inline bool sim_is_ionic(const struct sim_resource *resource)
{
	return resource->context->nic->profile.ionic;
}

uint32_t sim_ionic_slots(const struct ibv_qp_cap *cap);
void sim_ionic_reset(struct sim_verbs_qp *qp);
/* Needs the queue pair's lock. */
void sim_ionic_record(struct sim_verbs_qp *qp, uint64_t position, uint64_t wr_id);
void sim_ionic_posted(struct sim_verbs_qp *qp, bool receive);
void sim_ionic_stopped(struct sim_verbs_qp *qp);
/* A count, or a negative errno. */
int sim_ionic_poll(struct sim_verbs_cq *cq, int count, struct ibv_wc *wc);

/* gpu.c. Pinning points the region at the allocation's real bytes, and holds them. */
void *sim_gpu_alloc(int gpu, size_t size);
int sim_gpu_free(void *ptr);
void *sim_gpu_view(const void *ptr);
int sim_dmabuf_export(const void *ptr, size_t size);
int sim_dmabuf_export_pcie(const void *ptr, size_t size);
int sim_pin_address(struct sim_region *region, struct sim_allocation **out);
int sim_pin_dmabuf(int fd, uint64_t offset, struct sim_region *region, struct sim_allocation **out);
void sim_unpin(struct sim_allocation *allocation);

/* The optional verbs, which optional.c exports unless the fabric file says otherwise. */
struct ibv_mr *sim_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned access);
struct ibv_mr *sim_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access);
int sim_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
		     struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size);
ssize_t sim_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			    size_t max_entries, uint32_t flags, size_t entry_size);
int sim_query_port_speed(struct ibv_context *context, uint32_t port, uint64_t *speed);
int sim_get_pkey_index(struct ibv_context *context, uint8_t port, __be16 pkey);
int sim_query_ece(struct ibv_qp *qp, struct ibv_ece *ece);
int sim_set_ece(struct ibv_qp *qp, struct ibv_ece *ece);
int sim_query_qp_data_in_order(struct ibv_qp *qp, enum ibv_wr_opcode op, uint32_t flags);
enum ibv_fork_status sim_is_fork_initialized(void);

/* query.c */
enum ibv_port_state sim_verbs_port_state(enum sim_port_state state);
void sim_install_queries(struct verbs_context *verbs);

#endif
