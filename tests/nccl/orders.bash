# shellcheck shell=bash
# A job that runs one checked collective at a time, as told, so that a case can put a fault into one
# of them and read the plugin's counters in between. It builds on job.bash.
#
# The runner of cases sets log, and job.bash the rest:
# shellcheck disable=SC2154

railweave=$RW_BUILDDIR/railweave
rank_pids=()
last_steps=() # of nccl-ranks, for when the orders end

require_jq() {
	command -v jq >/dev/null || bed_unavailable "install jq, which reads the plugin's counters"
}

# in_fabric FABRIC FUNCTION [ARGUMENT...] runs the function on a fabric of its own, by starting this
# script again. So the script must first give its arguments to serve_in_fabric.
in_fabric() {
	log=$log "$railweave" sim "$1" -- "$0" --in-fabric "${@:2}"
}

serve_in_fabric() {
	[[ ${1:-} == --in-fabric ]] || return 0
	set -e
	"${@:2}"
	exit
}

# start_job NCCL-RANKS-ARGUMENT... returns once the ring is connected.
start_job() {
	set -o pipefail
	coproc {
		(start_ranks "$@" obey "${last_steps[@]}") 2>&1 | tee -a "$log" |
			grep -aE --line-buffered '^(order [0-9]+ is right|rank [0-9]+ obeys|CUDA stand-in: .* runs in)'
	}
	job_pid=$COPROC_PID
	# Bash closes its own two descriptors as soon as the job ends, answers unread.
	local to=${COPROC[1]}
	exec {orders}>&"$to" {answers}<&"${COPROC[0]}" {to}>&-
	trap 'exec {orders}>&-; wait' EXIT
	order allreduce 4
}

# try_order COLLECTIVE BYTES fails if the job ends. On the stand-in it sets $running to what NCCL
# chose, as in "allreduce runs in LL".
# shellcheck disable=SC2034
try_order() {
	local line rank
	(echo "$1 $2" >&"$orders") || return 1 # a subshell, as it may get SIGPIPE
	while read -r -u "$answers" line; do
		case $line in
		order*) return 0 ;;
		rank*)
			rank=${line#rank }
			rank_pids[${rank%% *}]=${line##* }
			;;
		*) running=${line#*: } ;;
		esac
	done
	return 1
}

order() {
	try_order "$@" || fail "the job ended in $1 of $2 bytes"
}

finish_job() {
	exec {orders}>&-
	trap - EXIT
	wait "$job_pid" || fail "the job ended with status $?"
	expect_success
}

# counters RANK JQ-EXPRESSION, over the rank's entry in `railweave stats --json`. It fails if the
# result is false. `ports("REGEX"; .FIELD)` is the sum of a field over the ports of those NICs.
counters() {
	{ "$railweave" stats --json --pid "${rank_pids[$1]}" || true; } | jq -cren '
		def ports(nics; field): [.ports[] | select(.name | test("^(" + nics + "):")) | field] | add // 0;
		input.processes[0] | if . then '"$2"' else false end'
}

# await_counters RANK JQ-CONDITION [COMMAND...]: the plugin publishes them a little late. The
# command runs between looks. The job's own time limit ends the wait.
await_counters() {
	local between=("${@:3}")
	[[ ${#between[@]} -gt 0 ]] || between=(sleep 0.03)
	until counters "$1" "$2" >/dev/null; do
		kill -0 "${rank_pids[$1]}" || fail "the job ended before rank $1 showed: $2"
		"${between[@]}"
	done
}

# await_line RANK REGEX: the plugin holds back some of its lines, to tell a loss from congestion.
await_line() {
	until grep -aqE -- "$2" "$log"; do
		kill -0 "${rank_pids[$1]}" || fail "no line matches: $2"
		sleep 0.03
	done
}

# ring_bytes COLLECTIVE BYTES: the data that each rank sends, and receives, less a margin for chunks
# of unequal size.
ring_bytes() {
	local ranks=${#rank_pids[@]}
	if [[ $1 == allreduce ]]; then
		echo $((2 * (ranks - 1) * $2 * 9 / 10 / ranks))
	else
		echo $(((ranks - 1) * $2))
	fi
}

# order_through RANK NICS COLLECTIVE BYTES: repeats the call until all of one goes in and out through
# those NICs of the rank, as the traffic may still be on its way there. The job's time limit ends that.
order_through() {
	local moved="[ports(\"$2\"; .sent_bytes), ports(\"$2\"; .received_bytes)]" goal looks
	while true; do
		goal=$(counters "$1" "$moved | map(. + $(ring_bytes "$3" "$4"))")
		try_order "$3" "$4" || fail "the job ended before $3 went through $2 of rank $1"
		for ((looks = 0; looks < 10; looks++)); do
			counters "$1" "[$moved, $goal] | transpose | all(.[0] >= .[1])" >/dev/null && return
			sleep 0.03
		done
	done
}

# strike RANK FAULT COLLECTIVE BYTES: the fault fires when half of the call's data has crossed the
# port, in or out, and costs the rank a path.
strike() {
	local before
	before=$(counters "$1" .failovers)
	"$railweave" sim --fault "$2 after=$(ring_bytes "$3" "$4")"
	order "$3" "$4"
	await_counters "$1" ".failovers > $before"
}
