/* What the NICs have counted of trouble, and whether it goes on. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/nic_counters.h"
#include "base/settings.h"
#include "cli/doctor/check.h"
#include "device/port.h"

#define WATCH_SECONDS 1

static const char *text_of(const json_t *port, const char *key)
{
	return json_string_value(json_object_get(port, key));
}

static void read_port(struct rw_check *check, const json_t *port, struct rw_nic_reading *reading)
{
	char nic[RW_PORT_NAME_BYTES], *colon;

	rw_check_step(check, text_of(port, "name"));
	snprintf(nic, sizeof(nic), "%s", text_of(port, "drain_name"));
	colon = strrchr(nic, ':');
	*colon = '\0';
	rw_nic_counters_read(nic, (unsigned)strtoul(colon + 1, NULL, 10), reading);
}

static bool shows_a_bad_cable(const struct rw_nic_reading *reading)
{
	return rw_nic_counters_sum(reading, RW_NIC_LINK_ERROR) ||
	       rw_nic_counters_sum(reading, RW_NIC_LINK_DOWN);
}

/* Pauses and congestion marks are flow control at work. */
static bool shows_a_fault(const struct rw_nic_reading *reading)
{
	return shows_a_bad_cable(reading) || rw_nic_counters_sum(reading, RW_NIC_RETRANSMISSION) ||
	       rw_nic_counters_sum(reading, RW_NIC_DISCARD);
}

static void advise(const json_t *port, const struct rw_nic_reading *rise, struct rw_why *fix)
{
	if (shows_a_bad_cable(rise))
		rw_why_write(fix, "Reseat or replace its cable and transceivers, and look at the "
				  "switch port's counters.");
	else if (strcmp(text_of(port, "link_layer"), "RoCE") != 0)
		rw_why_write(fix, "Packets are lost on the way or at a peer: ibqueryerrors, or "
				  "railweave events over all hosts, shows where.");
	else if (rw_settings.traffic_class >= 0)
		rw_why_write(
			fix,
			"Check that NCCL_IB_TC=%d leads to a class with PFC on the NIC and the "
			"switches. railweave events over all hosts finds a bad cable.",
			rw_settings.traffic_class);
	else
		rw_why_write(fix,
			     "Check PFC on the NIC and the switches; NCCL_IB_TC is not set, so "
			     "jobs use class 0 unless the NIC overrides that. railweave events "
			     "over all hosts finds a bad cable.");
}

static json_t *nonzero(const struct rw_nic_reading *reading, char *text, size_t size)
{
	json_t *values = json_object();

	*text = '\0';
	for (unsigned i = 0; i < RW_NIC_COUNTERS; i++) {
		if (!(reading->present >> i & 1) || !reading->values[i])
			continue;
		rw_append(text, size, "%s%s %" PRIu64, *text ? ", " : "", rw_nic_counters[i].name,
			  reading->values[i]);
		json_object_set_new(
			values, rw_nic_counters[i].name,
			json_integer((json_int_t)RW_MIN(reading->values[i], INT64_MAX)));
	}
	return values;
}

static json_t *judge(struct rw_check *check, const json_t *port,
		     const struct rw_nic_reading *before, const struct rw_nic_reading *after)
{
	const char *name = text_of(port, "name");
	char totals[1024], risen[1024];
	struct rw_nic_reading rise;
	struct rw_why fix;
	json_t *facts;

	rw_nic_counters_rise(before, after, &rise);
	facts = json_pack("{s:s, s:o, s:o}", "port", name, "totals",
			  nonzero(after, totals, sizeof(totals)), "rose",
			  nonzero(&rise, risen, sizeof(risen)));
	if (shows_a_fault(&rise)) {
		/* Storage is told by a low rate, and a bad cable may have lowered it. */
		const bool storage = json_is_true(json_object_get(port, "taken_for_storage")) &&
				     !shows_a_bad_cable(&rise);

		*risen = '\0';
		rw_nic_counters_describe(&rise, risen, sizeof(risen));
		advise(port, &rise, &fix);
		rw_check_find(check, rw_severity_for_port(storage, RW_SEVERITY_WARNING, &fix),
			      "nic-counters-rising", fix.text,
			      "%s is losing packets or its link now. In %d s: %s.", name,
			      WATCH_SECONDS, risen);
	} else if (*totals) {
		rw_check_find(check, RW_SEVERITY_NOTE, "nic-counters",
			      "Nothing, unless errors rise under load: run doctor beside a job or "
			      "railweave bench.",
			      "%s has counted %s. No error is rising now.", name, totals);
	}
	return facts;
}

void rw_check_nic_counters(struct rw_check *check)
{
	static struct rw_nic_reading first[RW_MAX_PORTS];
	const json_t *ports = rw_check_recall(check, "ports", "used");
	const size_t count = RW_MIN(json_array_size(ports), RW_MAX_PORTS);
	json_t *results = json_array();
	unsigned counting = 0;
	bool any_fault = false;

	rw_settings_load();
	for (size_t i = 0; i < count; i++) {
		read_port(check, json_array_get(ports, i), &first[i]);
		counting += first[i].present != 0;
		any_fault |= shows_a_fault(&first[i]);
	}
	if (!counting) {
		rw_check_skip(check, "No port in use keeps them.");
		return;
	}
	/* Half at a time, as the least --timeout is as long. */
	for (int half = 0; any_fault && half < 2 * WATCH_SECONDS; half++) {
		rw_check_step(check, "whether the NICs' counters rise");
		usleep(500000);
	}
	for (size_t i = 0; i < count; i++) {
		struct rw_nic_reading second = first[i];

		if (any_fault)
			read_port(check, json_array_get(ports, i), &second);
		json_array_append_new(results,
				      judge(check, json_array_get(ports, i), &first[i], &second));
	}
	rw_check_fact(check, "ports", results);
	rw_check_line(check, "Read from %u of %zu ports.", counting, count);
}
