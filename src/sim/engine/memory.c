/* Memory regions, their keys, and the NIC's access to a process's memory. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/uio.h>

#include "sim/engine/model.h"

#define REMOTE_KEY 0x80000000U
#define REMOTE_RIGHTS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define KNOWN_RIGHTS \
	(IBV_ACCESS_LOCAL_WRITE | REMOTE_RIGHTS | IBV_ACCESS_MW_BIND | IBV_ACCESS_OPTIONAL_RANGE)
#define SCATTER_TO_CQE_BYTES 64
#define LINES_PER_CALL 1024

static uint64_t pinned_size(const struct sim_host_spec *host, const struct sim_region *region)
{
	if (region->gpu != SIM_NONE || region->dmabuf)
		return 0;
	return sim_round_up(region->backing % host->page + region->length, host->page);
}

int sim_reg_mr(struct sim_process *process, struct sim_object *object,
	       const struct sim_request *request, struct sim_reply *reply)
{
	const struct sim_spec *spec = process->engine->spec;
	const struct sim_region *region = &request->region;
	struct sim_context *context = object->context;
	struct sim_nic *nic = context->nic;
	uint64_t pinned = pinned_size(&spec->hosts[nic->spec->host], region);
	struct sim_gpu_way way = { 0 };
	struct sim_mr *mr;
	int err;

	if (!region->length || (region->gpu != SIM_NONE && region->gpu >= spec->gpu_count))
		return EINVAL;
	if (region->access & ~(unsigned)KNOWN_RIGHTS)
		return EOPNOTSUPP;
	if ((region->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
	    !(region->access & IBV_ACCESS_LOCAL_WRITE))
		return sim_violation(process, context, "REMOTE_WRITE needs LOCAL_WRITE");
	err = region->gpu == SIM_NONE ? 0 : sim_gpu_find_way(spec, nic->spec, region, &way);
	if (err)
		return err;
	if (nic->mrs.live >= nic->spec->max_mr ||
	    (pinned && sim_object_may_lock(context, request, pinned)))
		return ENOMEM;
	if (pinned > nic->spec->max_region)
		return ENOMEM;
	if (nic->registered + pinned > nic->spec->max_registered)
		return EINVAL;
	nic->registered += pinned;
	mr = sim_object_new(context, SIM_MR, sizeof(*mr), request, reply);
	sim_object_lock(&mr->object, pinned);
	mr->pd = object;
	object->users++;
	mr->region = *region;
	mr->unmaps_seen = process->unmaps->count;
	mr->way = way;
	mr->slot = sim_table_add(&nic->mrs, mr);
	mr->lkey = (nic->first_key + mr->slot) << 8 |
		   (spec->reuse ? 0 : nic->mrs.slots[mr->slot].uses & 0xff);
	mr->rkey = mr->lkey | REMOTE_KEY;
	SIM_TALLY(context, registered_bytes, region->length);
	reply->number = mr->lkey;
	reply->rkey = mr->rkey;
	reply->cost += (uint64_t)((double)pinned * (double)spec->cost.per_gib / 0x1p30);
	return 0;
}

void sim_mr_release(struct sim_mr *mr)
{
	sim_land_region(mr);
	if (mr->freed)
		sim_gpu_forget(mr->object.context->process, mr->region.backing, mr->region.length);
	SIM_TALLY(mr->object.context, registered_bytes, -mr->region.length);
	mr->object.context->nic->registered -= mr->object.locked;
	sim_table_remove(&mr->object.context->nic->mrs, mr->slot);
	mr->pd->users--;
}

enum sim_access sim_mr_check(struct sim_qp *qp, uint32_t key, uint64_t address, uint64_t length,
			     unsigned rights, struct sim_mr **out)
{
	const struct sim_nic *nic = qp->object.context->nic;
	struct sim_mr *mr = sim_table_get(&nic->mrs, ((key & ~REMOTE_KEY) >> 8) - nic->first_key);
	bool remote = rights & REMOTE_RIGHTS;

	if (!mr || key != (remote ? mr->rkey : mr->lkey) || mr->pd != qp->pd ||
	    (mr->region.access & rights) != rights ||
	    (remote && (qp->attr.qp_access_flags & rights) != rights) ||
	    address < mr->region.iova || length > mr->region.length ||
	    address - mr->region.iova > mr->region.length - length) {
		SIM_QP_TALLY(qp, access_errors, 1);
		return SIM_ACCESS_DENIED;
	}
	if (mr->region.gpu != SIM_NONE && nic->spec->gpu_access == SIM_GPU_BROKEN)
		return SIM_ACCESS_UNREACHABLE;
	*out = mr;
	return SIM_ACCESS_FINE;
}

static char *backing_of(const struct sim_mr *mr, uint64_t address)
{
	return (char *)(uintptr_t)sim_mr_backing(mr, address);
}

static void report_unmapped(struct sim_mr *mr)
{
	sim_violation(mr->object.context->process, mr->object.context,
		      "the NIC used a region at %#" PRIx64
		      " that was unmapped while registered, or is not writable",
		      mr->region.iova);
}

static void read_unmaps(struct sim_mr *mr, struct sim_unmap_log *log)
{
	uint64_t count = log->count, start, end;

	mr->unmaps_seen = sim_max(mr->unmaps_seen, count - sim_min(count, SIM_UNMAPS_KEPT));
	while (mr->unmaps_seen < count && sim_read_unmap(log, mr->unmaps_seen + 1, &start, &end)) {
		mr->unmaps_seen++;
		if (end <= mr->region.backing || start >= mr->region.backing + mr->region.length)
			continue;
		mr->stale_start = mr->stale_end ? sim_min(mr->stale_start, start) : start;
		mr->stale_end = sim_max(mr->stale_end, end);
	}
}

static bool can_touch(struct sim_mr *mr, const char *bytes, size_t size)
{
	struct sim_process *process = mr->object.context->process;

	if (process->gone)
		return false;
	read_unmaps(mr, process->unmaps);
	if ((uintptr_t)bytes >= mr->stale_end || (uintptr_t)bytes + size <= mr->stale_start)
		return true;
	report_unmapped(mr);
	return false;
}

/* The region is NULL for a write that may have outlived it. */
static void check_transfer(struct sim_process *process, struct sim_mr *mr, long moved, size_t size)
{
	if (moved == (long)size)
		return;
	if (moved < 0 && errno == ESRCH)
		process->gone = true;
	else if (moved < 0 && errno != EFAULT)
		sim_violation(process, mr ? mr->object.context : NULL,
			      "the fabric cannot reach its memory: %s. It needs process_vm_writev, "
			      "which a seccomp profile or kernel.yama.ptrace_scope above 1 forbids",
			      strerror(errno));
	else if (mr)
		report_unmapped(mr);
}

