#include "greeting.h"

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
