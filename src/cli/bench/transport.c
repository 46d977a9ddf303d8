#include "cli/bench/transport.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/sysfs.h"
#include "cli/bench/failure.h"
#include "cli/bench/port_name.h"
#include "cli/text.h"

void rw_bench_transport_name_nccl(struct rw_bench_transport *transport, int version,
				  const char *name)
{
	snprintf(transport->label, sizeof(transport->label), "NCCL %d.%d.%d %s", version / 10000,
		 version / 100 % 100, version % 100, name);
	rw_text_make_printable(transport->label);

	/* Otherwise NCCL does not say why a call failed. */
	setenv("NCCL_DEBUG", "WARN", 0);
}

int rw_bench_transport_load(struct rw_bench_transport *transport, const char *which, int abi)
{
	struct rw_net *net = &transport->net;
	struct rw_net_error error;
	int err = rw_net_load(which, abi, net, &error);

	if (err)
		return rw_fail(err, "%s", error.text);
	if (net->nccl_version)
		rw_bench_transport_name_nccl(transport, net->nccl_version, net->name);
	else
		snprintf(transport->label, sizeof(transport->label), "%s",
			 net->name ? net->name : which);
	rw_text_make_printable(transport->label);
	return 0;
}

static bool has_rdma_devices(void)
{
	DIR *folder = opendir(RW_SYSFS_NICS);
	const struct dirent *entry = NULL;

	while (folder && (entry = readdir(folder)) && *entry->d_name == '.')
		continue;
	if (folder)
		closedir(folder);
	return entry;
}

int rw_bench_transport_start(struct rw_bench_transport *transport)
{
	nccl_result_t result = rw_net_init(&transport->net);

	transport->initialised = !result;
	if (!result)
		result = rw_net_devices(&transport->net, &transport->device_count);
	if (result || transport->device_count < 1)
		return rw_fail(-ENODEV, "%s has no device to offer (%s). Run 'railweave doctor'%s.",
			       transport->label,
			       result ? rw_net_result_name(result) : "none is usable",
			       has_rdma_devices()
				       ? ""
				       : "; without RDMA hardware, run this under 'railweave sim'");
	return 0;
}

void rw_bench_transport_stop(struct rw_bench_transport *transport)
{
	if (transport->initialised)
		rw_net_finalize(&transport->net);
	transport->initialised = false;
}

/* By the plugin's name for it, or the host's: "mlx5_0", "mlx5_0:1". */
static bool is_named(const char *name, const struct rw_port_name *port, const char *word)
{
	const size_t length = strlen(word);
	char numbered[sizeof(port->nic) + 16];

	snprintf(numbered, sizeof(numbered), "%s:%d", port->nic, port->number);
	if (*port->nic && (!strcmp(word, port->nic) || !strcmp(word, numbered)))
		return true;
	return name && length && !strncmp(name, word, length) && strchr(":/@", name[length]);
}

static int find_device(const struct rw_bench_transport *transport, const char *word, int *device)
{
	char known[512] = "";

	if (!rw_parse_int(word, 0, transport->device_count - 1, device))
		return 0;
	for (int dev = 0; dev < transport->device_count; dev++) {
		struct nccl_props_v12 props;
		struct rw_port_name port;
		int err = rw_check_call("getProperties",
					rw_net_properties(&transport->net, dev, &props));

		if (err)
			return err;
		rw_port_name_find(&transport->net, dev, &port);
		if (is_named(props.name, &port, word)) {
			*device = dev;
			return 0;
		}
		rw_append(known, sizeof(known), "%s%d %s", dev ? ", " : "", dev, port.label);
	}
	return rw_fail(-ENODEV, "%s has no device '%s'. It has: %s.", transport->label, word,
		       known);
}

static void add_to_label(struct rw_bench_transport *transport, int device)
{
	struct rw_port_name port;

	rw_port_name_find(&transport->net, device, &port);
	rw_append(transport->device_label, sizeof(transport->device_label), "%s%s",
		  *transport->device_label ? "+" : "", port.label);
}

static int fuse_devices(struct rw_bench_transport *transport, char *words)
{
	int members[NCCL_MAX_MEMBERS_V12], count = 0;

	for (char *word; (word = strsep(&words, "+"));) {
		int err = count < NCCL_MAX_MEMBERS_V12
				  ? find_device(transport, word, &members[count++])
				  : rw_fail(-E2BIG, "at most %d ports can be fused.", count);

		if (err)
			return err;
		add_to_label(transport, members[count - 1]);
	}
	if (count == 1) {
		transport->device = members[0];
		return 0;
	}
	if (!rw_net_can_fuse(&transport->net))
		return rw_fail(-ENOTSUP, "%s cannot fuse ports at ABI v%d. Name one device.",
			       transport->label, transport->net.abi);
	return rw_check_call("makeVDevice",
			     rw_net_fuse(&transport->net, members, count, &transport->device));
}

static int choose_from_list(struct rw_bench_transport *transport, const char *list, int turn)
{
	const char *entry = list;
	char *words;
	int err;

	while (turn--) {
		entry = strchr(entry, ',');
		entry = entry ? entry + 1 : list;
	}
	words = strndup(entry, strcspn(entry, ","));
	err = words ? fuse_devices(transport, words) : rw_fail(-ENOMEM, "out of memory.");
	free(words);
	return err;
}

int rw_bench_transport_choose(struct rw_bench_transport *transport, const char *list, int turn)
{
	int err;

	transport->device = turn % transport->device_count;
	*transport->device_label = '\0';
	if (!list)
		add_to_label(transport, transport->device);
	err = list ? choose_from_list(transport, list, turn) : 0;
	if (err)
		return err;
	return rw_check_call("getProperties", rw_net_properties(&transport->net, transport->device,
								&transport->props));
}

struct rw_bench_flow_spec rw_bench_transport_flow(const struct rw_bench_transport *transport,
						  const struct rw_bench_traffic *traffic,
						  size_t largest, bool on_gpu)
{
	return (struct rw_bench_flow_spec){
		.net = &transport->net,
		.traffic = rw_bench_traffic_limit_group(traffic, transport->props.max_recvs),
		.largest = largest,
		.on_gpu = on_gpu,
		.ptr_support = transport->props.ptr_support,
		.route = on_gpu ? rw_gpu_route_of(&transport->props) : (struct rw_gpu_route){ 0 },
	};
}
