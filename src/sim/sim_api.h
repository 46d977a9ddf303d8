/*
 * What the stand-in libibverbs.so.1 offers beside the verbs: faults, counters, GPU memory and
 * simulated time. docs/simulator.md describes the fabric file, and
 * docs/contributing/simulator.md the model.
 *
 * Ports are named HOST:NIC or HOST:NIC:PORT. The first call here or to a verb joins the fabric
 * that RAILWEAVE_SIM_DIR names; a forked child joins afresh.
 *
 * Threading: any thread may call in, except that embed, detach and become need the others out.
 * Errors:    0 or a negative errno. The cause of a failure is printed on stderr.
 */
#ifndef RW_SIM_API_H
#define RW_SIM_API_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "verbs_abi.h"

#define RW_SIM_NAME_MAX 64
#define RW_SIM_NEVER UINT64_MAX

/* For a port, objects that belong to a whole device count on its first port. */
struct rw_sim_counters {
	/* Data path. */
	uint64_t doorbells;        /* post_send calls that posted something */
	uint64_t send_wrs;         /* work requests in them */
	uint64_t inline_wrs;       /* of those, inline */
	uint64_t read_wrs;         /* of those, RDMA reads */
	uint64_t imm_wrs;          /* of those, writes with an immediate */
	uint64_t payload_fetches;  /* work requests whose payload the NIC read from memory */
	uint64_t recv_posts;       /* post_recv calls */
	uint64_t recv_wrs;         /* work requests in them */
	uint64_t completions;      /* written, of every kind */
	uint64_t recv_completions; /* of those, for receives */
	uint64_t arrivals;         /* of those, the successes */
	uint64_t polls;            /* poll_cq calls */
	uint64_t bytes_sent;       /* payload, with retransmissions */
	uint64_t bytes_received;   /* payload accepted */
	uint64_t gpu_flushes;      /* non-empty RDMA reads of GPU memory served */
	uint64_t adds_served;      /* fetch-and-adds, without their duplicates */
	uint64_t torn_writes;      /* of more than a word, into a GPU that tears them */

	/* Trouble. */
	uint64_t error_completions; /* flushes not included */
	uint64_t flushed_completions;
	uint64_t completions_lost; /* receives that a NIC acknowledged as it died */
	uint64_t access_errors;    /* bad key, range or right, counted where it was found */
	uint64_t queue_full;       /* posts refused with ENOMEM */
	uint64_t rnr_events;       /* counted at the receiver */
	uint64_t timeouts;         /* acknowledgement timers that ran out */
	uint64_t sequence_naks;    /* gaps that a receiver reported */
	uint64_t packets_dropped;
	uint64_t packets_strayed; /* met a queue pair that was made after they were sent */
	uint64_t late_packets;    /* placed after their sender's queue pair had failed or gone */
	uint64_t async_events;
	uint64_t faults_fired;
	uint64_t verbs_failed; /* by fail_verb or a "fail" line */
	uint64_t violations;

	/* Control commands, failed ones included. The total leaves queries out. */
	uint64_t commands;
	uint64_t open_device, close_device, alloc_pd, dealloc_pd, reg_mr, dereg_mr;
	uint64_t create_cq, destroy_cq, create_qp, modify_qp, destroy_qp;
	uint64_t queries;
	uint64_t down_port_queries; /* query_port calls that found the port down */

	/* A NIC's command queue, which queries of a device, port or queue pair go through too. */
	uint64_t commands_run;
	uint64_t commands_blocked;   /* by a hang */
	uint64_t commands_timed_out; /* of those */

	/* Alive now. */
	uint64_t live_contexts, live_pds, live_mrs, live_cqs, live_qps;
	uint64_t registered_bytes;
	uint64_t queue_bytes; /* what a ConnectX driver would pin for these queues */

	/* The libcudart stand-in. */
	uint64_t cuda_calls;
	uint64_t cuda_contexts_created; /* by a call from a thread that had set no device */
};

struct rw_sim_qp_info {
	char port[2 * RW_SIM_NAME_MAX + 8]; /* HOST:NIC:PORT */
	char peer[2 * RW_SIM_NAME_MAX + 8]; /* where its address leads now; empty if nowhere */
	int process;                        /* process id, or the number given to become */
	uint32_t qp_num;
	struct ibv_qp_attr attr; /* as set, with the present state and the capacities */
	uint16_t pkey;
	bool ece_set;
	bool ooo_recv;
	int bond_member;
	int uplink; /* chosen by ECMP; -1 if the route has none */
	uint64_t bytes_sent, bytes_received;
};

