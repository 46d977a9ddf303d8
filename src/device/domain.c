#include "device/domain.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/settings.h"
#include "device/internal.h"
#include "dl/mlx5.h"
#include "dl/verbs.h"

/*
 * A thread domain takes a doorbell register, and all processes share a NIC's pages of those. This
 * many is what libmlx5 takes by itself, for the QPs of a process that has no thread domain.
 */
#define MAX_THREAD_DOMAINS 16U

#ifdef __x86_64__
#define CPU_HAS_DIRECT_FENCES true
#else
#define CPU_HAS_DIRECT_FENCES false
#endif

void rw_domain_refuse_direct(struct rw_domain *domain, const char *format, ...)
{
	char reason[RW_WHY_BYTES];
	va_list args;

	if (!atomic_exchange(&domain->direct, false) ||
	    atomic_exchange(&domain->nic->direct_refusal_logged, true))
		return;
	va_start(args, format);
	vsnprintf(reason, sizeof(reason), format, args);
	va_end(args);
	rw_warn("NCCL_RAILWEAVE_QUEUES=mlx5 cannot be used on %s, so verbs are used instead: %s",
		domain->nic->name, reason);
}

/* If libmlx5 drives the NIC, libibverbs has loaded it; and only that copy knows the NIC. */
static bool is_driven_by_libmlx5(struct rw_domain *domain)
{
	const struct rw_nic *nic = domain->nic;
	struct rw_why why;
	int err = nic->limits.vendor_id == RW_VENDOR_MELLANOX
			  ? rw_library_attach(&rw_mlx5_queues_library, &why)
			  : -ENOENT;

	if (!err && rw_mlx5_queues.is_supported(nic->context->device))
		return true;
	rw_domain_refuse_direct(domain, "%s",
				err == -ENOSYS ? why.text
					       : "it is not a ConnectX NIC that libmlx5 drives.");
	return false;
}

static int allocate_thread_domain(struct rw_domain *domain)
{
	struct ibv_context *context = domain->nic->context;
	struct ibv_parent_domain_init_attr parent = { .pd = domain->nic->pd };
	int err;

	errno = 0;
	parent.td = ibv_alloc_td(context, &(struct ibv_td_init_attr){ 0 });
	if (!parent.td)
		return rw_verbs_errno();
	domain->thread_pd = ibv_alloc_parent_domain(context, &parent);
	if (!domain->thread_pd) {
		err = rw_verbs_errno();
		ibv_dealloc_td(parent.td);
		return err;
	}
	domain->td = parent.td;
	return 0;
}

/* Without one, QPs share doorbell registers under a lock that only libmlx5 can take. */
static void open_thread_domain(struct rw_domain *domain)
{
	int err;

	if (domain->nic->live_thread_domains++ >= MAX_THREAD_DOMAINS)
		rw_domain_refuse_direct(domain,
					"no doorbell page is left (a process takes registers for "
					"%u communicators; those keep their direct queues).",
					MAX_THREAD_DOMAINS);
	else if ((err = allocate_thread_domain(domain)))
		rw_domain_refuse_direct(domain, "no doorbell page is left (thread domain: %s).",
					rw_errno_text(err));
	if (!domain->td)
		domain->nic->live_thread_domains--;
}

void rw_domain_open(struct rw_nic *nic, struct rw_domain *domain)
{
	*domain = (struct rw_domain){ .nic = nic, .direct = rw_settings.queues == RW_QUEUES_MLX5 };
	if (!nic->context || !is_driven_by_libmlx5(domain))
		return;
	if (!CPU_HAS_DIRECT_FENCES)
		rw_domain_refuse_direct(domain, "this CPU is not x86-64.");
	if (getenv("MLX5_QP_SIGNATURE"))
		rw_domain_refuse_direct(
			domain, "its queues have an unexpected layout (unset MLX5_QP_SIGNATURE).");
	domain->extended = rw_verbs.qp_to_qp_ex;
	open_thread_domain(domain);
}

/* A QP that could not be destroyed keeps both, and so their register. */
void rw_domain_close(struct rw_domain *domain)
{
	if (domain->td && !rw_verbs.dealloc_pd(domain->thread_pd) && !ibv_dealloc_td(domain->td))
		domain->nic->live_thread_domains--;
}

void rw_nic_log_way(struct rw_nic *nic, enum rw_way way)
{
	static const char *const names[] = {
		[RW_WAY_PLAIN] = "plain verbs",
		[RW_WAY_EXTENDED] = "extended verbs",
		[RW_WAY_DIRECT] = "direct mlx5 queues",
	};

	if (!(atomic_fetch_or(&nic->ways_logged, 1U << way) & 1U << way))
		rw_info("%s posts and polls with %s.", nic->name, names[way]);
}
