#include "collnet/vendor.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "base/fork.h"

/* NCCL in a forked child goes on with the plugins that it had. */
struct nccl_collnet_v12 rw_vendor RW_SURVIVES_FORK;

static int version RW_SURVIVES_FORK;
static union table {
	struct nccl_collnet_v6 v6;
	struct nccl_collnet_v7 v7;
	struct nccl_collnet_v8 v8;
	struct nccl_collnet_v9 v9;
	struct nccl_collnet_v11 v11;
	struct nccl_collnet_v12 v12;
} table RW_SURVIVES_FORK;

static RW_COLD nccl_result_t too_large(size_t size)
{
	rw_warn("a size of %zu is too large for interface v%d of the SHARP plugin. Use a newer "
		"one.",
		size, version);
	return NCCL_INTERNAL_ERROR;
}

bool rw_parts_fit(int count)
{
	if (count >= 0 && count <= RW_MAX_PARTS)
		return true;
	rw_warn("a SHARP collective has 0 to %d parts, not %d.", RW_MAX_PARTS, count);
	return false;
}

/* Before v11 one init serves the process. */
static nccl_result_t init_again_v6(void **ctx, uint64_t comm_id, nccl_logger_t logger)
{
	(void)ctx, (void)comm_id, (void)logger;
	return NCCL_SUCCESS;
}

static nccl_result_t finalize_v6(void *ctx)
{
	(void)ctx;
	return NCCL_SUCCESS;
}

static nccl_result_t listen_v6(void *ctx, int dev, void *handle, void **listen_comm)
{
	(void)ctx;
	return table.v6.listen(dev, handle, listen_comm);
}

#define READ_PROPERTIES(v, limit)                                                 \
	({                                                                        \
		struct nccl_props_##v old = { 0 };                                \
		nccl_result_t result = table.v.get_properties(dev, &old);         \
                                                                                  \
		*props = (struct nccl_props_v12){ .name = old.name,               \
						  .port = old.port,               \
						  .ptr_support = old.ptr_support, \
						  .max_coll_bytes = (limit) };    \
		result;                                                           \
	})

static nccl_result_t get_properties(int dev, struct nccl_props_v12 *props)
{
	switch (version) {
	case 6:
		return READ_PROPERTIES(v6, NCCL_MAX_COLL_BYTES_V8);
	case 7:
		return READ_PROPERTIES(v7, NCCL_MAX_COLL_BYTES_V8);
	case 8:
		return READ_PROPERTIES(v8, NCCL_MAX_COLL_BYTES_V8);
	case 9:
	case 10:
		return READ_PROPERTIES(v9, old.max_coll_bytes);
	case 11:
		return READ_PROPERTIES(v11, old.max_coll_bytes);
	default:
		return READ_PROPERTIES(v12, old.max_coll_bytes);
	}
}

static nccl_result_t reg_mr_v6(void *comm, void *data, size_t size, int type, void **mr)
{
	return size > INT_MAX ? too_large(size) : table.v6.reg_mr(comm, data, (int)size, type, mr);
}

static nccl_result_t iallreduce_v6(void *comm, void *from, void *to, size_t count, int type, int op,
				   void *from_mr, void *to_mr, void **request)
{
	if (count > INT_MAX)
		return too_large(count);
	return table.v6.iallreduce(comm, from, to, (int)count, type, op, from_mr, to_mr, request);
}

static nccl_result_t narrow(const struct nccl_part_v9 *parts, int count, struct nccl_part_v8 *old)
{
	if (!rw_parts_fit(count))
		return NCCL_INVALID_ARGUMENT;
	for (int i = 0; i < count; i++) {
		if (parts[i].size > UINT32_MAX)
			return too_large(parts[i].size);
		old[i] = (struct nccl_part_v8){ parts[i].mr, parts[i].address,
						(uint32_t)parts[i].size };
	}
	return NCCL_SUCCESS;
}

static nccl_result_t iallgather_v8(void *comm, void *from, int count, struct nccl_part_v9 *parts,
				   size_t bytes_per_rank, size_t window_offset, size_t window_bytes,
				   void *from_mr, void **request)
{
	struct nccl_part_v8 old[RW_MAX_PARTS];

	return narrow(parts, count, old)
		       ?: table.v8.iallgather(comm, from, count, old, bytes_per_rank, window_offset,
					      window_bytes, from_mr, request);
}

static nccl_result_t ireducescatter_v8(void *comm, int count, struct nccl_part_v9 *parts, void *to,
				       size_t bytes_per_rank, size_t window_offset,
				       size_t window_bytes, int type, int op, void *to_mr,
				       void **request)
{
	struct nccl_part_v8 old[RW_MAX_PARTS];

	return narrow(parts, count, old)
		       ?: table.v8.ireducescatter(comm, count, old, to, bytes_per_rank,
						  window_offset, window_bytes, type, op, to_mr,
						  request);
}

