#include "base/settings_table.h"

#include <limits.h>
#include <sys/socket.h>

#define FIELD(kind, variable, field) \
	.type = RW_SETTING_##kind, .name = (variable), .offset = offsetof(struct rw_settings, field)
#define SWITCH(variable, field, on) FIELD(SWITCH, variable, field), .fallback = (on), .max = 1
#define INTEGER(kind, variable, field, unset, least, most) \
	FIELD(kind, variable, field), .fallback = (unset), .min = (least), .max = (most)
#define CHOICE(variable, field, unset, words) \
	FIELD(CHOICE, variable, field), .fallback = (unset), .choices = (words)
#define NOT_NEEDED(variable, reason) \
	.type = RW_SETTING_NOT_NEEDED, .name = (variable), .help = (reason)
#define FOREIGN(variable) .type = RW_SETTING_FOREIGN, .name = (variable)

static const struct rw_choice families[] = {
	{ "AF_INET", AF_INET },
	{ "AF_INET6", AF_INET6 },
	{ NULL, 0 },
};

static const struct rw_choice rail_policies[] = {
	{ "NONE", RW_RAILS_NONE },       { "CX9", RW_RAILS_FLIP },
	{ "CX9:FLIP", RW_RAILS_FLIP },   { "CX9:ALT", RW_RAILS_ALTERNATE },
	{ "CX9:BLOCK", RW_RAILS_BLOCK }, { NULL, 0 },
};

static const struct rw_choice borrow_ranges[] = {
	{ "none", RW_BORROW_NONE },
	{ "switch", RW_BORROW_SWITCH },
	{ "numa", RW_BORROW_NUMA },
	{ "any", RW_BORROW_ANY },
	{ NULL, 0 },
};

static const struct rw_choice flush_methods[] = {
	{ "read", RW_FLUSH_READ },
	{ "cuda", RW_FLUSH_CUDA },
	{ NULL, 0 },
};

static const struct rw_choice queue_backends[] = {
	{ "verbs", RW_QUEUES_VERBS },
	{ "mlx5", RW_QUEUES_MLX5 },
	{ NULL, 0 },
};

static const struct rw_choice event_places[] = {
	{ "off", RW_EVENTS_OFF },
	{ "file", RW_EVENTS_FILE },
	{ "syslog", RW_EVENTS_SYSLOG },
	{ NULL, 0 },
};

static const struct rw_choice counter_readers[] = {
	{ "off", RW_COUNTERS_OFF },
	{ "owner", RW_COUNTERS_OWNER },
	{ "group", RW_COUNTERS_GROUP },
	{ "all", RW_COUNTERS_ALL },
	{ NULL, 0 },
};

