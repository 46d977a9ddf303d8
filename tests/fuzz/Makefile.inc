# libFuzzer targets, for "make check-fuzz". A target NAME is tests/fuzz/NAME_fuzz.c. Add it to
# FUZZ_TARGETS, and give fuzz_NAME the other sources and the flags that it needs.
FUZZ_TARGETS =
EXTRA_DIST += tests/fuzz/run tests/fuzz/seeds $(FUZZ_TARGETS:%=tests/fuzz/%_fuzz.c)

.PHONY: check-fuzz clean-fuzz
check-fuzz:
	@$(foreach name,$(FUZZ_TARGETS),$(srcdir)/tests/fuzz/run $(name) $(fuzz_$(name)) &&) true

mostlyclean-local: clean-fuzz
clean-fuzz:
	rm -rf tests/fuzz/*.out

FUZZ_TARGETS += settings
EXTRA_DIST += tests/fuzz/settings.dict
fuzz_settings = src/base/log.c src/base/name_list.c src/base/settings.c src/base/settings_load.c \
	src/base/settings_check.c src/base/settings_names.c src/base/settings_parse.c \
	src/base/settings_table.c

FUZZ_TARGETS += fabric
fuzz_fabric = $(filter %.c,$(SIM_ENGINE_SOURCES))

FUZZ_TARGETS += control
EXTRA_DIST += tests/fuzz/control.dict
fuzz_control = src/control/frame.c src/control/wire.c src/transport/path/message.c
