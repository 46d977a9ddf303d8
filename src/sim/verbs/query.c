/* The verbs that describe a device and its ports. */
#include <endian.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "sim/verbs/driver.h"

#undef ibv_query_port

/* struct ibv_port_attr over the years: what the plain symbol fills, and active_speed_ex. */
#define OLD_PORT_ATTR_SIZE 48
#define SPEED_EX_OFFSET 52

#define PHYS_POLLING 2
#define PHYS_LINK_UP 5

static int ask(struct ibv_context *ibv, enum sim_verb verb, enum sim_op op, uint32_t port,
	       uint32_t index, struct sim_reply *reply)
{
	struct sim_verbs_context *context = sim_context_of(ibv);
	struct sim_request request = {
		.op = op, .handle = context->handle, .number = port, .index = index
	};
	int err = verb == SIM_VERB_COUNT ? 0 : sim_verb_fails(context, verb);

	return err ? err : sim_call(context, &request, reply);
}

static const struct sim_port_spec *port_of(struct ibv_context *context, uint32_t number)
{
	return &sim_session.spec->ports[sim_context_of(context)->nic->first_port + number - 1];
}

static int minus_one_on(int err)
{
	if (err)
		errno = err;
	return err ? -1 : 0;
}

SIM_EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	const struct sim_nic_spec *nic = sim_context_of(context)->nic;
	struct sim_reply reply;
	int err = ask(context, SIM_VERB_QUERY_DEVICE, SIM_OP_QUERY_DEVICE, 0, 0, &reply);
	uint32_t card = nic->pci.address >> 8;

	if (err)
		return err;
	*attr = (struct ibv_device_attr){
		.fw_ver = "1.0.0",
		.node_guid = htobe64(nic->guid),
		.sys_image_guid = htobe64(nic->guid),
		.max_mr_size = UINT64_MAX,
		.page_size_cap = ~0xfffULL,
		.vendor_id = nic->profile.mlx5 ? 0x02c9 : nic->profile.vendor,
		.vendor_part_id = nic->profile.part,
		.max_qp = (int)nic->max_qp,
		.max_qp_wr = (int)nic->profile.max_qp_wr,
		.device_cap_flags = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID |
				    IBV_DEVICE_RC_RNR_NAK_GEN,
		.max_sge = (int)nic->profile.max_sge,
		.max_sge_rd = (int)nic->profile.max_sge,
		.max_cq = (int)nic->max_cq,
		.max_cqe = (int)nic->profile.max_cqe,
		.max_mr = (int)nic->max_mr,
		.max_pd = (int)nic->max_pd,
		.max_qp_rd_atom = (int)nic->profile.rd_atomic,
		.max_res_rd_atom = (int)(nic->profile.rd_atomic * nic->max_qp),
		.max_qp_init_rd_atom = (int)nic->profile.rd_atomic,
		.atomic_cap = nic->profile.atomics ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE,
		.max_pkeys = SIM_MAX_PKEYS,
		.phys_port_cnt = (uint8_t)nic->port_count,
	};

	/* The functions of one card share a system image. */
	for (const struct sim_nic_spec *other = nic; nic->pci.address != SIM_NONE &&
						     other > sim_session.spec->nics &&
						     (--other)->host == nic->host;) {
		if (other->pci.address >> 8 == card)
			attr->sys_image_guid = htobe64(other->guid);
	}
	return 0;
}

enum ibv_port_state sim_verbs_port_state(enum sim_port_state state)
{
	static const enum ibv_port_state states[] = { IBV_PORT_ACTIVE, IBV_PORT_DOWN,
						      IBV_PORT_INIT };

	return states[state];
}

static int query_port(struct ibv_context *context, uint8_t number, struct ibv_port_attr *out,
		      size_t size)
{
	union {
		struct ibv_port_attr attr;
		char bytes[SPEED_EX_OFFSET + sizeof(uint32_t)];
	} full = { .bytes = { 0 } };
	struct ibv_port_attr *attr = &full.attr;
	const struct sim_port_spec *port;
	struct sim_reply reply;
	int err = ask(context, SIM_VERB_QUERY_PORT, SIM_OP_QUERY_PORT, number, 0, &reply);
	uint32_t speed;
	bool ib;

	if (err)
		return err;
	port = port_of(context, number);
	ib = port->link == SIM_LINK_IB;
	sim_rate_codes(port->rate, &attr->active_width, &speed);
	attr->state = sim_verbs_port_state(reply.port.state);
	attr->phys_state = attr->state == IBV_PORT_DOWN ? PHYS_POLLING : PHYS_LINK_UP;
	attr->max_mtu = (enum ibv_mtu)(__builtin_ctz(port->max_mtu) - 7);
	attr->active_mtu = (enum ibv_mtu)(__builtin_ctz(port->mtu) - 7);
	attr->gid_tbl_len = (int)port->gid_table;
	attr->port_cap_flags = ib ? 0 : IBV_PORT_IP_BASED_GIDS;
	attr->max_msg_sz = SIM_MAX_MESSAGE;
	attr->pkey_tbl_len = (uint16_t)port->pkey_count;
	attr->lid = (uint16_t)reply.port.lid;
	attr->sm_lid = ib;
	attr->max_vl_num = 1;
	attr->active_speed = (uint8_t)sim_min(speed, 128);
	attr->link_layer = ib ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
	if (sim_context_of(context)->nic->transport == SIM_TRANSPORT_EFA)
		attr->link_layer = IBV_LINK_LAYER_UNSPECIFIED;
	attr->flags = !ib || port->grh ? IBV_QPF_GRH_REQUIRED : 0;
	memcpy(full.bytes + SPEED_EX_OFFSET, &speed, sizeof(speed));
	memcpy(out, &full, sim_min(size, sizeof(full)));
	return 0;
}