struct rw_sim_mr_info {
	char nic[2 * RW_SIM_NAME_MAX + 8]; /* HOST:NIC */
	int process;
	uint64_t iova, length;
	unsigned access;
	int gpu; /* -1 for host memory */
	bool dmabuf, data_direct, pcie_mapping;
};

/* For embed. Only now may be called with the simulator's lock held, so the others may call in. */
struct rw_sim_hooks {
	void *arg;
	/* Nanoseconds. NULL: CLOCK_MONOTONIC. */
	uint64_t (*now)(void *arg);
	/*
	 * The caller's control command waits or takes this long; it may sleep. One command may be
	 * charged several times. NULL: commands are free.
	 */
	void (*charge)(void *arg, uint64_t ns);
	/* An event was queued, so this async_fd is readable. May be NULL. */
	void (*async_ready)(void *arg, int async_fd);
};

struct rw_sim_api {
	/* Applies or schedules a fault: a "fault" line without that word, as "down a:mlx5_0". */
	int (*fault)(const char *text);

	/*
	 * Makes the nth call from now (1 is the next) of a verb in this process fail with err, and
	 * times - 1 more after it. The verb is named without "ibv_", or is "any" (all that can
	 * fail), or "control" (those but post_send, post_recv and poll_cq). Replaces earlier rules;
	 * nth 0 only clears them. verbs_failed tells whether the call was reached.
	 */
	int (*fail_verb)(const char *verb, uint64_t nth, int err, uint64_t times);

	/* scope: NULL for this process, "*" for the fabric, or HOST, HOST:NIC or HOST:NIC:PORT. */
	int (*counters)(const char *scope, struct rw_sim_counters *out);

	/* Walk the live objects of every process. Start with *cursor 0; -ENOENT ends the walk. */
	int (*next_qp)(uint32_t *cursor, struct rw_sim_qp_info *out);
	int (*next_mr)(uint32_t *cursor, struct rw_sim_mr_info *out);

	/*
	 * From now on ibv_get_device_list and the GPU calls see this host (a name or an index).
	 * On a virtual clock or when embedded, what is opened next, and "this process" above,
	 * belong to the logical process with this number; the first is 0. Otherwise pass 0.
	 */
	int (*become)(const char *host, int process);

	/* The fabric's time in nanoseconds. CLOCK_MONOTONIC follows it unless embedded. */
	uint64_t (*now)(void);
	/* Lets this much of it pass, as work on the calling thread would. */
	void (*advance)(uint64_t ns);
	/* Lets it pass until no packet is queued or in flight. Retry timers are not waited for. */
	void (*wait_idle)(void);

	/* Memory of this host's gpu-th GPU, 64 KiB aligned. The CPU faults on it. NULL: errno. */
	void *(*gpu_alloc)(int gpu, size_t size);
	/* Registrations keep the old pages, and the next allocation may take the address. */
	int (*gpu_free)(void *ptr);
	/* The same bytes as the GPU sees them, to read, write or watch. NULL if not GPU memory. */
	void *(*gpu_view)(const void *ptr);
	/* Lets up to this many hidden or torn pieces land, in random order. Returns those left. */
	long (*gpu_land)(unsigned pieces);
	/* A dma-buf descriptor for a page-aligned range of GPU memory, or of host memory. */
	int (*dmabuf_export)(const void *ptr, size_t size);
	/* The same, mapped for PCIe. -EOPNOTSUPP unless it is the memory of a GPU with c2c=yes. */
	int (*dmabuf_export_pcie)(const void *ptr, size_t size);

	/*
	 * Leaves any fabric and starts a private one in this process, with no thread, file or
	 * socket. Its events run inside run, post_send, poll_cq and control commands. The seed
	 * replaces the file's.
	 */
	int (*embed)(const char *fabric_text, uint64_t seed, const struct rw_sim_hooks *hooks);
	/* When run next has something to do, or RW_SIM_NEVER. */
	uint64_t (*next_event)(void);
	/* Runs every event that is due. */
	void (*run)(void);
	/* As SIGKILL of a logical process: its objects vanish and its verbs fail with EIO. */
	int (*kill_process)(int process);

	/* Leaves the fabric and frees every verbs object. The next call joins afresh. */
	void (*detach)(void);

	/* The enum ibv_port_state that sysfs shows, also when embedded. Free, and never blocked. */
	int (*port_state)(const char *port);
};

/* NULL unless libibverbs.so.1 is the stand-in. To pick the stand-in, dlopen it by path first. */
static inline const struct rw_sim_api *rw_sim_find(void)
{
	void *lib = dlopen("libibverbs.so.1", RTLD_NOW);

	return lib ? (const struct rw_sim_api *)dlsym(lib, "rw_sim_api") : NULL;
}

#endif
