/* Protection domains and memory regions. */
#include <sys/mman.h>

#include "sim/verbs/driver.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

#define REAL_PAGE 4096

struct verbs_mr {
	struct ibv_mr ibv;
	struct sim_resource resource;
};

SIM_EXPORT struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	struct sim_request request = { .op = SIM_OP_ALLOC_PD,
				       .handle = sim_context_of(context)->handle };
	int err = sim_verb_fails(sim_context_of(context), SIM_VERB_ALLOC_PD);
	struct sim_verbs_pd *pd;
	struct sim_reply reply;
	SIM_UNSEEN;

	if (err)
		return sim_fail_with(err);
	pd = sim_zalloc(1, sizeof(*pd));
	err = sim_resource_create(&pd->resource, context, pd, 0, &request, &reply);
	if (err)
		return sim_fail_with(err);
	pd->ibv = (struct ibv_pd){ .context = context, .handle = reply.handle };
	return &pd->ibv;
}

SIM_EXPORT int ibv_dealloc_pd(struct ibv_pd *ibv)
{
	struct sim_resource *resource = &((struct sim_verbs_pd *)ibv)->resource;
	int err;
	SIM_UNSEEN;

	if (sim_resource_destroy(resource, SIM_OP_DEALLOC_PD, SIM_VERB_DEALLOC_PD, &err))
		sim_resource_free(resource);
	return err;
}

static const struct sim_host_spec *host_of(const struct ibv_pd *pd)
{
	return &sim_session.spec->hosts[sim_context_of(pd->context)->nic->host];
}

/* Takes the pin. */
static struct ibv_mr *create_mr(struct ibv_pd *pd, const struct sim_region *region, void *addr,
				struct sim_allocation *pinned)
{
	struct sim_request request = { .op = SIM_OP_REG_MR,
				       .handle = ((struct sim_verbs_pd *)pd)->resource.handle,
				       .region = *region };
	struct verbs_mr *mr = sim_zalloc(1, sizeof(*mr));
	struct sim_reply reply;
	int err;

	mr->resource.pinned = pinned;
	err = sim_resource_create(&mr->resource, pd->context, mr, 0, &request, &reply);
	if (err)
		return sim_fail_with(err);
	mr->ibv = (struct ibv_mr){ .context = pd->context,
				   .pd = pd,
				   .addr = addr,
				   .length = region->length,
				   .handle = reply.handle,
				   .lkey = reply.number,
				   .rkey = reply.rkey };
	return &mr->ibv;
}

/* Pages that the host only pretends to have cannot be checked. */
static bool is_mapped(const struct sim_host_spec *host, uint64_t address, uint64_t length)
{
	return host->page > REAL_PAGE ||
	       !syscall(SYS_msync, address - address % REAL_PAGE, length + address % REAL_PAGE,
			MS_ASYNC) ||
	       errno != ENOMEM;
}

static struct ibv_mr *register_address(struct ibv_pd *pd, enum sim_verb verb, void *addr,
				       size_t length, uint64_t iova, unsigned access)
{
	struct sim_region region = {
		.iova = iova, .length = length, .backing = (uintptr_t)addr, .access = access
	};
	int err = sim_verb_fails(sim_context_of(pd->context), verb);
	struct sim_allocation *pinned = NULL;
	SIM_UNSEEN;

	if (!err && (!length || (iova - region.backing) % REAL_PAGE))
		err = EINVAL;
	if (!err)
		err = sim_pin_address(&region, &pinned);
	if (!err &&
	    (pinned ? !host_of(pd)->peermem : !is_mapped(host_of(pd), region.backing, length)))
		err = EFAULT;
	if (err) {
		sim_unpin(pinned);
		return sim_fail_with(err);
	}
	region.cpu_safe = region.backing == iova;
	return create_mr(pd, &region, addr, pinned);
}

SIM_EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return register_address(pd, SIM_VERB_REG_MR, addr, length, (uintptr_t)addr,
				(unsigned)access);
}

struct ibv_mr *sim_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned access)
{
	return register_address(pd, SIM_VERB_REG_MR_IOVA2, addr, length, iova, access);
}

struct ibv_mr *rw_sim_reg_dmabuf(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access, bool data_direct)
{
	struct sim_verbs_context *context = sim_context_of(pd->context);
	struct sim_region region = { .iova = iova,
				     .length = length,
				     .access = (unsigned)access,
				     .dmabuf = true,
				     .data_direct = data_direct };
	int err = sim_verb_fails(context, SIM_VERB_REG_DMABUF_MR);
	struct sim_allocation *pinned = NULL;
	SIM_UNSEEN;

	if (!err && !context->nic->profile.dmabuf)
		err = EOPNOTSUPP;
	if (!err && (iova - offset) % host_of(pd)->page)
		err = EINVAL;
	if (!err)
		err = sim_pin_dmabuf(fd, offset, &region, &pinned);
	if (err)
		return sim_fail_with(err);
	region.cpu_safe = region.backing == iova;
	return create_mr(pd, &region, (void *)(uintptr_t)offset, pinned);
}

struct ibv_mr *sim_reg_dmabuf_mr(struct ibv_pd *pd, uint64_t offset, size_t length, uint64_t iova,
				 int fd, int access)
{
	return rw_sim_reg_dmabuf(pd, offset, length, iova, fd, access, false);
}

SIM_EXPORT int ibv_dereg_mr(struct ibv_mr *ibv)
{
	struct sim_resource *resource = &((struct verbs_mr *)ibv)->resource;
	int err;
	SIM_UNSEEN;

	if (sim_resource_destroy(resource, SIM_OP_DEREG_MR, SIM_VERB_DEREG_MR, &err))
		sim_resource_free(resource);
	return err;
}
