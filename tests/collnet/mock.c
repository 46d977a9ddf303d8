#include "mock.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DEVICES 64
#define NAME_BYTES 96
#define OUTPUT ((void *)MOCK_OUTPUT)
#define CONTEXT_BASE 0xc000

/* Like the real one, it leaves the locking of its set-up to the caller. */
static struct {
	char name[NAME_BYTES];
	int port;
} devices[MAX_DEVICES];
static int device_count;
static struct mock_counts counts;
static _Thread_local struct mock_record record;

/* The real one's init overwrites these too, by their exported names. */
struct nccl_net_v6 ncclNetPlugin_v6 = { .name = "Vendor, not started" };
struct nccl_net_v11 ncclNetPlugin_v11 = { .name = "Vendor, not started" };

static void clear_slots(void);

struct mock_record *mock_record(void)
{
	return &record;
}

struct mock_counts mock_counts(void)
{
	return counts;
}

static __attribute__((format(printf, 1, 2))) nccl_result_t note(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(record.call, sizeof(record.call), format, args);
	va_end(args);
	if (getenv("MOCK_SHARP_ALOUD"))
		fprintf(stderr, "vendor: %s\n", record.call);
	return record.result;
}

static __attribute__((constructor)) void opened(void)
{
	note("opened");
}

static bool has_quirk(const char *quirk)
{
	return strstr(getenv("MOCK_SHARP_QUIRKS") ?: "", quirk);
}

static void list_devices(void)
{
	char list[1024], *rest = list;

	snprintf(list, sizeof(list), "%s", getenv("MOCK_SHARP_DEVICES") ?: "");
	for (char *entry; (entry = strsep(&rest, ",")) && *entry; device_count++) {
		snprintf(devices[device_count].name, NAME_BYTES, "%s", strsep(&entry, ":"));
		devices[device_count].port = entry ? (int)strtol(entry, NULL, 10) : 1;
	}
}

static nccl_result_t start(int version, void **ctx, uint64_t comm_id, nccl_logger_t logger)
{
	note("init v%d %#lx", version, comm_id);
	if (ctx)
		*ctx = (void *)(uintptr_t)(CONTEXT_BASE + counts.inits);
	if (has_quirk("second-init-fails") ? counts.inits : has_quirk("init-fails")) {
		logger(NCCL_LOG_WARN, NCCL_SUBSYS_ALL, __FILE__, __LINE__, "No IP interface: %d",
		       7);
		return NCCL_INTERNAL_ERROR;
	}
	if (!counts.inits++) {
		ncclNetPlugin_v6 = (struct nccl_net_v6){ .name = "Vendor" };
		ncclNetPlugin_v11 = (struct nccl_net_v11){ .name = "Vendor" };
		list_devices();
		clear_slots();
	}
	counts.contexts += ctx != NULL;
	return NCCL_SUCCESS;
}

static nccl_result_t finalize(void *ctx)
{
	counts.contexts--;
	return note("finalize %p", ctx);
}

static nccl_result_t count_devices(int *count)
{
	*count = device_count;
	return NCCL_SUCCESS;
}

/* Slow, and good for one connection: NCCL must not be told either. */
#define PROPERTIES(v, ...)                                                                 \
	static nccl_result_t properties_##v(int dev, struct nccl_props_##v *props)         \
	{                                                                                  \
		int gpu = has_quirk("no-gpudirect") ? 0 : NCCL_PTR_CUDA | NCCL_PTR_DMABUF; \
                                                                                           \
		*props = (struct nccl_props_##v){ .name = devices[dev].name,               \
						  .port = devices[dev].port,               \
						  .ptr_support = NCCL_PTR_HOST | gpu,      \
						  .speed = 2500,                           \
						  .max_comms = 1,                          \
						  __VA_ARGS__ };                           \
		return NCCL_SUCCESS;                                                       \
	}

PROPERTIES(v6)
PROPERTIES(v7)
PROPERTIES(v8)
PROPERTIES(v9, .max_coll_bytes = MOCK_MAX_COLL_BYTES)
PROPERTIES(v11, .max_coll_bytes = MOCK_MAX_COLL_BYTES)
PROPERTIES(v12, .max_coll_bytes = MOCK_MAX_COLL_BYTES)

