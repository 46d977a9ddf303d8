/*
 * One connection: the offer ring, and fence, count and resend.
 *
 * Any path may be retired at any moment, until only one is left, and anything on its wire may be
 * delayed for as long as the far queue pair is open. That covers loss, late packets and lost
 * acknowledgements alike. The control link is reliable and slow.
 *
 * The count is of what the receiver has polled. Once its queue pair is closed, any completion that
 * is left may never come, so a chunk that has landed may be sent again.
 *
 * Safety is in the assertions. A hang is an invalid end state: every process but the application
 * may stop wherever it is.
 *
 * Each WITHOUT_ or COUNT_ macro breaks one rule, to show that the model notices.
 */
#ifdef IN_TURN
#define PATHS 3
#define LIVE  1 /* the next opens when one is fenced, so that faults strike during recovery */
#else
#define PATHS 2
#define LIVE  2 /* side by side */
#endif
#define SLOTS    2 /* of the ring; each has one receive buffer */
#define MESSAGES 3
#define CHUNKS   4 /* the first message has two */

#define MESSAGE(chunk) ((chunk) == 0 -> 0 : (chunk) - 1)
#define CHUNKS_OF(message) ((message) == 0 -> 3 : (2 << (message)))
#define BIT(n) (1 << (n))
#define ARRIVED(message) ((counted & CHUNKS_OF(message)) == CHUNKS_OF(message))

/* An offer is two words that land apart. Each holds its message's number plus one. */
#define WORDS(message) (3 << 2 * (message))
byte sequence_word[SLOTS], address_word[SLOTS];

mtype = { none, fence, count, retired };

typedef Path {
	bit sender_open = 1, receiver_open = 1; /* the queue pairs */
	mtype control = none;
	byte answer;

	byte chunk[CHUNKS]; /* in the order posted */
	byte posted;
	byte accepted;  /* by the receiver's NIC */
	byte completed; /* as polled by the sender */
	byte polled;    /* by the receiver */

	byte offer_words; /* bit set: on the wire to the sender */
};
Path path[PATHS];

/* The sender. Sets of chunks have a bit for each. */
byte offers_read, unsent, sent_done, retirements;

/* The receiver. */
byte offered, received, counted, offer_path;
bit rewriting;

byte placed; /* what is really in the buffers */

/* Words bound for a closed queue pair never land and are never acknowledged, whichever they are. */
#define ON_WIRE(p, words) ((path[p].sender_open || !(words)) -> (words) : 1)

#define USABLE(p) (path[p].sender_open && (p) < LIVE + retirements)

active proctype application()
{
#ifdef WITHOUT_HOLD
#define MAY_REUSE true
#else
#define MAY_REUSE (!rewriting)
#endif
	do
	:: d_step {
		offered < MESSAGES && offered < received + SLOTS && (offered < SLOTS || MAY_REUSE) ->
		path[offer_path].offer_words =
			ON_WIRE(offer_path, path[offer_path].offer_words | WORDS(offered));
		offered++
	}
	:: d_step {
		received < offered && ARRIVED(received) ->
		assert((placed & CHUNKS_OF(received)) == CHUNKS_OF(received)); /* done means placed */
		received++
	}
	:: received == MESSAGES && sent_done == BIT(CHUNKS) - 1 -> break
	od
}

active proctype offers()
{
#ifdef WITHOUT_CHECK
#define WHOLE(slot) true
#else
#define WHOLE(slot) (address_word[slot] == sequence_word[slot])
#endif
end:	do
	:: d_step {
		sequence_word[offers_read % SLOTS] == offers_read + 1 && WHOLE(offers_read % SLOTS) ->
		assert(address_word[offers_read % SLOTS] == offers_read + 1);
		unsent = unsent | CHUNKS_OF(offers_read);
		offers_read++
	}
	:: d_step {
		rewriting && path[offer_path].receiver_open && !path[offer_path].offer_words ->
		rewriting = 0 /* acknowledged */
	}
	od
}

#define POST(c) d_step { \
	USABLE(p) && (unsent & BIT(c)) && !(unsent & (BIT(c) - 1)) -> \
	unsent = unsent & ~BIT(c); path[p].chunk[path[p].posted] = c; path[p].posted++ }

inline complete_one()
{
	assert(placed & BIT(path[p].chunk[path[p].completed])); /* never silent */
	sent_done = sent_done | BIT(path[p].chunk[path[p].completed]);
	path[p].completed++
}

