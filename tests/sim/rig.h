/*
 * Plain verbs for the simulator's own tests, which link the real libibverbs and so also show that
 * the stand-in can replace it. Every helper asserts that it worked.
 */
#ifndef TEST_SIM_RIG_H
#define TEST_SIM_RIG_H

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "support/fabric.h"

#define US 1000ULL
#define MS (1000 * US)
#define SECOND (1000 * MS)
#define KIB 0x400UL
#define MIB 0x100000UL

#define BUFFER_SIZE MIB
#define DEPTH 16
#define RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

/* With these, a request that is never answered fails after eight waits of about 1 ms. */
#define TIMEOUT_CODE 8
#define RETRY_TIME (8 * (4096ULL << TIMEOUT_CODE))

#define VIRTUAL "fabric 1\nclock virtual\n"
#define TWO_HOSTS "host a\nnic n\nhost b\nnic n\n"
#define GPU_HOSTS(gpu, nic)                                                                      \
	"host a\nnic n\nhost b peermem=yes\ngpu pcie_switch=s " gpu "\nnic n pcie_switch=s " nic \
	"\nnic far\n"

#define TEST(name) cmocka_unit_test_teardown(name, stop_fabric)
#define COUNT(scope, field) (counters_of(scope).field)

/* What one end tells the other. */
struct address {
	union ibv_gid gid;
	uint16_t lid;
	uint32_t qpn, psn, rkey;
	uint64_t buffer;
};

struct rig_end {
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	char *buffer;
	struct ibv_qp_attr attr; /* for the steps to RTR and RTS; a test may change it first */
	struct address own, peer;
};

extern const struct rw_sim_api *sim;
extern struct rig_end a, b;

void start_fabric(const char *text);
int stop_fabric(void **state);
/* The fabric must end with this many violations, not with none. */
void expect_violations(int count);
struct rw_sim_counters counters_of(const char *scope);

struct ibv_context *open_nic(const char *host, const char *nic);
/* In INIT, on port 1 with its last GID. Everything is freed when the fabric stops. */
void open_end(struct rig_end *end, const char *host, const char *nic);
void replace_qp(struct rig_end *end, struct ibv_qp_cap cap, bool signal_all);
void use_gid(struct rig_end *end, int index);
void use_memory(struct rig_end *end, void *buffer, struct ibv_mr *mr);
int to_rtr(struct rig_end *end, const struct address *peer);
void connect_to(struct rig_end *end, const struct address *peer);
void connect_ends(struct rig_end *one, struct rig_end *other);
/* Opens a:n and b:n; start_pair also connects them. */
void open_pair(const char *text);
void start_pair(const char *text);
void set_state(struct rig_end *end, enum ibv_qp_state state);

/* Signalled, from the start of this end's buffer to the start of the peer's. */
int try_post(struct rig_end *end, enum ibv_wr_opcode opcode, uint32_t size, unsigned flags);
void post(struct rig_end *end, enum ibv_wr_opcode opcode, uint32_t size);
void post_receive(struct rig_end *end, uint32_t size);

struct ibv_wc next_completion(struct rig_end *end);
struct ibv_wc expect_status(struct rig_end *end, enum ibv_wc_status status);
void expect_no_completion(struct rig_end *end);
/* A write of the whole pattern, checked. */
void expect_transfer(struct rig_end *from, struct rig_end *to, uint32_t size);
/* The next event's type, acknowledged, or -1 if there is none now. */
int next_event(struct rig_end *end);

/* As start_pair, with b's buffer on its GPU. Returns the GPU's view of it. */
void *start_with_gpu(const char *text, const char *nic);
/* The pattern from a to b, unchecked. */
void deliver(uint32_t size, uint64_t seed);
/* A read of b's buffer through this NIC of b's. */
void flush_through(const char *nic, uint32_t size);

void fill(void *buffer, size_t size, uint64_t seed);
/* How many 8-byte words hold what fill put there. */
size_t words_filled(const void *buffer, size_t size, uint64_t seed);

#endif
