/* Starts the vendor's SHARP plugin as ours would, if it is asked for. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/mutex.h"
#include "base/settings.h"
#include "cli/doctor/check.h"
#include "cli/net.h"
#include "collnet/collnet.h"
#include "device/device.h"
#include "dl/search.h"

static struct rw_mutex warning_lock = RW_MUTEX_INIT; /* the vendor has threads */
static char first_warning[RW_WHY_BYTES] RW_GUARDED_BY(warning_lock);

static RW_PRINTF(5, 6) void keep_first_warning(int level, unsigned long subsystems,
					       const char *file, int line, const char *format, ...)
{
	va_list args;

	(void)subsystems, (void)file, (void)line;
	va_start(args, format);
	rw_mutex_lock(&warning_lock);
	if (level == NCCL_LOG_WARN && !first_warning[0])
		vsnprintf(first_warning, sizeof(first_warning), format, args);
	rw_mutex_unlock(&warning_lock);
	va_end(args);
}

static void report(struct rw_check *check, const char *state, const struct rw_vendor_library *used)
{
	rw_check_fact(check, "state", json_string(state));
	rw_check_fact(check, "library", rw_json_text(used ? used->path : NULL));
	rw_check_fact(check, "interface", used ? json_integer(used->version) : json_null());
}

static void report_unavailable(struct rw_check *check, const struct rw_why *why)
{
	report(check, "unavailable", NULL);
	rw_check_line(check, "SHARP is asked for, and cannot be had.");
	rw_mutex_lock(&warning_lock);
	if (first_warning[0])
		rw_check_line(check, "The vendor's plugin said: %s", first_warning);
	rw_mutex_unlock(&warning_lock);
	rw_check_find(check, RW_SEVERITY_WARNING, "sharp-unavailable", why->text,
		      "A job that includes this host will run without SHARP.");
}

static void try_vendor(struct rw_check *check, int abi_version)
{
	struct rw_vendor_library library;
	void *context = NULL;
	struct rw_why why;

	if (rw_ports_open(&why) || rw_devices_open_for(abi_version, NULL, &why)) {
		report(check, "unavailable", NULL);
		rw_check_line(check, "SHARP is asked for, but Railweave has no device here.");
		return;
	}
	rw_check_step(check, "the vendor's SHARP plugin");
	if (rw_collnet_start(abi_version, &context, 0, keep_first_warning, &library, &why)) {
		report_unavailable(check, &why);
		return;
	}
	report(check, "on", &library);
	rw_check_line(check, "SHARP will go through %s, interface v%d.", library.path,
		      library.version);
	rw_check_line(check, "The switches were not asked. SHARP's traffic has no failover.");
}

static bool holds(const void *bytes, size_t size, const char *text)
{
	return memmem(bytes, size, text, strlen(text));
}

/* By its strings, since nobody has asked for its code to run. */
static bool is_vendors_plugin(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	void *bytes = MAP_FAILED;
	struct stat status;
	size_t size = 0;
	bool is;

	if (fd < 0)
		return false;
	if (!fstat(fd, &status)) {
		size = (size_t)status.st_size;
		bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
	}
	close(fd);
	if (bytes == MAP_FAILED)
		return false;
	is = holds(bytes, size, "ncclCollNetPlugin_v") && !holds(bytes, size, RW_COLLNET_SETTING);
	munmap(bytes, size);
	return is;
}

/* Megatron, for one, turns SHARP on for a later communicator, where no environment shows it. */
static bool note_vendor(const char *path, void *check)
{
	struct rw_why why;

	if (!is_vendors_plugin(path))
		return false;
	if (!rw_ports_open(&why) && rw_port_at(0)->initial.link_layer == IBV_LINK_LAYER_INFINIBAND)
		rw_check_find(check, RW_SEVERITY_NOTE, "sharp-not-asked",
			      "export " RW_COLLNET_SETTING "=" RW_DEFAULT_VENDOR_FILE,
			      "%s has SHARP, but a program that turns SHARP on itself will not get "
			      "it unless the plugin is named.",
			      path);
	return true;
}

void rw_check_sharp(struct rw_check *check)
{
	const int abi_version = rw_net_abi_of_nccl(rw_check_nccl_release(check));

	if (!abi_version) {
		rw_check_skip(check, "This NCCL is too old for any of Railweave's interfaces.");
		return;
	}
	rw_settings_load();
	switch (rw_sharp_wish()) {
	case RW_SHARP_ASKED:
		try_vendor(check, abi_version);
		break;
	case RW_SHARP_FORBIDDEN:
		report(check, "off", NULL);
		rw_check_line(check, "SHARP is off, as " RW_COLLNET_SETTING "=none.");
		break;
	case RW_SHARP_NOT_ASKED:
		report(check, "off", NULL);
		rw_check_line(check, "SHARP is not asked for.");
		rw_search_libraries(RW_DEFAULT_VENDOR_FILE, note_vendor, check);
		break;
	}
}