void sim_dma_read(struct sim_mr *mr, uint64_t address, void *to, size_t size)
{
	struct sim_process *process = mr->object.context->process;
	struct iovec here = { to, size }, there = { backing_of(mr, address), size };

	if (!can_touch(mr, there.iov_base, size))
		return;
	if (!process->arena)
		memcpy(to, there.iov_base, size);
	else
		check_transfer(process, mr,
			       syscall(SYS_process_vm_readv, process->id, &here, 1, &there, 1, 0),
			       size);
}

/*
 * One copy may store its bytes in any order, but two copies stay in order. So each copy stops
 * short of a line's last word, which a reader may be watching.
 */
static size_t ordered_span(const char *to, size_t size)
{
	return sim_min(size, SIM_LINE - ((uintptr_t)to + 8) % SIM_LINE);
}

static void write_remote(struct sim_process *process, struct sim_mr *mr, char *to, const char *from,
			 size_t size)
{
	struct iovec spans[LINES_PER_CALL];

	while (size && !process->gone) {
		struct iovec there = { to, 0 };
		size_t count = 0;

		for (; size && count < LINES_PER_CALL; count++) {
			size_t span = ordered_span(to, size);

			spans[count] = (struct iovec){ (void *)from, span };
			there.iov_len += span;
			to += span;
			from += span;
			size -= span;
		}
		check_transfer(
			process, mr,
			syscall(SYS_process_vm_writev, process->id, spans, count, &there, 1, 0),
			there.iov_len);
	}
}

static void write_watched(char *to, const char *from, size_t size)
{
	for (size_t done = 0, span; done < size; done += span) {
		span = ordered_span(to + done, size - done);
		memcpy(to + done, from + done, span);
		atomic_thread_fence(memory_order_release);
	}
}

void sim_dma_write(struct sim_mr *mr, uint64_t address, const void *from, size_t size)
{
	struct sim_process *process = mr->object.context->process;
	char *to = backing_of(mr, address);

	if (!can_touch(mr, to, size))
		return;
	if (process->arena)
		write_remote(process, mr, to, from, size);
	else if (mr->region.gpu == SIM_NONE)
		memcpy(to, from, size);
	else
		write_watched(to, from, size);
}

/* The next run of bytes, from this address on, in these words of each line: some, but not all. */
static struct iovec next_words(uint64_t from, uint64_t end, uint16_t words)
{
	uint64_t ahead = words * 0x0001000100010001ULL >> from % SIM_LINE / 8;
	uint64_t skipped = (uint64_t)__builtin_ctzll(ahead);
	uint64_t start = from - from % 8 + 8 * skipped;
	uint64_t stop = start + 8 * (uint64_t)__builtin_ctzll(~(ahead >> skipped));

