#include "determinism/machine.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "determinism/files.h"
#include "determinism/image.h"
#include "sim/sysfs/sysfs.h"

#define MOST_NICS 16
#define FOLDER_BYTES 256
#define CUDA_NO_CONTEXT 201

struct machine machine;

static const char *verbs_path;
static bool equipped;

static struct tree {
	const char *kind;
	char hwloc[64 * RW_KIB];
	unsigned nic_count;
	struct nic_place {
		char name[SIM_NAME_MAX];
		char folder[FOLDER_BYTES], direct_folder[FOLDER_BYTES]; /* below /sys */
	} nics[MOST_NICS];
} tree;

static struct segment {
	void *memory;
	size_t size;
} segments[SEED_HOSTS];

static struct {
	void *hwloc;
	int *(*current_gpu)(void);
	int (*set_context)(void *context);
	int (*get_context)(void **context);
	int (*export_range)(int *fd, uintptr_t start, size_t size, int type,
			    unsigned long long flags);
	int (*load_topology)(void *topology);
} real;

void machine_load(const char *libibverbs)
{
	verbs_path = libibverbs;
}

void machine_reset(void)
{
	machine = (struct machine){ 0 };
	equipped = false;
	for (struct segment *segment = segments; segment < segments + SEED_HOSTS; segment++) {
		if (segment->memory)
			munmap(segment->memory, segment->size);
		segment->memory = NULL;
	}
}

static void *load_stand_in(const char *name)
{
	const char *slash = strrchr(verbs_path, '/');
	char path[PATH_MAX];
	void *library;

	snprintf(path, sizeof(path), "%.*s../%s", slash ? (int)(slash - verbs_path + 1) : 0,
		 verbs_path, name);
	library = dlopen(path, RTLD_NOW);
	if (!library)
		world_fail("cannot load a stand-in library: %s", dlerror());
	return library;
}

static void load_libraries(void)
{
	void *cuda = load_stand_in("cuda/libcuda.so.1"), *kept;
	int (*init_topology)(void **topology);

	load_stand_in("mlx5/libmlx5.so.1");
	real.current_gpu = dlsym(cuda, "rw_sim_current_gpu");
	real.set_context = dlsym(cuda, "cuCtxSetCurrent");
	real.get_context = dlsym(cuda, "cuCtxGetCurrent");
	real.export_range = dlsym(cuda, "cuMemGetHandleForAddressRange");
	real.hwloc = dlopen("libhwloc.so.15", RTLD_NOW);
	if (!real.hwloc)
		world_fail("GPU hosts need hwloc 2: %s", dlerror());
	real.load_topology = dlsym(real.hwloc, "hwloc_topology_load");

	/* While one topology lives, hwloc does not load its components again for each seed. */
	init_topology = dlsym(real.hwloc, "hwloc_topology_init");
	init_topology(&kept);
}

static void resolve(const char *sys, const char *place, const char *name, const char *tail,
		    char folder[FOLDER_BYTES])
{
	char link[2 * PATH_MAX], path[PATH_MAX];

	snprintf(link, sizeof(link), "%s/%s/%s%s", sys, place, name, tail);
	if (!realpath(link, path))
		world_fail("the fabric wrote no %s", link);
	snprintf(folder, FOLDER_BYTES, "%.255s", path + strlen(sys));
}

static void read_tree(const char *top, const struct sim_spec *spec)
{
	char path[PATH_MAX], sys[PATH_MAX], address[SIM_PCI_TEXT];
	FILE *file;

	snprintf(path, sizeof(path), "%.2048s/hosts/0" SIM_HWLOC_FILE, top);
	file = fopen(path, "re");
	if (!file || fread(tree.hwloc, 1, sizeof(tree.hwloc), file) == sizeof(tree.hwloc))
		world_fail("cannot read all of %s", path);
	fclose(file);

	snprintf(path, sizeof(path), "%.2048s/hosts/0/sys", top);
	tree.nic_count = spec->hosts[0].nic_count;
	if (!realpath(path, sys) || tree.nic_count > MOST_NICS)
		world_fail("the fabric wrote no %s, or has over %d NICs", path, MOST_NICS);
	for (unsigned i = 0; i < tree.nic_count; i++) {
		const struct sim_nic_spec *nic = &spec->nics[i];

		memcpy(tree.nics[i].name, nic->name, sizeof(nic->name));
		resolve(sys, "class/infiniband", nic->name, "/device", tree.nics[i].folder);
		if (nic->direct.address != SIM_NONE)
			resolve(sys, "bus/pci/devices", sim_pci_text(nic->direct.address, address),
				"", tree.nics[i].direct_folder);
	}
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
	return remove(path);
}