static nccl_result_t make_vdevice_v9(int *dev, struct nccl_vdevice_v12 *members)
{
	struct nccl_vdevice_v9 old = { .ndevs = members->ndevs };

	if (members->ndevs > NCCL_MAX_MEMBERS_V9)
		return NCCL_INVALID_USAGE;
	memcpy(old.devs, members->devs, sizeof(old.devs));
	return table.v9.make_vdevice(dev, &old);
}

#define SAME(v, slot) .slot = table.v.slot
#define ADAPTED(v, slot, since) .slot = table.v.slot ? slot##_##since : NULL

#define UNCHANGED_SLOTS(v)                                                                 \
	SAME(v, name), SAME(v, devices), SAME(v, connect), SAME(v, reduce_support),        \
		SAME(v, reg_mr_dmabuf), SAME(v, dereg_mr), SAME(v, iflush), SAME(v, test), \
		SAME(v, close_coll), SAME(v, close_listen),                                \
		.get_properties = table.v.get_properties ? get_properties : NULL
#define WITHOUT_CONTEXTS(v) .init = init_again_v6, ADAPTED(v, listen, v6), .finalize = finalize_v6
#define WITH_CONTEXTS(v) SAME(v, init), SAME(v, listen), .finalize = table.v.finalize ?: finalize_v6
#define WIDE_SLOTS(v) \
	SAME(v, reg_mr), SAME(v, iallreduce), SAME(v, iallgather), SAME(v, ireducescatter)

/* It goes on with a copy, so that a slot which was checked here cannot be cleared later. */
static struct nccl_collnet_v12 adapt(const void *source)
{
	switch (version) {
	case 6:
	case 7:
		memcpy(&table, source, sizeof(table.v6));
		return (struct nccl_collnet_v12){ UNCHANGED_SLOTS(v6), WITHOUT_CONTEXTS(v6),
						  ADAPTED(v6, reg_mr, v6),
						  ADAPTED(v6, iallreduce, v6) };
	case 8:
		memcpy(&table, source, sizeof(table.v8));
		return (struct nccl_collnet_v12){ UNCHANGED_SLOTS(v8),
						  WITHOUT_CONTEXTS(v8),
						  SAME(v8, reg_mr),
						  ADAPTED(v8, iallreduce, v6),
						  ADAPTED(v8, iallgather, v8),
						  ADAPTED(v8, ireducescatter, v8) };
	case 9:
	case 10:
		memcpy(&table, source, sizeof(table.v9));
		return (struct nccl_collnet_v12){ UNCHANGED_SLOTS(v9), WITHOUT_CONTEXTS(v9),
						  WIDE_SLOTS(v9), ADAPTED(v9, make_vdevice, v9) };
	case 11:
		memcpy(&table, source, sizeof(table.v11));
		return (struct nccl_collnet_v12){ UNCHANGED_SLOTS(v11), WITH_CONTEXTS(v11),
						  WIDE_SLOTS(v11), ADAPTED(v11, make_vdevice, v9) };
	default:
		memcpy(&table, source, sizeof(table.v12));
		return (struct nccl_collnet_v12){ UNCHANGED_SLOTS(v12), WITH_CONTEXTS(v12),
						  WIDE_SLOTS(v12), SAME(v12, make_vdevice) };
	}
}

static bool is_complete(const struct nccl_collnet_v12 *slots)
{
	return slots->name && slots->init && slots->devices && slots->get_properties &&
	       slots->listen && slots->connect && slots->reduce_support && slots->reg_mr &&
	       slots->dereg_mr && slots->iallreduce && slots->iflush && slots->test &&
	       slots->close_coll && slots->close_listen;
}

static int report_gaps(const struct rw_vendor_library *library, struct rw_why *why)
{
	return rw_explain(why, -ENOSYS,
			  "Interface v%d of %s lacks calls that NCCL needs. Set " RW_COLLNET_SETTING
			  " to the path of a current HPC-X's plugin.",
			  library->version, library->path);
}

int rw_vendor_start(const struct rw_vendor_library *library, void **ctx, uint64_t comm_id,
		    nccl_logger_t logger, struct rw_why *why)
{
	const union table *source = library->table;
	nccl_result_t result;

	version = library->version;
	if (!source->v6.init)
		return report_gaps(library, why);
	result = version < RW_FIRST_ABI_WITH_CONTEXTS ? source->v6.init(logger)
						      : source->v11.init(ctx, comm_id, logger);
	if (result)
		return rw_explain(why, -EIO,
				  "%s did not start (NCCL error %d). Its own lines, with "
				  "NCCL_DEBUG=INFO, give the cause.",
				  library->path, result);
	rw_vendor = adapt(source);
	if (is_complete(&rw_vendor))
		return 0;
	rw_vendor.finalize(*ctx);
	return report_gaps(library, why);
}
