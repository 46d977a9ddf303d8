/*
 * A region is one caller's range, rounded out to pages. What is costly is shared between regions:
 * a registration on a NIC, and the origin (what CUDA says of the memory, and its dma-buf).
 *
 * Each use of a shared thing is a claim, filed in a tree under the range of the region that uses
 * it, never under the shared thing's own range. A new region shares only what a live claim covers.
 * So when a large buffer is freed while a small part of it is still held, its registration lives
 * on for that part alone, and new memory at the other addresses cannot reach the old pages.
 */
#include "memory/region.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/assert.h"
#include "base/mutex.h"
#include "base/process_limits.h"
#include "base/settings.h"
#include "memory/dmabuf.h"
#include "memory/pointer.h"
#include "memory/range_tree.h"
#include "memory/registration.h"

/* The NVIDIA driver's answer to a NIC that cannot reach the dma-buf's mapping. */
#define KERNEL_ENOTSUPP 524

/* Guards the trees, the counts and each region's claims. Never held across a verb or CUDA call. */
static struct rw_mutex lock = RW_MUTEX_INIT;

/* How the caller described the memory. */
enum family {
	HOST,
	CUDA,
	ALIASED,
	HOST_DMABUF,
	CUDA_DMABUF,
	FAMILIES
};

/* Registrations of one range on one NIC that cannot stand in for each other. */
enum {
	RELAXED = 1,
	DATA_DIRECT = 2,
	VARIANTS = 4
};

struct export
{
	struct rw_dmabuf dmabuf;
	uintptr_t base; /* the address that offset 0 would have */
};

struct shared {
	unsigned claims RW_GUARDED_BY(lock);
	bool on_gpu;

	/* A registration */
	struct rw_nic *nic;
	struct ibv_mr *mr;

	/* An origin */
	struct rw_pointer pointer;
	struct export callers;
	struct export ours; /* on a C2C host, for any NIC's ordinary function */
};

struct claim {
	struct rw_range range;
	struct rw_range **tree;
	struct shared *shared;
	struct claim *next;
	unsigned uses; /* of its keys */
};

struct rw_region {
	uintptr_t start;
	uintptr_t end;
	uintptr_t alias;
	enum family family;
	bool on_gpu;
	struct shared *origin; /* NULL if the region is empty */
	struct claim *claims;
};

static struct rw_range *origins[FAMILIES] RW_GUARDED_BY(lock);
/* Those whose dma-buf was not kept. A caller that brings one may have better luck. */
static struct rw_range *bare_origins[FAMILIES] RW_GUARDED_BY(lock);
static struct rw_range *registrations[RW_MAX_PORTS][FAMILIES][VARIANTS] RW_GUARDED_BY(lock);
static struct rw_region_stats stats RW_GUARDED_BY(lock);

static int out_of_memory(struct rw_why *why)
{
	return rw_explain(why, -ENOMEM, "Out of memory while registering a buffer.");
}

static RW_EXCLUDES(lock) void destroy(struct shared *shared)
{
	if (shared->mr)
		rw_deregister(shared->nic, shared->mr, shared->on_gpu);
	rw_dmabuf_drop(&shared->callers.dmabuf);
	rw_dmabuf_drop(&shared->ours.dmabuf);
	free(shared);
}

/* Where the region's claim in that tree is linked, or the end of its list. */
static RW_REQUIRES(lock) struct claim **own_claim(struct rw_region *region, struct rw_range **tree)
{
	struct claim **at = &region->claims;

	while (*at && (*at)->tree != tree)
		at = &(*at)->next;
	return at;
}

static RW_REQUIRES(lock) struct shared *covering_share(const struct rw_region *region,
						       struct rw_range **tree)
{
	struct rw_range *cover =
		rw_range_find_cover(*tree, region->start, region->end, &stats.steps);

	stats.lookups++;
	return cover ? rw_container_of(cover, struct claim, range)->shared : NULL;
}

static RW_REQUIRES(lock) void file_claim(struct rw_region *region, struct claim *claim,
					 struct rw_range **tree, struct shared *shared)
{
	*claim = (struct claim){
		.range = { .start = region->start, .end = region->end },
		.tree = tree,
		.shared = shared,
		.next = region->claims,
		.uses = 1,
	};
	region->claims = claim;
	shared->claims++;
	rw_range_insert(tree, &claim->range);
}

/*
 * Gives the region's share in a tree, claiming one that covers it if need be, or else fresh.
 * fresh may be NULL; it is destroyed unless it is taken. -ENOENT: there is nothing to claim.
 */
