/* A verdict for each GPU: the port that it would move to if its own were lost. */
#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cli/doctor/rehearsal.h"
#include "cli/nccl_conf.h"

#define OPEN_FOLDERS 4

struct subject {
	int index;
	const json_t *gpu;  /* one of the ports check's "homes" */
	const json_t *home; /* one of its "used" */
	char folder[PATH_MAX];
};

static const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static double speed_of(const json_t *port)
{
	return json_number_value(json_object_get(port, "gbit_per_second"));
}

static const json_t *port_at(const struct rw_check *check, size_t index)
{
	return json_array_get(rw_check_recall(check, "ports", "used"), index);
}

static size_t home_index(const json_t *gpu)
{
	return (size_t)json_integer_value(json_object_get(gpu, "port_index"));
}

static bool is_direct(const struct subject *subject)
{
	return json_is_true(json_object_get(subject->gpu, "gpudirect"));
}

/* The facts of `check` are this GPU's entry in the report. */
static void conclude(struct rw_check *check, const char *verdict, const char *reason,
		     const char *line)
{
	const struct subject *subject = check->subject;

	rw_check_fact(check, "verdict", json_string(verdict));
	rw_check_fact(check, "reason", rw_json_text(reason));
	rw_check_line(check, "GPU %d  %s%s  %s", subject->index, text_of(subject->home, "name"),
		      json_is_true(json_object_get(subject->gpu, "guessed")) ? " (a guess)" : "",
		      line);
}

static void not_tried(struct rw_check *check, const char *reason, const char *fix)
{
	const struct subject *subject = check->subject;

	conclude(check, "not_tried", reason, "not tried");
	rw_check_find(check, RW_SEVERITY_NOTE, "spare-not-tried", fix,
		      "No spare port was tried for GPU %d. %s", subject->index, reason);
}

static void no_spare(struct rw_check *check, enum rw_severity severity, const char *reason,
		     const char *fix)
{
	const struct subject *subject = check->subject;

	conclude(check, "no_spare", reason, "has no spare");
	rw_check_find(check, severity, "no-spare", fix,
		      "GPU %d has no spare port: a job stops while %s is lost. %s", subject->index,
		      text_of(subject->home, "name"), reason);
}

static void broke(struct rw_check *check, const char *reason)
{
	const struct subject *subject = check->subject;

	conclude(check, "failed", reason, "failed");
	rw_check_find(check, RW_SEVERITY_PROBLEM, "spare-failed",
		      "Mend what is named, or leave that port out with NCCL_IB_HCA. Until then "
		      "NCCL_RAILWEAVE_BORROW=none keeps jobs on their own ports.",
		      "The transfer in which GPU %d was to leave %s failed. %s", subject->index,
		      text_of(subject->home, "name"), reason);
}

static const char *advice_on_more_ports(const struct rw_check *check)
{
	const json_t *port;
	size_t index;

	json_array_foreach(rw_check_recall(check, "ports", "left_out"), index, port)
	{
		if (!strcmp(text_of(port, "id"), "port-not-selected"))
			return "Nothing, unless a port that NCCL_IB_HCA leaves out could be its "
			       "spare.";
	}
	return json_array_size(rw_check_recall(check, "ports", "left_out"))
		       ? "Nothing, unless a port that is not used could be its spare: see Ports "
			 "above."
		       : "Nothing: this host has no more ports.";
}

static bool has_equal(const struct rw_check *check, const json_t *home)
{
	const json_t *port;
	size_t index;

	json_array_foreach(rw_check_recall(check, "ports", "used"), index, port)
	{
		if (port != home && speed_of(port) >= speed_of(home) &&
		    json_equal(json_object_get(port, "link_layer"),
			       json_object_get(home, "link_layer")))
			return true;
	}
	return false;
}

