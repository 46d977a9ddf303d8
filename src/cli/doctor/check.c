#include "cli/doctor/check.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/process_limits.h"
#include "cli/output.h"
#include "cli/text.h"

#define TEXT_BYTES 4096

const char *const rw_severity_names[RW_SEVERITIES] = { "note", "warning", "problem" };

void rw_check_fact(struct rw_check *check, const char *name, json_t *value)
{
	json_object_set_new(check->facts, name, value);
}

json_t *rw_check_recall(const struct rw_check *check, const char *earlier, const char *name)
{
	return json_object_get(json_object_get(check->earlier, earlier), name);
}

static RW_PRINTF(1, 0) json_t *printable(const char *format, va_list args)
{
	char text[TEXT_BYTES];

	vsnprintf(text, sizeof(text), format, args);
	return json_string(rw_text_make_printable(text));
}

void rw_check_line(struct rw_check *check, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	json_array_append_new(check->lines, printable(format, args));
	va_end(args);
}

void rw_check_find(struct rw_check *check, enum rw_severity severity, const char *id,
		   const char *fix, const char *format, ...)
{
	char clean_fix[TEXT_BYTES];
	va_list args;

	snprintf(clean_fix, sizeof(clean_fix), "%s", fix + strspn(fix, " "));
	va_start(args, format);
	json_array_append_new(check->findings, json_pack("{s:s, s:s, s:o, s:s}", "severity",
							 rw_severity_names[severity], "id", id,
							 "text", printable(format, args), "fix",
							 rw_text_make_printable(clean_fix)));
	va_end(args);
}

static json_t *finding_with(const struct rw_check *check, const char *id, const char *text,
			    const char *fix)
{
	json_t *finding;
	size_t index;

	json_array_foreach(check->findings, index, finding)
	{
		const char *its_id, *its_text, *its_fix;
		json_t *subjects;

		if (!json_unpack(finding, "{s:s, s:s, s:s, s:o}", "id", &its_id, "text", &its_text,
				 "fix", &its_fix, "subjects", &subjects) &&
		    !strcmp(its_id, id) && !strcmp(its_fix, fix) &&
		    strlen(its_text) > strlen(text) &&
		    !strcmp(its_text + strlen(its_text) - strlen(text), text))
			return finding;
	}
	return NULL;
}

void rw_check_find_for(struct rw_check *check, const char *subject, enum rw_severity severity,
		       const char *id, const char *fix, const char *format, ...)
{
	char text[TEXT_BYTES / 2] = ": ", clean_fix[TEXT_BYTES], names[TEXT_BYTES / 2] = "";
	json_t *finding, *subjects, *each;
	va_list args;
	size_t index;

	va_start(args, format);
	vsnprintf(text + strlen(text), sizeof(text) - strlen(text), format, args);
	va_end(args);
	snprintf(clean_fix, sizeof(clean_fix), "%s", fix + strspn(fix, " "));
	finding = finding_with(check, id, rw_text_make_printable(text),
			       rw_text_make_printable(clean_fix));
	if (!finding) {
		rw_check_find(check, severity, id, fix, "%s", text);
		finding = json_array_get(check->findings, json_array_size(check->findings) - 1);
		json_object_set_new(finding, "subjects", json_array());
	}
	subjects = json_object_get(finding, "subjects");
	for (index = 0; (each = json_array_get(subjects, index)); index++) {
		if (strverscmp(json_string_value(each), subject) > 0)
			break;
	}
	json_array_insert_new(subjects, index, rw_json_text(subject));
	json_array_foreach(subjects, index, each)
		rw_append(names, sizeof(names), "%s%s", index ? ", " : "", json_string_value(each));
	json_object_set_new(finding, "text",
			    json_sprintf("%s%s", rw_text_make_printable(names), text));
}

enum rw_severity rw_severity_for_port(bool storage, enum rw_severity severity, struct rw_why *fix)
{
	const struct rw_why remedy = *fix;

	if (!storage || severity == RW_SEVERITY_NOTE)
		return severity;
	rw_why_write(fix,
		     "If it is for storage or management, nothing, or leave it out with "
		     "NCCL_IB_HCA. If jobs are to use it: %s",
		     remedy.text + strspn(remedy.text, " "));
	return RW_SEVERITY_NOTE;
}