static const struct rw_setting own[] = {
	{ SWITCH(RW_OWN_PREFIX "RECOVERY", recovery, 1),
	  .help = "Replace paths that fail. With 0, the first failure ends the connection." },
	{ INTEGER(NUMBER, RW_OWN_PREFIX "GRACE_SECONDS", grace_seconds, -1, 1, 7 * 24 * 3600),
	  .default_text = "120, or twice the NIC's retry budget if that is more; for ever with "
			  "NCCL_IB_TIMEOUT=0",
	  .help = "How long a connection with work to do waits for a path before it fails. A new "
		  "peer with no route gets 25 s, unless this is above the default." },
	{ INTEGER(NUMBER, RW_OWN_PREFIX "PEER_EXIT_SECONDS", peer_exit_seconds, -1, 0,
		  7 * 24 * 3600),
	  .default_text = "the NIC's retry budget; the grace period with NCCL_IB_TIMEOUT=0",
	  .help = "How long a request waits before it fails, once its peer has exited or closed. "
		  "The job has this long to call ncclCommShrink. The log is told at once." },
	{ INTEGER(NUMBER, RW_OWN_PREFIX "STALL_MS", stall_ms, 200, 1, 3600 * 1000),
	  .help = "How long a busy path may complete nothing before another is tried." },
	{ CHOICE(RW_OWN_PREFIX "BORROW", borrow, RW_BORROW_ANY, borrow_ranges),
	  .help = "Which other ports a connection may use while its own cannot reach the peer: "
		  "none, those on the same PCIe switch, those on the GPU's NUMA node (any port for "
		  "host memory), or any." },
	{ SWITCH(RW_OWN_PREFIX "BORROW_LL128", borrow_ll128, 0),
	  .help = "Write LL128 data straight to the GPU through a far port, without staging it. "
		  "Safe only if the host keeps 128-byte writes whole." },
	{ SWITCH(RW_OWN_PREFIX "REDRAW", redraw, 0),
	  .help = "Replace a path that stays slow, so that the switches hash it to another "
		  "uplink." },
	{ CHOICE(RW_OWN_PREFIX "FLUSH", flush_method, RW_FLUSH_READ, flush_methods),
	  .help = "How received data is made visible to the GPU: by an RDMA read, or by the read "
		  "and then cudaDeviceFlushGPUDirectRDMAWrites." },
	{ CHOICE(RW_OWN_PREFIX "QUEUES", queues, RW_QUEUES_VERBS, queue_backends),
	  .help = "How work is posted and polled: through libibverbs, or on ConnectX and x86-64 by "
		  "writing and reading the NIC's queues directly. mlx5 has not run on hardware." },
	{ CHOICE(RW_OWN_PREFIX "COUNTERS", counters, RW_COUNTERS_OWNER, counter_readers),
	  .help = "Who may read the counters that railweave top and railweave stats show." },
	{ CHOICE(RW_OWN_PREFIX "EVENTS", events, RW_EVENTS_FILE, event_places),
	  .help = "Where outages, drains, bad ports and errors are recorded for railweave events: "
		  "in the host's folder, or there and in syslog." },
	{ FIELD(TEXT, RW_OWN_PREFIX "COLLNET_PLUGIN", collnet_plugin),
	  .default_text = "with NCCL_COLLNET_ENABLE=1, the vendor's libnccl-net.so",
	  .help = "The plugin that provides SHARP: a path, file name or suffix, or none. Set it if "
		  "the program turns SHARP on itself." },
	{ FIELD(TEXT, RW_OWN_PREFIX "DIR", dir),
	  .default_text = "/var/tmp; for root's drains, /run/railweave",
	  .help = "Where each user's folder lies, with its drains and the record of events." },
};

#define KEEPS_NAMES "Read only to be checked, and so that the devices it names keep their names."

static const struct rw_setting devices[] = {
	{ SWITCH("NCCL_IB_DISABLE", disable, 0), .help = "Offer no device." },
	{ FIELD(LIST, "NCCL_IB_HCA", hca), .default_text = "all",
	  .help = "The devices and ports to use, with their rail and plane numbers." },
	{ FIELD(TEXT, "NCCL_IBVERBS_LIB", verbs_lib),
	  .help = "A verbs library to try before libibverbs.so.1." },
	{ SWITCH("NCCL_IB_DEVICE_PCI_ORDER", pci_order, 1),
	  .help = "Number the devices by PCI address. With 0, in the order that verbs lists "
		  "them." },
	{ SWITCH("NCCL_IB_MERGE_VFS", merge_vfs, 1),
	  .help = "Report a card's virtual functions under one PCI path." },
	{ SWITCH("NCCL_IB_MERGE_NICS", merge_nics, 1),
	  .help = "Allow several ports to be fused into one device." },
	{ SWITCH("NCCL_IB_SORT_MERGE_NICS", sort_members, 1),
	  .help = "From NCCL 2.30, order a fused device's ports by plane and then by PCI "
		  "address." },
	{ CHOICE("NCCL_IB_RAIL_POLICY", rail_policy, RW_RAILS_FLIP, rail_policies),
	  .help = "On aarch64, how ConnectX-9 cards get the rails and planes that NCCL_IB_HCA does "
		  "not give." },
	{ SWITCH("NCCL_IB_QUERY_PORT_SPEED", query_port_speed, 1),
	  .help = "Take a port's speed from ibv_query_port_speed, where the library has it." },
	{ INTEGER(MODE, "NCCL_IB_DATA_DIRECT", data_direct, 1, 0, 2),
	  .help = "For a NIC with Data Direct: 0 offers the plain device, 1 the Data Direct one, "
		  "2 both." },
	{ INTEGER(MODE, "NCCL_IB_PCI_RELAXED_ORDERING", relaxed_ordering, 2, 0, 2),
	  .help = "With 1 or 2, register data buffers with relaxed PCIe ordering where possible." },
	{ SWITCH("NCCL_GDR_FLUSH_DISABLE", flush_disable, 0),
	  .help = "Skip the flush that NCCL asks for after a receive into GPU memory." },
	{ FIELD(TEXT, "NCCL_NET_FORCE_MERGE", force_merge), .help = KEEPS_NAMES },
	{ FIELD(TEXT, "NCCL_OOB_NET_IFNAME", oob_ifname),
	  .help = "Read only so that the devices it names keep their names." },
	{ FIELD(TEXT, "NCCL_TOPO_FILE", topology_file), .help = KEEPS_NAMES },
};

