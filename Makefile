# The front door. meson.build describes the build itself.
BUILD ?= build
PREFIX ?= /usr/local
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),/etc,$(PREFIX)/etc)
# CONSOLE=false builds without the web console, and so without Node, npm and an npm registry.
CONSOLE_DEPS = $(if $(filter false,$(CONSOLE)),,console)
PYTEST = FIRSTHAND_BUILD=$(abspath $(BUILD)) /usr/bin/python3 -m pytest

.PHONY: all demo install uninstall deb test test-sanitizers test-sdk test-cluster test-kvm \
  test-console test-dockerfiles test-e2b test-luigi test-programs test-release test-package soak \
  fuzz bench bench-vmms lint format clean

all:
	@scripts/install-deps build $(CONSOLE_DEPS)
	@test -f $(BUILD)/build.ninja || meson setup $(MESON_FLAGS) $(BUILD)
	@packaging/choose-console $(BUILD) $(CONSOLE)
	@ninja -C $(BUILD)

demo: all
	@scripts/install-deps run image
	@scripts/demo $(BUILD)

install: all
	$(if $(DESTDIR),,@scripts/install-deps run image)
	meson configure $(BUILD) --prefix=$(PREFIX) --sysconfdir=$(SYSCONFDIR) --libexecdir=libexec
	meson install -C $(BUILD) --quiet

uninstall:
	cd "$(DESTDIR)$(PREFIX)" && rm -rf bin/firsthand libexec/firsthand share/firsthand share/doc/firsthand \
	  lib/systemd/system/firsthand.service lib/sysusers.d/firsthand.conf share/man/man[15]/firsthand[-.]* \
	  share/bash-completion/completions/firsthand share/zsh/site-functions/_firsthand

deb:
	@scripts/install-deps build $(CONSOLE_DEPS) deb
	packaging/build-deb $(BUILD)

test-package:
	@scripts/install-deps package
	tests/package/run

test:
	@scripts/install-deps build run test
	@$(MAKE) --no-print-directory all
	meson test -C $(BUILD) --print-errorlogs
	PYTHONPATH=tests FIRSTHAND_BUILD=$(abspath $(BUILD)) /usr/bin/python3 -m harness
	$(PYTEST) -n 3 tests/e2e tests/audit

test-sdk test-e2b test-cluster test-dockerfiles test-kvm test-programs soak: all
	@scripts/install-deps run test $(subst kvm,kvm programs,$(@:test-%=%))
	FIRSTHAND_BUILD=$(abspath $(BUILD)) tests/$(@:test-%=%)/run $(if $(filter soak,$@),$(SOAK_FLAGS))

test-console: all
	@scripts/install-deps run test browser
	FIRSTHAND_BUILD=$(abspath $(BUILD)) tests/console/run

test-luigi: all
	@scripts/install-deps test luigi
	FIRSTHAND_BUILD=$(abspath $(BUILD)) tests/luigi_tutorial/run

test-release: all
	@scripts/install-deps run test cluster
	FIRSTHAND_BUILD=$(abspath $(BUILD)) tests/release/run

test-sanitizers:
	@$(MAKE) --no-print-directory test BUILD=build-asan MESON_FLAGS=-Db_sanitize=address,undefined

fuzz:
	@scripts/install-deps build fuzz
	tests/fuzz/run

bench: all
	@scripts/install-deps run test bench
	FIRSTHAND_BUILD=$(abspath $(BUILD)) bench/run $(BENCH_FLAGS)

bench-vmms: all
	@scripts/install-deps run test
	FIRSTHAND_BUILD=$(abspath $(BUILD)) bench/vmms.py

lint: all
	@scripts/install-deps lint
	scripts/lint $(BUILD)

format:
	git ls-files -co --exclude-standard '*.[ch]' '*.cc' | xargs clang-format -i

clean:
	rm -rf build build-*
