#include "rig.h"

#include <poll.h>
#include <sys/mman.h>
#include <time.h>

#define MAX_BUFFERS 256
#define PATIENCE_SECONDS 60

const struct rw_sim_api *sim;
struct rig_end a, b;

static struct fabric *fabric;
static int violations_expected;
static void *buffers[MAX_BUFFERS];
static unsigned buffer_count;

int stop_fabric(void **state)
{
	int violations = fabric_stop(fabric), expected = violations_expected;

	fabric = NULL;
	violations_expected = 0;
	fabric_sim()->detach();
	while (buffer_count)
		munmap(buffers[--buffer_count], BUFFER_SIZE);
	if (violations != expected)
		print_error("%d violations, not %d\n", violations, expected);
	return violations != expected;
}

void start_fabric(const char *text)
{
	assert_int_equal(stop_fabric(NULL), 0);
	fabric = fabric_start(text);
	assert_non_null(fabric);
	sim = fabric_sim();
}

void expect_violations(int count)
{
	violations_expected = count;
}

struct rw_sim_counters counters_of(const char *scope)
{
	struct rw_sim_counters counters;

	assert_int_equal(sim->counters(scope, &counters), 0);
	return counters;
}

struct ibv_context *open_nic(const char *host, const char *nic)
{
	struct ibv_context *context = NULL;
	struct ibv_device **list;

	if (host)
		assert_int_equal(sim->become(host, 0), 0);
	list = ibv_get_device_list(NULL);
	assert_non_null(list);
	for (struct ibv_device **device = list; *device; device++) {
		if (!strcmp(ibv_get_device_name(*device), nic))
			context = ibv_open_device(*device);
	}
	ibv_free_device_list(list);
	return context;
}

