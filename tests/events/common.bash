# shellcheck shell=bash
# What the tests of the record's readers share.

# shellcheck source=tests/toolkit/common.bash
source "$RW_SRCDIR/tests/toolkit/common.bash"

now=$(date +%s)

# Gives this case a host's folder of its own, and the user's in it as $own.
new_place() {
	export NCCL_RAILWEAVE_DIR=$work/place$BASHPID
	own=$NCCL_RAILWEAVE_DIR/railweave-$EUID
	mkdir -m 755 "$NCCL_RAILWEAVE_DIR" "$own"
}

# event SECONDS-AGO HOST EVENT BLAME [PEER-HOST [MORE-JSON]]
# A line of the record, about the ports mlx5_0:1. Later fields replace earlier ones.
event() {
	local blame=null peer=null peer_port=null
	[[ $4 == null ]] || blame=\"$4\"
	[[ ! ${5:-} ]] || peer=\"$5\" peer_port='"mlx5_0:1"'
	printf '{"version":1,"time":%s,"event":"%s","cause":"stall","blame":%s,"host":"%s",' \
		$((now - $1)) "$3" "$blame" "$2"
	printf '"port":"mlx5_0:1","peer_host":%s,"peer_port":%s%s}\n' "$peer" "$peer_port" "${6:+,$6}"
}

# events STATUS [ARGUMENT...]
# Keeps the JSON for `expect`, and the text in the log.
events() {
	local status=0
	timeout 60 "$railweave" events "${@:2}" || true
	timeout 60 "$railweave" events --json "${@:2}" >"$work/report" || status=$?
	[[ $status == "$1" ]] || fail "railweave events ${*:2} ended with $status, not $1"
}

# ranked 'HOST PORT'...: exactly these, in this order.
ranked() {
	local found
	found=$(jq -r '.ports[] | .host + " " + .port' "$work/report")
	[[ $found == "$(printf '%s\n' "$@")" ]] || fail "ranked: $found"
}

need() {
	command -v "$1" >/dev/null || bed_unavailable "it needs $1, from the package $2"
}
