#include "connectx/nic/fabric.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

struct fabric {
	pthread_mutex_t lock;
	struct nic nics[FABRIC_NICS];
	union slot slots[FABRIC_NICS][KINDS][MAX_OBJECTS];
};

static pthread_once_t once = PTHREAD_ONCE_INIT;
static struct fabric *fabric;
static bool shared;
static pid_t process;

static void make_fabric(void)
{
	pthread_mutexattr_t attr;

	if (fabric)
		munmap(fabric, sizeof(*fabric));
	fabric = mmap(NULL, sizeof(*fabric), PROT_READ | PROT_WRITE,
		      (shared ? MAP_SHARED : MAP_PRIVATE) | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (fabric == MAP_FAILED)
		die("no memory for the fabric");
	pthread_mutexattr_init(&attr);
	if (shared) {
		pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
		pthread_mutexattr_setrobust(&attr, PTHREAD_MUTEX_ROBUST);
	}
	pthread_mutex_init(&fabric->lock, &attr);
	for (unsigned i = 0; i < FABRIC_NICS; i++)
		fabric->nics[i] = (struct nic){ .number = i, .slots = fabric->slots[i] };
}

static void join_fabric(void)
{
	if (!shared)
		make_fabric();
}

void fabric_share(void)
{
	shared = true;
	make_fabric();
}

static void start_afresh(void)
{
	once = PTHREAD_ONCE_INIT;
	process = getpid();
}

__attribute__((constructor)) static void watch_forks(void)
{
	process = getpid();
	pthread_atfork(NULL, NULL, start_afresh);
}

/* A process that was killed leaves at worst one of its own requests half done. */
void fabric_lock(void)
{
	pthread_once(&once, join_fabric);
	if (pthread_mutex_lock(&fabric->lock) == EOWNERDEAD)
		pthread_mutex_consistent(&fabric->lock);
}

void fabric_unlock(void)
{
	pthread_mutex_unlock(&fabric->lock);
}

struct nic *fabric_nic(unsigned number)
{
	if (number >= FABRIC_NICS)
		die("there is no NIC %u", number);
	return &fabric->nics[number];
}

pid_t this_process(void)
{
	return process;
}

void *object_create(struct nic *nic, struct object *context, enum kind kind)
{
	uint32_t handle = 0;
	union slot *slot;

	while (object_find(nic, kind, handle))
		handle++;
	if (handle == MAX_OBJECTS)
		return NULL;
	if (kind == KIND_QP && handle < nic->ends[kind])
		nic->counters.qp_numbers_reused++;
	nic->ends[kind] = MAX(nic->ends[kind], handle + 1);
	slot = &nic->slots[kind][handle];
	__builtin_memset(slot, 0, sizeof(*slot));
	slot->object = (struct object){ nic, context, process, handle, 0 };
	return slot;
}

void *object_find(const struct nic *nic, enum kind kind, uint32_t handle)
{
	if (handle >= nic->ends[kind] || !nic->slots[kind][handle].object.nic)
		return NULL;
	return &nic->slots[kind][handle];
}

void *object_next(const struct nic *nic, enum kind kind, uint32_t *handle)
{
	void *object = NULL;

	while (!object && *handle < nic->ends[kind])
		object = object_find(nic, kind, (*handle)++);
	return object;
}

void *own_next(enum kind kind, uint32_t *cursor)
{
	const struct host *host = this_host();
	uint32_t handle = *cursor % (MAX_OBJECTS + 1);

	for (unsigned n = *cursor / (MAX_OBJECTS + 1); n < host->nics; n++, handle = 0) {
		const struct nic *nic = &fabric->nics[host->first_nic + n];
		struct object *object;

		while ((object = object_next(nic, kind, &handle))) {
			if (object->process != process)
				continue;
			*cursor = n * (MAX_OBJECTS + 1) + handle;
			return object;
		}
	}
	return NULL;
}
