/*
 * The CollNet tables. Until an init succeeds they hold only what NCCL may call without one. They
 * then get the vendor's own entries wherever the two forms agree, and its NULLs.
 */
#include "collnet/collnet.h"

#include "abi/common.h"
#include "base/fork.h"
#include "collnet/devices.h"

static void take_vendors_slots(void);

static nccl_result_t init(int abi_version, void **ctx, uint64_t comm_id, nccl_logger_t logger)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	nccl_result_t result = rw_collnet_init(abi_version, ctx, comm_id, logger);

	if (!result)
		pthread_once(&once, take_vendors_slots);
	return result;
}

#define INIT_WITHOUT_CONTEXT(n)                              \
	static nccl_result_t init_v##n(nccl_logger_t logger) \
	{                                                    \
		return init(n, NULL, 0, logger);             \
	}

INIT_WITHOUT_CONTEXT(6)
INIT_WITHOUT_CONTEXT(7)
INIT_WITHOUT_CONTEXT(8)
INIT_WITHOUT_CONTEXT(9)
INIT_WITHOUT_CONTEXT(10)

static nccl_result_t init_v11(void **ctx, uint64_t comm_id, nccl_logger_t logger)
{
	return init(11, ctx, comm_id, logger);
}

static nccl_result_t init_v12(void **ctx, uint64_t comm_id, nccl_logger_t logger)
{
	return init(12, ctx, comm_id, logger);
}

static nccl_result_t devices(int *count)
{
	*count = rw_collnet_device_count();
	return NCCL_SUCCESS;
}

