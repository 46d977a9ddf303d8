/* What a GID says about itself. */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "base/settings.h"
#include "device/internal.h"

#define FLOATING_LID_AT 4
#define IPV4_AT 12
#define IPV6_SUBNET_BITS 64

bool rw_gid_is_ipv4(const struct rw_gid *gid)
{
	static const uint8_t mapped[IPV4_AT] = { [10] = 0xff, [11] = 0xff };

	return !memcmp(gid->raw, mapped, sizeof(mapped));
}

bool rw_gid_is_link_local(const struct rw_gid *gid)
{
	static const uint8_t prefix[8] = { 0xfe, 0x80 };

	return !memcmp(gid->raw, prefix, sizeof(prefix));
}

bool rw_gid_in_prefix(const struct rw_gid *gid, const uint8_t *prefix, bool ipv4, int bits)
{
	const uint8_t *address = gid->raw + (ipv4 ? IPV4_AT : 0);
	size_t whole = (size_t)bits / 8;

	if (rw_gid_is_ipv4(gid) != ipv4 || memcmp(address, prefix, whole) != 0)
		return false;
	return bits % 8 == 0 || (address[whole] ^ prefix[whole]) >> (8 - bits % 8) == 0;
}

uint16_t rw_gid_floating_lid(const struct rw_gid *gid)
{
	return (uint16_t)(gid->raw[FLOATING_LID_AT] << 8 | gid->raw[FLOATING_LID_AT + 1]);
}

bool rw_gids_share_ib_subnet(const struct rw_gid *a, const struct rw_gid *b)
{
	return a->raw[6] == b->raw[6] && a->raw[7] == b->raw[7];
}

bool rw_gids_compatible(const struct rw_gid *a, const struct rw_gid *b)
{
	if (rw_gid_is_ipv4(a) != rw_gid_is_ipv4(b))
		return false;
	if (!a->roce_version || !b->roce_version)
		return true;
	/* Only RoCE v2 goes through IP, where a link-local address reaches only another. */
	return a->roce_version == b->roce_version &&
	       (a->roce_version == 1 || rw_gid_is_link_local(a) == rw_gid_is_link_local(b));
}

bool rw_gids_share_subnet(const struct rw_gid *a, const struct rw_gid *b)
{
	if (rw_gid_is_ipv4(a) || rw_gid_is_ipv4(b))
		return rw_gid_is_ipv4(b) &&
		       rw_gid_in_prefix(a, b->raw + IPV4_AT, true, rw_settings.subnet_prefix_bits);
	/* InfiniBand: the whole prefix, but for the floating LID in it. */
	if (!a->roce_version && !b->roce_version)
		return !memcmp(a->raw, b->raw, FLOATING_LID_AT) && rw_gids_share_ib_subnet(a, b);
	return rw_gid_in_prefix(a, b->raw, false, IPV6_SUBNET_BITS);
}

unsigned rw_gids_common_bits(const struct rw_gid *a, const struct rw_gid *b)
{
	int most =
		rw_gid_is_ipv4(a) ? 8 * IPV4_AT + rw_settings.subnet_prefix_bits : IPV6_SUBNET_BITS;
	int bits = 0;

	while (bits < most && !((a->raw[bits / 8] ^ b->raw[bits / 8]) & 0x80 >> bits % 8))
		bits++;
	return (unsigned)bits;
}

const char *rw_gid_text(const struct rw_gid *gid, char text[RW_GID_TEXT_BYTES])
{
	if (rw_gid_is_ipv4(gid))
		inet_ntop(AF_INET, gid->raw + IPV4_AT, text, RW_GID_TEXT_BYTES);
	else
		inet_ntop(AF_INET6, gid->raw, text, RW_GID_TEXT_BYTES);
	if (gid->roce_version)
		rw_append(text, RW_GID_TEXT_BYTES, "/v%u", gid->roce_version);
	return text;
}
