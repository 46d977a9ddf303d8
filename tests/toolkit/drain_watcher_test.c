/* The plugin's watcher of drains, on a real folder that can be made to hang or to fail. */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/drain_files.h"
#include "control/drains.h"
#include "unit/unit.h"

#define PATIENCE_MS 60000

#define await(condition)                                   \
	for (int waited = 0; !(condition); usleep(1000)) { \
		if (++waited > PATIENCE_MS)                \
			fail_msg("never so: " #condition); \
	}

static char place[32], folder[PATH_MAX];
static struct rw_why why;
static atomic_bool hangs;
static atomic_int fails_with, hung, failures, changes, jobs_done;

DIR *__real_opendir(const char *path);

DIR *__wrap_opendir(const char *path)
{
	const int err = fails_with;

	hung += hangs;
	while (hangs)
		usleep(1000);
	if (!err)
		return __real_opendir(path);
	failures++;
	errno = err;
	return NULL;
}

static void count_change(void)
{
	changes++;
}

static void start(void)
{
	assert_int_equal(rw_loop_start(&why), 0);
	rw_loop_lock();
	rw_drains_watch(count_change);
	rw_loop_unlock();
}

static bool is_drained(const char *nic, unsigned port)
{
	bool drained;

	rw_loop_lock();
	drained = rw_drained(nic, port);
	rw_loop_unlock();
	return drained;
}

static int lines(enum nccl_log_level level, const char *query)
{
	int count;

	rw_loop_lock();
	count = unit_lines(level, query);
	rw_loop_unlock();
	return count;
}

static int remove_drain(const struct rw_drain *drain, void *unused, struct rw_why *no_why)
{
	return unlink(drain->path);
}

static int undo_all(void)
{
	return rw_drain_files_list(place, RW_OWN_FOLDERS, remove_drain, NULL, &why);
}

/* mlx5_1:2 is drained from the start. */
static int set_up(void **state)
{
	char setting[64];

	hung = failures = changes = 0;
	snprintf(place, sizeof(place), "/tmp/watcher-test-XXXXXX");
	if (!mkdtemp(place))
		return -1;
	snprintf(setting, sizeof(setting), "NCCL_RAILWEAVE_DIR=%s", place);
	configure(setting);
	return rw_folder_make(place, folder, &why) || rw_drain_file_add(place, "mlx5_1:2", &why);
}

static int tear_down(void **state)
{
	hangs = false;
	fails_with = 0;
	rw_loop_stop();
	return chmod(place, 0700) || undo_all() || rmdir(folder) || rmdir(place);
}

static void a_drain_and_its_end_are_each_told_once(void **state)
{
	start();
	await(changes);
	assert_true(is_drained("mlx5_1", 2));
	assert_false(is_drained("mlx5_1", 1));
	assert_false(is_drained("mlx5_10", 2));
	assert_int_equal(undo_all(), 0);
	await(!is_drained("mlx5_1", 2));
	assert_int_equal(changes, 2);
	assert_int_equal(lines(NCCL_LOG_INFO, "drain") + lines(NCCL_LOG_WARN, ""), 0);
}

static void do_nothing(struct rw_work *work)
{
}

static void count_job(struct rw_work *work)
{
	jobs_done++;
}

/* The folder hangs until the test lets go, so anything that waited for it would never return. */
static void a_hung_folder_holds_up_nothing_and_keeps_one_thread(void **state)
{
	struct rw_work work = { .run = do_nothing, .done = count_job };

	hangs = true;
	for (int round = 1; round <= 20; round++) {
		start();
		await(hung);
		rw_loop_lock();
		rw_work_submit(&work);
		rw_loop_unlock();
		await(jobs_done == round);
		assert_false(is_drained("mlx5_1", 2));
		rw_loop_stop();
	}
	start();
	assert_int_equal(hung, 1);
	hangs = false;
	await(is_drained("mlx5_1", 2));
	assert_int_equal(changes, 1);
}

static void a_drain_outlasts_a_folder_that_cannot_be_read(void **state)
{
	start();
	await(changes);
	fails_with = EMFILE;
	await(lines(NCCL_LOG_INFO, "drain may not reach|Too many open files"));
	assert_true(failures);
	assert_true(is_drained("mlx5_1", 2));
	assert_int_equal(changes, 1);
}

static void a_named_folder_that_is_unsafe_gets_a_warning_and_is_not_obeyed(void **state)
{
	assert_int_equal(chmod(place, 0777), 0);
	start();
	await(lines(NCCL_LOG_WARN, "drain may not reach|chmod"));
	assert_false(is_drained("mlx5_1", 2));
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(a_drain_and_its_end_are_each_told_once),
		CASE(a_hung_folder_holds_up_nothing_and_keeps_one_thread),
		CASE(a_drain_outlasts_a_folder_that_cannot_be_read),
		CASE(a_named_folder_that_is_unsafe_gets_a_warning_and_is_not_obeyed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
