# rpmbuild -tb railweave-VERSION.tar.gz

# The simulated fabric's stand-ins have the names of real libraries, and must not pass for them.
%global __provides_exclude_from ^%{_libdir}/nccl-railweave/
%global __requires_exclude_from ^%{_libdir}/nccl-railweave/

Name:           railweave
Version:        0.2.0
Release:        1%{?dist}
Summary:        Check, measure and watch the Railweave plugin for NCCL
License:        Unspecified
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  cjson-devel
BuildRequires:  elfutils-libelf-devel
BuildRequires:  expat-devel
BuildRequires:  gcc
BuildRequires:  hwloc-devel >= 2
BuildRequires:  jansson-devel
BuildRequires:  make
BuildRequires:  rdma-core-devel
Requires:       libnccl-net-railweave%{?_isa} = %{version}-%{release}

%description
The railweave command checks a node, finds slow links, shows the traffic of
running jobs, names the ports at fault, and runs programs on a simulated RDMA
fabric.

%package -n libnccl-net-railweave
Summary:        NCCL network plugin for InfiniBand and RoCE
Requires:       libibverbs%{?_isa}
Recommends:     hwloc-libs%{?_isa}

%description -n libnccl-net-railweave
Railweave carries NCCL's traffic over RDMA, and keeps a job running when a
link or a NIC fails. NCCL uses it when NCCL_NET_PLUGIN=railweave is set.

%package default-plugin
Summary:        Make Railweave the network plugin that NCCL loads by default
Requires:       libnccl-net-railweave%{?_isa} = %{version}-%{release}

%description default-plugin
Installs libnccl-net.so as a link to Railweave, so that every NCCL program on
this host uses it without NCCL_NET_PLUGIN.

%prep
%setup -q

%build
%configure --disable-tests --enable-default-plugin
%make_build

%install
%make_install
find %{buildroot} -name '*.la' -delete

%files
%doc README.md CHANGELOG.md CONTRIBUTING.md docs
%{_bindir}/railweave
%{_bindir}/railweave-acceptance
%{_libdir}/nccl-railweave/
%{_prefix}/lib/systemd/system/railweave-metrics.*
%{_datadir}/railweave/
%{_datadir}/bash-completion/
%{_datadir}/zsh/
%{_mandir}/man1/railweave*.1*

%files -n libnccl-net-railweave
%{_libdir}/libnccl-net-railweave.so

%files default-plugin
%{_libdir}/libnccl-net.so
