/*
 * The rails and planes that NCCL 2.32 gives by itself on a host with ConnectX-9 cards. The first
 * half of the cards share rails 0 and 1, and the second half 2 and 3. A port's plane is its place
 * among the ports of its rail.
 */
#include <string.h>

#include "base/settings.h"
#include "device/candidate.h"
#include "device/internal.h"

#define CONNECTX_9_FIRMWARE "82."
#define CARDS_IN_A_LAYOUT 8
#define RAILS 4

struct cards {
	rw_pci_id addresses[RW_NCCL_MAX_PORTS];
	unsigned count;
};

static bool is_connectx_9(const struct rw_port *port)
{
	const struct ibv_device_attr *nic = &port->nic->limits;

	return nic->vendor_id == RW_VENDOR_MELLANOX &&
	       !strncmp(nic->fw_ver, CONNECTX_9_FIRMWARE, strlen(CONNECTX_9_FIRMWARE));
}

/* Adds the port's card if it is new. */
static unsigned card_of(const struct rw_port *port, struct cards *cards)
{
	rw_pci_id address = rw_pci_card(port->pci);
	unsigned card = 0;

	while (card < cards->count && cards->addresses[card] != address)
		card++;
	if (card == cards->count)
		cards->addresses[cards->count++] = address;
	return card;
}

static int16_t rail_of(unsigned card, unsigned count)
{
	unsigned half = count / 2;
	unsigned place = card % half;
	bool second;

	if (rw_settings.rail_policy == RW_RAILS_ALTERNATE)
		second = place % 2;
	else if (rw_settings.rail_policy == RW_RAILS_BLOCK)
		second = place >= half / 2;
	else
		second = place >= half / 4 && place < half - half / 4;
	return (int16_t)(card / half * (RAILS / 2) + second);
}

static int16_t place_on_rail(struct rw_port *const *ports, unsigned index)
{
	int16_t place = 0;

	for (unsigned i = 0; i < index; i++)
		if (ports[i]->rail == ports[index]->rail)
			place++;
	return place;
}

void rw_assign_rails(struct rw_candidate *candidates, unsigned count)
{
	struct rw_port *ports[RW_NCCL_MAX_PORTS];
	struct cards cards = { .count = 0 };
	unsigned port_count = 0;
	bool fits;

	if (rw_settings.rail_policy == RW_RAILS_NONE)
		return;
	for (struct rw_candidate *each = candidates; each < candidates + count; each++) {
		if (!rw_fits_nccls_list(each))
			continue;
		ports[port_count++] = &each->port;
		if (is_connectx_9(&each->port))
			card_of(&each->port, &cards);
	}
	if (!cards.count)
		return;
	fits = cards.count >= CARDS_IN_A_LAYOUT && cards.count % CARDS_IN_A_LAYOUT == 0;
	if (!fits)
		rw_info("NCCL_IB_RAIL_POLICY gives no rails: it needs a multiple of %d ConnectX-9 "
			"cards, and there are %u.",
			CARDS_IN_A_LAYOUT, cards.count);

	for (unsigned i = 0; i < port_count; i++) {
		struct rw_port *port = ports[i];

		if (is_connectx_9(port)) {
			if (!fits)
				continue;
			if (port->rail == -1)
				port->rail = rail_of(card_of(port, &cards), cards.count);
		}
		if (port->plane == -1)
			port->plane = place_on_rail(ports, i);
	}
}