/* What can no longer matter is cleared, so that states which differ only there are one. */
inline forget(p)
{
	if
	:: !path[p].receiver_open ->
		do
		:: path[p].posted -> path[p].posted--; path[p].chunk[path[p].posted] = 0
		:: else -> break
		od;
		path[p].accepted = 0; path[p].completed = 0; path[p].polled = 0; path[p].answer = 0
	:: else
	fi
}

/* The fence says how many chunks were called done, so no more may be. */
#ifdef WITHOUT_FREEZE
#define MAY_COMPLETE(p) (path[p].control != retired)
#else
#define MAY_COMPLETE(p) (path[p].control == none)
#endif

inline sender(p)
{
	if
	:: POST(0)
	:: POST(1)
	:: POST(2)
	:: POST(3)
	:: d_step {
		MAY_COMPLETE(p) && path[p].completed < path[p].accepted ->
		complete_one()
	}
	:: d_step {
		USABLE(p) && retirements < PATHS - 1 ->
		retirements++;
		path[p].sender_open = 0;
		path[p].offer_words = ON_WIRE(p, path[p].offer_words);
		path[p].control = fence
	}
	:: d_step {
		path[p].control == count ->
		assert(path[p].answer >= path[p].completed && path[p].answer <= path[p].posted);
		do
		:: path[p].completed < path[p].answer -> complete_one()
		:: else -> break
		od;
		do
		:: path[p].completed < path[p].posted ->
			unsent = unsent | BIT(path[p].chunk[path[p].completed]);
			path[p].completed++
		:: else -> break
		od;
		path[p].control = retired;
		forget(p)
	}
	fi
}

#ifdef WITHOUT_CATCH_UP
#define CAUGHT_UP(p) true
#else
#define CAUGHT_UP(p) (path[p].polled >= path[p].completed)
#endif

#ifdef WITHOUT_FENCE
#define STOPPED(p) (path[p].polled == path[p].accepted)
#else
#define STOPPED(p) (!path[p].receiver_open)
#endif

#if defined(COUNT_HIGH)
#define COUNT(p) (path[p].polled + (path[p].polled < path[p].posted))
#elif defined(COUNT_LOW)
#define COUNT(p) (path[p].polled - (path[p].polled > path[p].completed))
#else
#define COUNT(p) path[p].polled
#endif

#ifdef WITHOUT_REWRITE
#define OPEN_OFFERS 0
#else
#define OPEN_OFFERS (BIT(2 * offered) - BIT(2 * received))
#endif

#define ANSWERED(p) (path[p].control == count || path[p].control == retired)

/* The receiver may choose a path that the sender has already given up. */
#define MOVE_OFFERS(p) d_step { \
	ANSWERED(offer_path) && !ANSWERED(p) && path[p].receiver_open && p < LIVE + retirements -> \
	path[offer_path].offer_words = 0; offer_path = p; \
	path[p].offer_words = ON_WIRE(p, OPEN_OFFERS); rewriting = 1 }

inline receiver(p)
{
	if
	:: d_step {
		!ANSWERED(p) && path[p].polled < path[p].accepted ->
		assert(!(counted & BIT(path[p].chunk[path[p].polled]))); /* exactly once */
		counted = counted | BIT(path[p].chunk[path[p].polled]);
		path[p].polled++
	}
#ifndef WITHOUT_FENCE
	:: d_step {
		path[p].control == fence && path[p].receiver_open && CAUGHT_UP(p) ->
		path[p].receiver_open = 0
	}
#endif
	:: d_step {
		path[p].control == fence && STOPPED(p) ->
		path[p].answer = COUNT(p);
		path[p].control = count
	}
	:: MOVE_OFFERS(p)
	fi
}

#define LAND(m, word, n) d_step { \
	path[p].sender_open && (path[p].offer_words & BIT(2 * m + n)) -> \
	word[m % SLOTS] = m + 1; path[p].offer_words = path[p].offer_words & ~BIT(2 * m + n) }

inline wire(p)
{
	if
	:: d_step {
		path[p].receiver_open && path[p].accepted < path[p].posted ->
		assert(MESSAGE(path[p].chunk[path[p].accepted]) >= received); /* no write after done */
		placed = placed | BIT(path[p].chunk[path[p].accepted]);
		path[p].accepted++
	}
	:: LAND(0, sequence_word, 0)
	:: LAND(0, address_word, 1)
	:: LAND(1, sequence_word, 0)
	:: LAND(1, address_word, 1)
	:: LAND(2, sequence_word, 0)
	:: LAND(2, address_word, 1)
	fi
}

active [PATHS] proctype each_path()
{
	byte p = _pid - 2;

end:	do
	:: sender(p)
	:: receiver(p)
	:: wire(p)
	od
}