	start = sim_min(sim_max(start, from), end);
	return (struct iovec){ (void *)(uintptr_t)start, sim_min(stop, end) - start };
}

static void write_some_words(struct sim_process *process, uint64_t backing, const char *from,
			     size_t size, uint16_t words)
{
	struct iovec here[LINES_PER_CALL], there[LINES_PER_CALL];

	for (uint64_t at = backing, end = backing + size; at < end && !process->gone;) {
		size_t count = 0, total = 0;

		for (; at < end && count < LINES_PER_CALL; count++) {
			struct iovec run = there[count] = next_words(at, end, words);

			at = (uintptr_t)run.iov_base;
			here[count] =
				(struct iovec){ (void *)(from + (at - backing)), run.iov_len };
			at += run.iov_len;
			total += run.iov_len;
		}
		if (process->arena)
			check_transfer(process, NULL,
				       syscall(SYS_process_vm_writev, process->id, here, count,
					       there, count, 0),
				       total);
		for (size_t i = 0; !process->arena && i < count; i++)
			memcpy(there[i].iov_base, here[i].iov_base, here[i].iov_len);
	}
}

void sim_dma_write_words(struct sim_process *process, uint64_t backing, const char *from,
			 size_t size, uint16_t words)
{
	if (!words || process->gone)
		return;
	if (words != SIM_ALL_WORDS)
		write_some_words(process, backing, from, size, words);
	else if (process->arena)
		write_remote(process, NULL, (char *)(uintptr_t)backing, from, size);
	else
		write_watched((char *)(uintptr_t)backing, from, size);
}

/* The part of a scatter list's entry that a run of the message falls in. */
struct overlap {
	struct sim_mr *mr;
	uint64_t address;
	uint32_t size;
};

static bool find_overlaps(struct sim_qp *qp, const struct sim_wqe *wqe, unsigned rights,
			  uint32_t offset, uint32_t size, struct overlap *out, unsigned *count)
{
	*count = 0;
	for (unsigned i = 0; i < sim_min(wqe->num_sge, SIM_MAX_SGE); i++) {
		const struct ibv_sge *sge = &wqe->sge[i];
		uint32_t skip = (uint32_t)sim_min(offset, sge->length);
		uint32_t part = (uint32_t)sim_min(size, sge->length - skip);
		struct sim_mr *mr = NULL;

		if (sim_mr_check(qp, sge->lkey, sge->addr, sge->length, rights, &mr))
			return false;
		if (part)
			out[(*count)++] = (struct overlap){ mr, sge->addr + skip, part };
		offset -= skip;
		size -= part;
	}
	return true;
}

bool sim_gather(struct sim_qp *qp, const struct sim_wqe *wqe, uint32_t offset, char *to,
		uint32_t size)
{
	struct overlap parts[SIM_MAX_SGE];
	unsigned count;

	if (wqe->flags & IBV_SEND_INLINE) {
		if (to)
			memcpy(to, (const char *)wqe->sge + offset, size);
		return true;
	}
	if (!find_overlaps(qp, wqe, 0, offset, size, parts, &count))
		return false;
	for (unsigned i = 0; to && i < count; to += parts[i++].size)
		sim_dma_read(parts[i].mr, parts[i].address, to, parts[i].size);
	return true;
}

bool sim_scatter(struct sim_qp *qp, const struct sim_wqe *wqe, const struct sim_packet *packet,
		 uint32_t skip, bool through_cqe)
{
	struct sim_context *context = qp->object.context;
	const char *from = packet->data + skip;
	struct overlap parts[SIM_MAX_SGE];
	unsigned count;

	if (!find_overlaps(qp, wqe, IBV_ACCESS_LOCAL_WRITE, packet->offset + skip,
			   packet->size - skip, parts, &count))
		return false;
	through_cqe &= context->nic->spec->profile.mlx5 && !qp->made.no_scatter &&
		       packet->length <= SCATTER_TO_CQE_BYTES;
	for (unsigned i = 0; packet->has_data && i < count; from += parts[i++].size) {
		if (through_cqe && !parts[i].mr->region.cpu_safe)
			sim_violation(context->process, context,
				      "scatter-to-CQE would have poll_cq copy %u bytes by CPU to "
				      "%#" PRIx64 ", which is GPU memory or not a virtual address",
				      parts[i].size, parts[i].address);
		sim_place(qp, parts[i].mr, parts[i].address, from, parts[i].size, !packet->offset);
	}
	return true;
}
