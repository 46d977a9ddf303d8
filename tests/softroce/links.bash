# shellcheck shell=bash
# Inside the guest, with VM_ROUTED=1 and VM_NO_SELF=1: breaks and mends links, and watches traffic.
# An END is a0, b0, a1 or b1. Starting a program is slow when emulated, so the waits start none.

declare -rA address_of=([a0]=192.0.2.1 [b0]=192.0.2.2 [a1]=198.51.100.1 [b1]=198.51.100.2)

exec {never_readable}<> <(:)

pause() {
	read -rt "$1" -u "$never_readable" || true
}

# count_sent END VARIABLE: the bytes that have left there so far.
count_sent() {
	read -r "${2?}" <"/sys/class/net/$1/statistics/tx_bytes"
}

# The kernel adds this route whenever a link or an address returns; it lets a device reach itself.
forbid_self() {
	ip route del local "${address_of[$1]}" dev "$1" table local 2>/dev/null || true
}

cut_link() {
	ip link set "$1" down
}

mend_link() {
	ip link set "$1" up
	forbid_self "$1"
}

remove_address() {
	ip addr del "${address_of[$1]}/24" dev "$1"
}

add_address() {
	ip addr replace "${address_of[$1]}/24" dev "$1"
	forbid_self "$1"
}

# drop_at_router END U32-MATCH... drops such packets to and from an END, with its link still up.
drop_at_router() {
	tc -n router -batch - <<-BATCH
		qdisc add dev $1 clsact
		filter add dev $1 ingress protocol ip u32 match ${*:2} action drop
		filter add dev $1 egress protocol ip u32 match ${*:2} action drop
	BATCH
}

drop_everything() {
	drop_at_router "$1" u32 0 0
}

# The opcode follows the IP and UDP headers; 0x11 is an RC acknowledgement.
drop_acks() {
	drop_at_router "$1" u8 0x11 0xff at 28
}

expect_drops() {
	tc -n router -s qdisc show dev "$1" | grep -E 'dropped [1-9]' || fail "no packet was dropped at $1"
}

mend_rails() {
	tc -n router qdisc del dev a0 clsact 2>/dev/null || true
	ip -force -batch - 2>/dev/null <<-BATCH || true
		link set a0 up
		link set a1 up
		addr replace ${address_of[a0]}/24 dev a0
		route del local ${address_of[a0]} dev a0 table local
		route del local ${address_of[a1]} dev a1 table local
		rule del preference 1
	BATCH
}

# TCP between two addresses of one host takes the loopback. This sends it over the rails instead,
# as if a0 and a1 were on one host and b0 and b1 on another. Undone by mend_rails.
route_tcp_over_rails() {
	local from to
	ip rule add preference 2 lookup local 2>/dev/null && ip rule del preference 0
	ip rule add preference 1 iif lo ipproto tcp lookup 100
	for to in a0 b0 a1 b1; do
		[[ $to == a* ]] && from=b${to#a} || from=a${to#b}
		echo "route replace ${address_of[$to]} dev $from src ${address_of[$from]} table 100"
		echo "route replace unreachable ${address_of[$to]} metric 1 table 100"
	done | ip -batch -
}
