/* A checked transfer from each port to itself, through the plugin as NCCL would load it. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/process_limits.h"
#include "cli/bench/failure.h"
#include "cli/bench/gpu.h"
#include "cli/bench/probe.h"
#include "cli/bench/warnings.h"
#include "cli/doctor/pcie.h"
#include "cli/doctor/trial.h"

#define MESSAGE_BYTES (256 * RW_KIB)
#define MESSAGES_IN_FLIGHT 2
#define DURATION (20 * RW_MSEC)
#define PATIENCE (10 * RW_SEC)

/* NCCL registers this much for send and recv alone. */
#define POOL_BYTES (64 * RW_MIB)

struct trial {
	struct rw_check *check;
	struct rw_net net;
	int device;
	struct nccl_props_v12 props;
	const char *port;
	bool pool_tried;
	char cause[RW_CAUSE_BYTES];
};

static const char *cause_of_failure(struct trial *trial, const char *otherwise)
{
	if (!rw_trial_find_warning("", trial->cause))
		snprintf(trial->cause, sizeof(trial->cause), "%s", otherwise);
	return trial->cause;
}

static void try_pool(struct trial *trial, void *comm)
{
	const struct rw_memlock memlock = rw_memlock_read();
	struct rw_why fix = { "" };
	struct rw_bench_buffer pool;
	void *mr = NULL;

	trial->pool_tried = true;
	if (rw_bench_buffer_create(POOL_BYTES, false, &pool))
		return;
	if (rw_memlock_binds(&memlock) && memlock.soft < 2 * POOL_BYTES)
		rw_explain_memlock_remedy(&memlock, &fix);
	else
		rw_why_write(&fix, "Mend what the plugin names.");
	if (rw_net_reg_mr(&trial->net, comm, pool.data, pool.size, NCCL_PTR_HOST, &mr))
		rw_check_find(trial->check, RW_SEVERITY_PROBLEM, "cannot-register", fix.text,
			      "%s cannot register the 64 MiB that NCCL needs at least. %s",
			      trial->port, cause_of_failure(trial, ""));
	else
		rw_net_dereg_mr(&trial->net, comm, mr);
	rw_bench_buffer_destroy(&pool);
}

/* The receiver runs on until it has all that the sender sent. */
static void drive(struct rw_probe *sender, struct rw_probe *receiver)
{
	uint64_t moved_at = rw_now();

	while (sender->stage != RW_PROBE_IDLE ||
	       (sender->rate > 0 && receiver->flow.done < sender->flow.done)) {
		int sent = rw_probe_progress(sender), received = rw_probe_progress(receiver);

		if (sent < 0 || receiver->stage == RW_PROBE_IDLE ||
		    rw_now() - moved_at > PATIENCE) {
			sender->rate = 0;
			return;
		}
		if (sent || received)
			moved_at = rw_now();
		else
			sched_yield();
	}
}

/* In Gbit/s; 0 after a failure, whose cause is then in the trial. */
static double transfer(struct trial *trial, bool on_gpu)
{
	const struct rw_probe_spec spec = {
		.flow = { .net = &trial->net,
			  .traffic = rw_bench_traffic_plain(MESSAGES_IN_FLIGHT),
			  .largest = MESSAGE_BYTES,
			  .on_gpu = on_gpu,
			  .ptr_support = trial->props.ptr_support,
			  .route = on_gpu ? rw_gpu_route_of(&trial->props)
					  : (struct rw_gpu_route){ 0 } },
		.device = trial->device,
		.check = true,
		.duration = DURATION,
		.patience = PATIENCE,
	};
	struct rw_probe sender, receiver;
	double rate;

	rw_warnings_restart();
	rw_probe_listen(&receiver, &spec);
	rw_probe_connect(&sender, &spec, &receiver.invitation);
	drive(&sender, &receiver);
	rate = receiver.flow.wrong ? 0 : sender.rate;
	cause_of_failure(trial, receiver.flow.wrong ? "Wrong data arrived." : "Nothing arrived.");
	if (rate > 0 && !trial->pool_tried)
		try_pool(trial, sender.flow.comm);
	rw_probe_close(&sender);
	rw_probe_close(&receiver);
	return rate;
}

static double try_host_memory(struct trial *trial)
{
	double rate = transfer(trial, false);

	if (rate <= 0)
		rw_check_find(trial->check, RW_SEVERITY_PROBLEM, "loopback-failed",
			      "Mend what the plugin names, or leave the port out with NCCL_IB_HCA.",
			      "%s cannot send to itself. %s", trial->port, trial->cause);
	return rate;
}

