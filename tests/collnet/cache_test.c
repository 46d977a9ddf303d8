/* Reading a cache that the system's ldconfig wrote. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "dl/search.h"
#include "support/check.h"

#define FILE_NAME "libnccl-net.so"

static char folder[] = "/tmp/railweave-cache-XXXXXX";

static bool collect(const char *path, void *found)
{
	rw_append(found, PATH_MAX, "%s ", path);
	return false;
}

/* Under a root of its own, so that ldconfig writes nowhere else. Its paths hold outside it too. */
static void write_cache(const char *format)
{
	char command[2048];

	snprintf(command, sizeof(command),
		 "set -e; f=%s; mkdir -p $f/first $f/second $f/root/etc $f/root$f; "
		 "for name in first/" FILE_NAME " second/" FILE_NAME " second/lib-" FILE_NAME
		 "; do "
		 "cp \"$RW_BUILDDIR\"/tests/collnet/vendors/libnccl-net-open.so $f/$name; done; "
		 "cp -r $f/first $f/second $f/root$f; "
		 "printf '%%s\\n' $f/first $f/second >$f/root/etc/ld.so.conf; "
		 "PATH=$PATH:/sbin; ldconfig -X -c %s -r $f/root",
		 folder, format);
	assert_int_equal(system(command), 0);
}

static void every_file_of_the_name_is_found_in_each_format(void **state)
{
	static const char *const formats[] = { "new", "compat" };
	char cache[PATH_MAX], wanted[2][PATH_MAX];

	snprintf(cache, sizeof(cache), "%s/root/etc/ld.so.cache", folder);
	snprintf(wanted[0], PATH_MAX, "%s/first/" FILE_NAME " ", folder);
	snprintf(wanted[1], PATH_MAX, "%s/second/" FILE_NAME " ", folder);
	for (size_t i = 0; i < RW_ARRAY_SIZE(formats); i++) {
		char found[PATH_MAX] = "";

		write_cache(formats[i]);
		assert_false(rw_search_cache(cache, FILE_NAME, collect, found));
		assert_non_null(strstr(found, wanted[0]));
		assert_non_null(strstr(found, wanted[1]));
		assert_int_equal(strlen(found), strlen(wanted[0]) + strlen(wanted[1]));
	}
}

static int make_folder(void **state)
{
	return !mkdtemp(folder);
}

static int remove_folder(void **state)
{
	char command[64];

	snprintf(command, sizeof(command), "rm -r %s", folder);
	return system(command);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_file_of_the_name_is_found_in_each_format),
	};

	return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