SIM_EXPORT int ibv_query_port(struct ibv_context *context, uint8_t number,
			      struct _compat_ibv_port_attr *attr)
{
	return query_port(context, number, (struct ibv_port_attr *)attr, OLD_PORT_ATTR_SIZE);
}

void sim_install_queries(struct verbs_context *verbs)
{
	verbs->query_port = query_port;
}

int sim_query_port_speed(struct ibv_context *context, uint32_t port, uint64_t *speed)
{
	struct sim_reply reply;
	int err = ask(context, SIM_VERB_QUERY_PORT_SPEED, SIM_OP_QUERY_PORT, port, 0, &reply);

	if (!err)
		*speed = port_of(context, port)->rate / 100000000;
	return err;
}

SIM_EXPORT int ibv_query_gid(struct ibv_context *context, uint8_t port, int index,
			     union ibv_gid *gid)
{
	struct sim_reply reply = { 0 };
	int err = ask(context, SIM_VERB_QUERY_GID, SIM_OP_QUERY_GID, port, (uint32_t)index, &reply);

	if (err && err != ENODATA)
		return minus_one_on(err);
	memcpy(gid->raw, reply.gid.raw, sizeof(gid->raw));
	/* Its only GID is a MAC address. */
	if (sim_context_of(context)->nic->transport == SIM_TRANSPORT_IWARP)
		*gid = (union ibv_gid){ .raw = { index ? 0 : 2, [5] = index ? 0 : port } };
	return 0;
}

/* Its netdevs are in no network namespace, so they have no index. */
static int read_gid(struct ibv_context *context, enum sim_verb verb, uint32_t port, uint32_t index,
		    struct ibv_gid_entry *entry)
{
	struct sim_reply reply;
	int err = ask(context, verb, SIM_OP_QUERY_GID, port, index, &reply);

	if (err)
		return err;
	*entry = (struct ibv_gid_entry){ .gid_index = index,
					 .port_num = port,
					 .gid_type = reply.gid.type };
	memcpy(entry->gid.raw, reply.gid.raw, sizeof(entry->gid.raw));
	return 0;
}

int sim_query_gid_ex(struct ibv_context *context, uint32_t port, uint32_t index,
		     struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	if (flags || entry_size < sizeof(*entry))
		return EINVAL;
	return read_gid(context, SIM_VERB_QUERY_GID_EX, port, index, entry);
}

ssize_t sim_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			    size_t max_entries, uint32_t flags, size_t entry_size)
{
	int err = sim_verb_fails(sim_context_of(context), SIM_VERB_QUERY_GID_TABLE);
	struct ibv_gid_entry entry;
	size_t count = 0;

	if (err || flags || entry_size < sizeof(entry))
		return err ? -err : -EINVAL;
	for (uint32_t port = 1; port <= sim_context_of(context)->nic->port_count; port++) {
		for (uint32_t index = 0; index < port_of(context, port)->gid_table; index++) {
			err = read_gid(context, SIM_VERB_COUNT, port, index, &entry);
			if (err == ENODATA)
				continue;
			if (err || count == max_entries)
				return err ? -err : -EINVAL;
			memcpy((char *)entries + count++ * entry_size, &entry, sizeof(entry));
		}
	}
	return (ssize_t)count;
}

/* Private to rdma-core, but ibv_devinfo calls it. 0 is IB or RoCE v1, and 1 is RoCE v2. */
SIM_EXPORT int ibv_query_gid_type(struct ibv_context *context, uint8_t port, unsigned index,
				  int *type);
SIM_EXPORT int ibv_query_gid_type(struct ibv_context *context, uint8_t port, unsigned index,
				  int *type)
{
	struct ibv_gid_entry entry = { 0 };
	int err = read_gid(context, SIM_VERB_COUNT, port, index, &entry);

	*type = entry.gid_type == IBV_GID_TYPE_ROCE_V2;
	return minus_one_on(err == ENODATA ? 0 : err);
}

SIM_EXPORT int ibv_query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	struct sim_reply reply;
	int err = ask(context, SIM_VERB_QUERY_PKEY, SIM_OP_QUERY_PKEY, port, 0, &reply);

	if (!err && (uint32_t)index >= port_of(context, port)->pkey_count)
		err = EINVAL;
	if (!err)
		*pkey = htobe16(port_of(context, port)->pkeys[index]);
	return minus_one_on(err);
}

int sim_get_pkey_index(struct ibv_context *context, uint8_t port, __be16 pkey)
{
	struct sim_reply reply;
	int err = ask(context, SIM_VERB_GET_PKEY_INDEX, SIM_OP_QUERY_PKEY, port, 0, &reply);

	for (uint32_t i = 0; !err && i < port_of(context, port)->pkey_count; i++) {
		if (port_of(context, port)->pkeys[i] == be16toh(pkey))
			return (int)i;
	}
	return minus_one_on(err ? err : ENOENT);
}

SIM_EXPORT int ibv_read_sysfs_file(const char *folder, const char *file, char *out, size_t size);
SIM_EXPORT int ibv_read_sysfs_file(const char *folder, const char *file, char *out, size_t size)
{
	char path[PATH_MAX];
	ssize_t length;
	int fd;

	snprintf(path, sizeof(path), "%s/%s", folder, file);
	fd = size ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	if (fd < 0)
		return -1;
	length = read(fd, out, size - 1);
	close(fd);
	if (length > 0 && out[length - 1] == '\n')
		length--;
	if (length >= 0)
		out[length] = '\0';
	return (int)length;
}