static nccl_result_t fuse(int *dev, const int *members, int count)
{
	char name[NAME_BYTES];
	int length = 0;

	counts.fusions++;
	if (has_quirk("fusion-fails"))
		return NCCL_INVALID_USAGE;
	for (int i = 0; i < count; i++)
		length += snprintf(name + length, sizeof(name) - (size_t)length, "%s%s",
				   i ? "+" : "", devices[members[i]].name);
	memcpy(devices[device_count].name, name, sizeof(name));
	*dev = device_count++;
	return NCCL_SUCCESS;
}

static nccl_result_t fuse_v9(int *dev, struct nccl_vdevice_v9 *members)
{
	return fuse(dev, members->devs, members->ndevs);
}

static nccl_result_t fuse_v12(int *dev, struct nccl_vdevice_v12 *members)
{
	return fuse(dev, members->devs, members->ndevs);
}

/* The handle and the listen comm are the device's name. */
static nccl_result_t listen_v11(void *ctx, int dev, void *handle, void **listen_comm)
{
	if (dev < 0 || dev >= device_count)
		abort();
	memcpy(handle, devices[dev].name, NAME_BYTES);
	*listen_comm = devices[dev].name;
	return note("listen %s:%d %p", devices[dev].name, devices[dev].port, ctx);
}

static nccl_result_t listen_v6(int dev, void *handle, void **listen_comm)
{
	return listen_v11(NULL, dev, handle, listen_comm);
}

static nccl_result_t join(void **handles, int ranks, int rank, void *listen_comm, void **comm)
{
	nccl_result_t result = note("connect %d of %d on %s to %s", rank, ranks,
				    (char *)listen_comm, (char *)handles[(rank + 1) % ranks]);

	if (has_quirk("connect-fails"))
		return NCCL_INVALID_USAGE;
	*comm = OUTPUT;
	return result;
}

static nccl_result_t reduce_support(int type, int op, int *supported)
{
	*supported = MOCK_OUTPUT;
	return note("reduce_support %d %d", type, op);
}

static nccl_result_t reg_mr_v8(void *comm, void *data, size_t size, int type, void **mr)
{
	*mr = OUTPUT;
	return note("reg_mr %p %p %#zx %d", comm, data, size, type);
}

static nccl_result_t reg_mr_v6(void *comm, void *data, int size, int type, void **mr)
{
	return reg_mr_v8(comm, data, (size_t)size, type, mr);
}

static nccl_result_t reg_mr_dmabuf(void *comm, void *data, size_t size, int type, uint64_t offset,
				   int fd, void **mr)
{
	*mr = OUTPUT;
	return note("reg_mr_dmabuf %p %p %#zx %d %#lx %d", comm, data, size, type, offset, fd);
}

static nccl_result_t dereg_mr(void *comm, void *mr)
{
	return note("dereg_mr %p %p", comm, mr);
}

static nccl_result_t iallreduce_v9(void *comm, void *from, void *to, size_t count, int type, int op,
				   void *from_mr, void *to_mr, void **request)
{
	*request = OUTPUT;
	return note("iallreduce %p %p %p %#zx %d %d %p %p", comm, from, to, count, type, op,
		    from_mr, to_mr);
}

static nccl_result_t iallreduce_v6(void *comm, void *from, void *to, int count, int type, int op,
				   void *from_mr, void *to_mr, void **request)
{
	return iallreduce_v9(comm, from, to, (size_t)count, type, op, from_mr, to_mr, request);
}

#define PART "[%p %p %#zx]"
#define FIELDS(part) (part).mr, (part).address, (size_t)(part).size

#define PART_SLOTS(v)                                                                              \
	static nccl_result_t iallgather_##v(void *comm, void *from, int count,                     \
					    struct nccl_part_##v *parts, size_t bytes_per_rank,    \
					    size_t offset, size_t bytes, void *mr, void **request) \
	{                                                                                          \
		*request = OUTPUT;                                                                 \
		return note("iallgather %p %p %d " PART " " PART " %#zx %#zx %#zx %p", comm, from, \
			    count, FIELDS(parts[0]), FIELDS(parts[count - 1]), bytes_per_rank,     \
			    offset, bytes, mr);                                                    \
	}                                                                                          \
                                                                                                   \
	static nccl_result_t ireducescatter_##v(                                                   \
		void *comm, int count, struct nccl_part_##v *parts, void *to,                      \
		size_t bytes_per_rank, size_t offset, size_t bytes, int type, int op, void *mr,    \
		void **request)                                                                    \
	{                                                                                          \
		*request = OUTPUT;                                                                 \
		return note("ireducescatter %p %d " PART " " PART " %p %#zx %#zx %#zx %d %d %p",   \
			    comm, count, FIELDS(parts[0]), FIELDS(parts[count - 1]), to,           \
			    bytes_per_rank, offset, bytes, type, op, mr);                          \
	}

