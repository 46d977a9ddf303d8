/*
 * The binary interface between NCCL and a network plugin, versions 6 to 12.
 *
 * A plugin exports one table per version, as the data symbol ncclNetPlugin_vN. The assertions at
 * the end pin every layout for LP64 targets.
 */
#ifndef RW_NCCL_NET_ABI_H
#define RW_NCCL_NET_ABI_H

#include <stddef.h>
#include <stdint.h>

#define NCCL_ABI_OLDEST 6
#define NCCL_ABI_NEWEST 12

#define NCCL_HANDLE_BYTES 128
#define NCCL_MAX_REQUESTS 32
#define NCCL_MAX_P2P_BYTES (1ULL << 40)
#define NCCL_UNDEFINED (-1) /* traffic class, rail, plane */

/* In *request on entry to irecv (v9+): the receive uses LL or LL128. */
#define NCCL_OPTIONAL_RECV_COMPLETION ((void *)1)

typedef enum {
	NCCL_SUCCESS,
	NCCL_UNHANDLED_CUDA_ERROR,
	NCCL_SYSTEM_ERROR,
	NCCL_INTERNAL_ERROR,
	NCCL_INVALID_ARGUMENT,
	NCCL_INVALID_USAGE,
	NCCL_REMOTE_ERROR,
	NCCL_IN_PROGRESS, /* never returned by a plugin: most callers take it for success */
	NCCL_TIMEOUT,
} nccl_result_t;

enum nccl_pointer_type {
	NCCL_PTR_HOST = 1,
	NCCL_PTR_CUDA = 2,
	NCCL_PTR_DMABUF = 4,
};

enum nccl_log_level {
	NCCL_LOG_NONE,
	NCCL_LOG_VERSION,
	NCCL_LOG_WARN,
	NCCL_LOG_INFO,
	NCCL_LOG_ABORT,
	NCCL_LOG_TRACE,
};

#define NCCL_SUBSYS_INIT 0x1UL
#define NCCL_SUBSYS_NET 0x10UL
#define NCCL_SUBSYS_ENV 0x80UL
#define NCCL_SUBSYS_ALL (~0UL)

typedef void (*nccl_logger_t)(int level, unsigned long subsystems, const char *file, int line,
			      const char *format, ...);

enum nccl_profiler_action {
	NCCL_PROFILER_START, /* dereferences phandle */
	NCCL_PROFILER_STOP,
};

#define NCCL_PROFILER_ID_IB 0x10001
#define NCCL_PROFILER_EVENT_QP 1

typedef nccl_result_t (*nccl_profiler_t)(void **event, int action, void *phandle, int64_t plugin_id,
					 void *data);

struct nccl_profiler_ib_event {
	uint8_t type;
	_Alignas(8) int device;
	uint64_t wr_id;
	int opcode;
	int qp_num;
	size_t length;
};

#define NCCL_NET_DEVICE_HOST 0

struct nccl_device_handle {
	int type;
	int version;
	void *handle;
	size_t size;
	int needs_proxy_progress;
};

struct nccl_comm_config {
	int traffic_class;
};

struct nccl_comm_attr {
	int32_t max_concurrent_peers;
	int32_t min_concurrent_peers;
	int32_t max_flows_per_peer;
	int32_t min_flows_per_peer;
};

struct nccl_net_attr {
	struct nccl_comm_attr send;
	struct nccl_comm_attr recv;
	uint32_t op;
	uint32_t algo;
	uint32_t proto;
};

#define NCCL_MAX_MEMBERS_V9 4
#define NCCL_MAX_MEMBERS_V12 8

struct nccl_vdevice_v9 {
	int ndevs;
	int devs[NCCL_MAX_MEMBERS_V9];
};

struct nccl_vdevice_v12 {
	int ndevs;
	int devs[NCCL_MAX_MEMBERS_V12];
};

