#include "determinism/record.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include "base/record_format.h"
#include "determinism/files.h"
#include "determinism/image.h"

struct record_line {
	struct record_line *older;
	char text[];
};

struct plain_file {
	struct file file;
	const unsigned *counter;
};

static bool holds_all(const char *text, const char *parts)
{
	while (*parts) {
		const size_t length = strcspn(parts, "|");

		if (!memmem(text, strlen(text), parts, length))
			return false;
		parts += length + (parts[length] != '\0');
	}
	return true;
}

unsigned recorded(const struct process *process, const char *parts)
{
	unsigned count = 0;

	for (const struct record_line *line = process->record; line; line = line->older)
		count += holds_all(line->text, parts);
	return count;
}

double recorded_number(const struct process *process, const char *parts, const char *name)
{
	for (const struct record_line *line = process->record; line; line = line->older)
		if (holds_all(line->text, parts))
			return strtod(strchr(strstr(line->text, name), ':') + 1, NULL);
	world_fail("%s has recorded no %s", process->name, parts);
}

/* A blame needs a fault. What happens to a whole NIC counts on its first port, the only one here.
 */
static void check_blame(const char *text)
{
	const bool local = strstr(text, "'blame':'local'");
	const char *ends = strstr(text, local ? ",'host'" : ",'peer_host'");
	char host[16], port[16], name[40];

	if ((!local && !strstr(text, "'blame':'peer'")) || strstr(text, "cannot stop QP"))
		return;
	if (sscanf(ends, ",'%*[^']':'%15[^']','%*[^']':'%15[^']'", host, port) != 2)
		world_fail("a blame names no port: %s", text);
	snprintf(name, sizeof(name), "%s:%s", host, port);
	if (!fabric_counters(name).faults_fired && !strstr(text, "symbol_error"))
		world_fail("%s has had no fault, but is blamed: %s", name, text);
}

static void add_line(struct process *process, const char *text, size_t length)
{
	struct record_line *line = world_alloc(sizeof(*line) + length + 1);

	if (length >= RW_RECORD_LINE_BYTES || text[0] != '{' || text[length - 1] != '}')
		world_fail("this is no line for the record: %.*s", (int)length, text);
	for (size_t i = 0; i < length; i++)
		line->text[i] = (char)(text[i] == '"' ? '\'' : text[i]);
	line->older = process->record;
	process->record = line;
	world_trace("RECORD %s", line->text);
	check_blame(line->text);
}

static ssize_t fake_writev(int fd, const struct iovec *parts, int count)
{
	struct process *process = file_of(fd)->process;
	const char *text = parts[count - 1].iov_base, *end = text + parts[count - 1].iov_len;

	while (process->folder_hangs)
		task_sleep(100 * RW_MSEC);
	task_sleep(RW_MSEC + process->write_time);
	errno = ENOSPC;
	if (process->folder_is_full)
		return -1;
	for (const char *next; text < end; text = next + 1) {
		next = memchr(text, '\n', (size_t)(end - text));
		if (!next)
			world_fail("a line of the record has no end");
		add_line(process, text, (size_t)(next - text));
	}
	return (ssize_t)parts[count - 1].iov_len;
}

static const unsigned *nic_counter(const char *name)
{
	const struct process *process = task_process();

	if (!process->has_nic_counters)
		return NULL;
	if (!strcmp(name, "symbol_error"))
		return &process->symbol_errors;
	if (!strcmp(name, "port_rcv_errors"))
		return &process->checksum_errors;
	return strcmp(name, "link_downed") ? NULL : &process->times_down;
}

/* A process has no other files. */
static int fake_open(const char *path, int flags)
{
	const unsigned *counter = nic_counter(basename(path));
	struct plain_file *file;

	errno = ENOENT;
	if ((!counter && !strstr(path, "/" RW_RECORD_PREFIX)) || descriptor_refused())
		return -1;
	file = world_alloc(sizeof(*file));
	file->counter = counter;
	return file_open(&file->file);
}

static ssize_t fake_read(int fd, char *text, size_t size)
{
	const struct plain_file *file = (struct plain_file *)file_of(fd);

	task_sleep(RW_MSEC + task_process()->counter_time);
	return snprintf(text, size, "%u\n", *file->counter);
}

static int fake_fstat(int fd, struct stat *info)
{
	*info = (struct stat){ .st_mode = S_IFREG | 0600, .st_nlink = 1 };
	return 0;
}

static int fake_scandir(const char *path, struct dirent ***files)
{
	*files = NULL;
	return 0;
}

static int zero(void)
{
	return 0;
}

const struct fake record_fakes[] = {
	FAKE(open),          FAKE(read),    { "__read_chk", fake_read }, FAKE(fstat),
	FAKE(writev),        FAKE(scandir), { "mkdir", zero },           { "chmod", zero },
	{ "geteuid", zero }, { NULL },
};