static void moved(struct rw_check *check, const struct rw_rehearsal *result)
{
	const struct subject *subject = check->subject;
	const json_t *spare = port_at(check, result->receiving_port);
	const json_t *sending = port_at(check, result->sending_port);
	const json_t *slower = speed_of(sending) < speed_of(spare) ? sending : spare;
	const json_t *network = json_object_get(subject->home, "network");
	const bool foreign = !json_equal(network, json_object_get(spare, "network")) ||
			     !json_equal(network, json_object_get(sending, "network"));
	char line[512] = "";

	rw_append(line, sizeof(line), "moves to %s", text_of(spare, "name"));
	if (sending != spare)
		rw_append(line, sizeof(line), " and sends on %s", text_of(sending, "name"));
	rw_append(line, sizeof(line), ", %g Gb/s%s%s%s", speed_of(slower),
		  foreign ? ", on another subnet" : "", result->staged ? ", LL128 staged" : "",
		  is_direct(subject) ? "" : ", in host memory as NCCL would have it");
	conclude(check, "moves", NULL, line);
	json_object_update_new(check->facts, json_pack("{s:s, s:s, s:f, s:b, s:b, s:s}", "spare",
						       text_of(spare, "name"), "sending_spare",
						       text_of(sending, "name"), "gbit_per_second",
						       speed_of(slower), "other_subnet", foreign,
						       "staged", result->staged, "memory",
						       is_direct(subject) ? "gpu" : "host"));
	if (speed_of(slower) < speed_of(subject->home))
		rw_check_find(
			check,
			has_equal(check, subject->home) ? RW_SEVERITY_WARNING : RW_SEVERITY_NOTE,
			"spare-slower",
			has_equal(check, subject->home)
				? "A faster port was passed over: see that it is not drained, that "
				  "it "
				  "reaches this GPU, and that any NCCL_RAILWEAVE_BORROW allows it."
				: advice_on_more_ports(check),
			"GPU %d would move from %s at %g Gb/s to %s at %g Gb/s.", subject->index,
			text_of(subject->home, "name"), speed_of(subject->home),
			text_of(slower, "name"), speed_of(slower));
}

static void rehearse(struct rw_check *check)
{
	const struct subject *subject = check->subject;
	const struct rw_rehearsal_spec spec = {
		.cuda_device =
			(int)json_integer_value(json_object_get(subject->gpu, "cuda_device")),
		.on_gpu = is_direct(subject),
		.home = (unsigned)home_index(subject->gpu),
		.drain_name = text_of(subject->home, "drain_name"),
		.folder = subject->folder,
		.drained = rw_check_recall(check, "ports", "drained"),
	};
	struct rw_rehearsal result;

	rw_rehearse(check, &spec, &result);
	switch (result.end) {
	case RW_REHEARSAL_MOVED:
		moved(check, &result);
		break;
	case RW_REHEARSAL_STAYED:
		no_spare(check, RW_SEVERITY_WARNING, result.cause,
			 result.others_drained
				 ? "A drained port is no spare: run doctor again once it is back."
				 : "Mend what is named. If another NIC cannot reach the GPU, look "
				   "at PCIe ACS and the IOMMU.");
		break;
	case RW_REHEARSAL_BROKE:
		broke(check, result.cause);
		break;
	case RW_REHEARSAL_BUSY:
		not_tried(check, "Its compute mode keeps it for another process, or for none.",
			  "Run doctor when it is free; nvidia-smi shows its mode and its user.");
		break;
	case RW_REHEARSAL_NOT_TRIED:
		not_tried(check, result.cause, "Mend what is named, and run doctor again.");
	}
}

static bool failed_loopback(const struct rw_check *check, const json_t *port)
{
	const json_t *transfer;
	size_t index;

	json_array_foreach(rw_check_recall(check, "loopback", "transfers"), index, transfer)
	{
		const json_t *gpu = json_object_get(transfer, "gpu_gbit_per_second");

		if (json_equal(json_object_get(transfer, "port"), json_object_get(port, "name")))
			return json_number_value(
				       json_object_get(transfer, "host_gbit_per_second")) <= 0 ||
			       (json_is_number(gpu) && json_number_value(gpu) <= 0);
	}
	return true;
}

static void not_shown_by_cuda(struct rw_check *check)
{
	if (!rw_check_recall(check, "cuda", "devices"))
		not_tried(check, "The CUDA runtime is missing.",
			  "Put the job's libcudart on LD_LIBRARY_PATH.");
	else
		not_tried(check, "The CUDA runtime does not show it.",
			  getenv("CUDA_VISIBLE_DEVICES")
				  ? "Nothing, if CUDA_VISIBLE_DEVICES is meant to hide it."
				  : "See CUDA runtime above.");
}

