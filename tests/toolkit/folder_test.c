/* The host's folder: whose drains count, whatever another user has prepared there. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/drain_files.h"
#include "unit/unit.h"

#define ROOT 0
#define USER 4001
#define STRANGER 4002
#define CANNOT_TRY 77

static char top[32], place[64], boot_id[RW_BOOT_ID_BYTES];
static struct rw_why why;

static RW_PRINTF(1, 2) const char *at(const char *format, ...)
{
	static char paths[4][PATH_MAX];
	static unsigned next;
	char *path = paths[next++ % RW_ARRAY_SIZE(paths)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, PATH_MAX, format, arguments);
	va_end(arguments);
	return path;
}

static void make_folder(const char *path, mode_t mode)
{
	assert_int_equal(mkdir(path, mode), 0);
	assert_int_equal(chmod(path, mode), 0);
}

static void touch(const char *path)
{
	assert_int_equal(close(open(path, O_WRONLY | O_CREAT, 0644)), 0);
}

static int set_up(void **state)
{
	snprintf(top, sizeof(top), "/tmp/folder-test-XXXXXX");
	if (!mkdtemp(top) || chmod(top, 01777))
		return -1;
	snprintf(place, sizeof(place), "%s/place", top);
	return rw_boot_id(boot_id, &why);
}

static int remove_one(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
	return remove(path);
}

static int tear_down(void **state)
{
	umask(022);
	return seteuid(getuid()) || nftw(top, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

static void become(uid_t user)
{
	if (seteuid(ROOT) || seteuid(user))
		skip();
}

static int note_port(const struct rw_drain *drain, void *ports, struct rw_why *unused)
{
	*(unsigned *)ports |= 1U << (drain->port[1] - '0');
	return 0;
}

/* A bit for each of the ports n0:1, n1:1 and so on. */
static unsigned drained(const char *named, enum rw_whose whose, int err)
{
	unsigned ports = 0;

	assert_int_equal(rw_drain_files_list(named, whose, note_port, &ports, &why), err);
	return ports;
}

static unsigned obeyed(void)
{
	return drained(place, RW_OBEYED_FOLDERS, 0);
}

static void drain(const char *named, int nic)
{
	if (rw_drain_file_add(named, at("n%d:1", nic), &why))
		fail_msg("%s", why.text);
}

static void looking_makes_nothing(void **state)
{
	assert_int_equal(obeyed(), 0);
	assert_int_equal(access(place, F_OK), -1);
}

static void another_host_boot_or_version_drains_nothing_here(void **state)
{
	const char *other = "00000000-0000-4000-8000-000000000000";
	char folder[PATH_MAX];

	assert_int_equal(rw_folder_make(place, folder, &why), 0);
	touch(at("%s/drain.1.%s.n0:1", folder, boot_id));
	touch(at("%s/drain.1.%s.n1:1", folder, other));
	touch(at("%s/drain.2.%s.n2:1", folder, boot_id));
	touch(at("%s/drain.1.%s.n3%0100d:1", folder, boot_id, 0));
	touch(at("%s/drain.1.", folder));
	assert_int_equal(obeyed(), 1 << 0);
}

static void commands_at_the_same_time_lose_nothing(void **state)
{
	const char *deep = at("%s/not/yet/made", place);
	int status;

	for (int i = 0; i < 16; i++) {
		char port[] = { 'n', (char)('0' + i % 8), ':', '1', '\0' };

		if (!fork())
			_exit(-rw_drain_file_add(deep, port, &why));
	}
	while (wait(&status) > 0)
		assert_int_equal(status, 0);
	assert_int_equal(drained(deep, RW_OBEYED_FOLDERS, 0), 0xff);
}

