/* The table of connectx.h. */
#include "connectx/nic/clock.h"
#include "connectx/nic/engine.h"
#include "connectx/nic/gpu.h"
#include "connectx/nic/inspect.h"
#include "connectx/nic/preload.h"
#include "connectx/nic/trap.h"

static void simulate_clock(bool every_thread)
{
	engine_pause(true);
	clock_simulate(every_thread);
}

static void cut(int nic, enum connectx_cut how)
{
	fabric_lock();
	fabric_nic((unsigned)nic)->cut = how;
	fabric_unlock();
}

static void set_port(int number, bool up)
{
	struct nic *nic;

	fabric_lock();
	nic = fabric_nic((unsigned)number);
	nic->counters.port_changes += is_port_up(nic) != up;
	fabric_unlock();
}

static struct qp *lock_qp(int nic, uint32_t number)
{
	struct qp *qp;

	fabric_lock();
	qp = qp_find(fabric_nic((unsigned)nic), number);
	if (!qp)
		die("NIC %d has no queue pair %#x", nic, number);
	return qp;
}

static void fail_send(int nic, uint32_t number, uint8_t syndrome, uint8_t vendor_syndrome)
{
	lock_qp(nic, number)->next_send = (struct verdict){ syndrome, vendor_syndrome };
	fabric_unlock();
}

static void fail_receive(int nic, uint32_t number, uint8_t syndrome, uint8_t vendor_syndrome)
{
	lock_qp(nic, number)->next_receive = (struct verdict){ syndrome, vendor_syndrome };
	fabric_unlock();
}

static void limit_uars(int nic, unsigned pages)
{
	fabric_lock();
	for (unsigned i = 0; i < FABRIC_NICS; i++) {
		if (is_chosen(i, nic))
			fabric_nic(i)->uars_withheld = MAX_UARS - MIN(pages, MAX_UARS);
	}
	fabric_unlock();
}

static void refuse_uars(int nic, unsigned times)
{
	fabric_lock();
	for (unsigned i = 0; i < FABRIC_NICS; i++) {
		if (is_chosen(i, nic))
			fabric_nic(i)->uar_refusals = times;
	}
	fabric_unlock();
}

EXPORT const struct connectx connectx_controls = {
	.pause = engine_pause,
	.step = engine_step,
	.simulate_clock = simulate_clock,
	.advance = engine_advance,
	.hasten = clock_hasten,
	.trap_doorbells = trap_doorbells,
	.counters = inspect_counters,
	.next_qp = inspect_next_qp,
	.cut = cut,
	.set_port = set_port,
	.fail_send = fail_send,
	.fail_receive = fail_receive,
	.limit_uars = limit_uars,
	.refuse_uars = refuse_uars,
	.gpu_alloc = gpu_alloc,
	.gpu_view = gpu_view,
	.gpu_free = gpu_free,
	.dmabuf_export = dmabuf_export,
	.share = fabric_share,
	.lock = fabric_lock,
	.unlock = fabric_unlock,
};
