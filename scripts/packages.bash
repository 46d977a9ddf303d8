# Sourced by quickstart, test and release: the Debian and Ubuntu packages that each needs.

# shellcheck disable=SC2034
build_packages=(gcc libc6-dev make autoconf automake libtool libibverbs-dev ibverbs-providers
	libhwloc-dev libjansson-dev libcjson-dev libelf-dev libexpat1-dev)

# shellcheck disable=SC2034
test_packages=(libcmocka-dev git patch perl g++ binutils clang clang-format clang-tidy libclang-rt-dev
	shellcheck python3-venv gdb valgrind spin help2man jq curl systemd tmux ibverbs-utils iproute2
	nftables procps qemu-system-x86 busybox-static cpio kmod xz-utils zstd debootstrap)

# shellcheck disable=SC2034
release_packages=(libcmocka-dev binutils help2man python3-venv debian-archive-keyring)

# Installing these would start them as services. Some releases have promtool in prometheus.
# shellcheck disable=SC2034
server_packages=(prometheus promtool prometheus-node-exporter)

# unpack_packages FOLDER NAME...: those that this release has, without installing them.
unpack_packages() {
	local folder=$1 name known=() as_root=()

	[[ ! -d $folder ]] && command -v apt-get >/dev/null || return 0
	[[ $EUID = 0 ]] || as_root=(sudo)
	"${as_root[@]}" apt-get update -qq
	for name in "${@:2}"; do
		if apt-cache show "$name" 2>/dev/null | grep '^Package:' >/dev/null; then known+=("$name"); fi
	done
	echo "Unpacking ${known[*]} in $folder"
	rm -rf "$folder.new" && mkdir -p "$folder.new" || return
	(cd "$folder.new" && apt-get download -qq -o APT::Sandbox::User="$(id -un)" "${known[@]}") || return
	for name in "$folder.new"/*.deb; do
		dpkg-deb --extract "$name" "$folder.new" && rm "$name" || return
	done
	mv "$folder.new" "$folder"
}

# install_packages NAME...: those that are missing and that this release has.
install_packages() {
	local name missing=() known=() as_root=()

	if ! command -v apt-get >/dev/null; then
		echo "This is not Debian or Ubuntu, so install the equivalents of: $*" >&2
		return
	fi
	for name; do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$name" 2>/dev/null) = installed ]] ||
			missing+=("$name")
	done
	[[ ${#missing[@]} != 0 ]] || return 0

	echo "Installing ${missing[*]}"
	[[ $EUID = 0 ]] || as_root=(sudo)
	"${as_root[@]}" apt-get update -qq
	for name in "${missing[@]}"; do
		if apt-cache show "$name" >/dev/null 2>&1; then known+=("$name"); fi
	done
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends "${known[@]}" >/dev/null
}
