#include "sim/host/channel.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

union descriptor_message {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

static int open_at(const char *folder, long call)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int fd, err;

	if (snprintf(address.sun_path, sizeof(address.sun_path), "%s/" SIM_FILE_SOCKET, folder) >=
	    (int)sizeof(address.sun_path))
		return -ENAMETOOLONG;
	fd = (int)syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (fd < 0)
		return -errno;
	do {
		err = syscall(call, fd, &address, sizeof(address)) ? errno : 0;
	} while (err == EINTR);
	if (!err && call == SYS_bind && listen(fd, SOMAXCONN))
		err = errno;
	if (!err)
		return fd;
	syscall(SYS_close, fd);
	return -err;
}

int sim_channel_listen(const char *folder)
{
	return open_at(folder, SYS_bind);
}

int sim_channel_connect(const char *folder)
{
	return open_at(folder, SYS_connect);
}

int sim_channel_send(int channel, const void *message, size_t size, int fd, int flags)
{
	struct iovec part = { (void *)message, size };
	struct msghdr header = { .msg_iov = &part, .msg_iovlen = 1 };
	union descriptor_message control = { .space = { 0 } };

	if (fd >= 0) {
		header.msg_control = &control;
		header.msg_controllen = sizeof(control);
		control.header.cmsg_len = CMSG_LEN(sizeof(fd));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	}
	while (syscall(SYS_sendmsg, channel, &header, flags | MSG_NOSIGNAL) < 0) {
		if (errno != EINTR)
			return -errno;
	}
	return 0;
}

long sim_channel_receive(int channel, void *message, size_t size, int *fd, int flags)
{
	union descriptor_message control = { .space = { 0 } };
	struct iovec part = { message, size };
	struct msghdr header = { .msg_iov = &part,
				 .msg_iovlen = 1,
				 .msg_control = fd ? &control : NULL,
				 .msg_controllen = fd ? sizeof(control) : 0 };
	long got;

	if (fd)
		*fd = -1;
	while ((got = syscall(SYS_recvmsg, channel, &header, flags)) < 0) {
		if (errno != EINTR)
			return -errno;
	}
	if (fd && header.msg_controllen && control.header.cmsg_type == SCM_RIGHTS)
		memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
	return got;
}

void sim_channel_call(int channel, const struct sim_request *request, int fd,
		      struct sim_reply *reply)
{
	if (sim_channel_send(channel, request, sizeof(*request), fd, 0) ||
	    sim_channel_receive(channel, reply, sizeof(*reply), NULL, 0) != sizeof(*reply))
		*reply = (struct sim_reply){ .err = EIO, .text = "the fabric has stopped" };
}