static RW_EXCLUDES(lock) int claim_share(struct rw_region *region, struct rw_range **tree,
					 struct shared *fresh, struct shared **share)
{
	struct claim *claim = malloc(sizeof(*claim));
	int err = claim ? -ENOENT : -ENOMEM;
	struct shared *found;
	struct claim *own;

	rw_mutex_lock(&lock);
	own = *own_claim(region, tree);
	found = own ? own->shared : NULL;
	if (own)
		own->uses++;
	if (!found && claim) {
		found = covering_share(region, tree);
		found = found ? found : fresh;
		if (found) {
			file_claim(region, claim, tree, found);
			claim = NULL;
		}
	}
	rw_mutex_unlock(&lock);

	free(claim);
	if (fresh && found != fresh)
		destroy(fresh);
	*share = found;
	return found ? 0 : err;
}

static uintptr_t page_size(void)
{
	return (uintptr_t)sysconf(_SC_PAGESIZE);
}

/* The offset may be that of the data, or as NCCL gives it, that of its first page. */
static uintptr_t dmabuf_base(const struct rw_region *region, const struct rw_buffer *buffer)
{
	return region->start - (buffer->dmabuf_offset & ~(page_size() - 1));
}

/*
 * On a C2C host the caller's may be mapped for its own NIC alone. Ours is made now: in an outage
 * the application may hold the CUDA driver's lock, while it waits for NCCL's kernel. Data Direct
 * needs the caller's too, should its NIC be reset. False: neither could be kept.
 */
static bool keep_dmabufs(struct shared *origin, const struct rw_region *region,
			 const struct rw_buffer *buffer, bool direct)
{
	int fd = origin->pointer.c2c && rw_settings.recovery
			 ? rw_cuda_export(&origin->pointer, region->start,
					  region->end - region->start, false)
			 : -1;
	bool kept = fd >= 0 && rw_dmabuf_keep(&origin->ours.dmabuf, fd);

	if (fd >= 0)
		close(fd);
	origin->ours.base = region->start;
	origin->callers.base = dmabuf_base(region, buffer);
	if (direct || !kept)
		kept |= rw_dmabuf_keep(&origin->callers.dmabuf, buffer->dmabuf_fd);
	return kept;
}

static RW_EXCLUDES(lock) int create_origin(struct rw_region *region, const struct rw_buffer *buffer,
					   bool direct, struct rw_why *why)
{
	struct rw_pointer pointer = { .kind = RW_MEMORY_HOST, .gpu = RW_PCI_UNKNOWN };
	struct rw_range **tree = &origins[region->family];
	struct shared *origin;

	if (region->family != ALIASED)
		pointer = rw_pointer_classify(buffer->data, region->on_gpu);
	if (pointer.kind == RW_MEMORY_MANAGED)
		return rw_explain(
			why, -EINVAL,
			"The buffer of %zu bytes is CUDA managed memory, whose pages move, "
			"so a NIC cannot use it. Allocate it with cudaMalloc or "
			"ncclMemAlloc, or leave it unregistered.",
			buffer->size);
	origin = malloc(sizeof(*origin));
	if (!origin)
		return out_of_memory(why);
	*origin = (struct shared){
		.on_gpu = region->on_gpu || pointer.kind == RW_MEMORY_DEVICE,
		.pointer = pointer,
	};
	if (buffer->dmabuf_fd >= 0 && !keep_dmabufs(origin, region, buffer, direct))
		tree = &bare_origins[region->family];
	return claim_share(region, tree, origin, &region->origin) ? out_of_memory(why) : 0;
}

static int find_origin(struct rw_region *region, const struct rw_buffer *buffer, bool direct,
		       struct rw_why *why)
{
	int err = claim_share(region, &origins[region->family], NULL, &region->origin);

	/* Part of a buffer that came as a dma-buf may come again without one. */
	if (err == -ENOENT && region->family == CUDA) {
		err = claim_share(region, &origins[CUDA_DMABUF], NULL, &region->origin);
		if (err == -ENOENT)
			err = claim_share(region, &bare_origins[CUDA_DMABUF], NULL,
					  &region->origin);
		if (!err)
			region->family = CUDA_DMABUF;
	}
	if (err == -ENOENT)
		return create_origin(region, buffer, direct, why);
	return err ? out_of_memory(why) : 0;
}

static bool is_relaxed(bool spare)
{
	return !spare && rw_relaxed_ordering();
}

static bool is_direct(const struct rw_region *region, const struct rw_port *port, bool spare)
{
	return !spare && port->data_direct && region->family >= HOST_DMABUF;
}

/* -ENOENT: its descriptor was not kept. */
static int register_kept(struct export *kept, struct rw_port *port, struct rw_pages pages,
			 struct ibv_mr **mr, struct rw_why *why)
{
	int err;

