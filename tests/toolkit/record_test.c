/* The record's lines, its files on a real file system, and the thread that writes them. */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/record_files.h"
#include "control/recorder.h"
#include "unit/unit.h"

#define PATIENCE_MS 60000
#define WRITERS 8
#define LINE_BYTES 1000

#define await(condition)                                   \
	for (int waited = 0; !(condition); usleep(1000)) { \
		if (++waited > PATIENCE_MS)                \
			fail_msg("never so: " #condition); \
	}

static char place[32], folder[PATH_MAX], logged[2 * RW_RECORD_LINE_BYTES];
static struct rw_why why;
static atomic_bool hangs;
static atomic_int hung, writes, logged_lines;

ssize_t __real_writev(int fd, const struct iovec *parts, int count);

ssize_t __wrap_writev(int fd, const struct iovec *parts, int count)
{
	ssize_t result;

	hung += hangs;
	while (hangs)
		usleep(1000);
	result = __real_writev(fd, parts, count);
	writes++;
	return result;
}

static RW_PRINTF(1, 0) void keep_line(const char *format, va_list args)
{
	vsnprintf(logged, sizeof(logged), format, args);
	logged_lines++;
}

RW_PRINTF(2, 3) void __wrap_syslog(int priority, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	keep_line(format, args);
	va_end(args);
}

RW_PRINTF(3, 4) void __wrap___syslog_chk(int priority, int flag, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	keep_line(format, args);
	va_end(args);
}

static RW_PRINTF(1, 2) const char *in_folder(const char *format, ...)
{
	static char path[2 * PATH_MAX];
	const int length = snprintf(path, sizeof(path), "%s/", folder);
	va_list args;

	va_start(args, format);
	vsnprintf(path + length, PATH_MAX, format, args);
	va_end(args);
	return path;
}

static size_t count_files(const char *pattern)
{
	glob_t found;
	size_t count;

	glob(in_folder("%s", pattern), 0, NULL, &found);
	count = found.gl_pathc;
	globfree(&found);
	return count;
}

/* Of all the record's files. It lasts until the next call. */
static char *contents(void)
{
	static char *text;
	size_t size;
	glob_t found;
	FILE *out;

	free(text);
	out = open_memstream(&text, &size);
	glob(in_folder("events.*"), 0, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		FILE *in = fopen(found.gl_pathv[i], "r");
		char block[65536];

		for (size_t length; (length = fread(block, 1, sizeof(block), in));)
			fwrite(block, 1, length, out);
		fclose(in);
		fputc('\n', out);
	}
	globfree(&found);
	fclose(out);
	return text;
}

static void make_file(const char *path, off_t size, mode_t mode)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL, 0600);

	assert_true(fd >= 0 && !ftruncate(fd, size) && !fchmod(fd, mode) && !close(fd));
}

static off_t size_of(const char *path)
{
	struct stat info;

	assert_int_equal(stat(path, &info), 0);
	return info.st_size;
}

static int append(const char *host, const char *text)
{
	return rw_record_append(place, host, text, strlen(text), &why);
}

static void start_recorder(const char *setting)
{
	char dir[64];

	snprintf(dir, sizeof(dir), "NCCL_RAILWEAVE_DIR=%s", place);
	configure(dir, setting);
	rw_recorder_start();
}

static int set_up(void **state)
{
	hung = writes = logged_lines = 0;
	snprintf(place, sizeof(place), "/tmp/record-test-XXXXXX");
	return !mkdtemp(place) || rw_folder_make(place, folder, &why);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *at)
{
	return remove(path);
}

