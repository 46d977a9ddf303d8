/*
 * The fabric's verbs take effect at once, and then take their time. Here a thread may also be held
 * up just before one, so that the fabric and other threads can get in first.
 */
#include <string.h>

#include "determinism/image.h"
#include "determinism/machine.h"

static struct ibv_context_ops real_ops;
static __typeof__(ibv_open_device) *real_open_device;
static __typeof__(ibv_modify_qp) *real_modify_qp;
static __typeof__(ibv_destroy_qp) *real_destroy_qp;
static __typeof__(ibv_dereg_mr) *real_dereg_mr;

static void await_firmware(void)
{
	if (world.longest_command_wait)
		task_sleep(draw_between(0, world.longest_command_wait));
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	task_maybe_preempt();
	return real_ops.post_send(qp, wr, bad);
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	task_maybe_preempt();
	return real_ops.post_recv(qp, wr, bad);
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *wc)
{
	int count = real_ops.poll_cq(cq, most, wc);

	if (count)
		task_maybe_preempt();
	else
		task_count_step();
	return count;
}

static struct ibv_context *open_device(struct ibv_device *device)
{
	struct ibv_context *context = real_open_device(device);

	if (context) {
		real_ops = context->ops;
		context->ops.post_send = post_send;
		context->ops.post_recv = post_recv;
		context->ops.poll_cq = poll_cq;
	}
	return context;
}

static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
	await_firmware();
	return real_modify_qp(qp, attributes, mask);
}

static int destroy_qp(struct ibv_qp *qp)
{
	await_firmware();
	return real_destroy_qp(qp);
}

static int dereg_mr(struct ibv_mr *mr)
{
	await_firmware();
	return real_dereg_mr(mr);
}

static void *fake_dlvsym(void *library, const char *name, const char *version)
{
	static const struct {
		const char *name;
		void *wrapper, *real;
	} verbs[] = {
		{ "ibv_open_device", open_device, &real_open_device },
		{ "ibv_modify_qp", modify_qp, &real_modify_qp },
		{ "ibv_destroy_qp", destroy_qp, &real_destroy_qp },
		{ "ibv_dereg_mr", dereg_mr, &real_dereg_mr },
	};
	void *function = dlvsym(library, name, version);

	for (size_t i = 0; function && i < RW_ARRAY_SIZE(verbs); i++) {
		if (!strcmp(name, verbs[i].name)) {
			memcpy(verbs[i].real, &function, sizeof(function));
			return verbs[i].wrapper;
		}
	}
	return machine_wrap(name, function);
}

const struct fake verbs_fakes[] = { FAKE(dlvsym), { NULL } };
