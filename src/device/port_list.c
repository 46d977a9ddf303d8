/*
 * Decides which ports to use. The candidates are the ports that NCCL's own transport would list,
 * in its order; those that could only do harm are then left out.
 */
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/name_list.h"
#include "base/settings.h"
#include "device/candidate.h"
#include "device/internal.h"
#include "dl/mlx5.h"
#include "dl/verbs.h"

struct survey {
	struct rw_name_list filter;
	struct rw_candidate *candidates;
	unsigned count;
	struct rw_nic **nics; /* all that are open */
	unsigned nic_count;
};

static void leave_out_by_setting(const char *nic, int number)
{
	rw_leave_out(nic, number, RW_LEFT_OUT_SETTING, "is not selected by NCCL_IB_HCA=%.150s",
		     rw_settings.hca);
}

static bool nccl_would_list(const struct survey *survey, struct rw_port *port)
{
	const char *nic = port->nic->name;
	struct rw_port_status *status = &port->initial;
	struct rw_port_facts facts;
	int err;

	if (!rw_name_list_allows(&survey->filter, nic, port->number)) {
		leave_out_by_setting(nic, port->number);
		return false;
	}
	err = rw_port_read(port, status, &facts);
	if (err) {
		rw_leave_out(nic, port->number, RW_LEFT_OUT_OTHER,
			     "cannot be queried (%s; check dmesg)", rw_errno_text(err));
		return false;
	}
	port->gid_slots = facts.gid_slots;
	port->max_mtu = facts.max_mtu;
	if (facts.state != IBV_PORT_ACTIVE)
		rw_leave_out_inactive(port, facts.state);
	else if (status->link_layer == IBV_LINK_LAYER_INFINIBAND ||
		 status->link_layer == IBV_LINK_LAYER_ETHERNET)
		return true;
	else if (!rw_leave_out_if_wrong_kind(port))
		rw_leave_out(nic, port->number, RW_LEFT_OUT_LINK_LAYER,
			     "is neither InfiniBand nor Ethernet");
	return false;
}

/* There is room for it. */
static void add_candidate(struct survey *survey, const struct rw_port *seen, bool data_direct)
{
	const struct rw_name_entry *entry =
		rw_name_list_find(&survey->filter, seen->nic->name, seen->number);
	struct rw_candidate *candidate = &survey->candidates[survey->count];
	struct rw_port *port = &candidate->port;

	*candidate = (struct rw_candidate){
		.port = *seen,
		.found_as = survey->count++,
		.named = entry && !strcmp(entry->name, seen->nic->name),
	};
	port->data_direct = data_direct;
	port->rail = (int16_t)(entry ? entry->rail : -1);
	port->plane = (int16_t)(entry ? entry->plane : -1);
	rw_append(port->name, sizeof(port->name), "%s%s:%u", port->nic->name,
		  data_direct ? "_dma" : "", port->number);
	port->pci = rw_pci_parse(rw_port_folder(port));
	port->nic_pci = rw_pci_parse(port->nic->pci_folder);
	port->numa_node = rw_sysfs_numa_node(rw_port_folder(port));
}

static int survey_ports(struct survey *survey, struct rw_nic *nic)
{
	size_t room = survey->count + 2 * (size_t)nic->limits.phys_port_cnt + 1;
	struct rw_candidate *grown = realloc(survey->candidates, room * sizeof(*grown));

	if (!grown)
		return -ENOMEM;
	survey->candidates = grown;

	for (int number = 1; number <= nic->limits.phys_port_cnt; number++) {
		struct rw_port port = { .nic = nic, .number = (uint8_t)number };
		int err;

		if (!nccl_would_list(survey, &port))
			continue;
		err = nic->pd ? 0 : rw_nic_prepare(nic);
		if (err)
			return err;
		if (!nic->data_direct_folder || rw_settings.data_direct == 2)
			add_candidate(survey, &port, false);
		if (nic->data_direct_folder)
			add_candidate(survey, &port, true);
	}
	return 0;
}

