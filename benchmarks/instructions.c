/*
 * Windows of traffic for callgrind, which writes a profile each time end_of_window is called, and
 * what the NICs did in each.
 */
#include "cli/bench/failure.h"
#include "exchange.h"

#define OPERATIONS 768 /* a multiple of each transport's periods of signalling and refilling */
#define WINDOWS 3      /* after one that warms up */
#define MOST_QPS 16384

void end_of_window(void);

LANDMARK void end_of_window(void)
{
	__asm__ volatile("");
}

static json_t *describe_work(const struct connectx_qp *before, const struct connectx_qp *after)
{
	return json_pack("{s:i, s:i, s:I, s:I}", "from", after->nic, "to", after->peer_nic, "wqes",
			 (json_int_t)(after->wqes - before->wqes), "bytes",
			 (json_int_t)(after->bytes_written - before->bytes_written));
}

/* The queue pairs that have had work since the last call. */
static json_t *writers(void)
{
	static struct connectx_qp before[MOST_QPS];
	json_t *found = json_array();
	struct connectx_qp qp;

	for (uint32_t cursor = 0, i = 0; connectx->next_qp(&cursor, &qp); i++) {
		if (i == MOST_QPS)
			must(rw_fail(-E2BIG, "there are too many queue pairs. Lower --count."));
		if (qp.wqes != before[i].wqes)
			json_array_append_new(found, describe_work(&before[i], &qp));
		before[i] = qp;
	}
	return found;
}

static json_t *run_window(struct exchange *exchange)
{
	const struct connectx_counters before = connectx->counters(CONNECTX_EVERY_NIC);
	struct connectx_counters after;

	exchange->tally = (struct tally){ 0 };
	exchange->pattern->run(exchange, OPERATIONS);
	end_of_window();
	after = connectx->counters(CONNECTX_EVERY_NIC);

#define NIC(counter) #counter, (json_int_t)(after.counter - before.counter)
#define TALLY(count) #count, (json_int_t)exchange->tally.count
	return json_pack("{s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o}",
			 NIC(doorbells), NIC(wqes), NIC(fetches), NIC(cqes), NIC(gpu_bytes),
			 NIC(gpu_reads), NIC(qps_created), NIC(rnr_waits), TALLY(bytes),
			 TALLY(vain_calls), TALLY(rounds), TALLY(on_the_wire), "writers",
			 writers());
#undef TALLY
#undef NIC
}

json_t *run_instructions(const struct parameters *parameters)
{
	struct comms *neighbours = must_allocate((size_t)parameters->count, sizeof(*neighbours));
	struct rw_bench_transport transport, from, to;
	json_t *windows = json_array();
	struct exchange exchange;

	rig_start_on_connectx(&transport, parameters->plugin);
	from = rig_end(&transport, parameters->from, 0);
	to = rig_end(&transport, parameters->to, 0);
	rig_connect(&from, &to, neighbours, parameters->count);
	free(neighbours);
	exchange_open(&exchange, &from, &to, pattern_find(parameters->pattern),
		      RW_MAX(parameters->size, 1));

	json_decref(run_window(&exchange));
	if (parameters->exact_doorbells)
		connectx->trap_doorbells();
	for (int i = parameters->exact_doorbells ? 1 : WINDOWS; i > 0; i--)
		json_array_append_new(windows, run_window(&exchange));
	if (parameters->then_load)
		exchange_load(&exchange);
	return json_pack("{s:s, s:i, s:o, s:o?}", "transport", transport.label, "operations",
			 OPERATIONS, "windows", windows, "loaded",
			 parameters->then_load ? run_window(&exchange) : NULL);
}
