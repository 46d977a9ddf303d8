#include "collnet/collnet.h"

#include <stdlib.h>
#include <strings.h>

#include "base/fork.h"
#include "base/mutex.h"
#include "base/settings.h"
#include "collnet/devices.h"

#define OFF "SHARP is off, and the job goes on without it. "

#define FIRST_ABI_THAT_COMPARES_COUNTS 12

enum state {
	UNASKED,
	DECLINED, /* NCCL was told that there is none; it asks again only if it reopens us */
	DECLINED_AND_WARNED,
	ON,
	FAILED,
};

static struct rw_mutex starting = RW_MUTEX_INIT;
static _Atomic enum state state RW_SURVIVES_FORK;

/* The vendor's, for an NCCL that has no contexts. */
static void *only_context RW_SURVIVES_FORK;

enum rw_sharp_wish rw_sharp_wish(void)
{
	const char *enable = getenv("NCCL_COLLNET_ENABLE");

	if (rw_settings.collnet_plugin)
		return strcasecmp(rw_settings.collnet_plugin, "none") ? RW_SHARP_ASKED
								      : RW_SHARP_FORBIDDEN;
	return enable && strtol(enable, NULL, 0) == 1 ? RW_SHARP_ASKED : RW_SHARP_NOT_ASKED;
}

int rw_collnet_start(int abi_version, void **ctx, uint64_t comm_id, nccl_logger_t logger,
		     struct rw_vendor_library *library, struct rw_why *why)
{
	int err = rw_vendor_library_open(rw_settings.collnet_plugin ?: RW_DEFAULT_VENDOR_FILE,
					 abi_version, library, why);

	if (!err)
		err = rw_vendor_start(library, ctx, comm_id, logger, why);
	if (err)
		return err;
	err = rw_collnet_match_ports(library->path, why);
	if (err)
		rw_vendor.finalize(*ctx);
	return err;
}

/*
 * From 2.30, rank 0 fails a communicator whose ranks count different numbers of CollNet devices, as
 * when one host cannot have SHARP. Any process may become a rank 0. The vendor's init sets
 * variables too, so this is no new risk to threads that read them.
 */
static void let_hosts_differ(int abi_version)
{
	if (abi_version >= FIRST_ABI_THAT_COMPARES_COUNTS)
		setenv("NCCL_IGNORE_COLLNET_MISMATCH", "1", 0);
}

static nccl_result_t first_init(int abi_version, void **ctx, uint64_t comm_id, nccl_logger_t logger)
{
	struct rw_vendor_library library;
	struct rw_why why;

	if (rw_sharp_wish() != RW_SHARP_ASKED) {
		if (state == UNASKED)
			state = DECLINED;
		return NCCL_INVALID_USAGE;
	}
	let_hosts_differ(abi_version);
	if (rw_collnet_start(abi_version, ctx, comm_id, logger, &library, &why)) {
		state = FAILED;
		rw_warn(OFF "%s", why.text);
		return NCCL_SYSTEM_ERROR;
	}
	state = ON;
	rw_info("SHARP goes through %s, interface v%d. Its traffic has no failover.", library.path,
		library.version);
	return NCCL_SUCCESS;
}

static nccl_result_t later_init(void **ctx, uint64_t comm_id, nccl_logger_t logger)
{
	nccl_result_t result = rw_vendor.init(ctx, comm_id, logger);

	if (result)
		rw_warn(OFF
			"The vendor's plugin refused a new communicator (NCCL error %d). Its own "
			"lines, with NCCL_DEBUG=INFO, give the cause.",
			result);
	return result;
}

nccl_result_t rw_collnet_init(int abi_version, void **ctx, uint64_t comm_id, nccl_logger_t logger)
{
	nccl_result_t result;
	void *context = NULL;

	rw_mutex_lock(&starting);
	if (state == FAILED || !rw_device_count()) {
		result = NCCL_SYSTEM_ERROR;
	} else if (state == ON) {
		result = ctx ? later_init(&context, comm_id, logger) : NCCL_SUCCESS;
	} else {
		result = first_init(abi_version, &context, comm_id, logger);
		only_context = ctx ? NULL : context;
	}
	rw_mutex_unlock(&starting);

	/* NCCL 2.28.3 finalizes any context that is set, through a table that it then lacks. */
	if (ctx)
		*ctx = result ? NULL : context;
	return result;
}

nccl_result_t rw_collnet_listen(void *ctx, int dev, void *handle, void **listen_comm)
{
	int index = rw_collnet_vendor_index(dev);

	return index < 0 ? NCCL_INVALID_ARGUMENT
			 : rw_vendor.listen(ctx, index, handle, listen_comm);
}

nccl_result_t rw_collnet_listen_without_context(int dev, void *handle, void **listen_comm)
{
	return rw_collnet_listen(only_context, dev, handle, listen_comm);
}

nccl_result_t rw_collnet_finalize(void *ctx)
{
	return state == ON ? rw_vendor.finalize(ctx) : NCCL_SUCCESS;
}

void rw_collnet_notice_late_wish(void)
{
	enum state declined = DECLINED;

	if (state == DECLINED && rw_sharp_wish() == RW_SHARP_ASKED &&
	    atomic_compare_exchange_strong(&state, &declined, DECLINED_AND_WARNED))
		rw_warn(OFF
			"It was asked for only after the first communicator was made. Start the "
			"job with " RW_COLLNET_SETTING "=" RW_DEFAULT_VENDOR_FILE ".");
}
