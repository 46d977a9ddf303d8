/* Finds the table behind a name or path. */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cli/elf_symbol.h"
#include "cli/locate.h"
#include "cli/net.h"
#include "cli/output.h"
#include "cli/text.h"

#define OPEN_FLAGS (RTLD_NOW | RTLD_LOCAL)

bool rw_net_is_verbose(void)
{
	const char *debug = getenv("NCCL_DEBUG");

	return debug && (!strcasecmp(debug, "INFO") || !strcasecmp(debug, "TRACE"));
}

void rw_net_log_to_stderr(int level, unsigned long subsystems, const char *file, int line,
			  const char *format, ...)
{
	char text[2048];
	va_list args;

	(void)subsystems, (void)file, (void)line;
	if (level != NCCL_LOG_WARN && !rw_net_is_verbose())
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	rw_progress_clear();
	fprintf(stderr, "%s %s\n", level == NCCL_LOG_WARN ? "WARN" : "INFO",
		rw_text_make_printable(text));
}

void rw_net_from_table(const void *table, int abi, struct rw_net *net)
{
	*net = (struct rw_net){
		.abi = abi,
		.table.any = table,
		.logger = rw_net_log_to_stderr,
		.config.traffic_class = NCCL_UNDEFINED,
		.comm_id = 1,
	};
	net->name = net->table.v6->name;
}

static RW_PRINTF(3, 4) int fail(struct rw_net_error *error, int err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(error->text, sizeof(error->text), format, args);
	va_end(args);
	return err;
}

static void *open_plugin(const char *which)
{
	char *own = strcmp(which, "railweave") ? NULL : rw_locate_plugin();
	void *library = dlopen(own ? own : which, OPEN_FLAGS);
	char file[PATH_MAX];

	if (!library && !own && !strchr(which, '/') && !strstr(which, ".so")) {
		snprintf(file, sizeof(file), "libnccl-net-%s.so", which);
		library = dlopen(file, OPEN_FLAGS);
	}
	free(own);
	return library;
}

/* dlsym also finds what a plugin links, so the name has to fit too. */
static bool is_nccl(void *library)
{
	return dlsym(library, "ncclGetVersion") && strstr(rw_elf_path(library), "libnccl.so");
}

static int load_plugin(const char *which, int abi, struct rw_net *net, struct rw_net_error *error)
{
	const int newest = abi ? abi : NCCL_ABI_NEWEST, oldest = abi ? abi : NCCL_ABI_OLDEST;
	void *library = open_plugin(which);
	char symbol[32] = "";

	if (!library)
		return fail(error, -ENOENT, "cannot load plugin '%s': %s.%s", which, dlerror(),
			    strchr(which, '/')
				    ? ""
				    : " Give its path, or add its folder to LD_LIBRARY_PATH.");
	for (int version = newest; version >= oldest; version--) {
		const void *table;

		snprintf(symbol, sizeof(symbol), "ncclNetPlugin_v%d", version);
		table = dlsym(library, symbol);
		if (table) {
			rw_net_from_table(table, version, net);
			net->path = rw_elf_path(library);
			return 0;
		}
	}
	return fail(error, -ENOTSUP, "%s exports no %s%s.%s", rw_elf_path(library), symbol,
		    abi ? "" : " or later table",
		    is_nccl(library) ? " For libnccl itself, write nccl:PATH."
		    : abi            ? " Leave --abi out for its newest."
				     : "");
}

int rw_net_abi_of_nccl(int nccl_version)
{
	static const int first_release[] = { 21300, 21900, 22000, 22400, 22600, 22800, 23000 };
	int abi = 0;

	for (size_t i = 0; i < RW_ARRAY_SIZE(first_release); i++) {
		if (nccl_version >= first_release[i])
			abi = NCCL_ABI_OLDEST + (int)i;
	}
	return abi;
}

static void *open_nccl(const char *path)
{
	void *library;

	if (path)
		return dlopen(path, OPEN_FLAGS);
	library = dlopen("libnccl.so.2", OPEN_FLAGS);
	return library ? library : dlopen("/usr/local/cuda/lib64/libnccl.so.2", OPEN_FLAGS);
}

static int load_builtin(const char *path, const char *symbol, int abi, struct rw_net *net,
			struct rw_net_error *error)
{
	void *library = open_nccl(path);
	nccl_result_t (*get_version)(int *version);
	int version = 0, its_abi;
	const void *table;

	if (!library)
		return fail(error, -ENOENT, "cannot load NCCL: %s.%s", dlerror(),
			    path ? "" : " Name it as nccl:PATH.");
	path = rw_elf_path(library);
	get_version = (nccl_result_t(*)(int *))dlsym(library, "ncclGetVersion");
	if (!get_version || get_version(&version) || !rw_net_abi_of_nccl(version))
		return fail(error, -ENOTSUP, "%s is not NCCL 2.13 or later.", path);

	/* A later release with a later ABI has the adapter for it, whose table is a local symbol.
	 */
	its_abi = rw_net_abi_of_nccl(version);
	if (!rw_elf_find_object(library, "_ZL11ncclNet_v13", &table))
		return fail(error, -ENOTSUP,
			    "%s has a plugin ABI newer than v%d. Use an older NCCL.", path,
			    NCCL_ABI_NEWEST);
	if (abi && abi != its_abi)
		return fail(error, -ENOTSUP, "the transports in %s have ABI v%d only, not v%d.",
			    path, its_abi, abi);
	if (rw_elf_find_object(library, symbol, &table))
		return fail(error, -ENOTSUP,
			    "%s has no symbol %s. Use a libnccl that is not stripped, such as "
			    "NVIDIA's.",
			    path, symbol);
	rw_net_from_table(table, its_abi, net);
	net->path = path;
	net->nccl_version = version;
	return 0;
}

int rw_net_load(const char *which, int abi, struct rw_net *net, struct rw_net_error *error)
{
	static const struct {
		const char *word;
		const char *symbol;
	} builtins[] = { { "nccl", "ncclNetIb" }, { "nccl-socket", "ncclNetSocket" } };

	if (abi && (abi < NCCL_ABI_OLDEST || abi > NCCL_ABI_NEWEST))
		return fail(error, -ENOTSUP, "ABI v%d is unknown. Choose from %d to %d.", abi,
			    NCCL_ABI_OLDEST, NCCL_ABI_NEWEST);
	if (!which)
		which = "railweave";
	for (size_t i = 0; i < RW_ARRAY_SIZE(builtins); i++) {
		size_t length = strcspn(which, ":");

		if (length == strlen(builtins[i].word) && !strncmp(which, builtins[i].word, length))
			return load_builtin(which[length] ? which + length + 1 : NULL,
					    builtins[i].symbol, abi, net, error);
	}
	return load_plugin(which, abi, net, error);
}
