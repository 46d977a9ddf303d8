#include "dl/verbs.h"

#define AT(field) offsetof(struct rw_verbs, field)

static const char *const verbs_files[] = { "libibverbs.so.1", "libibverbs.so", NULL };

static const struct rw_symbol verbs_symbols[] = {
	{ "ibv_fork_init", AT(fork_init), "IBVERBS_1.1", false },
	{ "ibv_get_device_list", AT(get_device_list), "IBVERBS_1.1", false },
	{ "ibv_free_device_list", AT(free_device_list), "IBVERBS_1.1", false },
	{ "ibv_get_device_name", AT(get_device_name), "IBVERBS_1.1", false },
	{ "ibv_get_device_guid", AT(get_device_guid), "IBVERBS_1.1", false },
	{ "ibv_open_device", AT(open_device), "IBVERBS_1.1", false },
	{ "ibv_close_device", AT(close_device), "IBVERBS_1.1", false },
	{ "ibv_query_device", AT(query_device), "IBVERBS_1.1", false },
	{ "ibv_query_port", AT(query_port), "IBVERBS_1.1", false },
	{ "ibv_query_gid", AT(query_gid), "IBVERBS_1.1", false },
	{ "ibv_query_pkey", AT(query_pkey), "IBVERBS_1.1", false },
	{ "ibv_get_async_event", AT(get_async_event), "IBVERBS_1.1", false },
	{ "ibv_ack_async_event", AT(ack_async_event), "IBVERBS_1.1", false },
	{ "ibv_alloc_pd", AT(alloc_pd), "IBVERBS_1.1", false },
	{ "ibv_dealloc_pd", AT(dealloc_pd), "IBVERBS_1.1", false },
	{ "ibv_reg_mr", AT(reg_mr), "IBVERBS_1.1", false },
	{ "ibv_dereg_mr", AT(dereg_mr), "IBVERBS_1.1", false },
	{ "ibv_create_cq", AT(create_cq), "IBVERBS_1.1", false },
	{ "ibv_destroy_cq", AT(destroy_cq), "IBVERBS_1.1", false },
	{ "ibv_create_qp", AT(create_qp), "IBVERBS_1.1", false },
	{ "ibv_modify_qp", AT(modify_qp), "IBVERBS_1.1", false },
	{ "ibv_destroy_qp", AT(destroy_qp), "IBVERBS_1.1", false },
	{ "ibv_qp_to_qp_ex", AT(qp_to_qp_ex), "IBVERBS_1.6", true },
	{ "ibv_reg_mr_iova2", AT(reg_mr_iova2), "IBVERBS_1.8", true },
	{ "ibv_query_ece", AT(query_ece), "IBVERBS_1.10", true },
	{ "ibv_set_ece", AT(set_ece), "IBVERBS_1.10", true },
	{ "_ibv_query_gid_ex", AT(query_gid_ex), "IBVERBS_1.11", true },
	{ "ibv_reg_dmabuf_mr", AT(reg_dmabuf_mr), "IBVERBS_1.12", true },
	{ "ibv_is_fork_initialized", AT(is_fork_initialized), "IBVERBS_1.13", true },
	{ "ibv_query_port_speed", AT(query_port_speed), "IBVERBS_1.16", true },
};

struct rw_verbs rw_verbs;
struct rw_library rw_verbs_library = RW_LIBRARY(
	verbs_files, verbs_symbols, rw_verbs,
	"Install libibverbs1 and ibverbs-providers (Debian, Ubuntu) or libibverbs (Fedora, RHEL).");