void rw_check_skip(struct rw_check *check, const char *reason)
{
	rw_check_fact(check, "skipped", rw_json_text(reason));
	rw_check_line(check, "Skipped. %s", reason);
}

/* JSON may start with white space, so that is the sign of life. */
void rw_check_step(struct rw_check *check, const char *what)
{
	rw_progress("Checking %s", what);
	if (write(check->pipe, " ", 1) != 1)
		_exit(1);
}

static void run_in_child(struct rw_check *check, void (*run)(struct rw_check *check))
{
	json_t *result = json_pack("[o, o, o]", check->facts, check->lines, check->findings);
	FILE *parent = fdopen(check->pipe, "w");

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	dup2(STDERR_FILENO, STDOUT_FILENO); /* a library's chatter must not reach the report */
	run(check);
	_exit(!parent || json_dumpf(result, parent, 0) || fflush(parent));
}

struct answer {
	int pipe;
	uint64_t timeout;
	bool late;
};

static size_t read_answer(void *buffer, size_t size, void *context)
{
	struct answer *answer = context;
	struct pollfd watched = { .fd = answer->pipe, .events = POLLIN };
	ssize_t count;
	int ready;

	do
		ready = poll(&watched, 1, (int)RW_MIN(answer->timeout / RW_MSEC, INT32_MAX));
	while (ready < 0 && errno == EINTR);
	answer->late = !ready;
	count = ready > 0 ? read(answer->pipe, buffer, size) : 0;
	return count > 0 ? (size_t)count : 0;
}

static void take_result(struct rw_check *check, json_t *result)
{
	json_object_update(check->facts, json_array_get(result, 0));
	json_array_extend(check->lines, json_array_get(result, 1));
	json_array_extend(check->findings, json_array_get(result, 2));
	json_decref(result);
}

static void collect(struct rw_check *check, const char *title, pid_t child, int pipe)
{
	const char *fix = getenv("LD_LIBRARY_PATH")
				  ? "Look in dmesg for a driver or device error, and in "
				    "LD_LIBRARY_PATH for a library that does not match its driver."
				  : "Look in dmesg for a driver or device error.";
	struct answer answer = { .pipe = pipe, .timeout = check->options->timeout };
	json_t *result = json_load_callback(read_answer, &answer, JSON_DISABLE_EOF_CHECK, NULL);
	int status = 0;

	/* A child that is stuck in a driver may not even die. */
	if (answer.late)
		kill(child, SIGKILL);
	waitpid(child, &status, answer.late ? WNOHANG : 0);

	if (result)
		take_result(check, result);
	else if (answer.late)
		rw_check_find(check, RW_SEVERITY_PROBLEM, "check-hung", fix,
			      "The check of %s hung for %g s, as a job would.", title,
			      rw_seconds(answer.timeout));
	else
		rw_check_find(check, RW_SEVERITY_PROBLEM, "check-crashed", fix,
			      "The check of %s crashed (%s), as a job would.", title,
			      WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
}

void rw_check_begin(struct rw_check *check)
{
	check->facts = json_object();
	check->lines = json_array();
	check->findings = json_array();
}

static void report_not_started(struct rw_check *check, const char *title, int err)
{
	struct rw_why fix = { "" };

	if (err == EMFILE)
		rw_explain_descriptor_remedy(&fix);
	else if (err == ENFILE)
		rw_why_write(&fix, "Raise fs.file-max.");
	else
		rw_explain_thread_remedy(&fix);
	rw_check_find(check, RW_SEVERITY_PROBLEM, "check-not-run", fix.text,
		      "Cannot start the check of %s: %s.", title, strerror(err));
}

void rw_check_run(struct rw_check *check, const char *title, void (*run)(struct rw_check *check))
{
	int ends[2] = { -1, -1 };
	pid_t child;

	fflush(stdout);
	rw_progress("Checking %s", title);
	child = pipe2(ends, O_CLOEXEC) ? -1 : fork();
	check->pipe = ends[1];
	if (!child)
		run_in_child(check, run);
	if (child < 0)
		report_not_started(check, title, errno);
	close(ends[1]);
	if (child > 0)
		collect(check, title, child, ends[0]);
	close(ends[0]);
	rw_progress_clear();
}