/* Properties: each version inserts or appends fields around these three runs. */
#define NCCL_PROPS_IDENTITY \
	char *name;         \
	char *pci_path;     \
	uint64_t guid;      \
	int ptr_support

#define NCCL_PROPS_CAPACITY \
	int speed;          \
	int port;           \
	float latency;      \
	int max_comms;      \
	int max_recvs

#define NCCL_PROPS_OFFLOAD   \
	int net_device_type; \
	int net_device_version

#define NCCL_PROPS_FROM_V9(vdevice_type) \
	NCCL_PROPS_IDENTITY;             \
	int reg_is_global;               \
	int force_flush;                 \
	NCCL_PROPS_CAPACITY;             \
	NCCL_PROPS_OFFLOAD;              \
	struct vdevice_type vprops;      \
	size_t max_p2p_bytes;            \
	size_t max_coll_bytes

struct nccl_props_v6 {
	NCCL_PROPS_IDENTITY;
	NCCL_PROPS_CAPACITY;
};

struct nccl_props_v7 {
	NCCL_PROPS_IDENTITY;
	NCCL_PROPS_CAPACITY;
	NCCL_PROPS_OFFLOAD;
};

struct nccl_props_v8 {
	NCCL_PROPS_IDENTITY;
	int reg_is_global;
	NCCL_PROPS_CAPACITY;
	NCCL_PROPS_OFFLOAD;
};

struct nccl_props_v9 { /* and v10 */
	NCCL_PROPS_FROM_V9(nccl_vdevice_v9);
};

struct nccl_props_v11 {
	NCCL_PROPS_FROM_V9(nccl_vdevice_v9);
	int max_multi_request_size;
};

struct nccl_props_v12 {
	NCCL_PROPS_FROM_V9(nccl_vdevice_v12);
	int max_multi_request_size;
	int16_t rail_id;
	int16_t plane_id;
};

/* Entries, named for the version that gave them this signature. */
typedef nccl_result_t (*nccl_init_v6_t)(nccl_logger_t logger);
typedef nccl_result_t (*nccl_init_v10_t)(nccl_logger_t logger, nccl_profiler_t profiler);
typedef nccl_result_t (*nccl_init_v11_t)(void **ctx, uint64_t comm_id,
					 struct nccl_comm_config *config, nccl_logger_t logger,
					 nccl_profiler_t profiler);
typedef nccl_result_t (*nccl_devices_t)(int *count);
typedef nccl_result_t (*nccl_listen_v6_t)(int dev, void *handle, void **listen_comm);
typedef nccl_result_t (*nccl_listen_v11_t)(void *ctx, int dev, void *handle, void **listen_comm);
typedef nccl_result_t (*nccl_connect_v6_t)(int dev, void *handle, void **send_comm);
typedef nccl_result_t (*nccl_connect_v7_t)(int dev, void *handle, void **send_comm,
					   struct nccl_device_handle **device);
typedef nccl_result_t (*nccl_connect_v10_t)(int dev, struct nccl_comm_config *config, void *handle,
					    void **send_comm, struct nccl_device_handle **device);
typedef nccl_result_t (*nccl_connect_v11_t)(void *ctx, int dev, void *handle, void **send_comm,
					    struct nccl_device_handle **device);
typedef nccl_result_t (*nccl_accept_v6_t)(void *listen_comm, void **recv_comm);
typedef nccl_result_t (*nccl_accept_v7_t)(void *listen_comm, void **recv_comm,
					  struct nccl_device_handle **device);
typedef nccl_result_t (*nccl_reg_mr_v6_t)(void *comm, void *data, int size, int type, void **mr);
typedef nccl_result_t (*nccl_reg_mr_v8_t)(void *comm, void *data, size_t size, int type, void **mr);
typedef nccl_result_t (*nccl_reg_dmabuf_t)(void *comm, void *data, size_t size, int type,
					   uint64_t offset, int fd, void **mr);