	pages.dmabuf_fd = rw_dmabuf_pin(&kept->dmabuf);
	pages.dmabuf_offset = pages.start - kept->base;
	if (pages.dmabuf_fd < 0)
		return -ENOENT;
	err = rw_register(port, &pages, mr, why);
	rw_dmabuf_unpin(&kept->dmabuf);
	return err;
}

/* For a dma-buf whose caller has closed its descriptor. */
static int register_later(struct shared *origin, struct rw_port *port, struct rw_pages pages,
			  struct ibv_mr **mr, struct rw_why *why)
{
	int err = pages.data_direct ? -ENOENT : register_kept(&origin->ours, port, pages, mr, why);

	if (err == -ENOENT)
		err = register_kept(&origin->callers, port, pages, mr, why);
	if (err != -ENOENT && err != -KERNEL_ENOTSUPP)
		return err;
	pages.dmabuf_fd =
		rw_cuda_export(&origin->pointer, pages.start, pages.size, pages.data_direct);
	if (pages.dmabuf_fd >= 0) {
		err = rw_register(port, &pages, mr, why);
		close(pages.dmabuf_fd);
		return err;
	}
	if (port->nic->peer_memory && !pages.data_direct)
		return rw_register(port, &pages, mr, why);
	if (err != -ENOENT)
		return err;
	rw_why_write(why,
		     "Cannot register a dma-buf with %s, as its descriptor was not kept, and "
		     "CUDA gives no other: Railweave takes at most a quarter of RLIMIT_NOFILE "
		     "for those, and none when descriptors run short.",
		     port->name);
	rw_explain_descriptor_remedy(why);
	return -EMFILE;
}

/* buffer is the caller's, or NULL once rw_region_get() has returned. */
static int register_pages(const struct rw_region *region, const struct rw_buffer *buffer,
			  struct rw_port *port, bool spare, struct ibv_mr **mr, struct rw_why *why)
{
	struct rw_pages pages = {
		.start = region->start,
		.size = region->end - region->start,
		.alias = region->alias,
		.on_gpu = region->on_gpu,
		.relaxed = is_relaxed(spare),
		.data_direct = is_direct(region, port, spare),
		.dmabuf_fd = -1,
	};

	if (region->family < HOST_DMABUF || !port->nic->dmabuf)
		return rw_register(port, &pages, mr, why);
	if (!buffer || buffer->dmabuf_fd < 0)
		return register_later(region->origin, port, pages, mr, why);
	pages.dmabuf_fd = buffer->dmabuf_fd;
	pages.dmabuf_offset = region->start - dmabuf_base(region, buffer);
	return rw_register(port, &pages, mr, why);
}

static RW_UNCHECKED_LOCKING struct rw_range **registrations_for(const struct rw_region *region,
								const struct rw_port *port,
								const struct rw_nic *nic,
								bool spare)
{
	int variant = (is_relaxed(spare) ? RELAXED : 0) |
		      (is_direct(region, port, spare) ? DATA_DIRECT : 0);

	return &registrations[nic->index][region->family][variant];
}

static RW_EXCLUDES(lock) int find_registration(struct rw_region *region,
					       const struct rw_buffer *buffer, struct rw_port *port,
					       bool spare, struct shared **registration,
					       struct rw_why *why)
{
	struct rw_range **tree = registrations_for(region, port, port->nic, spare);
	int err = claim_share(region, tree, NULL, registration);
	struct shared *fresh;

	if (err != -ENOENT)
		return err ? out_of_memory(why) : 0;
	fresh = malloc(sizeof(*fresh));
	if (!fresh)
		return out_of_memory(why);
	*fresh = (struct shared){ .on_gpu = region->on_gpu, .nic = port->nic };
	err = register_pages(region, buffer, port, spare, &fresh->mr, why);
	if (err) {
		free(fresh);
		return err;
	}
	return claim_share(region, tree, fresh, registration) ? out_of_memory(why) : 0;
}

static int fill(struct rw_region *region, const struct rw_buffer *buffer,
		struct rw_port *const *ports, unsigned port_count, struct rw_why *why)
{
	int err = find_origin(region, buffer, port_count && ports[0]->data_direct, why);

	if (err)
		return err;
	region->on_gpu = region->origin->on_gpu;
	for (unsigned i = 0; i < port_count; i++) {
		struct shared *registration;

		if (ports[i]->nic->dead)
			continue;
		err = find_registration(region, buffer, ports[i], false, &registration, why);
		/* A NIC may die before its event is read. */
		if (err && rw_nic_responds(ports[i]->nic))
			return err;
	}
	return 0;
}

