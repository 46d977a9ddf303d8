/* Starting the plugin with its first context, and stopping it with its last. */
#include <errno.h>
#include <stdlib.h>

#include "base/random.h"
#include "base/settings.h"
#include "config.h"
#include "control/recorder.h"
#include "transport/net/accept.h"
#include "transport/net/connect.h"
#include "transport/path/dispatch.h"
#include "transport/path/peer.h"
#include "transport/path/ports.h"
#include "transport/recovery/publish.h"
#include "transport/recovery/recovery.h"

#define ABI_OF_NCCL_2_28 11

static pthread_mutex_t lifetime = PTHREAD_MUTEX_INITIALIZER;
static struct rw_list contexts = RW_LIST_INIT(contexts); /* the oldest first */
static unsigned open_contexts;

static int start_service(struct rw_why *why)
{
	int err = rw_loop_start(why);

	if (err)
		return err;
	rw_loop_lock();
	rw_recovery_start();
	rw_peers_start();
	err = rw_ports_watch(why);
	rw_loop_unlock();
	if (err)
		goto stop_loop;
	err = rw_dispatch_start(rw_on_connect, why);
	if (err)
		goto unwatch_ports;
	return 0;

unwatch_ports:
	rw_loop_lock();
	rw_ports_unwatch();
	rw_loop_unlock();
stop_loop:
	rw_loop_stop();
	return err;
}

static void stop_service(void)
{
	rw_loop_lock();
	rw_recovery_stop();
	rw_ports_unwatch();
	rw_peers_drop_links();
	rw_loop_unlock();
	rw_links_stop();
	rw_loop_stop();
}

static int start(const struct rw_host *host, struct rw_why *why)
{
	int err;

	rw_host = *host;
	rw_settings_load();
	rw_recorder_start();
	err = rw_ports_open(why);
	if (err)
		return err;
	err = rw_devices_open_for(host->abi_version, host->logger, why);
	if (err)
		goto close_ports;
	err = start_service(why);
	if (err)
		goto close_devices;

	rw_publish_start();
	rw_info("version " PACKAGE_VERSION ", interface v%d, %d devices, recovery %s",
		host->abi_version, rw_device_count(), rw_settings.recovery ? "on" : "off");
	return 0;

close_devices:
	rw_devices_close();
close_ports:
	rw_ports_close();
	return err;
}

static void reclaim(const struct rw_context *context)
{
	rw_listeners_reclaim(context);
	rw_comms_reclaim(context);
}

static void stop(void)
{
	reclaim(NULL);
	stop_service();
	rw_recorder_stop();
	rw_publish_stop();
	rw_topology_unload();
	rw_devices_close();
	rw_ports_close();
}

static void report_not_in_use(int err, const struct rw_why *why)
{
	if (rw_fallback_is_forbidden())
		rw_warn("not in use: %s NCCL_NET=Railweave allows no other network, so NCCL will "
			"fail.",
			why->text);
	else
		rw_log(err == -ECANCELED ? NCCL_LOG_INFO : NCCL_LOG_WARN, __FILE__, __LINE__,
		       "not in use: %s NCCL may fall back to another network, such as sockets, "
		       "unless NCCL_NET=Railweave is set.",
		       why->text);
}

nccl_result_t rw_context_open(const struct rw_host *host, int traffic_class,
			      struct rw_context **out)
{
	struct rw_context *context = malloc(sizeof(*context));
	struct rw_why why = { RW_NO_MEMORY };
	int err = -ENOMEM;

	rw_log_set(host->logger);
	if (context && rw_fork_was_clean()) {
		*context = (struct rw_context){
			.spare = traffic_class,
			.traffic_class = traffic_class,
			.nonce = rw_random() | 1,
			.forks = rw_forks,
			.opener = pthread_self(),
		};
		pthread_mutex_lock(&lifetime);
		err = open_contexts ? 0 : start(host, &why);
		if (!err) {
			rw_devices_check_names_for(host->abi_version, host->logger);
			rw_list_append(&contexts, &context->node);
			open_contexts++;
		} else {
			if (err != -ECANCELED && rw_fallback_is_forbidden())
				rw_record_refusal("setup", NULL, why.text);
			rw_recorder_stop();
		}
		pthread_mutex_unlock(&lifetime);
	}
	if (err) {
		report_not_in_use(err, &why);
		free(context);
		return NCCL_SYSTEM_ERROR;
	}
	*out = context;
	return NCCL_SUCCESS;
}

/*
 * In NCCL 2.28.3 a split that shares resources gets a context, but goes on with its parent's proxy,
 * which listens and connects with the parent's context even after that is finalized. Such a split
 * is younger than the parent, and no proxy ever uses its own context.
 */
static bool may_use_older_ones(const struct rw_context *context)
{
	return rw_host.abi_version == ABI_OF_NCCL_2_28 && !context->finalized &&
	       !context->has_proxy;
}

/* With what NCCL dropped in them: connects that were pending, and listeners. */
static void free_unreachable_contexts(void)
{
	struct rw_list *node = contexts.prev;

	while (node != &contexts) {
		struct rw_context *context = rw_container_of(node, struct rw_context, node);

		if (may_use_older_ones(context))
			return;
		node = node->prev;
		if (!context->finalized)
			continue;
		if (open_contexts)
			reclaim(context);
		rw_list_remove(&context->node);
		free(context);
	}
}

nccl_result_t rw_context_close(void *opaque)
{
	struct rw_context *context = opaque;

	/* Some releases finalize after a failed init. */
	if (!context || rw_inherited(context->forks))
		return NCCL_SUCCESS;

	pthread_mutex_lock(&lifetime);
	context->finalized = true;
	if (!--open_contexts)
		stop();
	free_unreachable_contexts();
	pthread_mutex_unlock(&lifetime);
	return NCCL_SUCCESS;
}
