/*
 * The binary interface between NCCL and a plugin that reduces in the network, versions 6 to 12.
 *
 * NCCL looks for the data symbols ncclCollNetPlugin_vN only in the library whose net table it uses.
 * The assertions at the end pin every layout for LP64 targets.
 */
#ifndef RW_NCCL_COLLNET_ABI_H
#define RW_NCCL_COLLNET_ABI_H

#include "nccl_net_abi.h"

/* What NCCL takes for the largest collective of a table from before v9, which cannot say. */
#define NCCL_MAX_COLL_BYTES_V8 ((size_t)512 << 20)

struct nccl_part_v8 {
	void *mr;
	void *address;
	uint32_t size;
};

struct nccl_part_v9 {
	void *mr;
	void *address;
	size_t size;
};

/* Entries, named for the version that gave them this signature. Types and operations are enums. */
typedef nccl_init_v6_t nccl_coll_init_v6_t;
typedef nccl_result_t (*nccl_coll_init_v11_t)(void **ctx, uint64_t comm_id, nccl_logger_t logger);
typedef nccl_result_t (*nccl_iallreduce_v6_t)(void *comm, void *from, void *to, int count, int type,
					      int op, void *from_mr, void *to_mr, void **request);
typedef nccl_result_t (*nccl_iallreduce_v9_t)(void *comm, void *from, void *to, size_t count,
					      int type, int op, void *from_mr, void *to_mr,
					      void **request);

#define NCCL_COLLNET_FIRST_SLOTS(init_v, props_v, listen_v, reg_v, reduce_v)             \
	const char *name;                                                                \
	nccl_coll_init_##init_v##_t init;                                                \
	nccl_devices_t devices;                                                          \
	nccl_result_t (*get_properties)(int dev, struct nccl_props_##props_v *props);    \
	nccl_listen_##listen_v##_t listen;                                               \
	nccl_result_t (*connect)(void **handles, int ranks, int rank, void *listen_comm, \
				 void **comm);                                           \
	nccl_result_t (*reduce_support)(int type, int op, int *supported);               \
	nccl_reg_mr_##reg_v##_t reg_mr;                                                  \
	nccl_reg_dmabuf_t reg_mr_dmabuf;                                                 \
	nccl_dereg_mr_t dereg_mr;                                                        \
	nccl_iallreduce_##reduce_v##_t iallreduce

/* Either may be NULL. */
#define NCCL_COLLNET_PART_SLOTS(part_v)                                                          \
	nccl_result_t (*iallgather)(void *comm, void *from, int count,                           \
				    struct nccl_part_##part_v *parts, size_t bytes_per_rank,     \
				    size_t window_offset, size_t window_bytes, void *from_mr,    \
				    void **request);                                             \
	nccl_result_t (*ireducescatter)(void *comm, int count, struct nccl_part_##part_v *parts, \
					void *to, size_t bytes_per_rank, size_t window_offset,   \
					size_t window_bytes, int type, int op, void *to_mr,      \
					void **request)

#define NCCL_COLLNET_LAST_SLOTS                                                              \
	nccl_result_t (*iflush)(void *comm, void *data, int size, void *mr, void **request); \
	nccl_test_t test;                                                                    \
	nccl_close_t close_coll;                                                             \
	nccl_close_t close_listen

struct nccl_collnet_v6 {
	NCCL_COLLNET_FIRST_SLOTS(v6, v6, v6, v6, v6);
	NCCL_COLLNET_LAST_SLOTS;
};

struct nccl_collnet_v7 {
	NCCL_COLLNET_FIRST_SLOTS(v6, v7, v6, v6, v6);
	NCCL_COLLNET_LAST_SLOTS;
};

struct nccl_collnet_v8 {
	NCCL_COLLNET_FIRST_SLOTS(v6, v8, v6, v8, v6);
	NCCL_COLLNET_PART_SLOTS(v8);
	NCCL_COLLNET_LAST_SLOTS;
};

struct nccl_collnet_v9 { /* and v10 */
	NCCL_COLLNET_FIRST_SLOTS(v6, v9, v6, v8, v9);
	NCCL_COLLNET_PART_SLOTS(v9);
	NCCL_COLLNET_LAST_SLOTS;
	nccl_result_t (*make_vdevice)(int *dev, struct nccl_vdevice_v9 *members); /* may be NULL */
};

struct nccl_collnet_v11 {
	NCCL_COLLNET_FIRST_SLOTS(v11, v11, v11, v8, v9);
	NCCL_COLLNET_PART_SLOTS(v9);
	NCCL_COLLNET_LAST_SLOTS;
	nccl_result_t (*make_vdevice)(int *dev, struct nccl_vdevice_v9 *members);
	nccl_result_t (*finalize)(void *ctx);
};

struct nccl_collnet_v12 {
	NCCL_COLLNET_FIRST_SLOTS(v11, v12, v11, v8, v9);
	NCCL_COLLNET_PART_SLOTS(v9);
	NCCL_COLLNET_LAST_SLOTS;
	nccl_result_t (*make_vdevice)(int *dev, struct nccl_vdevice_v12 *members);
	nccl_result_t (*finalize)(void *ctx);
};

NCCL_PIN_SIZE(nccl_part_v8, 24);
NCCL_PIN(nccl_part_v8, size, 16);
NCCL_PIN_SIZE(nccl_part_v9, 24);
NCCL_PIN(nccl_part_v9, size, 16);

NCCL_PIN_SIZE(nccl_collnet_v6, 120);
NCCL_PIN(nccl_collnet_v6, listen, 32);
NCCL_PIN(nccl_collnet_v6, reduce_support, 48);
NCCL_PIN(nccl_collnet_v6, reg_mr_dmabuf, 64);
NCCL_PIN(nccl_collnet_v6, iallreduce, 80);
NCCL_PIN(nccl_collnet_v6, iflush, 88);
NCCL_PIN(nccl_collnet_v6, close_coll, 104);
NCCL_PIN_SIZE(nccl_collnet_v7, 120);
NCCL_PIN_SIZE(nccl_collnet_v8, 136);
NCCL_PIN(nccl_collnet_v8, iallgather, 88);
NCCL_PIN(nccl_collnet_v8, iflush, 104);
NCCL_PIN_SIZE(nccl_collnet_v9, 144);
NCCL_PIN(nccl_collnet_v9, make_vdevice, 136);
NCCL_PIN_SIZE(nccl_collnet_v11, 152);
NCCL_PIN(nccl_collnet_v11, finalize, 144);
NCCL_PIN_SIZE(nccl_collnet_v12, 152);
NCCL_PIN(nccl_collnet_v12, finalize, 144);

#endif