/* Opening takes milliseconds, so it is worth knowing beforehand. */
static bool may_have_selected_ports(const struct rw_name_list *filter, const char *name)
{
	const struct rw_name_entry *entry = rw_name_list_find(filter, name, RW_ANY_PORT);

	if (filter->inverted && entry && entry->port != RW_ANY_PORT)
		return true;
	return rw_name_list_allows(filter, name, RW_ANY_PORT);
}

static void survey_device(struct survey *survey, struct ibv_device *device)
{
	const char *name = rw_verbs.get_device_name(device);
	unsigned count_before = survey->count;
	const char *variable;
	struct rw_nic *nic;
	struct rw_why why;
	int err;

	if (!may_have_selected_ports(&survey->filter, name)) {
		leave_out_by_setting(name, 0);
		return;
	}
	err = rw_nic_open(device, &nic);
	if (err) {
		rw_describe_open_failure(device, err, "", &why);
		rw_leave_out(name, 0, RW_LEFT_OUT_CANNOT_OPEN, "%s", why.text);
		return;
	}
	survey->nics[survey->nic_count++] = nic;
	variable = rw_variable_that_removes_locks(nic);
	if (variable) {
		rw_leave_out(
			name, 0, RW_LEFT_OUT_OTHER,
			"would run without its driver's locks, which Railweave needs (unset %s)",
			variable);
		return;
	}
	err = survey_ports(survey, nic);
	if (err) {
		survey->count = count_before;
		rw_describe_setup_failure(err, "", &why);
		rw_leave_out(name, 0, RW_LEFT_OUT_OTHER, "%s", why.text);
	}
}

static bool is_listed(struct ibv_device **devices, const char *name)
{
	while (*devices && strcmp(rw_verbs.get_device_name(*devices), name) != 0)
		devices++;
	return *devices;
}

static void survey_unlisted(const struct survey *survey, struct ibv_device **devices)
{
	DIR *nics = opendir(RW_SYSFS_NICS);
	const struct dirent *entry;

	if (!nics)
		return;
	while ((entry = readdir(nics))) {
		if (entry->d_name[0] == '.' || is_listed(devices, entry->d_name))
			continue;
		if (may_have_selected_ports(&survey->filter, entry->d_name))
			rw_leave_out_unlisted(entry->d_name);
		else
			leave_out_by_setting(entry->d_name, 0);
	}
	closedir(nics);
}

static int survey_devices(struct survey *survey, struct ibv_device **devices, int count)
{
	survey->nics = calloc((size_t)count + 1, sizeof(struct rw_nic *));
	if (!survey->nics)
		return -ENOMEM;
	rw_name_list_parse(rw_settings.hca, &survey->filter);
	for (int i = 0; i < count; i++)
		survey_device(survey, devices[i]);
	survey_unlisted(survey, devices);
	return 0;
}

static int compare_by_pci(const void *left, const void *right)
{
	const struct rw_candidate *a = left;
	const struct rw_candidate *b = right;
	/* As an unsigned number, an unknown address comes last. */
	uint64_t a_pci = (uint64_t)a->port.nic_pci;
	uint64_t b_pci = (uint64_t)b->port.nic_pci;

	if (a_pci != b_pci)
		return a_pci < b_pci ? -1 : 1;
	return a->found_as < b->found_as ? -1 : 1;
}

static void number_as_nccl_does(struct survey *survey)
{
	int listed = 0;

	if (rw_settings.pci_order && survey->count)
		qsort(survey->candidates, survey->count, sizeof(*survey->candidates),
		      compare_by_pci);
	for (unsigned i = 0; i < survey->count; i++) {
		struct rw_port *port = &survey->candidates[i].port;
		bool known = rw_fits_nccls_list(&survey->candidates[i]) && !rw_settings.hca_tidied;

		port->nccl_index = known ? listed++ : -1;
		port->nccl_number = port->number;
		for (unsigned j = 0; j < i && port->pci != RW_PCI_UNKNOWN; j++)
			port->nccl_number += rw_pci_card(survey->candidates[j].port.pci) ==
					     rw_pci_card(port->pci);
	}
}

