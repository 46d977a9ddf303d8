/* A NIC's PCIe link, against what its port needs and what the card and the slot can do. */
#include "cli/bench/gpu_route.h"
#include "cli/doctor/port_facts.h"

static bool is_degraded(const struct rw_pcie *pcie)
{
	return pcie->lanes < rw_pcie_best(pcie).lanes || pcie->rate < rw_pcie_best(pcie).rate;
}

/* False if nothing would help. */
static bool advise(const struct rw_pcie *pcie, struct rw_why *fix)
{
	const struct rw_pcie_link best = rw_pcie_best(pcie);

	if (is_degraded(pcie))
		rw_why_write(fix,
			     "Reseat the card, and check its riser and the slot's settings in the "
			     "firmware: the link should come up as x%u at %g GT/s.",
			     best.lanes, best.rate);
	else if (best.lanes < pcie->card.lanes || best.rate < pcie->card.rate)
		rw_why_write(fix,
			     "That is all that its slot can do. The card needs one of x%u at %g "
			     "GT/s.",
			     pcie->card.lanes, pcie->card.rate);
	else
		rw_why_write(fix, "Nothing: that is all that the card can do.");
	return is_degraded(pcie) || best.lanes < pcie->card.lanes || best.rate < pcie->card.rate;
}

static void judge_link(struct rw_check *check, const struct rw_port *port, bool storage,
		       const struct rw_pcie *pcie)
{
	struct rw_why fix;
	const enum rw_severity severity =
		advise(pcie, &fix) ? RW_SEVERITY_WARNING : RW_SEVERITY_NOTE;

	if (pcie->rate > 0 && rw_pcie_capacity(pcie) < port->initial.speed)
		rw_check_find_for(
			check, port->name, rw_severity_for_port(storage, severity, &fix),
			"pcie-slow", fix.text,
			"it runs at %g Gb/s, but its PCIe link carries %.0f Gb/s: x%u at %g GT/s.",
			port->initial.speed / 1000.0, rw_pcie_capacity(pcie) / 1000, pcie->lanes,
			pcie->rate);
	else if (pcie->lanes < pcie->card.lanes)
		rw_check_find_for(check, port->name, RW_SEVERITY_NOTE, "pcie-narrow",
				  is_degraded(pcie) ? fix.text : "Nothing: its slot has no more.",
				  "it has %u of its %u PCIe lanes, which carry the port's rate.",
				  pcie->lanes, pcie->card.lanes);
}

static bool is_beside_a_gpu(const struct rw_gpus *gpus, const struct rw_port *port)
{
	for (unsigned i = 0; i < gpus->count; i++) {
		if (gpus->ways[i].gpudirect &&
		    rw_shares_switch(port->nic->pci_folder, gpus->reaches[i].gpu))
			return true;
	}
	return false;
}

void rw_judge_slot(struct rw_check *check, const struct rw_gpus *gpus, const struct rw_port *port,
		   const struct rw_pcie *pcie)
{
	const bool storage = rw_is_for_storage(gpus, port);
	struct rw_why fix = {
		"On bare metal, turn ACS off in the firmware or with setpci. A virtual "
		"machine needs it; turn on ATS in the NIC instead."
	};

	if (pcie->lanes)
		judge_link(check, port, storage, pcie);
	if (*pcie->acs_bridge && is_beside_a_gpu(gpus, port))
		rw_check_find(
			check, rw_severity_for_port(storage, RW_SEVERITY_WARNING, &fix), "pcie-acs",
			fix.text,
			"ACS on PCIe switch port %s sends the GPU traffic of %s up through the "
			"CPU, which is slow or fails.",
			pcie->acs_bridge, port->name);
}