PART_SLOTS(v8)
PART_SLOTS(v9)

static nccl_result_t iflush(void *comm, void *data, int size, void *mr, void **request)
{
	*request = OUTPUT;
	return note("iflush %p %p %#x %p", comm, data, size, mr);
}

static nccl_result_t test(void *request, int *done, int *size)
{
	*done = MOCK_OUTPUT;
	*size = MOCK_OUTPUT + 1;
	return note("test %p", request);
}

static nccl_result_t close_coll(void *comm)
{
	return note("close_coll %p", comm);
}

static nccl_result_t close_listen(void *listen_comm)
{
	return note("close_listen %s", (char *)listen_comm);
}

#define TABLE(n, layout, ...)                                                                     \
	struct nccl_collnet_##layout ncclCollNetPlugin_v##n = { .name = "SHARP",                  \
								.init = init_v##n,                \
								.devices = count_devices,         \
								.get_properties =                 \
									properties_##layout,      \
								.connect = join,                  \
								.reduce_support = reduce_support, \
								.reg_mr_dmabuf = reg_mr_dmabuf,   \
								.dereg_mr = dereg_mr,             \
								.iflush = iflush,                 \
								.test = test,                     \
								.close_coll = close_coll,         \
								.close_listen = close_listen,     \
								__VA_ARGS__ }

#define OLD_TABLE(n, layout, ...)                            \
	static nccl_result_t init_v##n(nccl_logger_t logger) \
	{                                                    \
		return start(n, NULL, 0, logger);            \
	}                                                    \
	TABLE(n, layout, .listen = listen_v6, __VA_ARGS__)

#define NEW_TABLE(n, ...)                                                                  \
	static nccl_result_t init_v##n(void **ctx, uint64_t comm_id, nccl_logger_t logger) \
	{                                                                                  \
		return start(n, ctx, comm_id, logger);                                     \
	}                                                                                  \
	TABLE(n, v##n, .listen = listen_v11, .finalize = finalize, __VA_ARGS__)

#define DATA_V6 .reg_mr = reg_mr_v6, .iallreduce = iallreduce_v6
#define DATA(reduce_v, part_v)                                    \
	.reg_mr = reg_mr_v8, .iallreduce = iallreduce_##reduce_v, \
	.iallgather = iallgather_##part_v, .ireducescatter = ireducescatter_##part_v

OLD_TABLE(6, v6, DATA_V6);
OLD_TABLE(7, v7, DATA_V6);
OLD_TABLE(8, v8, DATA(v6, v8));
OLD_TABLE(9, v9, DATA(v9, v9));
OLD_TABLE(10, v9, DATA(v9, v9));
NEW_TABLE(11, DATA(v9, v9), .make_vdevice = fuse_v9);
NEW_TABLE(12, DATA(v9, v9), .make_vdevice = fuse_v12);

#define CLEAR_FROM_V8(slot)                                                    \
	(ncclCollNetPlugin_v8.slot = NULL, ncclCollNetPlugin_v9.slot = NULL,   \
	 ncclCollNetPlugin_v10.slot = NULL, ncclCollNetPlugin_v11.slot = NULL, \
	 ncclCollNetPlugin_v12.slot = NULL)
#define CLEAR(slot) \
	(ncclCollNetPlugin_v6.slot = NULL, ncclCollNetPlugin_v7.slot = NULL, CLEAR_FROM_V8(slot))

static void clear_slots(void)
{
	if (has_quirk("no-parts")) {
		CLEAR_FROM_V8(iallgather);
		CLEAR_FROM_V8(ireducescatter);
	}
	if (has_quirk("no-dmabuf"))
		CLEAR(reg_mr_dmabuf);
	if (has_quirk("no-test"))
		CLEAR(test);
}
