#include "device/domain.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/settings.h"
#include "device/internal.h"
#include "device/retry.h"
#include "dl/mlx5.h"
#include "dl/verbs.h"

/*
 * A thread domain takes a doorbell register, and all processes share a NIC's pages of those. For
 * QPs outside thread domains, libmlx5 takes up to this many, unless the user says otherwise.
 */
#define DEFAULT_REGISTERS 16
#define MAX_OWN_DOMAINS (DEFAULT_REGISTERS - RW_COMMON_DOMAINS)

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

/* libmlx5 applies these limits only to QPs outside thread domains. */
static bool user_limits_registers(void)
{
	const char *total = getenv("MLX5_TOTAL_UUARS");

	return rw_mlx5_variable_is_on("MLX5_SHUT_UP_BF", false) ||
	       (total && strtol(total, NULL, 10) < DEFAULT_REGISTERS);
}

static int create_thread_domain(struct rw_nic *nic, struct rw_thread_domain **out)
{
	struct ibv_parent_domain_init_attr parent = { .pd = nic->pd };
	struct rw_retry retry = { .nic = nic, .verb = "ibv_alloc_td" };
	struct rw_thread_domain *made = calloc(1, sizeof(*made));
	int err;

	if (!made)
		return -ENOMEM;
	do {
		errno = 0;
		if (!made->td)
			made->td = ibv_alloc_td(nic->context, &(struct ibv_td_init_attr){ 0 });
		parent.td = made->td;
		made->pd = made->td ? ibv_alloc_parent_domain(nic->context, &parent) : NULL;
		err = made->pd ? 0 : rw_verbs_errno();
	} while (rw_try_again(&retry, err));
	if (made->pd) {
		*out = made;
		return 0;
	}
	if (made->td)
		ibv_dealloc_td(made->td);
	free(made);
	return err;
}

/* False: a QP that could not be destroyed keeps the register. */
static bool destroy_thread_domain(struct rw_thread_domain *thread)
{
	bool freed = !rw_verbs.dealloc_pd(thread->pd) && !ibv_dealloc_td(thread->td);

	free(thread);
	return freed;
}

/* An unused one, else a new one, else the least used. The NIC has one already. */
static struct rw_thread_domain *choose_common_domain(struct rw_nic *nic)
{
	struct rw_thread_domain **all = nic->common_domains, *best = all[0];

	for (unsigned i = 1; i < RW_COMMON_DOMAINS && best->users; i++) {
		if (!all[i] && create_thread_domain(nic, &all[i]))
			break;
		if (all[i]->users < best->users)
			best = all[i];
	}
	return best;
}

/*
 * libmlx5 refuses a QP outside a thread domain if it cannot have a new page for it. So the NIC's
 * first register is a common one, for all who come too late, and a process never needs a second
 * page. -EDQUOT: the process has its share.
 */
static int take_thread_domain(struct rw_domain *domain)
{
	struct rw_nic *nic = domain->nic;
	int err = nic->common_domains[0] ? 0 : create_thread_domain(nic, &nic->common_domains[0]);

	if (err)
		return err;
	err = nic->own_domains < MAX_OWN_DOMAINS ? create_thread_domain(nic, &domain->own)
						 : -EDQUOT;
	if (err) {
		domain->common = choose_common_domain(nic);
		domain->common->users++;
	} else {
		domain->common = nic->common_domains[0];
		nic->own_domains++;
	}
	return err;
}

static void open_thread_domain(struct rw_domain *domain)
{
	int err;

	pthread_mutex_lock(&domain->nic->domains_lock);
	err = take_thread_domain(domain);
	pthread_mutex_unlock(&domain->nic->domains_lock);
	if (err == -EDQUOT)
		rw_domain_refuse_direct(domain,
					"no doorbell page is left (a process takes registers for "
					"%u communicators; those keep their direct queues).",
					MAX_OWN_DOMAINS);
	else if (err == -EOPNOTSUPP)
		rw_domain_refuse_direct(domain,
					"libmlx5 has no thread domains here (without write "
					"combining, as in some VMs, they need rdma-core 60).");
	else if (err)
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
	if (domain->direct || !user_limits_registers())
		open_thread_domain(domain);
}

void rw_domain_close(struct rw_domain *domain)
{
	if (!domain->common)
		return;
	pthread_mutex_lock(&domain->nic->domains_lock);
	if (!domain->own)
		domain->common->users--;
	else if (destroy_thread_domain(domain->own))
		domain->nic->own_domains--;
	pthread_mutex_unlock(&domain->nic->domains_lock);
}

void rw_nic_close_common_domains(struct rw_nic *nic)
{
	for (unsigned i = 0; i < RW_COMMON_DOMAINS && nic->common_domains[i]; i++)
		destroy_thread_domain(nic->common_domains[i]);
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