static void root_drains_for_all_and_a_user_for_itself(void **state)
{
	become(ROOT);
	umask(077);
	make_folder(place, 01777);
	drain(place, 0);
	umask(0);
	become(USER);
	drain(place, 1);
	assert_int_equal(obeyed(), 1 << 0 | 1 << 1);
	assert_int_equal(drained(place, RW_OWN_FOLDERS, 0), 1 << 1);

	become(STRANGER);
	assert_int_equal(drained(place, RW_READABLE_FOLDERS, 0), 1 << 0);
	assert_int_equal(unlink(at("%s/railweave-%d/drain.1.%s.n1:1", place, USER, boot_id)), -1);
	assert_int_equal(errno, EACCES);
	assert_int_equal(unlink(at("%s/railweave-0/drain.1.%s.n0:1", place, boot_id)), -1);
	assert_int_equal(errno, EACCES);

	become(ROOT);
	assert_int_equal(obeyed(), 1 << 0);
	assert_int_equal(drained(place, RW_READABLE_FOLDERS, 0), 1 << 0 | 1 << 1);
}

static void roots_temporary_folder_in_the_place_is_passed_over(void **state)
{
	become(ROOT);
	make_folder(place, 01777);
	make_folder(at("%s/railweave-doctor.123456", place), 0700);
	become(USER);
	drain(place, 1);
	assert_int_equal(obeyed(), 1 << 1);
}

enum trap {
	OPEN_FOLDER,
	READABLE_FOLDER,
	LINK,
	FIFO,
	TRAPS
};

/* Where it can, it holds a drain of n7. The link leads to a folder that the victim owns. */
static void prepare(enum trap trap, const char *named, uid_t victim)
{
	char path[PATH_MAX], bait[PATH_MAX];

	snprintf(path, sizeof(path), "%s/railweave-%u", named, victim);
	snprintf(bait, sizeof(bait), "%s/bait-%u", named, victim);
	become(victim);
	make_folder(bait, 0755);
	touch(at("%s/drain.1.%s.n7:1", bait, boot_id));
	become(STRANGER);
	if (trap == LINK) {
		assert_int_equal(symlink(bait, path), 0);
	} else if (trap == FIFO) {
		assert_int_equal(mkfifo(path, 0666), 0);
	} else {
		make_folder(path, trap == OPEN_FOLDER ? 0777 : 0755);
		touch(at("%s/drain.1.%s.n7:1", path, boot_id));
	}
}

static void a_name_that_a_stranger_took_neither_drains_nor_blocks(void **state)
{
	char named[128], first[PATH_MAX], second[PATH_MAX];

	for (enum trap trap = 0; trap < TRAPS; trap++) {
		become(ROOT);
		snprintf(named, sizeof(named), "%s%d", place, trap);
		make_folder(named, 01777);
		prepare(trap, named, ROOT);
		prepare(trap, named, USER);

		become(ROOT);
		drain(named, 0);
		become(USER);
		drain(named, 1);
		assert_int_equal(drained(named, RW_OBEYED_FOLDERS, 0), 1 << 0 | 1 << 1);
		assert_int_equal(rw_folder_make(named, first, &why), 0);
		assert_int_equal(rw_folder_make(named, second, &why), 0);
		assert_string_equal(first, second);
	}
}

static void expect_refusal(const char *named, int err, const char *words)
{
	assert_int_equal(drained(named, RW_OBEYED_FOLDERS, err), 0);
	assert_true(rw_folder_was_refused(err));
	assert_holds(why.text, words);
	assert_int_equal(rw_drain_file_add(named, "n0:1", &why), err);
	assert_holds(why.text, words);
}

static void a_place_that_a_stranger_prepared_is_refused(void **state)
{
	become(STRANGER);
	make_folder(place, 01777);
	make_folder(at("%s/inner", place), 01777);
	assert_int_equal(symlink(top, at("%s/link", top)), 0);
	for (int i = 0; i < 2; i++) {
		become(i ? USER : ROOT);
		expect_refusal(place, -EPERM, "place is not used|another user (uid 4002)");
		expect_refusal(at("%s/inner", place), -EPERM, "place is not used");
		expect_refusal(at("%s/link/", top), -EPERM, "link is not used");
	}
}

static void a_place_that_cannot_serve_is_refused(void **state)
{
	make_folder(place, 0777);
	expect_refusal(place, -EPERM, "other users could replace|chmod");
	assert_int_equal(mkfifo(at("%s/fifo", top), 0600), 0);
	expect_refusal(at("%s/fifo", top), -ENOTDIR, "fifo: Not a directory");
	expect_refusal("relative", -EINVAL, "NCCL_RAILWEAVE_DIR=relative|whole path");
	expect_refusal(at("/%04000d", 0), -EINVAL, "at most");
}

