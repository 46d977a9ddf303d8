/* Plays NCCL's part towards our CollNet table of one version, in a process on a simulated host. */
#ifndef TEST_COLLNET_HOST_H
#define TEST_COLLNET_HOST_H

#include "mock.h"
#include "support/check.h"

/* Two cards: the first has two functions, which are fused. */
#define THREE_PORTS                                                                         \
	"host h peermem=yes\nnic mlx5_{n} count=2 profile=connectx-ib pci=0000:c0:00.{n}\n" \
	"nic mlx5_2 profile=connectx-ib pci=0000:d0:00.0\n"
#define THREE_PORTS_SHUFFLED "mlx5_2,mlx5_9,mlx5_1,mlx5_0"

#define for_each_abi(abi) for (int(abi) = NCCL_ABI_OLDEST; (abi) <= NCCL_ABI_NEWEST; (abi)++)

struct trial {
	int abi;
	int dlopen_flags;    /* more of them, for our plugin */
	const char *vendor;  /* as in libnccl-net-VENDOR.so; NULL: no plugin is named */
	const char *devices; /* the vendor's; NULL: THREE_PORTS_SHUFFLED */
	const char *quirks;  /* may be NULL */
	const char *expected;
};

union coll_table {
	struct nccl_collnet_v6 v6;
	struct nccl_collnet_v7 v7;
	struct nccl_collnet_v8 v8;
	struct nccl_collnet_v9 v9;
	struct nccl_collnet_v11 v11;
	struct nccl_collnet_v12 v12;
};

union net_table {
	struct nccl_net_v6 v6;
	struct nccl_net_v7 v7;
	struct nccl_net_v8 v8;
	struct nccl_net_v9 v9;
	struct nccl_net_v10 v10;
	struct nccl_net_v11 v11;
	struct nccl_net_v12 v12;
};

/* In the process of a trial. */
extern const struct trial *trial;
extern const union coll_table *coll;
extern const union net_table *net;

/* For a slot that has one signature, but not one place. */
#define COLL_SLOT(slot) (trial->abi < 8 ? coll->v6.slot : coll->v8.slot)

/* cmocka's set-up and teardown. The state is the text of a host; NULL: THREE_PORTS. */
int start_fabric(void **state);
int stop_fabric(void **state);

/* Runs it in a new process, with our plugin loaded and not started. */
void run_trial(const struct trial *trial, void (*run)(void));

struct comm {
	void *net_context;
	void *context;
	nccl_result_t result; /* of CollNet's init */
};

struct comm open_comm(uint64_t comm_id);
void close_comm(const struct comm *comm);

/* Through one table, as NCCL does through both. From v9. */
int fuse_first_two(bool through_collnet);

/* "mlx5_0:1", by the vendor's account. Valid until this thread's next call. */
const char *vendor_device_for(const struct comm *comm, int dev);

void listen_on_the_net(const struct comm *comm);

const char *vendor_path(const char *vendor);
bool vendor_is_loaded(const char *vendor);
struct mock_record *vendor_record(void);
struct mock_counts vendor_counts(void);

RW_PRINTF(1, 2) void expect_call(const char *format, ...);

/* How many we gave, and what the last one holds. */
void expect_warnings(int count, const char *text);

#endif