static int tear_down(void **state)
{
	hangs = false;
	rw_recorder_stop();
	return nftw(place, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void a_line_has_every_field_and_text_stays_text(void **state)
{
	const struct rw_record_author author = { "node3", "b00t", { "4711", "" }, 4101 };
	struct rw_entry entry = {
		.kind = RW_ENTRY_RETURN,
		.blame = RW_BLAME_PEER,
		.cause = "port_down",
		.time = 1798710000 * RW_SEC + 23 * RW_MSEC,
		.duration = 1500 * RW_MSEC,
		.port = "mlx5_0:1",
		.peer_host = "a\",\"blame\":\"local\n\033[2J\xff\\",
		.sending = true,
		.rise = { 3, { 7, 9 } },
		.text = { "100%s" },
	};
	char line[RW_RECORD_LINE_BYTES + 1];

	rw_record_line(&entry, &author, 2, line);
	assert_string_equal(line,
			    "{\"version\":1,\"time\":1798710000.023,\"event\":\"return\","
			    "\"cause\":\"port_down\",\"blame\":\"peer\",\"host\":\"node3\","
			    "\"port\":\"mlx5_0:1\","
			    "\"peer_host\":\"a\\\",\\\"blame\\\":\\\"local??[2J?\\\\\","
			    "\"peer_port\":null,\"direction\":\"send\",\"seconds\":1.500,"
			    "\"job\":\"4711\",\"rank\":null,\"pid\":4101,\"boot\":\"b00t\","
			    "\"counters\":{\"symbol_error\":7,\"port_rcv_errors\":9},\"dropped\":2,"
			    "\"text\":\"100%s\"}\n");
}

#define fill(text) memset(text, '"', sizeof(text) - 1)

static void the_longest_line_is_whole(void **state)
{
	char host[RW_HOST_NAME_BYTES] = "", line[RW_RECORD_LINE_BYTES + 1];
	struct rw_record_author author = { .host = host, .pid = INT_MIN };
	struct rw_entry entry = { .cause = "address_changed",
				  .blame = RW_BLAME_NEITHER,
				  .time = UINT64_MAX,
				  .duration = UINT64_MAX };
	size_t length;

	fill(host), fill(author.boot), fill(author.job.id), fill(author.job.rank);
	fill(entry.port), fill(entry.peer_host), fill(entry.peer_port), fill(entry.text.text);
	memset(&entry.rise, 0xff, sizeof(entry.rise));
	length = rw_record_line(&entry, &author, UINT64_MAX, line);
	assert_in_range(length, 3000, RW_RECORD_LINE_BYTES - 1);
	assert_string_equal(line + length - 5, "\\\"\"}\n");
}

static void the_file_is_private_and_a_host_name_is_no_path(void **state)
{
	const mode_t mask = umask(0);
	struct stat info;

	assert_int_equal(append("../a b", "{}\n"), 0);
	umask(mask);
	assert_int_equal(stat(in_folder("events..._a_b.1.jsonl"), &info), 0);
	assert_int_equal(info.st_mode & 07777, 0600);
}

static void what_was_put_in_its_place_is_left_alone(void **state)
{
	char victim[PATH_MAX];

	snprintf(victim, sizeof(victim), "%s/victim", place);
	make_file(victim, 0, 0600);
	assert_int_equal(symlink(victim, in_folder("events.a.1.jsonl")), 0);
	assert_int_equal(link(victim, in_folder("events.b.1.jsonl")), 0);
	assert_int_equal(mkfifo(in_folder("events.c.1.jsonl"), 0600), 0);
	assert_int_equal(mkdir(in_folder("events.d.1.jsonl"), 0700), 0);
	make_file(in_folder("events.e.1.jsonl"), 0, 0644);
	for (char host[] = "a"; host[0] <= 'e'; host[0]++) {
		assert_int_equal(append(host, "{}\n"), 0);
		assert_int_equal(size_of(in_folder("events.%s.2.jsonl", host)), 3);
	}
	assert_int_equal(size_of(victim), 0);
	assert_int_equal(size_of(in_folder("events.e.1.jsonl")), 0);
}

static void a_folder_that_others_can_write_is_not_used(void **state)
{
	assert_int_equal(chmod(folder, 0777), 0);
	assert_int_equal(append("a", "{}\n"), 0);
	assert_int_equal(count_files("*"), 0);
	assert_int_equal(count_files("../railweave-*.*/events.a.1.jsonl"), 1);

	assert_int_equal(chmod(place, 0777), 0);
	assert_int_equal(append("a", "{}\n"), -EPERM);
	assert_non_null(strstr(why.text, "other users could replace"));
}

static void write_numbered_lines(int writer, int count, atomic_int *written)
{
	char line[2 * LINE_BYTES];

	for (int i = 0; i < count; i++) {
		snprintf(line, sizeof(line), "{%d %06d %*s}\n", writer, i, LINE_BYTES - 12, "");
		if (append("a", line))
			_exit(1);
		written[writer] = i + 1;
	}
	_exit(0);
}

/* One is stopped and one is killed, wherever they happen to be. They fill three files or more. */
static void many_writers_lose_no_line(void **state)
{
	enum {
		EACH = 1000
	};
	atomic_int *written = mmap(NULL, WRITERS * sizeof(*written), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	static unsigned char seen[WRITERS][EACH];
	pid_t writers[WRITERS];
	int status, torn = 0;

	for (int i = 0; i < WRITERS; i++)
		if (!(writers[i] = fork()))
			write_numbered_lines(i, EACH, written);
	await(written[0] && written[1]);
	kill(writers[0], SIGSTOP);
	kill(writers[1], SIGKILL);
	for (int i = WRITERS; i--;) {
		kill(writers[i], SIGCONT);
		assert_int_equal(waitpid(writers[i], &status, 0), writers[i]);
		assert_true(i == 1 || (!status && written[i] == EACH));
	}

	/* A line may follow one that was cut just as it was written. */
	for (char *line = strtok(contents(), "\n"); line; line = strtok(NULL, "\n")) {
		char *last = strrchr(line, '{');

		torn += strlen(line) != LINE_BYTES - 1;
		if (strlen(last) == LINE_BYTES - 1)
			seen[last[1] - '0'][strtol(last + 3, NULL, 10)]++;
	}
	for (int i = 0; i < WRITERS; i++)
		for (int line = 0; line < written[i]; line++)
			assert_int_equal(seen[i][line], 1);
	assert_in_range(torn, 0, 1);
	assert_in_range(count_files("events.a.*"), 3, 4);
	munmap(written, WRITERS * sizeof(*written));
}

static void a_host_keeps_only_its_newest_files(void **state)
{
	assert_int_equal(append("a.1", "{}\n"), 0);
	for (int i = 1; i <= 20; i++) {
		assert_int_equal(append("a", "{}\n"), 0);
		assert_int_equal(truncate(in_folder("events.a.%d.jsonl", i), RW_RECORD_FILE_BYTES),
				 0);
	}
	assert_int_equal(count_files("events.a.1[3-9].jsonl"), RW_RECORD_FILES - 1);
	assert_int_equal(count_files("events.a.1.1.jsonl"), 1);
	assert_int_equal(count_files("*"), RW_RECORD_FILES + 1);
}

static void pods_that_have_gone_make_room(void **state)
{
	const int most = RW_RECORD_FOLDER_BYTES / RW_RECORD_FILE_BYTES;

	make_file(in_folder("drain.1.x"), 0, 0600);
	for (int i = 0; i < most + 10; i++) {
		const struct timespec times[2] = { { 1000 + i, 0 }, { 1000 + i, 0 } };
		const char *path = in_folder("events.pod%d.1.jsonl", i);

		make_file(path, RW_RECORD_FILE_BYTES, 0600);
		assert_int_equal(utimensat(AT_FDCWD, path, times, 0), 0);
	}
	assert_int_equal(append("a", "{}\n"), 0);
	assert_int_equal(count_files("events.*"), most);
	assert_int_equal(count_files("events.pod10.*") + count_files("events.pod?.*"), 0);
	assert_int_equal(count_files("drain.*"), 1);
}

static void add(const char *cause)
{
	rw_recorder_add(&(struct rw_entry){ .cause = cause, .time = rw_wall_time() });
}

/* The limit cuts a write short as a full disk does, and then raises SIGXFSZ as well. */
static void a_line_that_is_cut_short_spoils_no_other(void **state)
{
	struct rlimit usual, small;
	char *second;

	start_recorder(NULL);
	getrlimit(RLIMIT_FSIZE, &usual);
	small = (struct rlimit){ 100, usual.rlim_max };
	setrlimit(RLIMIT_FSIZE, &small);
	for (int i = 1; i <= 2; i++) {
		add("cut");
		for (int waited = 0; writes < i && waited < PATIENCE_MS; waited++)
			usleep(1000);
	}
	setrlimit(RLIMIT_FSIZE, &usual);
	add("whole");
	await(writes == 3);
	second = contents() + 100;
	assert_memory_equal(second, "\n{\"version\":1,", 14);
	assert_non_null(strstr(second, "\"cause\":\"whole\""));
	assert_non_null(strstr(second, "\"dropped\":2,"));
	assert_int_equal(unit_lines(NCCL_LOG_WARN, "events will miss|cannot write in"), 1);
}

static void a_folder_that_hangs_keeps_one_thread_and_a_bounded_queue(void **state)
{
	size_t lines = 0;

	hangs = true;
	start_recorder(NULL);
	add("first");
	await(hung);
	for (int i = 0; i < RW_RECORDER_QUEUE + 5; i++) {
		add("more");
		if (i % 1000)
			continue;
		rw_recorder_stop();
		start_recorder(NULL);
	}
	assert_int_equal(hung, 1);
	hangs = false;
	for (int waited = 0; lines <= RW_RECORDER_QUEUE && waited < PATIENCE_MS; waited += 10) {
		usleep(10000);
		lines = 0;
		for (const char *at = contents(); *at; at++)
			lines += *at == '}' && at[1] == '\n';
	}
	assert_int_equal(lines, RW_RECORDER_QUEUE + 1);
	assert_non_null(strstr(contents(), "\"dropped\":5,"));
}

static size_t count_threads(void)
{
	glob_t found;
	size_t count;

	glob("/proc/self/task/*", 0, NULL, &found);
	count = found.gl_pathc;
	globfree(&found);
	return count;
}

static void a_writer_that_was_left_behind_finishes_and_ends(void **state)
{
	size_t threads;

	hangs = true;
	start_recorder(NULL);
	add("late");
	await(hung);
	rw_recorder_stop();
	threads = count_threads();
	hangs = false;
	await(count_threads() < threads);
	assert_non_null(strstr(contents(), "late"));
}

static void syslog_gets_the_lines_only_if_asked(void **state)
{
	start_recorder("NCCL_RAILWEAVE_EVENTS=off");
	add("never");
	rw_recorder_stop();
	start_recorder(NULL);
	add("plain");
	await(writes == 1);
	setenv("SLURM_JOB_ID", "77", 1);
	start_recorder("NCCL_RAILWEAVE_EVENTS=syslog");
	add("%s%n");
	await(logged_lines);
	assert_int_equal(logged_lines, 1);
	assert_non_null(strstr(logged, "\"cause\":\"%s%n\""));
	assert_non_null(strstr(logged, "\"job\":\"77\""));
	assert_non_null(strstr(contents(), logged + strlen("railweave: ")));
	assert_null(strstr(contents(), "never"));
}

static void a_refusal_that_is_repeated_is_recorded_once(void **state)
{
	const char *found;

	start_recorder(NULL);
	for (int i = 0; i < 100; i++)
		rw_record_refusal("registration", "mlx5_0_dma:1", "no");
	add("last");
	await(strstr(contents(), "last"));
	found = strstr(contents(), "\"error\",\"cause\":\"registration\",\"blame\":\"neither\"");
	assert_true(found && strstr(found, "\"port\":\"mlx5_0:1\""));
	assert_null(strstr(found + 1, "\"error\""));
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(a_line_has_every_field_and_text_stays_text),
		CASE(the_longest_line_is_whole),
		CASE(the_file_is_private_and_a_host_name_is_no_path),
		CASE(what_was_put_in_its_place_is_left_alone),
		CASE(a_folder_that_others_can_write_is_not_used),
		CASE(many_writers_lose_no_line),
		CASE(a_host_keeps_only_its_newest_files),
		CASE(pods_that_have_gone_make_room),
		CASE(a_line_that_is_cut_short_spoils_no_other),
		CASE(a_folder_that_hangs_keeps_one_thread_and_a_bounded_queue),
		CASE(a_writer_that_was_left_behind_finishes_and_ends),
		CASE(syslog_gets_the_lines_only_if_asked),
		CASE(a_refusal_that_is_repeated_is_recorded_once),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