static const struct rw_setting checked[] = {
	{ FIELD(TEXT, "NCCL_NET", net),
	  .help = "With Railweave, a failure to start is an error and not a fallback." },
	{ FIELD(TEXT, "NCCL_NET_GDR_LEVEL", gdr_level_text), .default_text = "automatic",
	  .help = "A warning if NCCL does not know the level, if it turns GPUDirect off, or if no "
		  "NIC has GPUDirect." },
	{ SWITCH("NCCL_NET_GDR_READ", gdr_read, 1), .default_text = "automatic",
	  .help = "A warning with 0, which sends through host memory." },
	{ SWITCH("NCCL_DMABUF_ENABLE", dmabuf, 1),
	  .help = "A warning if 0 leaves no way to GPU memory." },
	{ FIELD(TEXT, "NCCL_NET_MERGE_LEVEL", merge_level), .default_text = "PORT",
	  .help = "A warning if NCCL does not know the level, or NCCL_IB_MERGE_NICS=0 defeats "
		  "it." },
};

static const struct rw_setting addressing[] = {
	{ INTEGER(NUMBER, "NCCL_IB_GID_INDEX", gid_index, -1, -1, 255), .default_text = "automatic",
	  .help = "RoCE: the GID to use. Where that entry is empty, one is chosen, with a "
		  "warning." },
	{ CHOICE("NCCL_IB_ADDR_FAMILY", address_family, AF_UNSPEC, families),
	  .default_text = "IPv4 if the port has it", .help = "RoCE: the family of the GID." },
	{ FIELD(RANGE, "NCCL_IB_ADDR_RANGE", address_range),
	  .help = "RoCE: the network that the GID must lie in, such as 192.0.2.0/24." },
	{ INTEGER(NUMBER, "NCCL_IB_ROCE_VERSION_NUM", roce_version, 0, 1, 2),
	  .default_text = "2 if the port has it", .help = "RoCE: the version of the GID." },
	{ INTEGER(NUMBER, "NCCL_IB_ROUTABLE_FLID_GID_INDEX", flid_gid_index, 1, 0, 255),
	  .help = "InfiniBand: the GID for crossing routers, used if it holds a floating LID." },
	{ INTEGER(NUMBER, "NCCL_IB_SUBNET_PREFIX_LEN", subnet_prefix_bits, 24, 1, 32),
	  .help = "RoCE: the leading bits that two IPv4 addresses of one subnet share." },
	{ INTEGER(NUMBER, "NCCL_IB_PKEY", pkey_index, -1, 0, 0xffff),
	  .default_text = "0, or the first full membership if 0 is a limited one",
	  .help = "InfiniBand: the index of the partition key in the port's table." },
	{ INTEGER(NUMBER, "NCCL_IB_PKEY_VALUE", pkey_value, -1, -1, 0xffff), .default_text = "none",
	  .help = "InfiniBand: the partition key itself, such as 0x8012. Overrides the index." },
	{ INTEGER(NUMBER, "NCCL_IB_SL", service_level, -1, -1, 15),
	  .default_text = "the communicator's traffic class, else 0",
	  .help = "The service level. The sender's is used at both ends." },
	{ INTEGER(NUMBER, "NCCL_IB_TC", traffic_class, -1, -1, 255),
	  .default_text = "the communicator's traffic class, else 0",
	  .help = "RoCE: the traffic class, DSCP x 4 plus the ECN bits. The sender's is used at "
		  "both ends." },
	{ INTEGER(NUMBER, "NCCL_IB_FIFO_TC", fifo_traffic_class, -1, -1, 255),
	  .default_text = "that of the data",
	  .help = "RoCE: the traffic class of the receiver's CTS messages." },
};

