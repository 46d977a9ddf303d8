/* The pages that the kernel would pin for a connection, at both ends together. */
#include "greeting.h"

json_t *run_pinned(const struct parameters *parameters)
{
	struct rw_bench_transport transport, from, to;
	struct connectx_counters all;

	rig_start_on_connectx(&transport, parameters->plugin);
	from = rig_end(&transport, parameters->from, 0);
	to = rig_end(&transport, parameters->to, 0);
	open_and_greet(&from, &to, parameters->count);
	all = connectx->counters(CONNECTX_EVERY_NIC);

#define KIB_EACH(bytes) ((double)(bytes) / RW_KIB / parameters->count)
	return json_pack("{s:s, s:f, s:f, s:f}", "transport", transport.label, "qp_kib",
			 KIB_EACH(all.qp_bytes), "cq_kib",
			 KIB_EACH(all.cq_bytes + all.record_bytes), "registered_kib",
			 KIB_EACH(all.mr_bytes));
#undef KIB_EACH
}
