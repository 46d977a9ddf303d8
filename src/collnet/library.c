#include "collnet/library.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "dl/search.h"

#define NET_TABLE "ncclNetPlugin"
#define COLLNET_TABLE "ncclCollNetPlugin"

/* Why a file would not do. The most telling one is reported. */
enum flaw {
	NOT_FOUND,
	IS_RAILWEAVE,
	NO_COLLNET,
	CANNOT_LOAD,
	IS_SHADOWED,
};

struct search {
	int abi_version;
	struct rw_vendor_library *library;
	enum flaw flaw;
	struct rw_why *why;
};

#define reject(search, kind, ...)                                 \
	({                                                        \
		if ((kind) > (search)->flaw) {                    \
			(search)->flaw = (kind);                  \
			rw_why_write((search)->why, __VA_ARGS__); \
		}                                                 \
		false;                                            \
	})

static const void *find_table(void *handle, const char *kind, int version)
{
	char symbol[32];

	snprintf(symbol, sizeof(symbol), "%s_v%d", kind, version);
	return dlsym(handle, symbol);
}

static bool is_railweave(void *handle)
{
	const struct nccl_net_v6 *table = find_table(handle, NET_TABLE, NCCL_ABI_OLDEST);

	return table && table->name && !strcmp(table->name, "Railweave");
}

/* 0: it has none. */
static int choose_version(void *handle, int abi_version)
{
	for (int version = abi_version; version >= NCCL_ABI_OLDEST; version--)
		if (find_table(handle, COLLNET_TABLE, version))
			return version;
	for (int version = abi_version + 1; version <= NCCL_ABI_NEWEST; version++)
		if (find_table(handle, COLLNET_TABLE, version))
			return version;
	return 0;
}

/*
 * The vendor's SHARP code calls, and overwrites, its own net tables by their exported names. Those
 * bind to another plugin's if that is in the global scope. Returns its file, or NULL.
 */
static const char *shadowing_file(void *handle)
{
	void *global = dlopen(NULL, RTLD_LAZY);
	const char *file = NULL;

	if (!global)
		return NULL;
	for (int version = NCCL_ABI_OLDEST; version <= NCCL_ABI_NEWEST && !file; version++) {
		const void *own = find_table(handle, NET_TABLE, version);
		const void *bound = find_table(global, NET_TABLE, version);
		Dl_info info;

		if (own && bound && own != bound)
			file = dladdr(bound, &info) ? info.dli_fname : "another plugin";
	}
	dlclose(global);
	return file;
}

static bool examine(void *handle, struct search *search)
{
	const struct link_map *map = NULL;
	const char *path = dlinfo(handle, RTLD_DI_LINKMAP, (void *)&map) ? "" : map->l_name;
	int version = choose_version(handle, search->abi_version);
	const char *shadow = shadowing_file(handle);

	if (is_railweave(handle))
		return reject(search, IS_RAILWEAVE,
			      "%s is Railweave itself, and no vendor's plugin was found behind it. "
			      "Set " RW_COLLNET_SETTING " to the path of HPC-X's plugin.",
			      path);
	if (!version)
		return reject(search, NO_COLLNET,
			      "%s has no CollNet interface from v%d to v%d. Set " RW_COLLNET_SETTING
			      " to the path of a current HPC-X's plugin.",
			      path, NCCL_ABI_OLDEST, NCCL_ABI_NEWEST);
	if (shadow)
		return reject(
			search, IS_SHADOWED,
			"%s is preloaded or linked into the program, so %s would overwrite its "
			"tables. Let NCCL load it, through NCCL_NET_PLUGIN alone.",
			shadow, path);
	*search->library = (struct rw_vendor_library){
		.path = path,
		.table = find_table(handle, COLLNET_TABLE, version),
		.version = version,
	};
	return true;
}

static bool try_path(const char *path, void *argument)
{
	void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	struct search *search = argument;
	const char *cause;

	if (handle)
		return examine(handle, search);
	cause = dlerror();
	return reject(search, CANNOT_LOAD,
		      "Cannot load %s (%s). Check " RW_COLLNET_SETTING
		      ", and that LD_LIBRARY_PATH leads to the libraries that the plugin needs.",
		      path, cause ?: "no reason was given");
}

/* The loader's own choice comes first. If that does not load, the search meets it again. */
static bool try_file(const char *file, struct search *search)
{
	void *handle = dlopen(file, RTLD_NOW | RTLD_LOCAL);

	return (handle && examine(handle, search)) || rw_search_libraries(file, try_path, search);
}

static bool try_name(const char *name, struct search *search)
{
	char file[PATH_MAX + sizeof("libnccl-net-.so")];

	if (strchr(name, '/'))
		return try_path(name, search);
	snprintf(file, sizeof(file), "libnccl-net-%s.so", name);
	return try_file(name, search) || try_file(file, search);
}

int rw_vendor_library_open(const char *names, int abi_version, struct rw_vendor_library *library,
			   struct rw_why *why)
{
	struct search search = { abi_version, library, NOT_FOUND, why };
	const char *separators = access(names, F_OK) ? "," : ""; /* a path may hold commas */
	char list[PATH_MAX], *rest = list;

	snprintf(list, sizeof(list), "%s", names);
	for (const char *name; (name = strsep(&rest, separators));)
		if (*name && try_name(name, &search))
			return 0;
	if (search.flaw == NOT_FOUND)
		rw_why_write(why,
			     "No plugin \"%.200s\" is on the library path. Install HPC-X's "
			     "nccl_rdma_sharp_plugin, or set " RW_COLLNET_SETTING " to its path.",
			     names);
	return -ENOENT;
}
