/*
 * Staged delivery of one LL128 line, in two steps that use the same slot.
 *
 * The line is a body and a flag, and each of them is two pieces. A far NIC fetches the pieces of a
 * write from the shadow at any time after the post, and they land in any order, also between
 * writes. All that orders them is a read, which completes once that NIC's earlier writes have
 * landed. A NIC that is lost completes nothing, and may or may not go on writing until it has been
 * settled. The home NIC writes whole lines, and is settled likewise.
 *
 * The kernel must take only its own step's body. Nothing may land after done. A hang is an invalid
 * end state.
 *
 * ONE_PASS and each WITHOUT_ macro break one rule. With DATA_ALONE a late write is no error in
 * itself, so the search must go on until the kernel is wronged; one NIC less keeps that short.
 */
#ifdef DATA_ALONE
#define NICS   2
#else
#define NICS   3 /* far ones; the last is never lost */
#endif
#define STEPS  2
#define PIECES 4
#define IS_FLAG(piece) ((piece) >= 2)

/* A piece holds the number of its step, or for a flag also the inverse of that. */
#define INVERSE 4
#define UNFETCHED 7
#define SHADOW(piece) (IS_FLAG(piece) && inverted -> shadow + INVERSE : shadow)

byte gpu[PIECES];
byte shadow;
bit inverted;

/* For each piece of the line, what a NIC still has to write: 0, UNFETCHED or the value. */
#define WRITES (2 * STEPS)
typedef Nic {
	byte pending[WRITES * PIECES];
	byte posted; /* writes since its last read */
};
Nic nic[NICS];
byte delivering;
byte from_home; /* a line that is still on its way */

byte done, taken; /* steps */

inline land(piece, value) {
#ifndef DATA_ALONE
	assert((value) % INVERSE > done);
#endif
	gpu[piece] = value
}

inline land_line(value) {
	land(0, value); land(1, value); land(2, value); land(3, value)
}

inline forget(n) {
	for (i : 0 .. WRITES * PIECES - 1) {
		nic[n].pending[i] = 0
	}
	i = 0;
	nic[n].posted = 0
}

inline write_line() {
	d_step {
		for (i : 0 .. PIECES - 1) {
			nic[delivering].pending[nic[delivering].posted * PIECES + i] = UNFETCHED
		}
		i = 0;
		nic[delivering].posted++
	}
}

#define WRITTEN(n, w) (!(nic[n].pending[4 * w] | nic[n].pending[4 * w + 1] | \
			 nic[n].pending[4 * w + 2] | nic[n].pending[4 * w + 3]))
#define IDLE(n) (WRITTEN(n, 0) && WRITTEN(n, 1) && WRITTEN(n, 2) && WRITTEN(n, 3))

inline read_behind() {
	if
	:: d_step { IDLE(delivering) -> nic[delivering].posted = 0 }
	:: delivering < NICS - 1 -> goto lose
	fi
}

/* A write's own completion says only that the shadow has been fetched. */
#define FETCHED(piece) \
	(nic[delivering].pending[(nic[delivering].posted - 1) * PIECES + piece] != UNFETCHED)

inline await_write() {
	FETCHED(0) && FETCHED(1) && FETCHED(2) && FETCHED(3)
}

active proctype receiver()
{
	byte i, step;

	do
	:: done == STEPS -> break
	:: done < STEPS && taken == done ->
		step = done + 1;

		/* The line comes home and is counted, or comes again into the shadow. */
		if
		:: d_step { land_line(step) }; goto finish
		:: d_step { land_line(step) }
		:: skip
#ifdef WITHOUT_SETTLING_HOME
		:: !from_home -> from_home = step
#endif
		fi;
		d_step { shadow = step; inverted = 0 }
start:		skip;
#ifndef ONE_PASS
		inverted = 1;
		write_line();
#ifndef WITHOUT_FIRST_READ
		read_behind();
#else
		await_write();
#endif
		inverted = 0;
#endif
		write_line();
#ifndef WITHOUT_LAST_READ
		read_behind();
#else
		await_write();
#endif
		goto finish;
lose:
#ifndef WITHOUT_SETTLING
		atomic { forget(delivering) };
#endif
		delivering++;
		goto start;
finish:
		done++
	od
}

inline move(n, at) {
	d_step {
		nic[n].pending[at] ->
		if
		:: nic[n].pending[at] == UNFETCHED -> nic[n].pending[at] = SHADOW((at) % PIECES)
		:: else -> land((at) % PIECES, nic[n].pending[at]); nic[n].pending[at] = 0
		fi
	}
}

#define MOVES(n, w) :: move(n, 4 * w) :: move(n, 4 * w + 1) :: move(n, 4 * w + 2) :: move(n, 4 * w + 3)

active [NICS] proctype pcie()
{
#define SELF (_pid - 1)
end:	do
	MOVES(SELF, 0) MOVES(SELF, 1) MOVES(SELF, 2) MOVES(SELF, 3)
	od
}

active proctype home()
{
end:	do
	:: d_step { from_home -> land_line(from_home); from_home = 0 }
	od
}

/* It loads a whole line at once, and takes it if the flag is its step. */
active proctype kernel()
{
	do
	:: taken == STEPS -> break
	:: d_step {
		taken < STEPS && gpu[2] == taken + 1 && gpu[3] == taken + 1 ->
		assert(gpu[0] == taken + 1 && gpu[1] == taken + 1);
		taken++
	}
	od
}