static const struct rw_setting queue_pairs[] = {
	{ INTEGER(TIMEOUT, "NCCL_IB_TIMEOUT", timeout, 20, 0, 31),
	  .help = "The NIC waits 4.096 us x 2^value for each acknowledgement; with 0, for ever." },
	{ INTEGER(CAPPED, "NCCL_IB_RETRY_CNT", retry_count, 7, 0, 7),
	  .help = "How often the NIC resends before it reports a dead path." },
	{ INTEGER(CAPPED, "NCCL_IB_QPS_PER_CONNECTION", qps_per_connection, 1, 1, 16),
	  .help = "Queue pairs for each port of a connection, up to 16 in all. The sender's "
		  "value decides." },
	{ SWITCH("NCCL_IB_SPLIT_DATA_ON_QPS", split_data_on_qps, 0),
	  .help = "Split messages over one port's queue pairs from 32 KiB instead of 2 MiB. Over "
		  "several ports or a bond, 32 KiB always applies." },
	{ INTEGER(MODE, "NCCL_IB_ADAPTIVE_ROUTING", adaptive_routing, -2, -2, 1),
	  .default_text = "1 on InfiniBand, 0 on RoCE",
	  .help = "Send large messages in the form that switches may route adaptively." },
	{ INTEGER(CAPPED, "NCCL_IB_AR_THRESHOLD", ar_threshold, 8192, 0, INT_MAX),
	  .help = "The size in bytes above which that form is used." },
	{ SWITCH("NCCL_IB_ECE_ENABLE", ece, 1), .help = "Let the two NICs agree on vendor features "
							"(enhanced connection establishment)." },
	{ INTEGER(NUMBER, "NCCL_LL_BUFFSIZE", ll_bytes, -2, -2, INT32_MAX),
	  .default_text = "524288", .help = "Read only to know LL's buffers by their size." },
	{ INTEGER(NUMBER, "NCCL_LL128_BUFFSIZE", ll128_bytes, -2, -2, INT32_MAX),
	  .default_text = "4915200", .help = "Read only to know LL128's buffers by their size." },
};

static const struct rw_setting sockets[] = {
	{ FIELD(LIST, "NCCL_SOCKET_IFNAME", socket_ifname), .default_text = "automatic",
	  .help = "The interface for control links." },
	{ CHOICE("NCCL_SOCKET_FAMILY", socket_family, AF_UNSPEC, families),
	  .default_text = "either", .help = "The address family for control links." },
	{ FIELD(TEXT, "NCCL_COMM_ID", comm_id),
	  .help = "An interface in this address's subnet is preferred." },
	{ INTEGER(CAPPED, "NCCL_SOCKET_RETRY_CNT", socket_retry_count, 34, 0, 1000000),
	  .help = "How often a refused or unroutable TCP connection is tried again." },
	{ INTEGER(CAPPED, "NCCL_SOCKET_RETRY_SLEEP_MSEC", socket_retry_sleep_ms, 100, 0,
		  3600 * 1000),
	  .help = "The pause before each try is this times the try's number." },
	{ INTEGER(NUMBER, "NCCL_SOCKET_RCVBUF", socket_rcvbuf, -1, -1, INT_MAX),
	  .default_text = "the system's", .help = "A control link's receive buffer, in bytes." },
	{ INTEGER(NUMBER, "NCCL_SOCKET_SNDBUF", socket_sndbuf, -1, -1, INT_MAX),
	  .default_text = "the system's", .help = "A control link's send buffer, in bytes." },
};

#define RTR_RETRIES                                                                               \
	"a queue pair that cannot connect is retried for the grace period; with any value here, " \
	"also to a peer with no route"
#define FAILOVER "failover is built in; see " RW_OWN_PREFIX "RECOVERY"
#define FAILBACK "a lost port is retried until it returns, and then used again"
#define BALANCING "traffic follows each path's measured rate"
#define LATENCY "stalls are always logged, and railweave top shows each port's rate"

