EXTRA_DIST += packaging/make-man-page packaging/railweave.spec packaging/release tests/release \
	debian/changelog debian/control debian/copyright debian/rules debian/source/format \
	debian/libnccl-net-railweave.install debian/railweave.install debian/railweave.docs \
	debian/railweave-default-plugin.install

bashcompletiondir = $(datadir)/bash-completion/completions
zshcompletiondir = $(datadir)/zsh/site-functions
dist_bashcompletion_DATA = packaging/bash/railweave
dist_zshcompletion_DATA = packaging/zsh/_railweave

# Installed, but not enabled. systemd does not look in lib64 or in a multiarch folder.
systemdunitdir = $(prefix)/lib/systemd/system
dist_systemdunit_DATA = packaging/monitoring/railweave-metrics.timer
dist_pkgdata_DATA = packaging/monitoring/railweave.rules.yml
EXTRA_DIST += packaging/monitoring/railweave-metrics.service.in
SERVICE = $(DESTDIR)$(systemdunitdir)/railweave-metrics.service

install-data-local: install-service
uninstall-local: uninstall-service

install-service:
	$(MKDIR_P) '$(DESTDIR)$(systemdunitdir)'
	sed 's|[@]bindir@|$(bindir)|' $(srcdir)/packaging/monitoring/railweave-metrics.service.in >'$(SERVICE)'
	chmod 644 '$(SERVICE)'

uninstall-service:
	rm -f '$(SERVICE)'

MAN_PAGE_FILES = man/railweave.1 man/railweave-acceptance.1 man/railweave-bench.1 \
	man/railweave-doctor.1 man/railweave-drain.1 man/railweave-events.1 man/railweave-run.1 \
	man/railweave-sim.1 man/railweave-stats.1 man/railweave-top.1 man/railweave-topo.1
CLEANFILES += $(MAN_PAGE_FILES)

if MAN_PAGES
nodist_man1_MANS = $(MAN_PAGE_FILES)

dist-hook: $(MAN_PAGE_FILES)
	$(MKDIR_P) $(distdir)/packaging/man
	cp -f $(MAN_PAGE_FILES) $(distdir)/packaging/man
endif

$(MAN_PAGE_FILES): railweave$(EXEEXT) scripts/railweave-acceptance packaging/make-man-page
	$(AM_V_GEN)$(MKDIR_P) man && \
	if test -n '$(HELP2MAN)'; then \
		$(srcdir)/packaging/make-man-page $(@F) $(VERSION) ./railweave$(EXEEXT) \
			$(srcdir)/scripts/railweave-acceptance; \
	else \
		cat $(srcdir)/packaging/$@; \
	fi >$@.new && mv $@.new $@

# What "railweave run" puts on the search path. libdir itself could hide an image's libraries.
PLUGIN_LINK = $(DESTDIR)$(privatedir)/plugin/libnccl-net-railweave.so

install-exec-local: install-plugin-link
uninstall-local: uninstall-plugin-link

install-plugin-link: uninstall-plugin-link
	$(MKDIR_P) '$(DESTDIR)$(privatedir)/plugin'
	$(LN_S) ../../libnccl-net-railweave.so '$(PLUGIN_LINK)'

uninstall-plugin-link:
	rm -f '$(PLUGIN_LINK)'

# NCCL loads libnccl-net.so when NCCL_NET_PLUGIN is unset. Another plugin's is never touched.
DEFAULT_LINK = $(DESTDIR)$(libdir)/libnccl-net.so
DEFAULT_IS_OURS = test "`readlink '$(DEFAULT_LINK)'`" = libnccl-net-railweave.so

if DEFAULT_PLUGIN
install-exec-hook:
	@if $(DEFAULT_IS_OURS); then :; \
	elif test -e '$(DEFAULT_LINK)' || test -L '$(DEFAULT_LINK)'; then \
		echo "$(DEFAULT_LINK) belongs to another plugin. Remove it, or configure" \
			"without --enable-default-plugin." >&2; \
		exit 1; \
	else \
		$(LN_S) libnccl-net-railweave.so '$(DEFAULT_LINK)'; \
	fi
endif

uninstall-hook:
	@if $(DEFAULT_IS_OURS); then rm -f '$(DEFAULT_LINK)'; fi
