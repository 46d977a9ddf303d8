/*
 * A plugin under test, and the device of it that this rank uses.
 *
 * Errors: reported through failure.h.
 */
#ifndef RW_BENCH_TRANSPORT_H
#define RW_BENCH_TRANSPORT_H

#include "cli/bench/flow.h"

#define RW_NAME_BYTES 80

struct rw_bench_transport {
	char label[RW_NAME_BYTES];
	struct rw_net net;
	bool initialised;
	int device_count;
	int device;
	char device_label[RW_NAME_BYTES];     /* its ports, as the host names them */
	struct nccl_props_v12 props;          /* of that device */
	struct rw_communicator *communicator; /* where NCCL drives it; then only net.path is set */
};

/* `which` and `abi` are as for rw_net_load. */
int rw_bench_transport_load(struct rw_bench_transport *transport, const char *which, int abi);

/* Labels a transport that runs inside NCCL, and turns on NCCL's warnings. */
void rw_bench_transport_name_nccl(struct rw_bench_transport *transport, int version,
				  const char *name);

/* Initialises the plugin, and fails unless it has a device. */
int rw_bench_transport_start(struct rw_bench_transport *transport);

/*
 * Takes entry `turn`, modulo their number, of a list such as "mlx5_0+mlx5_1,2", where + fuses.
 * Without a list, takes that one of all devices.
 */
int rw_bench_transport_choose(struct rw_bench_transport *transport, const char *list, int turn);

/* The shape of a flow on the chosen device. */
struct rw_bench_flow_spec rw_bench_transport_flow(const struct rw_bench_transport *transport,
						  const struct rw_bench_traffic *traffic,
						  size_t largest, bool on_gpu);

/* A zeroed transport is allowed. */
void rw_bench_transport_stop(struct rw_bench_transport *transport);

#endif
