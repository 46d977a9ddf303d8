#include "base/nic_counters.h"

#include <inttypes.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/sysfs.h"

#define PORT_FOLDER RW_SYSFS_NICS "/%s/ports/%u"

const struct rw_nic_counter rw_nic_counters[] = {
	{ "symbol_error", "counters", RW_NIC_LINK_ERROR, true },
	{ "port_rcv_errors", "counters", RW_NIC_LINK_ERROR, false },
	{ "link_error_recovery", "counters", RW_NIC_LINK_ERROR, true },
	{ "local_link_integrity_errors", "counters", RW_NIC_LINK_ERROR, true },
	{ "rx_crc_errors", "/statistics", RW_NIC_LINK_ERROR, false },
	{ "link_downed", "counters", RW_NIC_LINK_DOWN, true },
	{ "carrier_down_count", "/", RW_NIC_LINK_DOWN, true },
	{ "packet_seq_err", "hw_counters", RW_NIC_RETRANSMISSION, false },
	{ "out_of_sequence", "hw_counters", RW_NIC_RETRANSMISSION, false },
	{ "local_ack_timeout_err", "hw_counters", RW_NIC_RETRANSMISSION, false },
	{ "implied_nak_seq_err", "hw_counters", RW_NIC_RETRANSMISSION, false },
	{ "duplicate_request", "hw_counters", RW_NIC_RETRANSMISSION, false },
	{ "roce_adp_retrans", "hw_counters", RW_NIC_RETRANSMISSION, false },
	/* Broadcom's older names for the first and the third of those. */
	{ "seq_err_naks_rcvd", "hw_counters", RW_NIC_RETRANSMISSION, false },
	{ "to_retransmits", "hw_counters", RW_NIC_RETRANSMISSION, false },
	{ "port_xmit_discards", "counters", RW_NIC_DISCARD, false },
	{ "excessive_buffer_overrun_errors", "counters", RW_NIC_DISCARD, false },
	{ "out_of_buffer", "hw_counters", RW_NIC_DISCARD, false },
	{ "rx_roce_discards", "hw_counters", RW_NIC_DISCARD, false },
	{ "tx_roce_discards", "hw_counters", RW_NIC_DISCARD, false },
	{ "port_xmit_wait", "counters", RW_NIC_PAUSE, false },
	{ "np_ecn_marked_roce_packets", "hw_counters", RW_NIC_CONGESTION, false },
	{ "np_cnp_sent", "hw_counters", RW_NIC_CONGESTION, false },
	{ "rp_cnp_handled", "hw_counters", RW_NIC_CONGESTION, false },
};

void rw_nic_counters_read(const char *nic, unsigned port, struct rw_nic_reading *reading)
{
	char netdev[IF_NAMESIZE + 1], text[32], *end;

	*reading = (struct rw_nic_reading){ 0 };
	rw_sysfs_read(netdev, sizeof(netdev), PORT_FOLDER "/gid_attrs/ndevs/0", nic, port);
	for (unsigned i = 0; i < RW_NIC_COUNTERS; i++) {
		const struct rw_nic_counter *counter = &rw_nic_counters[i];

		text[0] = '\0';
		if (counter->folder[0] != '/')
			rw_sysfs_read(text, sizeof(text), PORT_FOLDER "/%s/%s", nic, port,
				      counter->folder, counter->name);
		else if (netdev[0])
			rw_sysfs_read(text, sizeof(text), "/sys/class/net/%s%s/%s", netdev,
				      counter->folder, counter->name);

		/* Without a performance agent, the kernel gives "N/A (no PMA)". */
		reading->values[i] = strtoull(text, &end, 10);
		reading->present |= (uint64_t)(end != text) << i;
	}
}

void rw_nic_counters_rise(const struct rw_nic_reading *before, const struct rw_nic_reading *after,
			  struct rw_nic_reading *rise)
{
	struct rw_nic_reading found = { 0 };

	for (unsigned i = 0; i < RW_NIC_COUNTERS; i++) {
		if (!((before->present & after->present) >> i & 1) ||
		    after->values[i] <= before->values[i])
			continue;
		found.present |= UINT64_C(1) << i;
		found.values[i] = after->values[i] - before->values[i];
	}
	*rise = found;
}

uint64_t rw_nic_counters_sum(const struct rw_nic_reading *reading, enum rw_nic_counter_kind kind)
{
	uint64_t sum = 0;

	for (unsigned i = 0; i < RW_NIC_COUNTERS; i++)
		if (reading->present >> i & 1 && rw_nic_counters[i].kind == kind)
			sum += reading->values[i];
	return sum;
}

void rw_nic_counters_describe(const struct rw_nic_reading *rise, char *text, size_t size)
{
	const char *separator = "";

	for (unsigned i = 0; i < RW_NIC_COUNTERS; i++) {
		if (!(rise->present >> i & 1))
			continue;
		rw_append(text, size, "%s%s +%" PRIu64, separator, rw_nic_counters[i].name,
			  rise->values[i]);
		separator = ", ";
	}
}