static int check(const struct rw_buffer *buffer, struct rw_why *why)
{
	uintptr_t address = (uintptr_t)buffer->data;
	uintptr_t offset_in_page = buffer->dmabuf_offset % page_size();
	uintptr_t end;

	if (buffer->nccl_type != NCCL_PTR_HOST && buffer->nccl_type != NCCL_PTR_CUDA)
		return rw_explain(why, -EINVAL, "Memory type %d is neither host (1) nor CUDA (2).",
				  buffer->nccl_type);
	if (__builtin_add_overflow(address, buffer->size, &end) || end > UINTPTR_MAX - page_size())
		return rw_explain(why, -EINVAL,
				  "A buffer of %zu bytes at %p passes the end of memory.",
				  buffer->size, buffer->data);
	if (buffer->dmabuf_fd >= 0 && offset_in_page && offset_in_page != address % page_size())
		return rw_explain(
			why, -EINVAL,
			"The address %p and its dma-buf offset lie differently in their pages.",
			buffer->data);
	return 0;
}

int rw_region_get(const struct rw_buffer *buffer, struct rw_port *const *ports, unsigned port_count,
		  struct rw_region **region, struct rw_why *why)
{
	uintptr_t address = (uintptr_t)buffer->data;
	bool cuda = buffer->nccl_type == NCCL_PTR_CUDA;
	struct rw_region *made;
	int err = check(buffer, why);

	if (err)
		return err;
	made = malloc(sizeof(*made));
	if (!made)
		return out_of_memory(why);
	*made = (struct rw_region){
		.start = address & ~(page_size() - 1),
		.end = (address + buffer->size + page_size() - 1) & ~(page_size() - 1),
		.alias = buffer->alias,
		.family = buffer->alias ? ALIASED
					: (buffer->dmabuf_fd >= 0 ? HOST_DMABUF : HOST) + cuda,
		.on_gpu = cuda,
	};
	err = buffer->size ? fill(made, buffer, ports, port_count, why) : 0;
	if (err) {
		rw_region_put(made);
		return err;
	}
	*region = made;
	return 0;
}

/* Frees a list of claims, and what they alone held. */
static RW_EXCLUDES(lock) void withdraw(struct claim *claims)
{
	rw_mutex_lock(&lock);
	for (struct claim *claim = claims; claim; claim = claim->next) {
		rw_assert(claim->shared->claims);
		rw_range_remove(claim->tree, &claim->range);
		if (--claim->shared->claims)
			claim->shared = NULL;
	}
	rw_mutex_unlock(&lock);

	for (struct claim *claim; (claim = claims); free(claim)) {
		claims = claim->next;
		if (claim->shared)
			destroy(claim->shared);
	}
}

void rw_region_put(struct rw_region *region)
{
	if (!region)
		return;
	withdraw(region->claims);
	free(region);
}

void rw_region_drop_keys(struct rw_region *region, const struct rw_port *port,
			 const struct rw_nic *nic, bool spare)
{
	struct claim **at, *claim;

	rw_mutex_lock(&lock);
	at = own_claim(region, registrations_for(region, port, nic, spare));
	claim = *at && !--(*at)->uses ? *at : NULL;
	if (claim) {
		*at = claim->next;
		claim->next = NULL;
	}
	rw_mutex_unlock(&lock);
	withdraw(claim);
}

int rw_region_keys(struct rw_region *region, struct rw_port *port, bool spare, struct rw_keys *keys,
		   struct rw_why *why)
{
	struct shared *registration;
	int err;

	if (!region->origin) {
		*keys = (struct rw_keys){ 0, 0 };
		return 0;
	}
	err = find_registration(region, NULL, port, spare, &registration, why);
	if (!err)
		*keys = (struct rw_keys){ registration->mr->lkey, registration->mr->rkey };
	return err;
}

bool rw_region_on_gpu(const struct rw_region *region)
{
	return region->on_gpu;
}

rw_pci_id rw_region_gpu(const struct rw_region *region)
{
	return region->origin ? region->origin->pointer.gpu : RW_PCI_UNKNOWN;
}

bool rw_region_on_c2c(const struct rw_region *region)
{
	return region->origin && region->origin->pointer.c2c;
}

int rw_region_cuda_flush(const struct rw_region *region, struct rw_why *why)
{
	return region->on_gpu ? rw_cuda_flush(why) : 0;
}

struct rw_region_stats rw_region_stats(void)
{
	struct rw_region_stats copy;

	rw_mutex_lock(&lock);
	copy = stats;
	rw_mutex_unlock(&lock);
	return copy;
}
