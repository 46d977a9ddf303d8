/* What the files of this folder share. Unless it says otherwise, a function is for any thread. */
#ifndef RW_DEVICE_INTERNAL_H
#define RW_DEVICE_INTERNAL_H

#include "base/sysfs.h"
#include <net/if.h>

#include "device/port.h"

#define RW_DEVICE_NODES "/dev/infiniband"
#define RW_VENDOR_MELLANOX 0x02c9

/* sysfs.c. Of a PCI function's folder, which may be NULL. -1: unknown. */
int rw_sysfs_numa_node(const char *folder);

/* The driver of a NIC's PCI function; "unknown" if it has none. */
#define RW_DRIVER_NAME_BYTES 32
void rw_sysfs_driver(const char *nic, char name[RW_DRIVER_NAME_BYTES]);

/* Slow. Searches a NIC's vital product data, which only root can read. */
bool rw_sysfs_vpd_holds(const char *nic, const char *text);

/* nic.c: opening gives a NIC that can be queried; preparing, one that can be used. */
int rw_nic_open(struct ibv_device *device, struct rw_nic **nic);
int rw_nic_prepare(struct rw_nic *nic);
void rw_nic_close(struct rw_nic *nic);

/* The name of a variable that makes its driver unsafe for us; NULL if none is set. */
const char *rw_variable_that_removes_locks(const struct rw_nic *nic);

/* port_table.c, while the ports are being opened. The table closes the NIC of a port it adopts. */
void rw_port_adopt(const struct rw_port *found);
bool rw_nic_is_adopted(const struct rw_nic *nic);

/* At any time. False: the table is full. */
bool rw_nic_adopt(struct rw_nic *nic);

/* The port that had this index before rw_ports_close(). Its NIC is gone. */
const struct rw_port *rw_port_as_it_was(unsigned index);

/* port_reopen.c, likewise. Keeping fixes the open ports as those of every later start. */
void rw_ports_keep(void);
bool rw_ports_are_kept(void);
int rw_ports_reopen(struct ibv_device **devices, struct rw_why *why);

/* port_read.c */
struct rw_port_facts {
	enum ibv_port_state state;
	int gid_slots;
	int pkey_slots;
	uint8_t max_mtu;
};

/* Fills in all of status but the addresses, unless the link is down, and leaves it down. */
int rw_port_read(struct rw_port *port, struct rw_port_status *status, struct rw_port_facts *facts);

/* The sysfs folder of the PCI function by which its data leaves for the GPU; may be NULL. */
static inline const char *rw_port_folder(const struct rw_port *port)
{
	return port->data_direct ? port->nic->data_direct_folder : port->nic->pci_folder;
}

/* port.c */
unsigned rw_port_count_bond_members(struct rw_port *port);
int rw_port_interface(const struct rw_port *port, unsigned gid_index, char name[IF_NAMESIZE]);

enum rw_port_warning {
	RW_WARNED_GID_INDEX = 1,
	RW_WARNED_GID_FILTER = 2,
	RW_WARNED_PKEY = 4,
	RW_WARNED_BETTER_GID = 8,
};

/* True the first time only. */
static inline bool rw_port_should_warn(struct rw_port *port, enum rw_port_warning warning)
{
	return !(atomic_fetch_or(&port->warned, warning) & warning);
}

/* gid.c */
bool rw_gid_is_ipv4(const struct rw_gid *gid);
bool rw_gid_is_link_local(const struct rw_gid *gid);
bool rw_gid_in_prefix(const struct rw_gid *gid, const uint8_t *prefix, bool ipv4, int bits);

/* The LID by which routers reach an InfiniBand port; 0 if it has none. */
uint16_t rw_gid_floating_lid(const struct rw_gid *gid);
bool rw_gids_share_ib_subnet(const struct rw_gid *a, const struct rw_gid *b);

/* gid_choice.c: fills in status->gids. */
void rw_port_choose_gids(struct rw_port *port, int slots, struct rw_port_status *status);

/* Its best entry in that subnet, if a setting keeps it from use; else NULL. Names the setting. */
const char *rw_port_find_barred_gid(const struct rw_port *port, const struct rw_gid *peer,
				    struct rw_gid *gid);

/* advice.c: as rw_explain_better_gid(), with a warning the first time. */
void rw_note_better_gid(struct rw_port *port, const struct rw_gid *peer, struct rw_why *why);

/* pkey.c */
void rw_port_choose_pkey(struct rw_port *port, int slots, struct rw_port_status *status);

/* Changes the key to one that the peer's admits, if need be and if the choice is ours. */
void rw_port_match_pkey(struct rw_port *port, uint16_t peer, uint16_t *pkey, uint16_t *index);

unsigned rw_port_count_pkeys(struct rw_port *port);

/* Appends "0:0x7fff, 1:0x8012". */
void rw_port_list_pkeys(struct rw_port *port, struct rw_why *why);

/* left_out.c, while the ports are being opened. number 0 means the whole NIC. */
void rw_left_out_clear(void);
RW_PRINTF(4, 5)
void rw_leave_out(const char *nic, int number, enum rw_left_out_kind kind, const char *format, ...);
bool rw_left_out_is_incomplete(void);
void rw_left_out_log(void);

/* Writes that no port is usable, and why. */
void rw_left_out_explain(struct rw_why *why);

/* reasons.c: these leave a port or a NIC out, with the real reason. */
bool rw_leave_out_if_wrong_kind(const struct rw_port *port);
void rw_leave_out_inactive(const struct rw_port *port, enum ibv_port_state state);
void rw_leave_out_unaddressed(struct rw_port *port);

/* "is an iWARP device ..."; NULL for one that speaks InfiniBand or RoCE. Static. */
const char *rw_transport_reason(enum ibv_transport_type transport);

/* These write what follows the NIC's name in a sentence. again: "" or " again". */
void rw_describe_open_failure(const struct ibv_device *device, int err, const char *again,
			      struct rw_why *why);
void rw_describe_setup_failure(int err, const char *again, struct rw_why *why);

/* unlisted.c: leaves out a NIC that the kernel has and libibverbs does not list. */
void rw_leave_out_unlisted(const char *nic);

/* For a host on which neither has any. err: why the list failed, or 0. */
void rw_explain_no_device(int err, struct rw_why *why);

/* hca_check.c: notes entries of NCCL_IB_HCA that give no port, or more than they seem to. */
struct rw_name_list;
void rw_check_hca_list(const struct rw_name_list *list);

/* port_settings.c: notes other settings that mean nothing, or do harm, with the open ports. */
void rw_check_settings_against_ports(void);

#endif