#define PROPERTIES(v, fields, more)                                                \
	static nccl_result_t properties_##v(int dev, struct nccl_props_##v *props) \
	{                                                                          \
		struct rw_collnet_device device;                                   \
                                                                                   \
		if (!rw_collnet_describe(dev, &device))                            \
			return NCCL_INVALID_ARGUMENT;                              \
		*props = (struct nccl_props_##v){ fields(&device.net) };           \
		more;                                                              \
		return NCCL_SUCCESS;                                               \
	}

#define MEMBERS_AND_LIMIT \
	(RW_SET_MEMBERS(props, &device.net), props->max_coll_bytes = device.max_coll_bytes)

PROPERTIES(v6, RW_PROPS_V6, (void)0)
PROPERTIES(v7, RW_PROPS_V7, (void)0)
PROPERTIES(v8, RW_PROPS_V8, (void)0)
PROPERTIES(v9, RW_PROPS_V9, MEMBERS_AND_LIMIT)
PROPERTIES(v11, RW_PROPS_V11, MEMBERS_AND_LIMIT)
PROPERTIES(v12, RW_PROPS_V12, MEMBERS_AND_LIMIT)

static nccl_result_t make_vdevice_v9(int *dev, struct nccl_vdevice_v9 *members)
{
	return rw_abi_fuse(rw_collnet_fuse, dev, members->devs, members->ndevs,
			   NCCL_MAX_MEMBERS_V9);
}

static nccl_result_t make_vdevice_v12(int *dev, struct nccl_vdevice_v12 *members)
{
	return rw_abi_fuse(rw_collnet_fuse, dev, members->devs, members->ndevs,
			   NCCL_MAX_MEMBERS_V12);
}

static nccl_result_t reg_mr_v6(void *comm, void *data, int size, int type, void **mr)
{
	if (size < 0)
		return rw_abi_negative_size(size, mr);
	return rw_vendor.reg_mr(comm, data, (size_t)size, type, mr);
}

static nccl_result_t iallreduce_v6(void *comm, void *from, void *to, int count, int type, int op,
				   void *from_mr, void *to_mr, void **request)
{
	if (count < 0)
		return rw_abi_negative_size(count, request);
	return rw_vendor.iallreduce(comm, from, to, (size_t)count, type, op, from_mr, to_mr,
				    request);
}

static bool widen(const struct nccl_part_v8 *old, int count, struct nccl_part_v9 *parts)
{
	if (!rw_parts_fit(count))
		return false;
	for (int i = 0; i < count; i++)
		parts[i] = (struct nccl_part_v9){ old[i].mr, old[i].address, old[i].size };
	return true;
}

static nccl_result_t iallgather_v8(void *comm, void *from, int count, struct nccl_part_v8 *old,
				   size_t bytes_per_rank, size_t window_offset, size_t window_bytes,
				   void *from_mr, void **request)
{
	struct nccl_part_v9 parts[RW_MAX_PARTS];

	if (!widen(old, count, parts))
		return NCCL_INVALID_ARGUMENT;
	return rw_vendor.iallgather(comm, from, count, parts, bytes_per_rank, window_offset,
				    window_bytes, from_mr, request);
}

static nccl_result_t ireducescatter_v8(void *comm, int count, struct nccl_part_v8 *old, void *to,
				       size_t bytes_per_rank, size_t window_offset,
				       size_t window_bytes, int type, int op, void *to_mr,
				       void **request)
{
	struct nccl_part_v9 parts[RW_MAX_PARTS];

	if (!widen(old, count, parts))
		return NCCL_INVALID_ARGUMENT;
	return rw_vendor.ireducescatter(comm, count, parts, to, bytes_per_rank, window_offset,
					window_bytes, type, op, to_mr, request);
}

/* We write to it under a local name: the exported one would bind to a preloaded vendor's table. */
#define TABLE(n, layout, ...)                                                                      \
	static struct nccl_collnet_##layout v##n RW_SURVIVES_FORK = { .name = RW_ABI_NAME,         \
								      .init = init_v##n,           \
								      .devices = devices,          \
								      .get_properties =            \
									      properties_##layout, \
								      __VA_ARGS__ };               \
	extern RW_EXPORT struct nccl_collnet_##layout ncclCollNetPlugin_v##n                       \
		__attribute__((alias("v" #n)))

#define WITHOUT_CONTEXTS .listen = rw_collnet_listen_without_context
#define WITH_CONTEXTS .listen = rw_collnet_listen, .finalize = rw_collnet_finalize

TABLE(6, v6, WITHOUT_CONTEXTS);
TABLE(7, v7, WITHOUT_CONTEXTS);
TABLE(8, v8, WITHOUT_CONTEXTS);
TABLE(9, v9, WITHOUT_CONTEXTS, .make_vdevice = make_vdevice_v9);
TABLE(10, v9, WITHOUT_CONTEXTS, .make_vdevice = make_vdevice_v9);
TABLE(11, v11, WITH_CONTEXTS, .make_vdevice = make_vdevice_v9);
TABLE(12, v12, WITH_CONTEXTS, .make_vdevice = make_vdevice_v12);

#define TAKE(table, slot) ((table).slot = rw_vendor.slot)
#define ADAPT(table, slot, since) ((table).slot = rw_vendor.slot ? slot##_##since : NULL)

#define TAKE_UNCHANGED(table)                                                    \
	(TAKE(table, name), TAKE(table, connect), TAKE(table, reduce_support),   \
	 TAKE(table, reg_mr_dmabuf), TAKE(table, dereg_mr), TAKE(table, iflush), \
	 TAKE(table, test), TAKE(table, close_coll), TAKE(table, close_listen))
#define TAKE_AS_V6(table) \
	(TAKE_UNCHANGED(table), ADAPT(table, reg_mr, v6), ADAPT(table, iallreduce, v6))
#define TAKE_AS_V8(table)                                                          \
	(TAKE_UNCHANGED(table), TAKE(table, reg_mr), ADAPT(table, iallreduce, v6), \
	 ADAPT(table, iallgather, v8), ADAPT(table, ireducescatter, v8))
#define TAKE_AS_V9(table)                                                     \
	(TAKE_UNCHANGED(table), TAKE(table, reg_mr), TAKE(table, iallreduce), \
	 TAKE(table, iallgather), TAKE(table, ireducescatter))

static void take_vendors_slots(void)
{
	TAKE_AS_V6(v6);
	TAKE_AS_V6(v7);
	TAKE_AS_V8(v8);
	TAKE_AS_V9(v9);
	TAKE_AS_V9(v10);
	TAKE_AS_V9(v11);
	TAKE_AS_V9(v12);
}