void replace_qp(struct rig_end *end, struct ibv_qp_cap cap, bool signal_all)
{
	struct ibv_qp_init_attr init = { .send_cq = end->cq,
					 .recv_cq = end->cq,
					 .cap = cap,
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = signal_all };

	if (end->qp)
		assert_int_equal(ibv_destroy_qp(end->qp), 0);
	end->qp = ibv_create_qp(end->pd, &init);
	assert_non_null(end->qp);
	end->attr.qp_state = IBV_QPS_INIT;
	assert_int_equal(
		ibv_modify_qp(end->qp, &end->attr,
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
		0);
	end->own.qpn = end->qp->qp_num;
}

void use_gid(struct rig_end *end, int index)
{
	end->attr.ah_attr.grh.sgid_index = (uint8_t)index;
	assert_int_equal(ibv_query_gid(end->context, 1, index, &end->own.gid), 0);
}

void use_memory(struct rig_end *end, void *buffer, struct ibv_mr *mr)
{
	assert_non_null(mr);
	end->buffer = buffer;
	end->mr = mr;
	end->own.buffer = (uintptr_t)buffer;
	end->own.rkey = mr->rkey;
}

static void pick_address(struct rig_end *end)
{
	struct ibv_port_attr port;
	struct ibv_gid_entry entry;
	int last = 0;

	assert_int_equal(ibv_query_port(end->context, 1, &port), 0);
	for (int i = 0; i < port.gid_tbl_len; i++) {
		if (!ibv_query_gid_ex(end->context, 1, i, &entry, 0))
			last = i;
	}
	use_gid(end, last);
	end->own.lid = port.lid;
	end->attr.path_mtu = port.active_mtu;
	end->attr.ah_attr.is_global = port.link_layer == IBV_LINK_LAYER_ETHERNET;
}

void open_end(struct rig_end *end, const char *host, const char *nic)
{
	void *buffer =
		mmap(NULL, BUFFER_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_true(buffer != MAP_FAILED && buffer_count < MAX_BUFFERS);
	buffers[buffer_count++] = buffer;
	*end = (struct rig_end){ .context = open_nic(host, nic),
				 .own.psn = 0xfffff0, /* so that every test crosses the wrap */
				 .attr = { .port_num = 1,
					   .qp_access_flags = RIGHTS,
					   .ah_attr = { .port_num = 1, .grh.hop_limit = 255 },
					   .max_rd_atomic = 1,
					   .max_dest_rd_atomic = 1,
					   .min_rnr_timer = 12,
					   .timeout = TIMEOUT_CODE,
					   .retry_cnt = 7,
					   .rnr_retry = 7 } };
	assert_non_null(end->context);
	end->pd = ibv_alloc_pd(end->context);
	end->cq = ibv_create_cq(end->context, 2 * DEPTH, NULL, NULL, 0);
	assert_true(end->pd && end->cq);
	use_memory(end, buffer, ibv_reg_mr(end->pd, buffer, BUFFER_SIZE, RIGHTS));
	pick_address(end);
	replace_qp(end, (struct ibv_qp_cap){ DEPTH, DEPTH, 1, 1, 0 }, false);
}

int to_rtr(struct rig_end *end, const struct address *peer)
{
	end->peer = *peer;
	end->attr.qp_state = IBV_QPS_RTR;
	end->attr.dest_qp_num = peer->qpn;
	end->attr.rq_psn = peer->psn;
	end->attr.ah_attr.dlid = peer->lid;
	end->attr.ah_attr.grh.dgid = peer->gid;
	return ibv_modify_qp(end->qp, &end->attr,
			     IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				     IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				     IBV_QP_MIN_RNR_TIMER);
}

void connect_to(struct rig_end *end, const struct address *peer)
{
	assert_int_equal(to_rtr(end, peer), 0);
	end->attr.qp_state = IBV_QPS_RTS;
	end->attr.sq_psn = end->own.psn;
	assert_int_equal(ibv_modify_qp(end->qp, &end->attr,
				       IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC |
					       IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					       IBV_QP_TIMEOUT),
			 0);
}

void connect_ends(struct rig_end *one, struct rig_end *other)
{
	connect_to(one, &other->own);
	connect_to(other, &one->own);
}

void open_pair(const char *text)
{
	start_fabric(text);
	open_end(&a, "a", "n");
	open_end(&b, "b", "n");
}

void start_pair(const char *text)
{
	open_pair(text);
	connect_ends(&a, &b);
}

void set_state(struct rig_end *end, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	assert_int_equal(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE), 0);
}

int try_post(struct rig_end *end, enum ibv_wr_opcode opcode, uint32_t size, unsigned flags)
{
	struct ibv_sge sge = { (uintptr_t)end->buffer, size, end->mr->lkey };
	struct ibv_send_wr *bad, wr = { .wr_id = size,
					.sg_list = &sge,
					.num_sge = size > 0,
					.opcode = opcode,
					.send_flags = flags,
					.imm_data = size + 1,
					.wr.rdma = { end->peer.buffer, end->peer.rkey } };

	return ibv_post_send(end->qp, &wr, &bad);
}

void post(struct rig_end *end, enum ibv_wr_opcode opcode, uint32_t size)
{
	assert_int_equal(try_post(end, opcode, size, IBV_SEND_SIGNALED), 0);
}

void post_receive(struct rig_end *end, uint32_t size)
{
	struct ibv_sge sge = { (uintptr_t)end->buffer, size, end->mr->lkey };
	struct ibv_recv_wr *bad, wr = { .sg_list = &sge, .num_sge = size > 0 };

	assert_int_equal(ibv_post_recv(end->qp, &wr, &bad), 0);
}

struct ibv_wc next_completion(struct rig_end *end)
{
	time_t start = time(NULL);
	struct ibv_wc wc;
	int found;

	while (!(found = ibv_poll_cq(end->cq, 1, &wc)))
		assert_true(time(NULL) - start < PATIENCE_SECONDS);
	assert_int_equal(found, 1);
	return wc;
}

struct ibv_wc expect_status(struct rig_end *end, enum ibv_wc_status status)
{
	struct ibv_wc wc = next_completion(end);

	assert_int_equal(wc.status, status);
	return wc;
}

void expect_no_completion(struct rig_end *end)
{
	struct ibv_wc wc;

	sim->wait_idle();
	assert_int_equal(ibv_poll_cq(end->cq, 1, &wc), 0);
}

void expect_transfer(struct rig_end *from, struct rig_end *to, uint32_t size)
{
	static uint64_t seed = 1000;

	fill(from->buffer, size, ++seed);
	post_receive(to, 0);
	post(from, IBV_WR_RDMA_WRITE_WITH_IMM, size);
	expect_status(from, IBV_WC_SUCCESS);
	assert_int_equal(expect_status(to, IBV_WC_SUCCESS).byte_len, size);
	assert_int_equal(words_filled(to->buffer, size, seed), size / 8);
}

int next_event(struct rig_end *end)
{
	struct pollfd ready = { .fd = end->context->async_fd, .events = POLLIN };
	struct ibv_async_event event;

	if (!poll(&ready, 1, 0))
		return -1;
	assert_int_equal(ibv_get_async_event(end->context, &event), 0);
	ibv_ack_async_event(&event);
	return event.event_type;
}

void *start_with_gpu(const char *text, const char *nic)
{
	void *memory;

	start_fabric(text);
	open_end(&a, "a", "n");
	open_end(&b, "b", nic);
	memory = sim->gpu_alloc(0, MIB);
	use_memory(&b, memory, ibv_reg_mr(b.pd, memory, MIB, RIGHTS));
	connect_ends(&a, &b);
	return sim->gpu_view(memory);
}

void deliver(uint32_t size, uint64_t seed)
{
	fill(a.buffer, size, seed);
	post_receive(&b, 0);
	post(&a, IBV_WR_RDMA_WRITE_WITH_IMM, size);
	expect_status(&a, IBV_WC_SUCCESS);
	expect_status(&b, IBV_WC_SUCCESS);
}

void flush_through(const char *nic, uint32_t size)
{
	struct rig_end flush;

	open_end(&flush, "b", nic);
	connect_to(&flush, &flush.own);
	flush.peer.buffer = b.own.buffer;
	flush.peer.rkey = ibv_reg_mr(flush.pd, b.buffer, MIB, RIGHTS)->rkey;
	post(&flush, IBV_WR_RDMA_READ, size);
	expect_status(&flush, IBV_WC_SUCCESS);
}

void fill(void *buffer, size_t size, uint64_t seed)
{
	for (size_t i = 0; i < size / 8; i++)
		((uint64_t *)buffer)[i] = seed << 32 | i;
}

size_t words_filled(const void *buffer, size_t size, uint64_t seed)
{
	size_t count = 0;

	for (size_t i = 0; i < size / 8; i++)
		count += ((const uint64_t *)buffer)[i] == (seed << 32 | i);
	return count;
}
