/*
 * What travels on a control link's TCP connection, and the address in a listen handle.
 *
 * The dialler sends HELLO, and the other end answers WELCOME or REFUSAL. After a WELCOME both send
 * the other kinds. The header, an address, which also starts a hello, and a refusal are the same in
 * every version.
 *
 * Threading: no state; any thread.
 */
#ifndef RW_CONTROL_FRAME_H
#define RW_CONTROL_FRAME_H

#include "control/endpoint.h"
#include "control/link.h"

/* Covers the transport's messages too: raise it when either changes. */
#define RW_PROTOCOL_VERSION 6

#define RW_FRAME_HEADER 19
#define RW_MAX_FRAME (RW_FRAME_HEADER + RW_LINK_MAX_MESSAGE)
#define RW_MAX_HELLO 512
#define RW_MAX_ENDPOINTS 9

enum rw_frame_kind {
	RW_FRAME_HELLO,
	RW_FRAME_WELCOME,
	RW_FRAME_REFUSAL, /* one byte: enum rw_refusal */
	RW_FRAME_MESSAGE,
	RW_FRAME_ACK,
	RW_FRAME_PING, /* asks for an ACK */
};

enum rw_refusal {
	RW_REFUSED_VERSION,
	RW_REFUSED_STRANGER,  /* meant for another process, or with the wrong secret */
	RW_REFUSED_FORGOTTEN, /* this end has given the link up */
	RW_REFUSED_CROSSED,   /* another connection is to be used */
	RW_REFUSED_FULL,      /* out of descriptors or memory, for now */
};

struct rw_frame {
	uint8_t kind;
	uint64_t sent;     /* messages so far, this one included */
	uint64_t received; /* messages from the other end */
	const uint8_t *payload;
	size_t size;
};

struct rw_identity {
	uint64_t id;
	uint64_t secret[2];
	struct rw_endpoint endpoint;
	uint32_t pid;
	char host[28];
};

/* Of a HELLO or a WELCOME. Serial numbers come from one rising counter per process. */
struct rw_hello {
	uint64_t to_id;
	uint64_t to_secret[2];
	struct rw_identity from;
	uint64_t serial;      /* of this hello: a dial with a lower one has been abandoned */
	uint64_t link_serial; /* of the sender's state for this link */
	uint64_t peer_serial; /* of the receiver's, as the sender knows it; or 0 */
	char host[RW_HOST_NAME_BYTES]; /* whole, as an address has room only for its start */
	uint8_t other_count;
	struct rw_endpoint others[RW_MAX_ENDPOINTS - 1];
};

/* The buffer takes RW_FRAME_HEADER + frame->size bytes. */
void rw_frame_write(const struct rw_frame *frame, uint8_t *buffer);

/*
 * The length of the first frame, whose payload then points into data; 0 if it is not all there;
 * -EPROTO if this is no frame, or one longer than max.
 */
int rw_frame_read(const uint8_t *data, size_t size, size_t max, struct rw_frame *frame);

/* Returns the length. */
size_t rw_hello_write(const struct rw_hello *hello, uint8_t buffer[RW_MAX_HELLO]);

void rw_identity_write(const struct rw_identity *identity, struct rw_link_address *address);

/* -EPROTO: not ours. -EPROTONOSUPPORT: of another version, but the identity is read. */
int rw_hello_read(const uint8_t *data, size_t size, struct rw_hello *hello);
int rw_identity_read(const struct rw_link_address *address, struct rw_identity *identity);

#endif
