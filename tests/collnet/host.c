#include "host.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/fabric.h"

#define TRIAL_SECONDS 120

const struct trial *trial;
const union coll_table *coll;
const union net_table *net;

static void (*body)(void);
static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;
static char last_warning[1024];
static int warnings;

int start_fabric(void **state)
{
	char text[1024];

	snprintf(text, sizeof(text), "fabric 1\n%s", *state ? (const char *)*state : THREE_PORTS);
	*state = fabric_start(text);
	return !*state;
}

int stop_fabric(void **state)
{
	return fabric_stop(*state);
}

static RW_PRINTF(5, 6) void logger(int level, unsigned long subsystems, const char *file, int line,
				   const char *format, ...)
{
	char text[sizeof(last_warning)];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	if (level != NCCL_LOG_WARN || !strstr(text, "NET/Railweave") || !strstr(text, "SHARP"))
		return;
	pthread_mutex_lock(&log_lock);
	memcpy(last_warning, text, sizeof(text));
	warnings++;
	pthread_mutex_unlock(&log_lock);
}

void expect_warnings(int count, const char *text)
{
	check(warnings == count && strstr(last_warning, text),
	      "%d warnings, and not %d with \"%s\". The last: %s", warnings, count, text,
	      last_warning);
}

static const char *build_folder(void)
{
	return getenv("RW_BUILDDIR") ?: ".";
}

static void end_trial(const char *text)
{
	fprintf(stderr, "v%d over %s: %s\n", trial->abi, trial->vendor ?: "no vendor", text);
	_exit(1);
}

static const void *find_table(void *library, const char *kind)
{
	char symbol[32];

	snprintf(symbol, sizeof(symbol), "%s_v%d", kind, trial->abi);
	check(dlsym(library, symbol), "%s is not exported", symbol);
	return dlsym(library, symbol);
}

static int enter_trial(void *unused)
{
	char path[PATH_MAX];
	void *library;

	failure_handler = end_trial;
	setenv("CMOCKA_TEST_ABORT", "1", 1); /* or this process would run the remaining tests */
	unsetenv("NCCL_COLLNET_ENABLE");
	unsetenv("NCCL_RAILWEAVE_COLLNET_PLUGIN");
	if (trial->vendor)
		setenv("NCCL_RAILWEAVE_COLLNET_PLUGIN", vendor_path(trial->vendor), 1);
	setenv("MOCK_SHARP_DEVICES", trial->devices ?: THREE_PORTS_SHUFFLED, 1);
	setenv("MOCK_SHARP_QUIRKS", trial->quirks ?: "", 1);
	snprintf(path, sizeof(path), "%s/src/abi/.libs/libnccl-net-railweave.so", build_folder());
	library = dlopen(path, RTLD_NOW | trial->dlopen_flags);
	check(library, "%s", dlerror());
	net = find_table(library, "ncclNetPlugin");
	coll = find_table(library, "ncclCollNetPlugin");
	body();
	return 0;
}

void run_trial(const struct trial *wanted, void (*run)(void))
{
	trial = wanted;
	body = run;
	assert_int_equal(fabric_wait(fabric_fork("0", enter_trial, NULL), TRIAL_SECONDS), 0);
	trial = NULL;
}

struct comm open_comm(uint64_t comm_id)
{
	struct comm comm = { 0 };

	if (trial->abi >= 11) {
		check_ok(net->v11.init(&comm.net_context, comm_id, NULL, logger, NULL));
		comm.result = coll->v11.init(&comm.context, comm_id, logger);
	} else {
		check_ok(trial->abi == 10 ? net->v10.init(logger, NULL) : net->v6.init(logger));
		comm.result = coll->v6.init(logger);
	}
	return comm;
}

void close_comm(const struct comm *comm)
{
	if (trial->abi < 11)
		return;
	check_ok(net->v11.finalize(comm->net_context));
	if (!comm->result)
		check_ok(coll->v11.finalize(comm->context));
}

int fuse_first_two(bool through_collnet)
{
	struct nccl_vdevice_v12 wide = { 2, { 0, 1 } };
	struct nccl_vdevice_v9 narrow = { 2, { 0, 1 } };
	int dev = STALE_INT;

	if (trial->abi >= 12)
		check_ok((through_collnet ? coll->v12.make_vdevice : net->v12.make_vdevice)(&dev,
											    &wide));
	else
		check_ok((through_collnet ? coll->v9.make_vdevice : net->v9.make_vdevice)(&dev,
											  &narrow));
	return dev;
}

const char *vendor_device_for(const struct comm *comm, int dev)
{
	static _Thread_local char name[128];
	char handle[NCCL_HANDLE_BYTES] = "";
	void *listener = NULL;

	check_ok(trial->abi >= 11 ? coll->v11.listen(comm->context, dev, handle, &listener)
				  : coll->v6.listen(dev, handle, &listener));
	check(sscanf(vendor_record()->call, "listen %127s", name) == 1,
	      "the vendor did not listen");
	check(listener && !strcmp(handle, listener), "the vendor's outputs were lost");
	return name;
}

void listen_on_the_net(const struct comm *comm)
{
	char handle[NCCL_HANDLE_BYTES];
	void *listener;

	check_ok(trial->abi >= 11 ? net->v11.listen(comm->net_context, 0, handle, &listener)
				  : net->v6.listen(0, handle, &listener));
	check_ok(net->v6.close_listen(listener));
}

const char *vendor_path(const char *vendor)
{
	static _Thread_local char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/tests/collnet/vendors/libnccl-net-%s.so", build_folder(),
		 vendor);
	return path;
}

bool vendor_is_loaded(const char *vendor)
{
	return dlopen(vendor_path(vendor), RTLD_NOW | RTLD_NOLOAD);
}

static void *vendor_symbol(const char *name)
{
	void *library = dlopen(vendor_path(trial->vendor), RTLD_NOW | RTLD_NOLOAD);

	check(library, "the vendor's plugin is not loaded");
	return dlsym(library, name);
}

struct mock_record *vendor_record(void)
{
	return ((typeof(&mock_record))vendor_symbol("mock_record"))();
}

struct mock_counts vendor_counts(void)
{
	return ((typeof(&mock_counts))vendor_symbol("mock_counts"))();
}

void expect_call(const char *format, ...)
{
	struct mock_record *record = vendor_record();
	char wanted[sizeof(record->call)];
	va_list args;

	va_start(args, format);
	vsnprintf(wanted, sizeof(wanted), format, args);
	va_end(args);
	check(!strcmp(record->call, wanted), "the vendor got \"%s\", not \"%s\"", record->call,
	      wanted);
	record->call[0] = '\0';
}
