#include "memory/registration.h"

#include <errno.h>

#include "base/settings.h"
#include "device/limits.h"
#include "dl/mlx5.h"
#include "dl/verbs.h"

bool rw_relaxed_ordering(void)
{
	return rw_settings.relaxed_ordering && rw_verbs.reg_mr_iova2;
}

static struct ibv_mr *call_verb(const struct rw_port *port, const struct rw_pages *pages)
{
	/* Reading is for flushes and probes. */
	int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
		     (pages->relaxed ? IBV_ACCESS_RELAXED_ORDERING : 0);
	struct ibv_pd *pd = port->nic->pd;

	errno = 0;
	if (pages->dmabuf_fd >= 0 && pages->data_direct)
		return rw_mlx5.reg_dmabuf_mr(pd, pages->dmabuf_offset, pages->size, pages->start,
					     pages->dmabuf_fd, access, RW_MLX5_ACCESS_DATA_DIRECT);
	if (pages->dmabuf_fd >= 0)
		return rw_verbs.reg_dmabuf_mr(pd, pages->dmabuf_offset, pages->size, pages->start,
					      pages->dmabuf_fd, access);
	if (pages->relaxed || pages->alias)
		return rw_verbs.reg_mr_iova2(pd, (void *)pages->start, pages->size,
					     pages->alias ? pages->alias : pages->start,
					     (unsigned)access);
	return rw_verbs.reg_mr(pd, (void *)pages->start, pages->size, access);
}

static void explain_gpu_failure(const struct rw_nic *nic, bool by_dmabuf, int err,
				struct rw_why *why)
{
	const char *module = rw_peer_memory_module();

	if (module)
		rw_explain_more(why, " The peer-memory module %s is loaded", module);
	else
		rw_explain_more(why, " No peer-memory module is loaded%s",
				by_dmabuf ? "" : " (modprobe nvidia_peermem)");
	rw_explain_more(why, ", and %s %s dma-buf.", nic->name, nic->dmabuf ? "supports" : "lacks");
	if (by_dmabuf && nic->peer_memory)
		rw_explain_more(why, " With NCCL_DMABUF_ENABLE=0, NCCL uses that module.");
	else if (nic->dmabuf && !rw_settings.dmabuf)
		rw_explain_more(why, " NCCL_DMABUF_ENABLE=0 keeps NCCL from using it.");
	if (err == -ENOMEM) {
		rw_explain_more(why, " The GPU's BAR1 may be full (nvidia-smi -q).");
		rw_explain_registration_limit(nic, err, 0, why);
	}
	rw_explain_more(why, " Check dmesg; NCCL_NET_GDR_LEVEL=0 does without GPUDirect.");
}

int rw_register(struct rw_port *port, const struct rw_pages *pages, struct ibv_mr **mr,
		struct rw_why *why)
{
	char size[RW_SIZE_TEXT_BYTES];
	struct ibv_mr *made;
	int err;

	if (pages->alias && !rw_verbs.reg_mr_iova2)
		return rw_explain(why, -ENOSYS,
				  "The verbs library lacks ibv_reg_mr_iova2. Install rdma-core 28 "
				  "or later.");
	made = call_verb(port, pages);
	if (made) {
		port->nic->live_mrs++;
		rw_count_locked_bytes(port->nic, pages->on_gpu ? 0 : (int64_t)made->length);
		*mr = made;
		return 0;
	}
	err = rw_verbs_errno();
	rw_explain(why, err, "Cannot register %s of %s memory%s with %s: %s.",
		   rw_size_text(pages->size, size), pages->on_gpu ? "GPU" : "host",
		   pages->dmabuf_fd >= 0 ? " by dma-buf" : "", port->name, rw_errno_text(err));
	if (pages->on_gpu)
		explain_gpu_failure(port->nic, pages->dmabuf_fd >= 0, err, why);
	else if (err == -EFAULT)
		rw_explain_more(why, " The range must be mapped, writable, and not GPU memory.");
	else
		rw_explain_registration_limit(port->nic, err, pages->size, why);
	/* Pages are always valid arguments, but some NICs say this when they can map no more. */
	return err == -EINVAL && !pages->on_gpu ? -ENOMEM : err;
}

void rw_deregister(struct rw_nic *nic, struct ibv_mr *mr, bool on_gpu)
{
	rw_count_locked_bytes(nic, on_gpu ? 0 : -(int64_t)mr->length);
	if (rw_verbs.dereg_mr(mr))
		rw_verbs.dereg_mr(mr); /* one that stayed would pin its pages */
	nic->live_mrs--;
}
