/*
 * The transport as the ABI adapters see it: NCCL's operations, in their newest form.
 *
 * Threading: as NCCL's contract. One thread at a time drives a connection's data path, while
 *            another may register and deregister on it.
 * Errors:    NCCL's codes. The cause has been logged.
 */
#ifndef RW_TRANSPORT_NET_TRANSPORT_H
#define RW_TRANSPORT_NET_TRANSPORT_H

#include "device/device.h"
#include "memory/region.h"

#define RW_MAX_RECVS 8
#define RW_MAX_MESSAGE ((size_t)INT32_MAX) /* test() reports sizes as int */

/* What the NCCL that loaded us can do. */
struct rw_host {
	int abi_version;
	nccl_logger_t logger;
	nccl_profiler_t profiler; /* may be NULL */
};

struct rw_context;

/* The first context starts the plugin, and closing the last one stops it. */
nccl_result_t rw_context_open(const struct rw_host *host, int traffic_class,
			      struct rw_context **context);
nccl_result_t rw_context_close(void *context);
int rw_context_traffic_class(const struct rw_context *context);

/* Logs and returns NULL if there is no such device. */
const struct rw_device *rw_find_device(int dev);

nccl_result_t rw_listen(struct rw_context *context, int dev, void *handle, void **listen_comm);
nccl_result_t rw_connect(struct rw_context *context, int dev, int traffic_class, void *handle,
			 void **send_comm);
nccl_result_t rw_accept(void *listen_comm, void **recv_comm);
nccl_result_t rw_close_listen(void *listen_comm);
nccl_result_t rw_close(void *comm);

nccl_result_t rw_reg_mr(void *comm, const struct rw_buffer *buffer, void **mhandle);
nccl_result_t rw_dereg_mr(void *comm, void *mhandle);

nccl_result_t rw_isend(void *comm, void *data, size_t size, int tag, void *mhandle, void *phandle,
		       void **request);
nccl_result_t rw_irecv(void *comm, int n, void **data, size_t *sizes, int *tags, void **mhandles,
		       void **phandles, void **request);
nccl_result_t rw_iflush(void *comm, int n, void **data, int *sizes, void **mhandles,
			void **request);
nccl_result_t rw_test(void *request, int *done, int *sizes);

#endif
