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

static int create_thread_domain(struct rw_nic *nic, struct rw_thread_domain **out)
{
	struct ibv_parent_domain_init_attr parent = { .pd = nic->pd };
	struct rw_thread_domain *made = calloc(1, sizeof(*made));
	int err = -ENOSPC;

	if (!made)
		return -ENOMEM;
	if (nic->live_thread_domains++ >= MAX_THREAD_DOMAINS)
		goto uncount;
	errno = 0;
	made->td = parent.td = ibv_alloc_td(nic->context, &(struct ibv_td_init_attr){ 0 });
	made->pd = made->td ? ibv_alloc_parent_domain(nic->context, &parent) : NULL;
	if (made->pd) {
		*out = made;
		return 0;
	}
	err = rw_verbs_errno();
	if (made->td)
		ibv_dealloc_td(made->td);
uncount:
	nic->live_thread_domains--;
	free(made);
	return err;
}

/* A QP that could not be destroyed keeps the register. */
static void destroy_thread_domain(struct rw_nic *nic, struct rw_thread_domain *thread)
{
	if (!rw_verbs.dealloc_pd(thread->pd) && !ibv_dealloc_td(thread->td))
		nic->live_thread_domains--;
	free(thread);
}

/*
 * libmlx5 refuses a QP outside a thread domain if it cannot have a new page for it. So the NIC's
 * first register is kept for all who come too late, and a process never needs a second page.
 */
static int provide_common_domain(struct rw_nic *nic)
{
	struct rw_thread_domain *made, *none = NULL;
	int err;

	if (nic->common_domain)
		return 0;
	err = create_thread_domain(nic, &made);
	if (!err && !atomic_compare_exchange_strong(&nic->common_domain, &none, made))
		destroy_thread_domain(nic, made);
	return err;
}

static void open_thread_domain(struct rw_domain *domain)
{
	struct rw_nic *nic = domain->nic;
	int err = provide_common_domain(nic);

	if (!err)
		err = create_thread_domain(nic, &domain->thread);
	if (!err)
		return;
	if (nic->live_thread_domains >= MAX_THREAD_DOMAINS)
		rw_domain_refuse_direct(domain,
					"no doorbell page is left (a process takes registers for "
					"%u communicators; those keep their direct queues).",
					MAX_THREAD_DOMAINS - 1);
	else
		rw_domain_refuse_direct(domain, "no doorbell page is left (thread domain: %s).",
					rw_errno_text(err));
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

void rw_domain_close(struct rw_domain *domain)
{
	if (domain->thread)
		destroy_thread_domain(domain->nic, domain->thread);
}

void rw_nic_close_common_domain(struct rw_nic *nic)
{
	if (nic->common_domain)
		destroy_thread_domain(nic, nic->common_domain);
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
