# shellcheck shell=bash
# Sourced by scripts/release and check-release: fetches tools and libraries into $tools, as binary packages.

declare -A conda_platform=([x86_64]=linux-64 [aarch64]=linux-aarch64)
declare -A debian_architecture=([x86_64]=amd64 [aarch64]=arm64)

# The command links these, and images lack them. Debian 11's builds run on glibc 2.28.
declare -A private_libraries=([libcjson.so.1]=libcjson1 [libelf.so.1]=libelf1
	[libexpat.so.1]=libexpat1 [libjansson.so.4]=libjansson4 [libz.so.1]=zlib1g)
header_packages=(libcjson-dev libelf-dev libexpat1-dev libhwloc-dev libjansson-dev)

# once NAME COMMAND...: the command fills the folder $tools/NAME, which it gets as a last argument.
# It runs again when it has changed, or this file has.
once() {
	local folder=${tools:?}/$1 recipe

	recipe=$(cat "${BASH_SOURCE[0]}" && declare -f "$2" && echo "$*")
	[[ -f $folder.recipe && $(<"$folder.recipe") == "$recipe" ]] && return
	rm -rf --one-file-system "$folder" "$folder.recipe"
	"${@:2}" "$folder"
	echo "$recipe" >"$folder.recipe"
}

from_conda() {
	MAMBA_ROOT_PREFIX=$tools/mamba micromamba create --quiet --yes --override-channels \
		--channel conda-forge --prefix "$@"
}

fetch_compiler() {
	local platform=${conda_platform[$1]} folder=$2

	from_conda "$folder" "gcc_impl_$platform=14.3" "sysroot_$platform=2.28" patchelf=0.17.2
	# It would put this folder into the RPATH of all that it links.
	rm "$folder"/lib/gcc/*/*/specs
}

# The oldest that the source supports, so that each release proves that it does.
fetch_verbs_headers() {
	from_conda "$1" --platform linux-64 --no-deps rdma-core=28.9
}

fetch_python_tools() {
	python3 -m venv "$1"
	"$1/bin/pip" install --quiet --disable-pip-version-check auditwheel wheel
}

debian_mirror() {
	# shellcheck disable=SC2016
	echo "${RW_DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}"
}

# unpack_debian_11 ARCHITECTURE FOLDER PACKAGE...: with apt's state in the folder, not the system's.
unpack_debian_11() {
	local architecture=${debian_architecture[$1]} folder=$2 apt=$2/apt mirror package
	local options=(-qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture"
		-o Dir::State::Lists="$apt/lists" -o Dir::Cache="$apt" -o Dir::State::status=/dev/null
		-o Dir::Etc::SourceList="$apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o APT::Sandbox::User="$(id -un)")

	mirror=$(debian_mirror)
	[[ $mirror ]] || fail "apt knows no Debian mirror. Run 'apt-get update', or set RW_DEBIAN_MIRROR."
	mkdir -p "$apt/lists/partial"
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror bullseye main" \
		>"$apt/sources.list"
	apt-get "${options[@]}" update
	(cd "$apt" && apt-get "${options[@]}" download "${@:3}")
	for package in "$apt"/*.deb; do
		dpkg-deb --extract "$package" "$folder"
	done
}

# Under a name of its own, ours neither hides an image's library nor is hidden by it.
private_name() {
	echo "${1/.so/-railweave.so}"
}

# copy_notice ROOT PACKAGE FOLDER: its copyright file, and the licences that this only points to.
copy_notice() {
	local copyright=$1/usr/share/doc/$2/copyright licence

	cp "$copyright" "$3/$2.copyright"
	# shellcheck disable=SC2016
	dpkg-deb --show --showformat '${Package} ${Version}, from the source ${source:Package}\n' \
		"$1/apt/$2"_*.deb >>"$3/README"
	for licence in /usr/share/common-licenses/*; do
		if grep -qE "$licence([^-]|$)" "$copyright"; then cp "$licence" "$3"; fi
	done
}

# Gives private/ and notices/ to ship, and link/ and usr/include/ to build with.
fetch_libraries() {
	local architecture=$1 folder=$2 patchelf=$tools/$1-compiler/bin/patchelf name copy renames=()

	unpack_debian_11 "$architecture" "$folder" "${private_libraries[@]}" "${header_packages[@]}"
	mkdir "$folder"/{private,link,notices}
	cat >"$folder/notices/README" <<-EOF
		The railweave command uses these libraries, which are Debian 11's binary packages with
		their file names and search paths changed. Debian's archive has their source. The plugin
		uses none of them.

	EOF
	for name in "${!private_libraries[@]}"; do
		renames+=(--replace-needed "$name" "$(private_name "$name")")
	done
	for name in "${!private_libraries[@]}"; do
		copy=$folder/private/$(private_name "$name")
		cp "$(find "$folder"/{,usr/}lib -name "$name")" "$copy"
		"$patchelf" "${renames[@]}" "$copy"
		"$patchelf" --set-soname "${copy##*/}" "$copy"
		# shellcheck disable=SC2016
		"$patchelf" --set-rpath '$ORIGIN' "$copy"
		ln -s "$copy" "$folder/link/${name%.*}"
		copy_notice "$folder" "${private_libraries[$name]}" "$folder/notices"
	done
}

# fetch_tools ARCHITECTURE...
fetch_tools() {
	local architecture

	mkdir -p "$tools"
	once python fetch_python_tools
	once verbs fetch_verbs_headers
	for architecture; do
		once "$architecture-compiler" fetch_compiler "$architecture"
		once "$architecture-libraries" fetch_libraries "$architecture"
	done
}