/* True if there is a verdict with no transfer. */
static bool is_settled(struct rw_check *check, bool one_hung)
{
	const struct subject *subject = check->subject;
	const json_t *cuda_device = json_object_get(subject->gpu, "cuda_device");
	const char *setting = json_string_value(rw_check_recall(check, "ports", "borrowing_off"));
	char reason[128], fix[PATH_MAX + 128];

	snprintf(reason, sizeof(reason), "%s lets it borrow none.", setting ? setting : "");
	snprintf(fix, sizeof(fix), "Unless that is meant, remove it from %s.",
		 rw_nccl_conf_place(setting ? setting : ""));
	if (!port_at(check, 1))
		no_spare(check, RW_SEVERITY_NOTE, "It is the only port in use.",
			 advice_on_more_ports(check));
	else if (setting)
		no_spare(check, RW_SEVERITY_WARNING, reason, fix);
	else if (!json_is_integer(cuda_device))
		not_shown_by_cuda(check);
	else if (rw_check_must_spare_gpu(check, (int)json_integer_value(cuda_device)))
		not_tried(check, "A job is running on it, and may need all its memory.",
			  "Run doctor when it is idle, or with --busy-gpus.");
	else if (failed_loopback(check, subject->home))
		not_tried(check, "Its own port does not work.", "Mend that first: see Loopback.");
	else if (one_hung)
		not_tried(check, "The trial of an earlier GPU gave no answer.", "Mend that first.");
	else
		return false;
	return true;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	remove(path);
	return 0;
}

/* The folder is this process's to remove, as the child may hang or crash. */
static void rehearse_in_child(struct rw_check *check, struct subject *subject)
{
	const char *place = getenv("TMPDIR");
	char text[PATH_MAX + 64];

	snprintf(subject->folder, sizeof(subject->folder), "%s/railweave-doctor.XXXXXX",
		 place && *place == '/' ? place : "/tmp");
	if (!mkdtemp(subject->folder)) {
		snprintf(text, sizeof(text), "Cannot make %s: %s.", subject->folder,
			 strerror(errno));
		not_tried(check, text, "Set TMPDIR to a folder that can be written.");
		return;
	}
	snprintf(text, sizeof(text), "GPU %d's spare port", subject->index);
	rw_check_run(check, text, rehearse);
	nftw(subject->folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

static json_t *judge_gpu(struct rw_check *all, const json_t *gpu, bool *one_hung)
{
	struct subject subject = { .index = (int)json_integer_value(json_object_get(gpu, "gpu")),
				   .gpu = gpu,
				   .home = port_at(all, home_index(gpu)) };
	struct rw_check check = { .options = all->options,
				  .earlier = all->earlier,
				  .subject = &subject };

	rw_check_begin(&check);
	json_object_update_new(check.facts, json_pack("{s:i, s:s}", "gpu", subject.index, "home",
						      text_of(subject.home, "name")));
	if (!is_settled(&check, *one_hung))
		rehearse_in_child(&check, &subject);
	if (!json_object_get(check.facts, "verdict")) {
		*one_hung = true;
		conclude(&check, "failed", "The trial gave no answer.", "gave no answer");
	}
	json_array_extend(all->lines, check.lines);
	json_array_extend(all->findings, check.findings);
	json_decref(check.lines);
	json_decref(check.findings);
	return check.facts;
}

static void tell_what_is_unproven(struct rw_check *check, const json_t *verdicts)
{
	char foreign[512] = "";
	const json_t *verdict;
	bool any = false;
	size_t index;

	json_array_foreach(verdicts, index, verdict)
	{
		any |= json_object_get(verdict, "spare") != NULL;
		if (json_is_true(json_object_get(verdict, "other_subnet")))
			rw_append(foreign, sizeof(foreign), "%s%d", *foreign ? ", " : "",
				  (int)json_integer_value(json_object_get(verdict, "gpu")));
	}
	if (any)
		rw_check_line(check, "The transfers stayed on this host. They do not show that a "
				     "spare reaches other hosts.");
	if (*foreign)
		rw_check_find(
			check, RW_SEVERITY_NOTE, "spare-other-subnet",
			"Nothing, if railweave bench allpairs shows that it reaches the other "
			"hosts.",
			"The spare of GPU %s is on another subnet or partition than its home "
			"port. It needs a router, or a spare of the peer's on the same one.",
			foreign);
}

void rw_check_failover(struct rw_check *check)
{
	const json_t *gpus = rw_check_recall(check, "ports", "homes"), *gpu;
	const char *skipped = json_string_value(rw_check_recall(check, "loopback", "skipped"));
	bool one_hung = false;
	json_t *verdicts;
	size_t index;

	if (skipped || !json_array_size(gpus)) {
		rw_check_skip(check, skipped ? skipped : "Neither NVML nor CUDA shows a GPU.");
		return;
	}
	verdicts = json_array();
	json_array_foreach(gpus, index, gpu)
		json_array_append_new(verdicts, judge_gpu(check, gpu, &one_hung));
	tell_what_is_unproven(check, verdicts);
	rw_check_fact(check, "gpus", verdicts);
}
