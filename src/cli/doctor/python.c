#include "cli/doctor/python.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

#define ANSWER_BYTES (64 * RW_KIB)

/* sys is built in, so this reads no file. The prefix is where conda keeps its libraries. */
static char script[] =
	"import sys\n"
	"folders = [entry + '/nvidia/nccl/lib' for entry in sys.path if entry]\n"
	"if sys.prefix not in ('/usr', '/usr/local'): folders.append(sys.prefix + '/lib')\n"
	"sys.stdout.write('\\n' + '\\n'.join(folders) + '\\n')\n";

/* An empty or relative entry stands for the current directory. */
static void drop_relative_entries_of_path(void)
{
	char *entries = strdup(getenv("PATH") ?: ""), *kept = entries ? strdup(entries) : NULL;
	char *rest = entries, *end = kept;

	for (const char *entry; kept && (entry = strsep(&rest, ":"));) {
		if (*entry == '/')
			end += sprintf(end, "%s%s", end == kept ? "" : ":", entry);
	}
	setenv("PATH", end == kept ? "/usr/bin:/bin" : kept, 1);
	free(entries);
	free(kept);
}

static int start(char *program, int output, pid_t *child)
{
	char *const arguments[] = { program, (char[]){ "-c" }, script, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int err;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP); /* it may be a wrapper */
	err = posix_spawnp(child, program, &actions, &attributes, arguments, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return -err;
}

/* False if it did not end in time. */
static bool read_all(int input, uint64_t deadline, char answer[ANSWER_BYTES])
{
	struct pollfd watched = { .fd = input, .events = POLLIN };
	size_t length = 0;

	for (uint64_t now; (now = rw_now()) < deadline;) {
		ssize_t count;

		if (poll(&watched, 1, (int)RW_MIN((deadline - now) / RW_MSEC + 1, 1000)) <= 0)
			continue;
		count = read(input, answer + length, ANSWER_BYTES - 1 - length);
		if (count <= 0)
			return true;
		length += (size_t)count;
		answer[length] = '\0';
	}
	return false;
}

static int ask(char *program, uint64_t timeout, char answer[ANSWER_BYTES], struct rw_why *why)
{
	int ends[2], err;
	bool ended;
	pid_t child;

	if (pipe2(ends, O_CLOEXEC))
		return rw_explain(why, -errno, "Cannot run %s: %s.", program, strerror(errno));
	err = start(program, ends[1], &child);
	close(ends[1]);
	ended = !err && read_all(ends[0], rw_now() + timeout, answer);
	close(ends[0]);
	if (err)
		return rw_explain(why, err, "Cannot run %s: %s.", program, rw_errno_text(err));
	kill(-child, SIGKILL);
	waitpid(child, NULL, ended ? 0 : WNOHANG);
	if (!ended)
		return rw_explain(why, -ETIMEDOUT, "%s gave no answer in %g s.", program,
				  rw_seconds(timeout));
	if (!strstr(answer, "\n/"))
		return rw_explain(why, -EIO, "%s does not start.", program);
	return 0;
}

static bool search(char *folders, const char *separator, const char *below, char path[PATH_MAX])
{
	for (const char *folder; (folder = strsep(&folders, separator));) {
		snprintf(path, PATH_MAX, "%s%s/" RW_NCCL_LIBRARY, folder, below);
		if (*folder == '/' && !access(path, F_OK))
			return true;
	}
	return false;
}

int rw_python_find_nccl(uint64_t timeout, char path[PATH_MAX], struct rw_why *why)
{
	static char answer[ANSWER_BYTES];
	int err;

	/* Python would run a sitecustomize.py from these folders, so they are searched without it.
	 */
	snprintf(answer, sizeof(answer), "%s", getenv("PYTHONPATH") ?: "");
	if (search(answer, ":", "/nvidia/nccl/lib", path))
		return 0;
	unsetenv("PYTHONPATH");
	drop_relative_entries_of_path();

	*answer = '\0';
	err = ask((char[]){ "python" }, timeout, answer, why);
	if (err == -ENOENT || err == -EIO)
		err = ask((char[]){ "python3" }, timeout, answer, why);
	if (err)
		return err;
	return search(answer, "\n", "", path) ? 0 : -ENOENT;
}
