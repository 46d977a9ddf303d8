#include "cli/bench/communicator.h"

#include <dlfcn.h>
#include <string.h>

#include "cli/bench/failure.h"
#include "cli/bench/gpu.h"
#include "dl/nccl.h"

#define FIRST_TO_TAKE_A_PATH 22100

struct rw_communicator {
	struct rw_bench *bench;
	void *comm;
	void *stream;
};

/* Kernels wait for ever after an error, and nothing can be freed while they do. */
static int abort_if(struct rw_communicator *communicator, int err)
{
	if (err && communicator->comm) {
		rw_nccl.comm_abort(communicator->comm);
		communicator->comm = NULL;
	}
	return err;
}

static int check(struct rw_communicator *communicator, const char *call, int result)
{
	if (!result)
		return 0;
	return abort_if(communicator,
			rw_fail(-EIO, "%s failed: %s. %s", call, rw_nccl.get_error_string(result),
				rw_failure_pointer()));
}

static int load_nccl(const char *path)
{
	struct rw_why why;
	int err = rw_library_load(&rw_nccl_library, path, &why);

	return err ? rw_fail(err, "%s%s", why.text, path ? "" : " Or give its path with --nccl.")
		   : 0;
}

static const char *nccl_path(void)
{
	Dl_info info;

	return dladdr((void *)rw_nccl.get_version, &info) ? info.dli_fname : "libnccl";
}

/* NCCL_NET forbids a silent fallback. NCCL reads it for each new communicator. */
static int direct_nccl(struct rw_bench_transport *transport, const char *which, int version)
{
	const size_t length = strcspn(which, ":");
	const char *name = length == 4 && !strncmp(which, "nccl", length) ? "IB" : NULL;
	int err;

	if (length == 11 && !strncmp(which, "nccl-socket", length))
		name = "Socket";
	if (!name) {
		err = rw_bench_transport_load(transport, which, 0);
		if (err)
			return err;
		name = transport->net.name;

		/* An older NCCL opens it by name, and so finds the copy that is now loaded. */
		setenv("NCCL_NET_PLUGIN",
		       version >= FIRST_TO_TAKE_A_PATH ? transport->net.path : which, 1);
	}
	setenv("NCCL_NET", name, 1);
	rw_bench_transport_name_nccl(transport, version, name);
	transport->net = (struct rw_net){ .path = nccl_path() };
	return 0;
}

static int join(struct rw_communicator *communicator)
{
	struct rw_bench *bench = communicator->bench;
	struct rw_nccl_id id = { { 0 } }, *all;
	void *comm = NULL;
	int err = 0;

	if (bench->simulated)
		setenv("NCCL_HOSTID", bench->me.host, 0);
	if (!bench->team.rank)
		err = check(communicator, "ncclGetUniqueId", rw_nccl.get_unique_id(&id));
	if (!err)
		err = rw_bench_gather(bench, &id, sizeof(id), (void **)&all);
	if (err)
		return err;
	err = check(communicator, "ncclCommInitRank",
		    rw_nccl.comm_init_rank(&comm, bench->team.ranks, all[0], bench->team.rank));
	communicator->comm = err ? NULL : comm;
	free(all);
	return err;
}

int rw_communicator_create(struct rw_bench_transport *transport, struct rw_bench *bench,
			   const char *which)
{
	struct rw_communicator *communicator = rw_allocate(1, sizeof(*communicator));
	int version = 0, err = communicator ? load_nccl(bench->options->nccl) : -ENOMEM;

	transport->communicator = communicator;
	if (err)
		return err;
	communicator->bench = bench;
	rw_nccl.get_version(&version);
	err = direct_nccl(transport, which, version);
	if (!err)
		err = rw_gpu_stream_create(&communicator->stream);
	return err ? err : join(communicator);
}

void rw_communicator_destroy(struct rw_bench_transport *transport)
{
	struct rw_communicator *communicator = transport->communicator;

	if (!communicator)
		return;
	if (communicator->comm)
		(rw_failure_text() ? rw_nccl.comm_abort : rw_nccl.comm_destroy)(communicator->comm);
	if (communicator->stream)
		rw_gpu_stream_destroy(communicator->stream);
	free(communicator);
	transport->communicator = NULL;
}

int rw_communicator_allreduce(struct rw_communicator *communicator, const float *in, float *out,
			      size_t count)
{
	return check(communicator, "ncclAllReduce",
		     rw_nccl.all_reduce(in, out, count, RW_NCCL_FLOAT32, RW_NCCL_SUM,
					communicator->comm, communicator->stream));
}

static int exchange(const struct rw_communicator *communicator, const float *in, int to, float *out,
		    int from, size_t count)
{
	const int result = rw_nccl.send(in, count, RW_NCCL_FLOAT32, to, communicator->comm,
					communicator->stream);

	return result ? result
		      : rw_nccl.recv(out, count, RW_NCCL_FLOAT32, from, communicator->comm,
				     communicator->stream);
}

static int end_group(struct rw_communicator *communicator, int result)
{
	const int ended = rw_nccl.group_end();

	return check(communicator, "a group of ncclSend and ncclRecv", result ? result : ended);
}

int rw_communicator_sendrecv(struct rw_communicator *communicator, const float *in, float *out,
			     size_t count)
{
	const int rank = communicator->bench->team.rank, ranks = communicator->bench->team.ranks;

	rw_nccl.group_start();
	return end_group(communicator, exchange(communicator, in, (rank + 1) % ranks, out,
						(rank + ranks - 1) % ranks, count));
}

int rw_communicator_alltoall(struct rw_communicator *communicator, const float *in, float *out,
			     size_t count)
{
	const int ranks = communicator->bench->team.ranks;
	const size_t share = count / (size_t)ranks;
	int result = 0;

	rw_nccl.group_start();
	for (int peer = 0; !result && peer < ranks; peer++)
		result = exchange(communicator, in + (size_t)peer * share, peer,
				  out + (size_t)peer * share, peer, share);
	return end_group(communicator, result);
}

int rw_communicator_wait(struct rw_communicator *communicator)
{
	int idle = 0, err = 0;

	while (!err && idle <= 0) {
		int result = 0;

		idle = rw_gpu_stream_idle(communicator->stream);
		if (!idle)
			rw_nccl.comm_get_async_error(communicator->comm, &result);
		err = check(communicator, "a collective", result);
		if (!err)
			err = abort_if(communicator,
				       rw_bench_pace(communicator->bench, idle, "a collective"));
	}
	return err;
}
