#include "cli/doctor/route.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define IPV4_BITS 32

struct word {
	struct rtattr header;
	uint32_t value;
};

struct request {
	struct nlmsghdr header;
	struct rtmsg route;
	struct word words[4];
};

static struct word word(unsigned short type, uint32_t value)
{
	return (struct word){ { sizeof(struct word), type }, value };
}

static void read_route(const struct nlmsghdr *header, struct rw_route *route)
{
	const struct rtmsg *message = NLMSG_DATA(header);
	size_t at = NLMSG_SPACE(sizeof(*message));

	*route = (struct rw_route){ .local = message->rtm_type == RTN_LOCAL };
	while (at + sizeof(struct word) <= header->nlmsg_len) {
		struct word next;

		memcpy(&next, (const char *)header + at, sizeof(next));
		if (next.header.rta_type == RTA_OIF)
			route->leaves_by = next.value;
		route->by_gateway |=
			next.header.rta_type == RTA_GATEWAY || next.header.rta_type == RTA_VIA;
		if (!next.header.rta_len)
			return;
		at += RTA_ALIGN(next.header.rta_len);
	}
}

int rw_route_get(const struct rw_route_question *question, struct rw_route *route)
{
	const struct request request = {
		.header = { sizeof(request), RTM_GETROUTE, NLM_F_REQUEST, 0, 0 },
		.route = { .rtm_family = AF_INET,
			   .rtm_dst_len = IPV4_BITS,
			   .rtm_src_len = IPV4_BITS },
		.words = { word(RTA_SRC, question->from.s_addr), word(RTA_DST, question->to.s_addr),
			   word(RTA_IIF, question->arriving_on),
			   word(RTA_OIF, question->bound_to) },
	};
	union {
		struct nlmsghdr header;
		char bytes[4096];
	} reply;
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	ssize_t length;

	if (fd < 0)
		return -ENOSYS;
	length = send(fd, &request, sizeof(request), 0);
	if (length > 0)
		length = recv(fd, &reply, sizeof(reply), 0);
	close(fd);
	if (length < (ssize_t)NLMSG_SPACE(sizeof(struct rtmsg)) || reply.header.nlmsg_len > length)
		return -ENOSYS;
	if (reply.header.nlmsg_type == NLMSG_ERROR) {
		const struct nlmsgerr *refusal = NLMSG_DATA(&reply.header);

		return refusal->error && refusal->error != -EOPNOTSUPP ? refusal->error : -ENOSYS;
	}
	read_route(&reply.header, route);
	return 0;
}
