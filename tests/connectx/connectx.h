/*
 * What a test or a benchmark may ask of the emulated ConnectX, under tests/connectx/run. The
 * hardware is chosen by the variables that are listed there, which a process may also set for
 * itself before its first verb.
 *
 * NIC n of host h, mlx5_n there, has the number h * CONNECTX_HOST_NICS + n. Queue pair numbers are
 * each NIC's own. The lowest free one is given out, and so it is with keys and UAR pages.
 *
 * Ownership: each process, a forked child too, has a fabric to itself, unless share joins them.
 * Threading: any thread may call in, but only one may pause, step or advance.
 * Errors:    what the hardware would not survive is printed on stderr, and aborts the process.
 */
#ifndef TEST_CONNECTX_H
#define TEST_CONNECTX_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CONNECTX_HOSTS 8
#define CONNECTX_HOST_NICS 8
#define CONNECTX_EVERY_NIC (-1)

/* On the simulated clock. */
#define CONNECTX_BYTES_PER_NS 50 /* 400 Gb/s, in each direction of each port */
#define CONNECTX_LATENCY_NS 1000 /* from a request's last byte to its completions */

/* Work counts on the NIC where it was posted. */
struct connectx_counters {
	uint64_t doorbells;  /* a register shows only its last two to a step, unless trapped */
	uint64_t blueflames; /* copies compared with their WQEs, which needs a paused NIC */
	uint64_t wqes;
	uint64_t wqe_blocks; /* of 64 bytes */
	uint64_t fetches;    /* payloads that were not inline */
	uint64_t reads;
	uint64_t bytes_written;
	uint64_t bytes_received; /* that were written to this NIC */
	uint64_t gpu_bytes;      /* written into memory from gpu_alloc */
	uint64_t gpu_reads;
	uint64_t cqes;
	uint64_t error_cqes; /* flushes not included */
	uint64_t flushed_cqes;
	uint64_t rnr_waits; /* requests that found no receive */
	uint64_t lost;      /* times that a cut took a queue pair's request, or the answer */

	uint64_t commands; /* that create, modify or register */
	uint64_t registrations;
	uint64_t qps_created;
	uint64_t qp_numbers_reused;
	uint64_t uars_refused;
	uint64_t port_changes;

	/* Alive now. */
	uint64_t contexts, pds, mrs, cqs, qps, uar_pages;

	/* Whole pages that the kernel would hold pinned now. */
	uint64_t qp_bytes, cq_bytes, mr_bytes;
	uint64_t record_bytes; /* doorbell records */
};

struct connectx_qp {
	int nic, peer_nic; /* -1 until it is connected */
	uint32_t number;
	int process;
	int state; /* an enum ibv_qp_state */
	uint32_t uar_page;
	uint32_t send_blocks;
	uint8_t traffic_class, service_level;
	uint64_t wqes, reads, bytes_written;
};

enum connectx_cut {
	CONNECTX_WHOLE,
	CONNECTX_DEAF = 1, /* what it sends still lands, but is never acknowledged */
	CONNECTX_MUTE = 2,
	CONNECTX_CUT = CONNECTX_DEAF | CONNECTX_MUTE,
};

struct connectx {
	/* A thread runs the NICs. Pausing ends it, or keeps it from starting. */
	void (*pause)(bool paused);

	/*
	 * Does all the work that doorbells have announced, and returns whether there was any. The
	 * simulated clock moves to the end of it.
	 */
	bool (*step)(void);

	/*
	 * Pauses the NICs for good, and stops CLOCK_MONOTONIC, for the caller or for every thread.
	 * From now on requests take time on the wire, and only step and advance move the clock.
	 */
	void (*simulate_clock)(bool every_thread);

	/* Moves the simulated clock by this much, and does the work that ends by then. */
	bool (*advance)(uint64_t ns);

	/* Speeds up CLOCK_MONOTONIC and epoll_wait, here and in later children. The clock jumps. */
	void (*hasten)(unsigned factor);

	/*
	 * Pauses the NICs, and for good traps each store to a UAR page, so that no doorbell hides
	 * another, and each must end in an sfence. It takes SIGSEGV and SIGTRAP, and does not work
	 * under valgrind.
	 */
	void (*trap_doorbells)(void);

	/* Of one NIC, or CONNECTX_EVERY_NIC. */
	struct connectx_counters (*counters)(int nic);

	/* Walks the live queue pairs. Start with *cursor 0; false ends the walk. */
	bool (*next_qp)(uint32_t *cursor, struct connectx_qp *out);

	/* Silently: the port stays active, and loopback works. Waiting requests go on once whole.
	 */
	void (*cut)(int nic, enum connectx_cut cut);

	/* A port that is down is cut too, and says so in its state and by an event. */
	void (*set_port)(int nic, bool up);

	/*
	 * The queue pair's next request, or the next receive that a peer consumes, ends with this
	 * MLX5_CQE_SYNDROME_*, and the rest are flushed. That peer gets a remote operation error.
	 */
	void (*fail_send)(int nic, uint32_t qp_number, uint8_t syndrome, uint8_t vendor_syndrome);
	void (*fail_receive)(int nic, uint32_t qp_number, uint8_t syndrome,
			     uint8_t vendor_syndrome);

	/*
	 * A NIC has only this many UAR pages; or refuses the next so many, as if others held them
	 * for a moment. libmlx5 takes one to open a device, up to eight for plain queue pairs, and
	 * one for every two thread domains. Both take CONNECTX_EVERY_NIC.
	 */
	void (*limit_uars)(int nic, unsigned pages);
	void (*refuse_uars)(int nic, unsigned times);

	/* Memory that a NIC can reach and the CPU cannot, except through its view. NULL: errno. */
	void *(*gpu_alloc)(size_t size);
	void *(*gpu_view)(const void *pointer);
	void (*gpu_free)(void *pointer);

	/* A descriptor that stands for this memory, of either kind, or a negative errno. */
	int (*dmabuf_export)(const void *pointer, size_t size);

	/* Makes a new fabric, which the caller and the children that it forks from now on share. */
	void (*share)(void);

	/* Every NIC and command waits in between, so that a process can be stopped outside them. */
	void (*lock)(void);
	void (*unlock)(void);
};

/* NULL unless the process runs under tests/connectx/run. */
static inline const struct connectx *connectx_find(void)
{
	return dlsym(RTLD_DEFAULT, "connectx_controls");
}

#endif