static void drop_unreachable(struct survey *survey)
{
	for (unsigned i = 0; i < survey->count; i++) {
		struct rw_port *port = &survey->candidates[i].port;

		if (rw_leave_out_if_wrong_kind(port))
			continue;
		rw_port_query(port, &port->initial);
		survey->candidates[i].usable = port->initial.up;
		if (!port->initial.up)
			rw_leave_out_unaddressed(port);
	}
}

static void adopt(const struct rw_port *port)
{
	if (rw_port_count() < RW_MAX_PORTS)
		rw_port_adopt(port);
	else
		rw_leave_out(port->nic->name, port->number, RW_LEFT_OUT_LIMIT,
			     "is past the limit of %d ports (choose among them with NCCL_IB_HCA)",
			     RW_MAX_PORTS);
}

static void choose_ports(struct survey *survey)
{
	if (!survey->count)
		return;
	number_as_nccl_does(survey);
	rw_assign_rails(survey->candidates, survey->count);
	drop_unreachable(survey);
	rw_drop_lesser_link_layer(survey->candidates, survey->count);
	for (unsigned i = 0; i < survey->count; i++)
		if (survey->candidates[i].usable)
			adopt(&survey->candidates[i].port);
}

static void end_survey(struct survey *survey)
{
	for (unsigned i = 0; i < survey->nic_count; i++)
		if (!rw_nic_is_adopted(survey->nics[i]))
			rw_nic_close(survey->nics[i]);
	free(survey->nics);
	free(survey->candidates);
}

static int load_libraries(struct rw_why *why)
{
	struct rw_why unused;
	int err;

	rw_library_forget(&rw_verbs_library);
	if (rw_settings.verbs_lib && rw_library_load(&rw_verbs_library, rw_settings.verbs_lib, why))
		rw_settings_note(RW_NOTE_DOUBTFUL, "NCCL_IBVERBS_LIB",
				 "NCCL_IBVERBS_LIB is passed over for the system's library. %.600s",
				 why->text);
	err = rw_library_load(&rw_verbs_library, NULL, why);
	if (err)
		return err;

	/* This fails if the application has already registered memory; that is its own affair. */
	if (!rw_verbs.is_fork_initialized || rw_verbs.is_fork_initialized() == IBV_FORK_DISABLED)
		rw_verbs.fork_init();
	if (rw_settings.data_direct)
		rw_library_load(&rw_mlx5_library, NULL, &unused);
	return 0;
}

static int open_afresh(struct ibv_device **devices, int count, struct rw_why *why)
{
	struct survey survey = { .count = 0 };

	if (survey_devices(&survey, devices, count))
		return rw_explain(why, -ENOMEM, "Out of memory while listing the ports.");
	choose_ports(&survey);
	end_survey(&survey);
	rw_check_hca_list(&survey.filter);
	if (rw_port_count()) {
		rw_left_out_log();
		rw_check_settings_against_ports();
		return 0;
	}
	if (rw_left_out_count())
		rw_left_out_explain(why);
	else
		rw_explain_no_device(0, why);
	return -ENODEV;
}

/* ENOSYS: the kernel has no verbs, though it may have NICs. */
static int explain_no_list(int err, struct rw_why *why)
{
	if (err == -ENOSYS && !rw_ports_are_kept())
		open_afresh((struct ibv_device *[]){ NULL }, 0, why);
	if (!rw_left_out_count())
		rw_explain_no_device(err, why);
	return -ENODEV;
}

int rw_ports_open(struct rw_why *why)
{
	struct ibv_device **devices;
	int count = 0;
	int err;

	rw_left_out_clear();
	if (rw_settings.disable)
		return rw_explain(why, -ECANCELED,
				  "NCCL_IB_DISABLE is set, so no device is offered.");
	err = load_libraries(why);
	if (err)
		return err;
	errno = 0;
	devices = rw_verbs.get_device_list(&count);
	if (!devices)
		return explain_no_list(rw_verbs_errno(), why);
	err = rw_ports_are_kept() ? rw_ports_reopen(devices, why)
				  : open_afresh(devices, count, why);
	rw_verbs.free_device_list(devices);
	return err;
}
