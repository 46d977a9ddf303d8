/*
 * Drives any NCCL network plugin, or NCCL's own transport, through one set of calls whatever its
 * ABI version. The calls have the newest version's arguments and add no behaviour of their own.
 *
 * Ownership: struct rw_net is a plain value. A copy made before rw_net_init is another context
 *            (v11+) on the same library. Libraries stay loaded.
 * Threading: as the plugin ABI.
 */
#ifndef RW_CLI_NET_H
#define RW_CLI_NET_H

#include <stdbool.h>

#include "nccl_net_abi.h"

/* The most buffers that one rw_net_irecv takes. */
#define RW_NET_MAX_GROUP 32

struct rw_net {
	const char *name; /* the table's */
	const char *path; /* of the library; NULL for a table given by the caller */
	int abi;
	int nccl_version; /* ncclGetVersion's code for NCCL's own transports, otherwise 0 */
	union {
		const void *any;
		const struct nccl_net_v6 *v6;
		const struct nccl_net_v7 *v7;
		const struct nccl_net_v8 *v8;
		const struct nccl_net_v9 *v9;
		const struct nccl_net_v10 *v10;
		const struct nccl_net_v11 *v11;
		const struct nccl_net_v12 *v12;
	} table;

	/*
	 * These may be changed before rw_net_init. NCCL's own transports ignore the logger and
	 * write where NCCL_DEBUG and NCCL_DEBUG_FILE say.
	 */
	nccl_logger_t logger;           /* rw_net_log_to_stderr */
	nccl_profiler_t profiler;       /* NULL */
	struct nccl_comm_config config; /* no traffic class */
	uint64_t comm_id;

	void *context;
};

struct rw_net_error {
	char text[1024];
};

/*
 * Loads what `which` names:
 *   NULL, "railweave"         the plugin that belongs to this program
 *   a path, or a name x       as NCCL_NET_PLUGIN does: x, then libnccl-net-x.so
 *   "nccl", "nccl:PATH"       the IB transport inside libnccl
 *   "nccl-socket[:PATH]"      its socket transport, which needs a GPU to connect
 * abi 0 takes the newest version there is; libnccl has only one. Returns 0, or a negative errno
 * with cause and remedy in error: -ENOENT no such library, -ENOTSUP no such table.
 */
int rw_net_load(const char *which, int abi, struct rw_net *net, struct rw_net_error *error);

/* The newest ABI version of a release, by ncclGetVersion's code; 0 if it is from before v6. */
int rw_net_abi_of_nccl(int nccl_version);

/* For a table that the caller already has. */
void rw_net_from_table(const void *table, int abi, struct rw_net *net);

/* Whether NCCL_DEBUG is INFO or TRACE. */
bool rw_net_is_verbose(void);

/* Prints warnings, and the rest too if so. */
void rw_net_log_to_stderr(int level, unsigned long subsystems, const char *file, int line,
			  const char *format, ...);

/* "remote error" and the like. */
const char *rw_net_result_name(nccl_result_t result);

nccl_result_t rw_net_init(struct rw_net *net);

/* Succeeds without a call before v11, as does rw_net_set_attr. */
nccl_result_t rw_net_finalize(struct rw_net *net);
nccl_result_t rw_net_set_attr(const struct rw_net *net, struct nccl_net_attr *attr);

nccl_result_t rw_net_devices(const struct rw_net *net, int *count);

/*
 * The plugin gets a structure full of junk, as it may from NCCL. Fields that its version lacks
 * read as NCCL would take them: one member, no rail or plane, messages up to INT_MAX bytes.
 */
nccl_result_t rw_net_properties(const struct rw_net *net, int dev, struct nccl_props_v12 *props);

/* NCCL_INVALID_USAGE without makeVDevice, or with more members than the version holds. */
bool rw_net_can_fuse(const struct rw_net *net);
nccl_result_t rw_net_fuse(const struct rw_net *net, const int *members, int count, int *dev);

nccl_result_t rw_net_listen(const struct rw_net *net, int dev, void *handle, void **listen_comm);
nccl_result_t rw_net_connect(const struct rw_net *net, int dev, void *handle, void **send_comm);
nccl_result_t rw_net_accept(const struct rw_net *net, void *listen_comm, void **recv_comm);
nccl_result_t rw_net_close_send(const struct rw_net *net, void *send_comm);
nccl_result_t rw_net_close_recv(const struct rw_net *net, void *recv_comm);
nccl_result_t rw_net_close_listen(const struct rw_net *net, void *listen_comm);

/* Here and below, a size that the version's int cannot hold gives NCCL_INVALID_ARGUMENT. */
nccl_result_t rw_net_reg_mr(const struct rw_net *net, void *comm, void *data, size_t size, int type,
			    void **mr);

/* NCCL_INVALID_USAGE if the table lacks it. */
nccl_result_t rw_net_reg_dmabuf(const struct rw_net *net, void *comm, void *data, size_t size,
				int type, uint64_t offset, int fd, void **mr);
nccl_result_t rw_net_dereg_mr(const struct rw_net *net, void *comm, void *mr);

/* *request reaches the plugin as the caller left it. The plain forms pass no profiler handles. */
nccl_result_t rw_net_isend(const struct rw_net *net, void *comm, void *data, size_t size, int tag,
			   void *mr, void **request);
nccl_result_t rw_net_isend_profiled(const struct rw_net *net, void *comm, void *data, size_t size,
				    int tag, void *mr, void *phandle, void **request);
nccl_result_t rw_net_irecv(const struct rw_net *net, void *comm, int n, void **data, size_t *sizes,
			   int *tags, void **mrs, void **request);
nccl_result_t rw_net_irecv_profiled(const struct rw_net *net, void *comm, int n, void **data,
				    size_t *sizes, int *tags, void **mrs, void **phandles,
				    void **request);
nccl_result_t rw_net_iflush(const struct rw_net *net, void *comm, int n, void **data, int *sizes,
			    void **mrs, void **request);
nccl_result_t rw_net_test(const struct rw_net *net, void *request, int *done, int *sizes);

#endif
