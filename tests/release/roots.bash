# shellcheck shell=bash
# Sourced by scripts/check-release: the systems in which a release is tried, kept in $tools.

user=(--userspec=65534:65534 --groups=65534)

# debootstrap mounts /proc in the root, which a namespace keeps from outliving it.
# make_debian_11 PACKAGE,... FOLDER
make_debian_11() {
	unshare --mount debootstrap --variant=minbase --include="$1" bullseye "$2" "$(debian_mirror)"
}

fetch_debian_11() {
	once debian-11 make_debian_11 python3-pip,python3-venv
}

# make_glibc_2_28 ARCHITECTURE FOLDER: the C library that the compiler came with, and BusyBox.
make_glibc_2_28() {
	local sysroot=${tools:?}/$1-compiler/$1-conda-linux-gnu/sysroot applet

	unpack_debian_11 "$1" "$2" busybox-static
	rm -r "$2/apt"
	mkdir -p "$2"/{dev,home,lib64,proc,sys,var}
	mkdir -m 1777 "$2"/{tmp,var/tmp}
	cp -a "$sysroot"/lib64/{ld,libc,libdl,libm,libpthread,librt}[-.]*so* "$2/lib64"
	ln -s lib64 "$2/lib"
	for applet in env grep ip mkdir mount poweroff sh; do
		ln -s busybox "$2/bin/$applet"
	done
}

fetch_arm_kernel() {
	local image

	unpack_debian_11 aarch64 "$1" linux-image-cloud-arm64
	image=$(dpkg-deb --field "$1"/apt/*.deb Depends)
	unpack_debian_11 aarch64 "$1" "${image%% *}"
}

# in_root NAME COMMAND...: as an ordinary user, whose home is $home and appears as /home.
in_root() {
	chown -R 65534:65534 "${home:?}"
	# shellcheck disable=SC2016
	timeout 300 unshare --mount sh -ec '
		root=$1 home=$2
		shift 2
		for folder in dev proc sys; do mount --rbind /$folder "$root/$folder"; done
		mount --bind "$home" "$root/home"
		mount -t tmpfs none "$root/tmp"
		exec "$@"' sh "$tools/$1" "$home" chroot "${user[@]}" "$tools/$1" \
		env -i HOME=/home PATH=/usr/bin:/bin sh -c 'cd && exec "$@"' sh "${@:2}"
}

# in_arm_guest COMMAND: a line for the shell, with $home as /home. qemu-user would not do, as the
# fabric needs process_vm_writev. The guest has no network but its loopback.
in_arm_guest() {
	local root=$home.guest

	once aarch64-glibc make_glibc_2_28 aarch64
	once aarch64-kernel fetch_arm_kernel
	cp -a "$tools/aarch64-glibc" "$root"
	cp -a "$home/." "$root/home"
	cat >"$root/init" <<-EOF
		#!/bin/sh
		export PATH=/bin
		mount -t proc none /proc && mount -t sysfs none /sys && mount -t devtmpfs none /dev
		mkdir /dev/shm && mount -t tmpfs none /dev/shm && ip link set lo up
		cd /home && $1
		poweroff -f
	EOF
	chmod +x "$root/init"
	(cd "$root" && find . | cpio --quiet -o -H newc -R 0:0) >"$root.cpio"
	timeout 600 qemu-system-aarch64 -machine virt -cpu neoverse-n1 -smp 2 -m 2G -nic none \
		-nographic -no-reboot -kernel "$tools"/aarch64-kernel/boot/vmlinuz-* -initrd "$root.cpio" \
		-append 'quiet panic=-1' </dev/null
}
