#include "cli/bench/duplex.h"

#include "cli/bench/failure.h"

/* A connection in each direction, while it is being made. */
struct dialling {
	char *handle; /* of the peer to send to; NULL if there is none */
	void *listen_comm, *send_comm, *recv_comm;
};

static int complete_connections(struct rw_bench *bench, const struct rw_bench_transport *transport,
				struct dialling *dialling)
{
	const struct rw_net *net = &transport->net;
	int err = 0;

	rw_bench_start_waiting(bench);
	while (!err) {
		const bool connecting = dialling->handle && !dialling->send_comm;
		const bool accepting = dialling->listen_comm && !dialling->recv_comm;

		if (!connecting && !accepting)
			break;
		if (connecting)
			err = rw_check_call("connect",
					    rw_net_connect(net, transport->device, dialling->handle,
							   &dialling->send_comm));
		if (!err && accepting)
			err = rw_check_call("accept", rw_net_accept(net, dialling->listen_comm,
								    &dialling->recv_comm));
		err = rw_bench_pace(bench, err, "connecting");
	}
	return err;
}

static int dial(struct rw_bench *bench, const struct rw_bench_transport *transport,
		const struct rw_duplex_spec *spec, struct dialling *dialling)
{
	_Alignas(uint64_t) char handle[NCCL_HANDLE_BYTES] = { 0 };
	char *handles = NULL;
	int err = 0;

	if (spec->from != RW_NO_PEER)
		err = rw_check_call("listen", rw_net_listen(&transport->net, transport->device,
							    handle, &dialling->listen_comm));
	if (!err)
		err = rw_bench_gather(bench, handle, sizeof(handle), (void **)&handles);
	if (!err && spec->to != RW_NO_PEER)
		dialling->handle = handles + (size_t)spec->to * sizeof(handle);
	if (!err)
		err = complete_connections(bench, transport, dialling);
	if (dialling->listen_comm)
		rw_net_close_listen(&transport->net, dialling->listen_comm);
	free(handles);
	return err;
}

int rw_duplex_open(struct rw_duplex *duplex, struct rw_bench *bench,
		   const struct rw_bench_transport *transport, const struct rw_duplex_spec *spec)
{
	const struct rw_bench_flow_spec flow_spec = rw_bench_transport_flow(
		transport, &spec->traffic, spec->largest, bench->plan->on_gpu);
	struct dialling dialling = { 0 };
	int err = dial(bench, transport, spec, &dialling);

	/* From here on, closing the flows closes the comms. */
	duplex->out = (struct rw_bench_flow){ .spec = flow_spec,
					      .comm = dialling.send_comm,
					      .sends = true };
	duplex->in = (struct rw_bench_flow){ .spec = flow_spec, .comm = dialling.recv_comm };
	if (!err && dialling.send_comm)
		err = rw_bench_flow_open(&duplex->out, &flow_spec, dialling.send_comm, true);
	if (!err && dialling.recv_comm)
		err = rw_bench_flow_open(&duplex->in, &flow_spec, dialling.recv_comm, false);
	duplex->out.seed = (uint64_t)bench->team.rank;
	duplex->in.seed = (uint64_t)spec->from;
	return err;
}

void rw_duplex_close(struct rw_duplex *duplex)
{
	rw_bench_flow_close(&duplex->out);
	rw_bench_flow_close(&duplex->in);
}

int rw_duplex_progress(struct rw_duplex *duplex, struct rw_bench *bench)
{
	int received = duplex->in.comm ? rw_bench_flow_progress_or_fail(&duplex->in) : 0;
	int sent = received >= 0 && duplex->out.comm ? rw_bench_flow_progress_or_fail(&duplex->out)
						     : 0;

	return rw_bench_pace(bench, sent < 0 ? sent : received + sent, "the transfer");
}
