/*
 * The control messages between the two ends of a connection. The link delivers each once, in order.
 *
 *	sender			receiver
 *	CONNECT		->
 *			<-	PORT..., ACCEPT
 *	OPEN		->				for each path
 *			<-	OPENED or REFUSED
 *	USE or DROP	->				after the probe, if the port pair needs one
 *			<-	KEYS or REFUSED		only if the receiver borrows the port
 *	TAKEN		->				connect has returned it
 *			<-	SUSPECT
 *			<-	OFFERED			offers may be held up
 *	LINE_OPEN	->				once for a peer; see lifeline.h
 *			<-	LINE_OPENED or LINE_DROP
 *	QUERY		->				is anyone there to count?
 *			<-	ANSWER
 *	FENCE		->
 *			<-	COUNT
 *	NEWS		->				of a pair of ports, for the record
 *	CLOSE or FAIL	<->	CLOSE or FAIL
 */
#ifndef RW_TRANSPORT_PATH_MESSAGE_H
#define RW_TRANSPORT_PATH_MESSAGE_H

#include "control/link.h"
#include "control/wire.h"
#include "transport/path/conn.h"
#include "transport/path/finding.h"

#define RW_MAX_SERVICE_LEVEL 15

enum rw_message_type {
	RW_MSG_PORT,
	RW_MSG_CONNECT,
	RW_MSG_ACCEPT,
	RW_MSG_OPEN,
	RW_MSG_OPENED,
	RW_MSG_REFUSED,
	RW_MSG_DROP,
	RW_MSG_USE,
	RW_MSG_KEYS,
	RW_MSG_SUSPECT,
	RW_MSG_QUERY,
	RW_MSG_ANSWER,
	RW_MSG_FENCE,
	RW_MSG_COUNT,
	RW_MSG_CLOSE,
	RW_MSG_FAIL,
	RW_MSG_TAKEN,
	RW_MSG_OFFERED,
	RW_MSG_NEWS,
	RW_MSG_LINE_OPEN,
	RW_MSG_LINE_OPENED,
	RW_MSG_LINE_DROP,
	RW_MSG_TYPES,
};

struct rw_remote_port {
	char name[RW_PORT_NAME_BYTES];
	struct rw_port_status status;
	bool dead;
	bool drained;
	uint8_t nic; /* its index, which changes when it is opened anew */
	uint8_t bond_members;
	int16_t plane;                   /* -1: none */
	uint8_t distances[RW_MAX_PORTS]; /* enum rw_distance, to that process's other ports */
};

struct rw_message {
	uint8_t type;
	uint64_t conn; /* the recipient's id for it; in CONNECT, for its listener */
	uint32_t path;
	uint8_t slot;
	union {
		struct {
			uint8_t index;
			uint8_t last_index;
			struct rw_remote_port about;
		} port;
		struct {
			uint64_t conn;
			uint64_t seed;
			uint8_t service_level;
			uint8_t traffic_class;
			bool recovery;
			bool wants_ports;
		} connect;
		struct {
			uint64_t conn;
			bool recovery;
			bool lends;
			uint8_t members;
			uint8_t ports[RW_MAX_MEMBERS];
			uint8_t nics[RW_MAX_MEMBERS];
		} accept;
		struct {
			struct rw_qp_address qp;
			uint64_t address; /* OPEN: of the ring. OPENED: of the probes' target */
			uint32_t key;
			uint32_t probe_bytes; /* OPEN: wanted. OPENED: the room at that target */
			uint64_t lists;       /* OPENED, from here on */
			uint32_t lists_key;
			uint64_t extents;
			uint32_t extents_key;
			uint8_t port; /* the rest is for OPEN: the receiver's port and address */
			uint8_t gid[16];
			uint8_t connecting; /* enum rw_work_kind */
			bool borrows;       /* at either end */
			bool optional;
			uint8_t from_port; /* the sender's */
			char port_name[RW_PORT_NAME_BYTES];
		} open;
		struct {
			uint64_t id;
			struct rw_qp_address qp;
			uint64_t address; /* of its mailbox */
			uint32_t key;
			uint8_t port; /* LINE_OPEN: the receiver's port and address */
			struct rw_gid gid;
		} line;
		struct {
			uint8_t borrowed_slot;
			struct rw_early_keys early;
		} keys;
		struct {
			/* FENCE: posted. COUNT: arrived. OFFERED: the next offer. */
			uint32_t chunks;
			uint32_t completed; /* FENCE, from here on */
			uint8_t blame;
		};
		struct {
			uint32_t paths[RW_MAX_PATHS];  /* ids, by slot */
			uint32_t chunks[RW_MAX_PATHS]; /* that are known to have arrived */
		} close;
		struct {
			bool hard; /* REFUSED: not the fabric's doing. SUSPECT: the QP failed */
			struct rw_cause cause; /* FAIL, and if it is hard */
			struct rw_why why;
		} trouble;
		struct {
			uint8_t port; /* the receiver's */
			char from_port[RW_PORT_NAME_BYTES];
			struct rw_port_finding finding;
		} news;
	};
};

/* Reads or writes one. What is read has been checked for range, but not against any state. */
bool rw_message_code(struct rw_wire *wire, struct rw_message *message);

RW_LOOP_LOCKED void rw_message_send(struct rw_link *link, struct rw_message *message);

/* For one that nothing depends on: it is not sent if that could be in the way of others. */
RW_LOOP_LOCKED void rw_message_offer(struct rw_link *link, struct rw_message *message);

#endif