static void a_file_system_that_squashes_root_is_refused_and_left_clean(void **state)
{
	int err;

	become(ROOT);
	make_folder(place, 01777);
	setfsuid(USER);
	err = rw_drain_file_add(place, "n0:1", &why);
	setfsuid(ROOT);
	assert_int_equal(err, -EPERM);
	assert_holds(why.text, "root_squash");
	assert_int_equal(rmdir(place), 0);
}

static void ones_own_link_is_followed(void **state)
{
	make_folder(place, 0755);
	assert_int_equal(symlink(place, at("%s/link", top)), 0);
	drain(at("%s//link/", top), 2);
	assert_int_equal(obeyed(), 1 << 2);
}

static void expect_of_child(int (*run)(void), int expected)
{
	int status;

	if (!fork())
		_exit(run());
	wait(&status);
	assert_true(WIFEXITED(status));
	if (WEXITSTATUS(status) == CANNOT_TRY)
		skip();
	assert_int_equal(WEXITSTATUS(status), expected);
}

static int quietly_obeyed(const char *named)
{
	unsigned ports = 0;

	return rw_drain_files_list(named, RW_OBEYED_FOLDERS, note_port, &ports, &why) ? 255
										      : (int)ports;
}

static int look_from_a_user_namespace(void)
{
	FILE *map;

	if (setuid(USER) || prctl(PR_SET_DUMPABLE, 1) || unshare(CLONE_NEWUSER))
		return CANNOT_TRY;
	map = fopen("/proc/self/uid_map", "w");
	if (!map || fprintf(map, "0 %d 1", USER) < 0 || fclose(map) || unshare(CLONE_NEWNS) ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount(place, "/run", NULL, MS_BIND, NULL))
		return CANNOT_TRY;
	return quietly_obeyed("/run");
}

/* There the user is root, and root and the stranger are both nobody. */
static void a_rootless_container_obeys_the_hosts_root_and_its_own_user(void **state)
{
	become(ROOT);
	make_folder(place, 01777);
	drain(place, 0);
	become(USER);
	drain(place, 1);
	become(STRANGER);
	drain(place, 2);
	assert_int_equal(chmod(at("%s/railweave-%d", place, STRANGER), 0755), 0);
	become(ROOT);
	expect_of_child(look_from_a_user_namespace, 1 << 1);
	assert_int_equal(chmod(place, 0755), 0);
	expect_of_child(look_from_a_user_namespace, 1 << 0 | 1 << 1);
}

static int use_fresh_usual_places(void)
{
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", "/run", "tmpfs", 0, "mode=755") ||
	    mount("none", RW_USERS_PLACE, "tmpfs", 0, "mode=1777"))
		return CANNOT_TRY;
	if (seteuid(USER) || rw_drain_file_add(NULL, "n1:1", &why) ||
	    access(at(RW_USERS_PLACE "/railweave-%d", USER), F_OK) || seteuid(ROOT) ||
	    rw_drain_file_add(NULL, "n0:1", &why) || access(RW_ROOTS_PLACE "/railweave-0", F_OK) ||
	    seteuid(USER))
		return 255;
	return quietly_obeyed(NULL);
}

static void by_default_root_uses_run_and_a_user_var_tmp(void **state)
{
	expect_of_child(use_fresh_usual_places, 1 << 0 | 1 << 1);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(looking_makes_nothing),
		CASE(another_host_boot_or_version_drains_nothing_here),
		CASE(commands_at_the_same_time_lose_nothing),
		CASE(root_drains_for_all_and_a_user_for_itself),
		CASE(roots_temporary_folder_in_the_place_is_passed_over),
		CASE(a_name_that_a_stranger_took_neither_drains_nor_blocks),
		CASE(a_place_that_a_stranger_prepared_is_refused),
		CASE(a_place_that_cannot_serve_is_refused),
		CASE(a_file_system_that_squashes_root_is_refused_and_left_clean),
		CASE(ones_own_link_is_followed),
		CASE(a_rootless_container_obeys_the_hosts_root_and_its_own_user),
		CASE(by_default_root_uses_run_and_a_user_var_tmp),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