void machine_equip(const char *kind, const char *fabric)
{
	char top[] = "/tmp/railweave-tree-XXXXXX";
	struct sim_error error;
	struct sim_spec *spec;

	equipped = true;
	if (tree.kind == kind)
		return;
	if (!tree.kind)
		load_libraries();
	tree = (struct tree){ .kind = kind };
	spec = sim_spec_parse(fabric, strlen(fabric), &error);
	if (!spec || !mkdtemp(top) || sim_sysfs_write(top, spec))
		world_fail("cannot write the fabric's sysfs in %s", top);
	read_tree(top, spec);
	nftw(top, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	sim_spec_free(spec);
}

static const struct nic_place *place_of(const char *name)
{
	for (unsigned i = 0; equipped && i < tree.nic_count; i++)
		if (!strcmp(tree.nics[i].name, name))
			return &tree.nics[i];
	return NULL;
}

static char *fake_realpath(const char *link, char *path)
{
	const struct nic_place *place = NULL;
	char name[64];
	int end = 0;

	if (sscanf(link, "/sys/class/infiniband/%63[^/]/device%n", name, &end) == 1 && !link[end])
		place = place_of(name);
	if (!place) {
		errno = ENOENT;
		return NULL;
	}
	snprintf(path, PATH_MAX, "/sys%s", place->folder);
	return path;
}

static int find_data_direct(struct ibv_context *context, char *path, size_t size)
{
	const struct nic_place *place = place_of(context->device->name);

	if (!place || !place->direct_folder[0])
		return ENODEV;
	snprintf(path, size, "%s", place->direct_folder);
	return 0;
}

static int load_topology(void *topology)
{
	int (*set_text)(void *topology, const char *text, int size) =
		dlsym(real.hwloc, "hwloc_topology_set_xmlbuffer");

	if (set_text(topology, tree.hwloc, (int)strlen(tree.hwloc) + 1) ||
	    real.load_topology(topology))
		world_fail("hwloc refuses the fabric's tree");
	return 0;
}

/* The stand-in has a context for each real thread, so it is told whose turn it is. */
static struct contexts *enter_context(void)
{
	struct contexts *contexts = task_contexts();

	if (!contexts->known && !task_serves())
		contexts->gpus[contexts->count++] = machine.gpu;
	contexts->known = true;
	*real.current_gpu() = contexts->count ? contexts->gpus[contexts->count - 1] : -1;
	return contexts;
}

static int get_context(void **context)
{
	enter_context();
	return real.get_context(context);
}

static int push_context(void *context)
{
	struct contexts *contexts = enter_context();

	if (!context || contexts->count == RW_ARRAY_SIZE(contexts->gpus))
		world_fail("the plugin pushes no CUDA context, or never pops one");
	real.set_context(context);
	contexts->gpus[contexts->count++] = *real.current_gpu();
	return 0;
}

static int pop_context(void **context)
{
	struct contexts *contexts = enter_context();

	if (!contexts->count)
		return CUDA_NO_CONTEXT;
	contexts->count--;
	return context ? real.get_context(context) : 0;
}

static int export_range(int *fd, uintptr_t start, size_t size, int type, unsigned long long flags)
{
	int err;

	if (machine.refuses_exports)
		return CUDA_NO_CONTEXT;
	machine.exports_blocked += machine.cuda_is_locked && task_serves();
	while (machine.cuda_is_locked && task_serves())
		task_sleep(RW_SEC);
	enter_context();
	err = real.export_range(fd, start, size, type, flags);
	if (!err)
		real_file_opened(*fd);
	return err;
}

void *machine_wrap(const char *name, void *function)
{
	static const struct fake wrappers[] = {
		{ "mlx5dv_get_data_direct_sysfs_path", find_data_direct },
		{ "hwloc_topology_load", load_topology },
		{ "cuCtxGetCurrent", get_context },
		{ "cuCtxPushCurrent_v2", push_context },
		{ "cuCtxPopCurrent_v2", pop_context },
		{ "cuMemGetHandleForAddressRange", export_range },
	};

	for (size_t i = 0; function && i < RW_ARRAY_SIZE(wrappers); i++)
		if (!strcmp(name, wrappers[i].name))
			return wrappers[i].function;
	return function;
}

static void *fake_dlsym(void *library, const char *name)
{
	return machine_wrap(name, dlsym(library, name));
}

/* There is never a libcudart, as NCCL links it statically. */
static void *fake_dlopen(const char *file, int flags)
{
	bool extra = strstr(file, "libcuda.") || strstr(file, "libmlx5") ||
		     (strstr(file, "libhwloc") && !machine.lacks_hwloc);

	return strstr(file, "libibverbs") || (equipped && extra) ? dlopen(file, flags) : NULL;
}

static int fake_shmget(int key, size_t size, int flags)
{
	struct segment *segment;

	if (!equipped) {
		errno = ENOENT;
		return -1;
	}
	segment = &segments[task_process()->index];
	*segment = (struct segment){ mmap(NULL, size, PROT_READ | PROT_WRITE,
					  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
				     size };
	if (segment->memory == MAP_FAILED)
		world_fail("the test is out of memory");
	return task_process()->index;
}

static void *fake_shmat(int id, const void *address, int flags)
{
	return segments[id].memory;
}

static int succeed(void)
{
	return 0;
}

const struct rw_counters_header *published(const struct process *process)
{
	if (!segments[process->index].memory)
		world_fail("%s publishes no counters", process->name);
	return segments[process->index].memory;
}

const struct rw_counters_port *published_port(const struct process *process, const char *nic)
{
	const struct rw_counters_header *header = published(process);
	const size_t length = strlen(nic);

	for (uint64_t i = 0; i < header->ports.count; i++) {
		const struct rw_counters_port *port =
			(const void *)((const char *)header + header->ports.offset +
				       i * header->ports.stride);

		if (!strncmp(port->name, nic, length) && strchr(":_", port->name[length]))
			return port;
	}
	world_fail("%s publishes no port of %s", process->name, nic);
}

const struct fake machine_fakes[] = {
	FAKE(dlopen),          FAKE(dlsym),          FAKE(realpath),
	FAKE(shmget),          FAKE(shmat),          { "__realpath_chk", fake_realpath },
	{ "shmctl", succeed }, { "shmdt", succeed }, { NULL },
};
