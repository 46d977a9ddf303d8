#include "transport/path/mailbox.h"

#include <string.h>

#include "base/clock.h"
#include "transport/path/message.h"
#include "transport/queue/cq.h"

/*
 * Mail goes this often even with nothing new. It shows that both ends are there, and after a loss
 * it draws a NAK, long before the QP's own timeout.
 */
#define HEARTBEAT (500 * RW_MSEC)
#define WRITES_PER_DOUBLING 8

struct mail {
	rw_word check;
	uint32_t number;
	uint16_t size;
	uint16_t asking;
	uint8_t frames[RW_MAIL_BYTES - 16];
} __attribute__((may_alias));

_Static_assert(sizeof(struct rw_message) + 256 < RW_MAIL_BYTES, "any message fits");

static uint64_t check_of(const struct mail *mail, uint64_t seed)
{
	const rw_word *words = (const rw_word *)mail;

	for (size_t i = 1; i < RW_MAIL_BYTES / sizeof(*words); i++)
		seed = rw_mix(seed, words[i]);
	return seed;
}

void rw_mailbox_completed(struct rw_queue *queue, const struct rw_completion *completion)
{
	struct rw_mailbox *box = rw_container_of(queue, struct rw_mailbox, queue);

	if (rw_completion_status(completion) == IBV_WC_SUCCESS)
		box->completed++;
	else
		box->failed = true;
}

static RW_LOOP_LOCKED bool poll_writes(struct rw_mailbox *box, struct rw_link *link)
{
	bool failed;

	rw_pool_lock(box->pool);
	if (box->posted != box->completed)
		rw_cq_drain(box->pool, box->queue.cq);
	if (box->completed != box->seen_completed)
		rw_link_relayed(link);
	box->seen_completed = box->completed;
	failed = box->failed || box->queue.cq->broken;
	rw_pool_unlock(box->pool);
	return !failed;
}

bool rw_mailbox_read(struct rw_mailbox *box, struct rw_link *link)
{
	const rw_word *landing = box->block.data;
	struct mail mail;

	if (!poll_writes(box, link))
		return false;
	if (rw_word_read(landing) == box->last_check)
		return true;
	for (size_t i = 0; i < RW_MAIL_BYTES / sizeof(*landing); i++)
		((rw_word *)&mail)[i] = rw_word_read(&landing[i]);
	if (mail.check != check_of(&mail, box->seed) || mail.size > sizeof(mail.frames))
		return true;

	box->last_check = mail.check;
	box->asked_until = mail.asking ? rw_now() + 4 * HEARTBEAT : 0;
	rw_link_relayed(link);
	rw_link_import(link, mail.frames, mail.size);
	return true;
}

static RW_LOOP_LOCKED void post(struct rw_mailbox *box)
{
	struct rw_chain chain;

	box->posted_at = rw_now();
	rw_pool_lock(box->pool);
	rw_chain_begin(&chain, &box->queue);
	rw_chain_write(&chain, rw_wr_id(&box->queue, 0, RW_WR_MAIL), box->span, RW_SIGNALLED);
	box->posted += !rw_chain_commit(&chain);
	rw_pool_unlock(box->pool);
}

bool rw_mailbox_write(struct rw_mailbox *box, struct rw_link *link)
{
	struct mail *out = (struct mail *)box->block.data + 1;
	struct mail mail = { .number = out->number + 1, .asking = rw_link_needs_relay(link) };
	uint32_t unanswered = box->posted - box->seen_completed;
	uint64_t now = rw_now();
	bool news;

	if (!mail.asking && now >= box->asked_until)
		return false;
	mail.size = (uint16_t)rw_link_export(link, mail.frames, sizeof(mail.frames));
	news = memcmp(mail.frames, out->frames, sizeof(mail.frames)) != 0 && !unanswered;
	if (news)
		box->news_at = now;
	else if (unanswered == RW_MAIL_DEPTH ||
		 now < box->posted_at + (HEARTBEAT << unanswered / WRITES_PER_DOUBLING))
		return true;
	mail.check = check_of(&mail, box->seed);
	*out = mail;
	post(box);
	return true;
}
