#include "cli/bench/allpairs/survey.h"

#include <limits.h>
#include <string.h>

#include "base/sysfs.h"
#include "cli/bench/failure.h"
#include "cli/doctor/pcie.h"
#include "cli/text.h"

#define DRIVES_NONE (-1)

/* One rank drives all ports of a host. On a lone host two do, so that its ports meet each other. */
static bool drives_ports(const struct rw_bench *bench)
{
	return bench->local_rank < (bench->lone_host ? 2 : 1);
}

/* All ports of a card work at once, and share its link. */
static int pcie_share(const struct rw_bench_transport *transport, const char *nic, const char *card)
{
	char link[PATH_MAX], folder[PATH_MAX];
	struct rw_pcie pcie;
	int sharing = 0;

	snprintf(link, sizeof(link), RW_SYSFS_NICS "/%s/device", nic);
	if (!card || !realpath(link, folder))
		return 0;
	for (int device = 0; device < transport->device_count; device++) {
		struct nccl_props_v12 props;

		sharing += !rw_net_properties(&transport->net, device, &props) && props.pci_path &&
			   !strcmp(props.pci_path, card);
	}
	rw_pcie_read(folder, &pcie);
	return (int)(rw_pcie_capacity(&pcie) / RW_MAX(sharing, 1));
}

static int describe_port(const struct rw_bench_transport *transport, int device,
			 struct rw_fleet_offer *offer)
{
	struct nccl_props_v12 props;
	struct rw_port_name name;
	int err =
		rw_check_call("getProperties", rw_net_properties(&transport->net, device, &props));

	if (err)
		return err;
	rw_port_name_find(&transport->net, device, &name);
	memcpy(offer->name, name.label, sizeof(offer->name));
	offer->speed = props.speed;
	if (*name.nic) {
		offer->pcie = pcie_share(transport, name.nic, props.pci_path);
		rw_sysfs_read(offer->link_layer, sizeof(offer->link_layer),
			      RW_SYSFS_NICS "/%s/ports/%d/link_layer", name.nic, name.number);
	}
	return 0;
}

static int create_fleet(struct rw_survey *survey, const struct rw_bench *bench, const int *counts)
{
	int hosts = 0, ports = 0;

	for (int rank = 0; rank < bench->team.ranks; rank++) {
		if (counts[rank] > RW_FLEET_MAX_WIDTH)
			return rw_fail(
				-E2BIG,
				"%s offers %d ports, and allpairs takes %d of a host. Choose "
				"among them with NCCL_IB_HCA.",
				bench->members[rank].host, counts[rank], RW_FLEET_MAX_WIDTH);
		hosts += counts[rank] >= 0;
		ports += RW_MAX(counts[rank], 0);
		survey->width = RW_MAX(survey->width, counts[rank]);
	}
	if (!ports)
		return -ENODEV; /* each rank has said so */
	if (bench->plan->full && ports > RW_FLEET_MATRIX_PORTS)
		return rw_fail(-E2BIG,
			       "--full takes at most %d ports, and these hosts have %d. Leave it "
			       "out, or run it on groups of hosts.",
			       RW_FLEET_MATRIX_PORTS, ports);
	survey->ranks = rw_allocate((size_t)hosts, sizeof(*survey->ranks));
	return survey->ranks ? rw_fleet_create(&survey->fleet, hosts, ports) : -ENOMEM;
}

static int fill_fleet(struct rw_survey *survey, const struct rw_bench *bench, const int *counts,
		      struct rw_fleet_offer *offers)
{
	for (int rank = 0; rank < bench->team.ranks; rank++, offers += survey->width) {
		if (counts[rank] < 0)
			continue;
		for (struct rw_fleet_offer *offer = offers; offer < offers + counts[rank];
		     offer++) {
			rw_text_received(offer->name, sizeof(offer->name));
			rw_text_received(offer->link_layer, sizeof(offer->link_layer));
		}
		survey->ranks[survey->fleet.host_count] = rank;
		rw_fleet_add_host(&survey->fleet, bench->members[rank].host, offers, counts[rank]);
	}
	return rw_fleet_find_rails(&survey->fleet);
}

static int collect_ports(struct rw_survey *survey, struct rw_bench *bench,
			 const struct rw_bench_transport *transport, const int *counts)
{
	struct rw_fleet_offer mine[RW_FLEET_MAX_WIDTH], *all = NULL;
	int err = 0;

	memset(mine, 0, sizeof(mine));
	for (int device = 0; !err && device < survey->ports; device++)
		err = describe_port(transport, device, &mine[device]);
	if (!err)
		err = rw_bench_collect(bench, mine, (size_t)survey->width * sizeof(*mine),
				       (void **)&all);
	if (!err && counts && all)
		err = fill_fleet(survey, bench, counts, all);
	free(all);
	return err;
}

int rw_survey_create(struct rw_survey *survey, struct rw_bench *bench,
		     const struct rw_bench_transport *transport)
{
	const int mine = drives_ports(bench) ? transport->device_count : DRIVES_NONE;
	int *counts = NULL;
	int err = rw_bench_collect(bench, &mine, sizeof(mine), (void **)&counts);

	*survey = (struct rw_survey){ .ports = RW_MAX(mine, 0) };
	if (!err && counts)
		err = create_fleet(survey, bench, counts);
	if (!err)
		err = rw_team_announce(&bench->team, &survey->width, sizeof(survey->width));
	if (!err && (survey->width < survey->ports || survey->width > RW_FLEET_MAX_WIDTH))
		err = rw_team_out_of_step(0);
	if (!err)
		err = collect_ports(survey, bench, transport, counts);
	free(counts);
	return err;
}

void rw_survey_destroy(struct rw_survey *survey)
{
	rw_fleet_destroy(&survey->fleet);
	free(survey->ranks);
}

size_t rw_survey_slot(const struct rw_survey *survey, int port)
{
	const int host = survey->fleet.ports[port].host;

	return (size_t)(survey->ranks[host] * survey->width + port -
			survey->fleet.hosts[host].first_port);
}