typedef nccl_result_t (*nccl_dereg_mr_t)(void *comm, void *mr);
typedef nccl_result_t (*nccl_isend_v6_t)(void *comm, void *data, int size, int tag, void *mr,
					 void **request);
typedef nccl_result_t (*nccl_isend_v9_t)(void *comm, void *data, size_t size, int tag, void *mr,
					 void **request);
typedef nccl_result_t (*nccl_isend_v10_t)(void *comm, void *data, size_t size, int tag, void *mr,
					  void *phandle, void **request);
typedef nccl_result_t (*nccl_irecv_v6_t)(void *comm, int n, void **data, int *sizes, int *tags,
					 void **mrs, void **request);
typedef nccl_result_t (*nccl_irecv_v9_t)(void *comm, int n, void **data, size_t *sizes, int *tags,
					 void **mrs, void **request);
typedef nccl_result_t (*nccl_irecv_v10_t)(void *comm, int n, void **data, size_t *sizes, int *tags,
					  void **mrs, void **phandles, void **request);
typedef nccl_result_t (*nccl_iflush_t)(void *comm, int n, void **data, int *sizes, void **mrs,
				       void **request);
typedef nccl_result_t (*nccl_test_t)(void *request, int *done, int *sizes);
typedef nccl_result_t (*nccl_close_t)(void *comm);

