#include "greeting.h"

#include <sched.h>

#define AT_ONCE 50
#define PAGE 4096
#define GREETING_BYTES 64

static _Alignas(PAGE) char page[PAGE];

bool greet(struct greeting *greeting, const struct rw_net *net, void *comm, bool sends)
{
	void *data = sends ? page : page + GREETING_BYTES;
	size_t size = GREETING_BYTES;
	int tag = 0;

	if (greeting->done)
		return true;
	if (!greeting->mr)
		must_succeed("regMr",
			     rw_net_reg_mr(net, comm, page, PAGE, NCCL_PTR_HOST, &greeting->mr));
	if (greeting->request)
		must_succeed("test", rw_net_test(net, greeting->request, &greeting->done, NULL));
	else if (sends)
		must_succeed("isend", rw_net_isend(net, comm, data, size, tag, greeting->mr,
						   &greeting->request));
	else
		must_succeed("irecv", rw_net_irecv(net, comm, 1, &data, &size, &tag, &greeting->mr,
						   &greeting->request));
	return greeting->done;
}

static void open_batch(const struct rw_bench_transport *from, const struct rw_bench_transport *to,
		       int count)
{
	struct greeting sends[AT_ONCE] = { { 0 } }, receives[AT_ONCE] = { { 0 } };
	struct comms comms[AT_ONCE];

	rig_connect(from, to, comms, count);
	for (int done = 0; done < 2 * count; sched_yield()) {
		done = 0;
		for (int i = 0; i < count; i++) {
			done += greet(&receives[i], &to->net, comms[i].recv, false);
			done += greet(&sends[i], &from->net, comms[i].send, true);
		}
		if (connectx)
			connectx->step();
		else
			sim->wait_idle();
	}
}

void open_and_greet(const struct rw_bench_transport *from, const struct rw_bench_transport *to,
		    int count)
{
	for (int opened = 0; opened < count; opened += AT_ONCE)
		open_batch(from, to, RW_MIN(AT_ONCE, count - opened));
}
