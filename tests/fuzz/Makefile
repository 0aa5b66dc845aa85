# The libFuzzer binaries, for tests/fuzz/run. It runs in the repository's root, and writes to $(OUT).
CXXFLAGS := -std=c++20 -iquote . -I include -isystem /usr/include/libnl3 -O1 -gline-tables-only -fno-omit-frame-pointer \
  -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS \
  -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION \
  -DSPDLOG_COMPILED_LIB -DSPDLOG_FMT_EXTERNAL -DSPDLOG_SHARED_LIB
LDFLAGS := -fsanitize=address,undefined,fuzzer \
  -Wl,--wrap=if_nametoindex,--wrap=if_indextoname \
  -lsodium -lcrypto -lspdlog -lfmt -lyaml-cpp -lboost_json -libverbs -lrdmacm -lnl-route-3 -lnl-3

objects = $(patsubst %.cc,$(OUT)/%.o,$(filter-out %_test.cc,$(wildcard $(1))))
proofs := base/address.cc base/text.cc dts/context/secrets.cc

$(OUT)/frames: $(call objects,dts/core/*.cc dts/core/stripe/*.cc policy/*/*.cc \
  transports/frame_stream.cc base/pages.cc)
$(OUT)/datagram: $(call objects,transports/datagram/engine/*.cc transports/frame_stream.cc \
  base/pages.cc)
$(OUT)/handshake: $(call objects,$(proofs) dts/cm/handshake_params.cc dts/cm/connect_requests.cc \
  base/fork.cc base/interfaces.cc base/log.cc base/pages.cc base/reactor.cc base/socket.cc \
  transports/frame_stream.cc transports/ip/*.cc transports/tcp/buffers.cc \
  transports/tcp/preamble.cc transports/tcp/socket.cc transports/tcp/tcp_link.cc)
$(OUT)/handshake: LDFLAGS += -Wl,--wrap=recv
$(OUT)/shim: $(call objects,$(proofs) frontends/preload/stream/*.cc)
$(OUT)/slices: $(call objects,base/remote_slice.cc)
$(OUT)/text: $(call objects,base/address.cc base/text.cc base/units.cc)

# These four run parts that need most of the library. The linker takes what each uses.
$(OUT)/library.a: $(call objects,$(filter-out %/main.cc,$(shell find base dts policy transports \
  frontends/preload/helper frontends/preload/stream frontends/libfabric/memory \
  frontends/libfabric/messaging frontends/libfabric/protocol -name '*.cc')))
	rm -f $@ && $(AR) qcsT $@ $^
machines := endpoint helper negotiation provider
$(addprefix $(OUT)/,$(machines)): $(OUT)/library.a

binaries := $(addprefix $(OUT)/,datagram frames handshake shim slices text $(machines))
$(binaries): $(OUT)/%: $(OUT)/tests/fuzz/%.o \
  $(call objects,tests/fuzz/libfuzzer.cc tests/fuzz/interfaces.cc \
  tests/fuzz/private_network.cc base/error.cc)
	$(CXX) $^ $(LDFLAGS) -o $@

$(OUT)/%.o: %.cc
	@mkdir -p $(@D)
	$(CXX) $(CXXFLAGS) -MMD -MP -c $< -o $@

-include $(shell find $(OUT) -name '*.d')