static const struct rw_setting not_needed[] = {
	{ NOT_NEEDED("NCCL_IB_USE_INLINE",
		     "CTS and small host payloads always go inline where the NIC allows") },
	{ NOT_NEEDED("NCCL_IB_PREPOST_RECEIVE_WORK_REQUESTS", "receives are always posted ahead") },
	{ NOT_NEEDED("NCCL_IB_RECEIVER_SIDE_MATCHING_SCHEME",
		     "the immediate data always names the request") },
	{ NOT_NEEDED("NCCL_IB_OOO_RQ", "recovery counts on completions in order, so out-of-order "
				       "receive queues are not used") },
	{ NOT_NEEDED("NCCL_IB_RETURN_ASYNC_EVENTS",
		     "a fatal event always leads to failover or to an error") },
	{ NOT_NEEDED("NCCL_IB_SUBNET_AWARE_ROUTING",
		     "ports that share a subnet are always tried when the requested pair fails") },
	{ NOT_NEEDED("NCCL_IB_WARN_RAIL_LOCAL",
		     "a port pair that cannot connect is always reported and replaced") },
	{ NOT_NEEDED("NCCL_IB_MQP_RETRY_CNT", RTR_RETRIES) },
	{ NOT_NEEDED("NCCL_IB_MQP_RETRY_SLEEP_MSEC", RTR_RETRIES) },
	{ NOT_NEEDED("NCCL_IB_MQP_RETRY_ALL", RTR_RETRIES) },
	{ NOT_NEEDED("NCCL_IB_RESILIENCY_PORT_FAILOVER", FAILOVER) },
	{ NOT_NEEDED("NCCL_IB_RESILIENCY_PORT_FAILOVER_PROBE_DELAY", FAILOVER) },
	{ NOT_NEEDED("NCCL_IB_RESILIENCY_PORT_FAILOVER_MAX_ATTEMPTS", FAILOVER) },
	{ NOT_NEEDED("NCCL_IB_RESILIENCY_PORT_RECOVERY", FAILBACK) },
	{ NOT_NEEDED("NCCL_IB_RESILIENCY_PORT_RECOVERY_START_DELAY", FAILBACK) },
	{ NOT_NEEDED("NCCL_IB_RESILIENCY_PORT_RECOVERY_ALIVE_MSG_BATCH_INTERVAL", FAILBACK) },
	{ NOT_NEEDED("NCCL_IB_RESILIENCY_PORT_RECOVERY_ALIVE_MSG_BATCH_SIZE", FAILBACK) },
	{ NOT_NEEDED("NCCL_IB_RESILIENCY_PORT_RECOVERY_ALIVE_MSG_SEQUENCE_SIZE", FAILBACK) },
	{ NOT_NEEDED("NCCL_IB_RESILIENCY_PORT_RECOVERY_ALIVE_MSG_TIMEOUT", FAILBACK) },
	{ NOT_NEEDED("NCCL_IB_RESILIENCY_PORT_RECOVERY_ACK_TIMEOUT", FAILBACK) },
	{ NOT_NEEDED("NCCL_IB_RESILIENCY_PORT_RECOVERY_ATTEMPTS_MAX", FAILBACK) },
	{ NOT_NEEDED("NCCL_IB_EVENT_BASED_LB", BALANCING) },
	{ NOT_NEEDED("NCCL_IB_EVENT_BASED_LB_REMOTE", BALANCING) },
	{ NOT_NEEDED("NCCL_IB_WQE_LATENCY_THRESHOLD_NS", LATENCY) },
	{ NOT_NEEDED("NCCL_IB_WQE_LATENCY_REPORT", LATENCY) },
	{ NOT_NEEDED("NCCL_GIN_IB_TC", "GIN and RMA stay with NCCL's own code, which reads it") },
	{ NOT_NEEDED("NCCL_SOCKET_POLL_TIMEOUT_MSEC", "control links never spin") },
	{ NOT_NEEDED("NCCL_SOCKET_MAGIC", "control links are guarded by a random secret") },
	{ FOREIGN("NCCL_IB_GDR_LEVEL") },
	{ FOREIGN("NCCL_SOCKET_NTHREADS") },
	{ FOREIGN("NCCL_SOCKET_INLINE") },
	{ FOREIGN("NCCL_SOCKET_MIN_TASKSIZE") },
};

const struct rw_setting_group rw_setting_groups[] = {
	{ "Railweave's own", own, RW_ARRAY_SIZE(own) },
	{ "Devices and memory", devices, RW_ARRAY_SIZE(devices) },
	{ "Addressing", addressing, RW_ARRAY_SIZE(addressing) },
	{ "Queue pairs", queue_pairs, RW_ARRAY_SIZE(queue_pairs) },
	{ "Control links", sockets, RW_ARRAY_SIZE(sockets) },
	{ "Read only to be checked", checked, RW_ARRAY_SIZE(checked) },
	{ "Not needed", not_needed, RW_ARRAY_SIZE(not_needed) },
	{ NULL, NULL, 0 },
};

const struct rw_setting *rw_setting_at(size_t index)
{
	for (const struct rw_setting_group *group = rw_setting_groups; group->title; group++) {
		if (index < group->count)
			return &group->settings[index];
		index -= group->count;
	}
	return NULL;
}