/* The slots of v6, which keep their places in every later table. */
#define NCCL_NET_SLOTS(init_v, props_v, listen_v, connect_v, accept_v, reg_v, data_v) \
	const char *name;                                                             \
	nccl_init_##init_v##_t init;                                                  \
	nccl_devices_t devices;                                                       \
	nccl_result_t (*get_properties)(int dev, struct nccl_props_##props_v *props); \
	nccl_listen_##listen_v##_t listen;                                            \
	nccl_connect_##connect_v##_t connect;                                         \
	nccl_accept_##accept_v##_t accept;                                            \
	nccl_reg_mr_##reg_v##_t reg_mr;                                               \
	nccl_reg_dmabuf_t reg_mr_dmabuf;                                              \
	nccl_dereg_mr_t dereg_mr;                                                     \
	nccl_isend_##data_v##_t isend;                                                \
	nccl_irecv_##data_v##_t irecv;                                                \
	nccl_iflush_t iflush;                                                         \
	nccl_test_t test;                                                             \
	nccl_close_t close_send;                                                      \
	nccl_close_t close_recv;                                                      \
	nccl_close_t close_listen

#define NCCL_NET_OFFLOAD_SLOTS                                                  \
	nccl_result_t (*get_device_mr)(void *comm, void *mr, void **device_mr); \
	nccl_result_t (*irecv_consumed)(void *comm, int n, void *request)

#define NCCL_NET_CONTEXT_SLOTS                \
	nccl_result_t (*finalize)(void *ctx); \
	nccl_result_t (*set_net_attr)(void *ctx, struct nccl_net_attr *attr)

struct nccl_net_v6 {
	NCCL_NET_SLOTS(v6, v6, v6, v6, v6, v6, v6);
};

struct nccl_net_v7 {
	NCCL_NET_SLOTS(v6, v7, v6, v7, v7, v6, v6);
	NCCL_NET_OFFLOAD_SLOTS;
};

struct nccl_net_v8 {
	NCCL_NET_SLOTS(v6, v8, v6, v7, v7, v8, v6);
	NCCL_NET_OFFLOAD_SLOTS;
};

struct nccl_net_v9 {
	NCCL_NET_SLOTS(v6, v9, v6, v7, v7, v8, v9);
	NCCL_NET_OFFLOAD_SLOTS;
	nccl_result_t (*make_vdevice)(int *dev, struct nccl_vdevice_v9 *members);
};

struct nccl_net_v10 {
	NCCL_NET_SLOTS(v10, v9, v6, v10, v7, v8, v10);
	NCCL_NET_OFFLOAD_SLOTS;
	nccl_result_t (*make_vdevice)(int *dev, struct nccl_vdevice_v9 *members);
};

struct nccl_net_v11 {
	NCCL_NET_SLOTS(v11, v11, v11, v11, v7, v8, v10);
	NCCL_NET_OFFLOAD_SLOTS;
	nccl_result_t (*make_vdevice)(int *dev, struct nccl_vdevice_v9 *members);
	NCCL_NET_CONTEXT_SLOTS;
};

struct nccl_net_v12 {
	NCCL_NET_SLOTS(v11, v12, v11, v11, v7, v8, v10);
	NCCL_NET_OFFLOAD_SLOTS;
	nccl_result_t (*make_vdevice)(int *dev, struct nccl_vdevice_v12 *members);
	NCCL_NET_CONTEXT_SLOTS;
};

#define NCCL_PIN_SIZE(type, bytes) _Static_assert(sizeof(struct type) == (bytes), #type)
#define NCCL_PIN(type, field, at) \
	_Static_assert(offsetof(struct type, field) == (at), #type "." #field)

_Static_assert(sizeof(nccl_result_t) == 4, "nccl_result_t");
NCCL_PIN_SIZE(nccl_profiler_ib_event, 40);
NCCL_PIN(nccl_profiler_ib_event, device, 8);
NCCL_PIN(nccl_profiler_ib_event, qp_num, 28);
NCCL_PIN_SIZE(nccl_device_handle, 32);
NCCL_PIN_SIZE(nccl_comm_config, 4);
NCCL_PIN_SIZE(nccl_net_attr, 44);
NCCL_PIN_SIZE(nccl_vdevice_v9, 20);
NCCL_PIN_SIZE(nccl_vdevice_v12, 36);

NCCL_PIN_SIZE(nccl_props_v6, 48);
NCCL_PIN(nccl_props_v6, ptr_support, 24);
NCCL_PIN(nccl_props_v6, speed, 28);
NCCL_PIN(nccl_props_v6, max_recvs, 44);
NCCL_PIN_SIZE(nccl_props_v7, 56);
NCCL_PIN(nccl_props_v7, net_device_type, 48);
NCCL_PIN_SIZE(nccl_props_v8, 64);
NCCL_PIN(nccl_props_v8, reg_is_global, 28);
NCCL_PIN(nccl_props_v8, net_device_version, 56);
NCCL_PIN_SIZE(nccl_props_v9, 104);
NCCL_PIN(nccl_props_v9, force_flush, 32);
NCCL_PIN(nccl_props_v9, vprops, 64);
NCCL_PIN(nccl_props_v9, max_p2p_bytes, 88);
NCCL_PIN_SIZE(nccl_props_v11, 112);
NCCL_PIN(nccl_props_v11, max_multi_request_size, 104);
NCCL_PIN_SIZE(nccl_props_v12, 128);
NCCL_PIN(nccl_props_v12, max_p2p_bytes, 104);
NCCL_PIN(nccl_props_v12, rail_id, 124);
NCCL_PIN(nccl_props_v12, plane_id, 126);

NCCL_PIN_SIZE(nccl_net_v6, 136);
NCCL_PIN(nccl_net_v6, listen, 32);
NCCL_PIN(nccl_net_v6, reg_mr, 56);
NCCL_PIN(nccl_net_v6, isend, 80);
NCCL_PIN(nccl_net_v6, test, 104);
NCCL_PIN_SIZE(nccl_net_v7, 152);
NCCL_PIN_SIZE(nccl_net_v8, 152);
NCCL_PIN_SIZE(nccl_net_v9, 160);
NCCL_PIN(nccl_net_v9, make_vdevice, 152);
NCCL_PIN_SIZE(nccl_net_v10, 160);
NCCL_PIN_SIZE(nccl_net_v11, 176);
NCCL_PIN(nccl_net_v11, finalize, 160);
NCCL_PIN_SIZE(nccl_net_v12, 176);

#endif
