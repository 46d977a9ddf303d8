/* Makes UAR pages, protection domains, memory regions and CQs, and destroys any object. */
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <sys/mman.h>

#include "connectx/nic/command.h"
#include "connectx/nic/gpu.h"
#include "connectx/nic/uar.h"

static bool has_uar_left(struct nic *nic)
{
	unsigned taken = 0;

	if (nic->uar_refusals) {
		nic->uar_refusals--;
		return false;
	}
	for (uint32_t handle = 0; object_next(nic, KIND_UAR, &handle);)
		taken++;
	return taken < MIN(this_host()->uar_pages, MAX_UARS - nic->uars_withheld);
}

int alloc_uar(const struct call *call)
{
	const uint32_t length = PAGE_BYTES;
	struct object *uar = has_uar_left(call->context->nic) ? call_create(call, KIND_UAR) : NULL;
	uint64_t offset;

	if (!uar) {
		call->context->nic->counters.uars_refused++;
		return ENOMEM;
	}
	offset = (uint64_t)uar->handle * PAGE_BYTES;
	call_attribute(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_HANDLE)->data = uar->handle;
	call_give(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_OFFSET, &offset, sizeof(offset));
	call_give(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_MMAP_LENGTH, &length, sizeof(length));
	call_give(call, MLX5_IB_ATTR_UAR_OBJ_ALLOC_PAGE_ID, &uar->handle, sizeof(uar->handle));
	return 0;
}

int alloc_pd(const struct call *call)
{
	struct object *pd = call_create(call, KIND_PD);

	if (!pd)
		return ENOMEM;
	GIVE(call, CORE_OUT, (struct ib_uverbs_alloc_pd_resp){ pd->handle });
	GIVE(call, UHW_OUT, (struct mlx5_ib_alloc_pd_resp){ pd->handle });
	return 0;
}

static bool is_mapped(uint8_t *start, uint64_t length)
{
	const size_t offset = (uintptr_t)start % PAGE_BYTES;

	return !msync(start - offset, offset + length, MS_ASYNC);
}

/*
 * Completes a region of which the caller gave the PD, the memory and the rights. The last byte of
 * a key is unlike that of the same index on other NICs, and of the index's previous use.
 */
static int add_region(const struct call *call, struct mr *wanted)
{
	struct nic *nic = call->context->nic;
	uint8_t *view = gpu_view(wanted->start);
	struct mr *mr;

	if (!wanted->pd || !wanted->length ||
	    ((uintptr_t)wanted->start ^ wanted->iova) % PAGE_BYTES)
		return EINVAL;
	if ((wanted->access & IBV_ACCESS_REMOTE_WRITE) &&
	    !(wanted->access & IBV_ACCESS_LOCAL_WRITE))
		return EINVAL;
	if (!is_mapped(wanted->start, wanted->length))
		return EFAULT;
	mr = call_create(call, KIND_MR);
	if (!mr)
		return ENOMEM;
	wanted->object = mr->object;
	wanted->on_gpu = view;
	wanted->start = view ? view : wanted->start;
	wanted->key = (FIRST_KEY_INDEX + mr->object.handle) << 8 |
		      (uint8_t)(nic->counters.registrations++ + 37ULL * nic->number);
	*mr = *wanted;
	mr->pd->users++;
	return 0;
}

int reg_mr(const struct call *call)
{
	struct ib_uverbs_reg_mr_resp response;
	struct ib_uverbs_reg_mr command;
	struct mr mr;
	int err;

	TAKE(call, CORE_IN, command);
	mr = (struct mr){
		.pd = call_find(call, KIND_PD, command.pd_handle),
		.start = (uint8_t *)command.start,
		.iova = command.hca_va,
		.length = command.length,
		.access = command.access_flags,
	};
	if (gpu_view(mr.start) && this_host()->gpu != GPU_PEERMEM)
		return EFAULT;
	err = add_region(call, &mr);
	if (err)
		return err;
	response = (struct ib_uverbs_reg_mr_resp){ mr.object.handle, mr.key, mr.key };
	GIVE(call, CORE_OUT, response);
	return 0;
}

int reg_dmabuf_mr(const struct call *call)
{
	const uint64_t pd = call_attribute(call, UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE)->data;
	struct mr mr = { .pd = call_find(call, KIND_PD, pd) };
	uint64_t offset;
	int fd, err;

	if (this_host()->gpu != GPU_DMABUF)
		return EPROTONOSUPPORT;
	TAKE(call, REG_DMABUF_MR_FD, fd);
	TAKE(call, REG_DMABUF_MR_OFFSET, offset);
	TAKE(call, REG_DMABUF_MR_LENGTH, mr.length);
	TAKE(call, REG_DMABUF_MR_IOVA, mr.iova);
	TAKE(call, REG_DMABUF_MR_ACCESS_FLAGS, mr.access);
	err = dmabuf_import(fd, offset, mr.length, &mr.start);
	if (!err)
		err = add_region(call, &mr);
	if (err)
		return err;
	call_attribute(call, UVERBS_ATTR_REG_DMABUF_MR_HANDLE)->data = mr.object.handle;
	GIVE(call, REG_DMABUF_MR_RESP_LKEY, mr.key);
	GIVE(call, REG_DMABUF_MR_RESP_RKEY, mr.key);
	return 0;
}

int create_cq(const struct call *call, uint32_t entries)
{
	struct ib_uverbs_ex_create_cq_resp response = { .response_length = sizeof(response) };
	struct mlx5_ib_create_cq driver;
	struct cq *cq;

	TAKE(call, UHW_IN, driver);
	if (driver.cqe_comp_en)
		return EOPNOTSUPP;
	if ((driver.cqe_size != 64 && driver.cqe_size != 128) || !powerof2(entries + 1))
		return EINVAL;
	cq = call_create(call, KIND_CQ);
	if (!cq)
		return ENOMEM;
	cq->ring = (uint8_t *)driver.buf_addr;
	cq->record = (const __be32 *)driver.db_addr;
	cq->entries = entries + 1;
	cq->entry_bytes = driver.cqe_size;

	response.base.cq_handle = cq->object.handle;
	response.base.cqe = entries;
	GIVE(call, CORE_OUT, response);
	GIVE(call, UHW_OUT, (struct mlx5_ib_create_cq_resp){ .cqn = cq->object.handle });
	return 0;
}

int destroy(const struct call *call, enum kind kind, uint64_t handle)
{
	union slot *slot = call_find(call, kind, handle);

	if (!slot)
		return EINVAL;
	if (slot->object.users)
		return EBUSY;
	if (kind == KIND_UAR)
		uar_unmap(&slot->uar);
	if (kind == KIND_MR)
		slot->mr.pd->users--;
	if (kind == KIND_QP) {
		slot->qp.pd->users--;
		slot->qp.uar->object.users--;
		slot->qp.send_cq->object.users--;
		slot->qp.recv_cq->object.users--;
	}
	slot->object.nic = NULL;
	call_give(call, UVERBS_ATTR_CORE_OUT, "", 0); /* no events were reported */
	return 0;
}
