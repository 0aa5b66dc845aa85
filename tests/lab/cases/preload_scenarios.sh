# shellcheck shell=bash
# The shim's scenarios that depend on the transport, over RoCE inside one guest.

slow_preload_scenarios_over_roce() {
  local roce="transport: roce, interface: eth0"
  DTS_TEST_PATH=$roce gtest tests/preload/scenarios/fork_test &&
    DTS_TEST_PATHS="[{name: fast, $roce}, {name: spare, transport: tcp}]" \
      gtest tests/preload/scenarios/scenarios_test --gtest_filter='Servers.*:Switches.*/relayed'
}
