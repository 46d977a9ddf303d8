/* What a ConnectX-7 says about itself. */
#include "connectx/nic/command.h"
#include "connectx/nic/events.h"
#include "connectx/nic/uar.h"

int get_context(const struct call *call)
{
	struct ib_uverbs_get_context_resp response = { .num_comp_vectors = 1 };
	const struct mlx5_ib_alloc_ucontext_resp driver = {
		.qp_tab_size = 1 << 18,
		.bf_reg_size = BLUEFLAME_REGISTER_BYTES,
		.tot_bfregs = 0, /* UAR pages are allocated on demand, as since Linux 5.7 */
		.cache_line_size = 64,
		.max_sq_desc_sz = 1024,
		.max_rq_desc_sz = 512,
		.max_send_wqebb = MAX_QUEUE_ENTRIES,
		.max_recv_wr = MAX_QUEUE_ENTRIES,
		.num_ports = 1,
		.comp_mask = MLX5_IB_ALLOC_UCONTEXT_RESP_MASK_ECE,
		.response_length = sizeof(driver),
		.cqe_version = 1,
		.log_uar_size = 12,
		.num_uars_per_page = 1,
	};
	const int events = events_open((struct context *)call->context);

	if (events < 0)
		return -events;
	response.async_fd = (uint32_t)events;
	GIVE(call, CORE_OUT, response);
	GIVE(call, UHW_OUT, driver);
	return 0;
}

int query_device(const struct call *call)
{
	const unsigned nic = call->context->nic->number;
	const unsigned card = nic - nic % CONNECTX_HOST_NICS % this_host()->functions;
	const struct ib_uverbs_ex_query_device_resp response = {
		.base = {
			.fw_ver = 28ULL << 32 | 39 << 16 | 1002,
			.node_guid = htobe64(nic_address(nic)),
			.sys_image_guid = htobe64(nic_address(card)),
			.max_mr_size = UINT64_MAX,
			.page_size_cap = -(uint64_t)PAGE_BYTES,
			.vendor_id = 0x02c9,
			.vendor_part_id = 0x1021,
			.max_qp = 1 << 17,
			.max_qp_wr = MAX_QUEUE_ENTRIES,
			.max_sge = 30,
			.max_sge_rd = 30,
			.max_cq = 1 << 24,
			.max_cqe = (1 << 22) - 1,
			.max_mr = 1 << 24,
			.max_pd = 1 << 23,
			.max_qp_rd_atom = MAX_READS,
			.max_qp_init_rd_atom = MAX_READS,
			.max_pkeys = 1,
			.phys_port_cnt = 1,
		},
		.response_length = sizeof(response),
	};

	if (!call_attribute(call, UVERBS_ATTR_CORE_OUT))
		return ENOSPC; /* how libibverbs probes for this method */
	GIVE(call, CORE_OUT, response);
	return 0;
}

int query_port(const struct call *call)
{
	const bool infiniband = this_host()->infiniband, up = is_port_up(call->context->nic);
	const struct ib_uverbs_query_port_resp response = {
		.max_msg_sz = 1 << 30,
		.gid_tbl_len = gid_count(),
		.pkey_tbl_len = 1,
		.lid = infiniband ? nic_address(call->context->nic->number) : 0,
		.state = up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.active_width = 2,        /* four lanes */
		.active_speed = 128,      /* of 100 Gb/s */
		.phys_state = up ? 5 : 2, /* link up, or polling */
		.link_layer = infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET,
		.flags = infiniband ? 0 : IBV_QPF_GRH_REQUIRED,
	};
	struct ib_uverbs_query_port command;

	TAKE(call, CORE_IN, command);
	if (command.port_num != 1)
		return EINVAL;
	GIVE(call, CORE_OUT, response);
	return 0;
}