static void advise_on_gpu_access(const json_t *port, struct rw_why *fix)
{
	const json_t *acs = json_object_get(port, "acs_redirects");
	const char *pci = json_string_value(json_object_get(port, "pci"));
	const bool translated = pci && rw_pcie_is_translated(pci);

	*fix->text = '\0';
	if (translated)
		rw_explain_more(fix,
				" The IOMMU translates this NIC's addresses: boot with iommu=pt.");
	if (json_is_true(acs))
		rw_explain_more(fix, " Turn off PCIe ACS above it.");
	else if (json_is_null(acs))
		rw_explain_more(fix, " Run doctor as root, which can see PCIe ACS.");
	else if (!translated)
		rw_explain_more(fix, " Neither ACS above the NIC nor an IOMMU shows here. Look in "
				     "dmesg, and at the host of a virtual machine.");
	rw_explain_more(fix, " Until then, NCCL_NET_GDR_LEVEL=0 copies through host memory.");
}

/* Negative: the GPU is another process's. */
static double try_gpu_memory(struct trial *trial, const json_t *port, int gpu)
{
	struct rw_why fix;
	double rate = 0;
	int err = rw_check_must_spare_gpu(trial->check, gpu) ? -EBUSY : rw_gpu_select(gpu);

	if (err == -EBUSY)
		return -1;
	if (err)
		snprintf(trial->cause, sizeof(trial->cause), "%s", rw_failure_text());
	else
		rate = transfer(trial, true);
	if (rate <= 0) {
		advise_on_gpu_access(port, &fix);
		rw_check_find(trial->check, RW_SEVERITY_PROBLEM, "gpu-loopback-failed",
			      err ? "Mend what CUDA names; nvidia-smi shows the GPU's state."
				  : fix.text,
			      "%s moves host memory, but not that of CUDA device %d. %s",
			      trial->port, gpu, trial->cause);
	}
	return rate;
}

static json_t *try_device(struct trial *trial, const json_t *device)
{
	const json_t *gpu = json_object_get(device, "nearest_cuda_device");
	double host_rate, gpu_rate = 0;
	bool with_gpu;
	char line[256] = "";

	trial->port = json_string_value(json_object_get(device, "name"));
	rw_check_step(trial->check, trial->port);
	host_rate = try_host_memory(trial);
	with_gpu = host_rate > 0 && json_is_integer(gpu) &&
		   trial->props.ptr_support & (NCCL_PTR_CUDA | NCCL_PTR_DMABUF);
	if (with_gpu) {
		rw_check_step(trial->check, trial->port);
		gpu_rate = try_gpu_memory(trial, device, (int)json_integer_value(gpu));
	}

	if (host_rate > 0)
		rw_append(line, sizeof(line), "host memory %.3g Gb/s", host_rate);
	if (gpu_rate > 0)
		rw_append(line, sizeof(line), ", GPU memory %.3g Gb/s", gpu_rate);
	if (host_rate > 0 && !with_gpu &&
	    json_array_size(rw_check_recall(trial->check, "cuda", "devices")))
		rw_append(line, sizeof(line), ", GPU memory not tried: NCCL would give it none");
	if (gpu_rate < 0)
		rw_append(line, sizeof(line), ", GPU memory not tried: the GPU is in use");
	rw_check_line(trial->check, "%s  %s", trial->port, *line ? line : "failed");
	return json_pack("{s:s, s:f, s:o}", "port", trial->port, "host_gbit_per_second", host_rate,
			 "gpu_gbit_per_second",
			 with_gpu && gpu_rate >= 0 ? json_real(gpu_rate) : json_null());
}

void rw_check_loopback(struct rw_check *check)
{
	const json_t *devices = rw_check_recall(check, "ports", "used"), *device;
	struct trial trial = { .check = check };
	json_t *results;
	size_t index;

	if (!check->options->loopback || !json_array_size(devices)) {
		rw_check_skip(check, check->options->loopback ? "There is no port to try."
							      : "--no-loopback was given.");
		return;
	}
	/* Borrowing would hide a bad port behind a good one. */
	setenv("NCCL_RAILWEAVE_BORROW", "none", 1);
	setenv("NCCL_RAILWEAVE_COUNTERS", "off", 1);
	if (!rw_trial_start_plugin(check, &trial.net))
		return;
	results = json_array();
	json_array_foreach(devices, index, device)
	{
		trial.device = (int)index;
		if (!rw_net_properties(&trial.net, trial.device, &trial.props))
			json_array_append_new(results, try_device(&trial, device));
	}
	rw_check_fact(check, "transfers", results);
	rw_net_finalize(&trial.net);
}
