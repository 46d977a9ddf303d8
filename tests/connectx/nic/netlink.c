/*
 * The kernel copies pinned pages on fork, as since Linux 5.12. Every other question is refused,
 * upon which libibverbs looks in sysfs. It asks and reads on one thread, with one socket at a time.
 */
#include "connectx/nic/netlink.h"

#include <errno.h>
#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <string.h>
#include <sys/socket.h>

#include "connectx/nic/preload.h"

/* RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, which older headers lack. */
#define COPY_ON_FORK 93

static __thread int stand_in = -1; /* a socket that is never bound or connected */
static __thread struct nlmsghdr question;

EXPORT int socket(int domain, int type, int protocol)
{
	if (domain != AF_NETLINK || protocol != NETLINK_RDMA)
		return NEXT(socket)(domain, type, protocol);
	return stand_in = NEXT(socket)(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
}

void netlink_close(int fd)
{
	if (fd == stand_in)
		stand_in = -1;
}

static int is_stand_in(int fd)
{
	return fd >= 0 && fd == stand_in;
}

static void give_address(void *address, socklen_t *length)
{
	*(struct sockaddr_nl *)address = (struct sockaddr_nl){ .nl_family = AF_NETLINK };
	*length = sizeof(struct sockaddr_nl);
}

EXPORT int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
	return is_stand_in(fd) ? 0 : NEXT(bind)(fd, address, length);
}

EXPORT int getsockname(int fd, __SOCKADDR_ARG address, socklen_t *length)
{
	if (!is_stand_in(fd))
		return NEXT(getsockname)(fd, address, length);
	give_address(address.__sockaddr__, length);
	return 0;
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	if (!is_stand_in(fd))
		return NEXT(sendmsg)(fd, message, flags);
	memcpy(&question, message->msg_iov->iov_base, sizeof(question));
	if (question.nlmsg_type == RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_SYS_GET))
		return question.nlmsg_len;
	errno = EOPNOTSUPP;
	return -1;
}

EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	struct {
		struct nlmsghdr head;
		struct nlattr attribute;
		__u8 value[NLA_ALIGNTO];
	} answer = { question, { sizeof(struct nlattr) + 1, COPY_ON_FORK }, { 1 } };

	if (!is_stand_in(fd))
		return NEXT(recvmsg)(fd, message, flags);
	answer.head.nlmsg_len = sizeof(answer);
	answer.head.nlmsg_flags = 0;
	memcpy(message->msg_iov->iov_base, &answer, sizeof(answer));
	give_address(message->msg_name, &message->msg_namelen);
	message->msg_flags = 0;
	message->msg_controllen = 0;
	return sizeof(answer);
}
