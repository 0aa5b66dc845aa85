#!/usr/bin/env bash
# The heap and the descriptors do not depend on the machine's load, so they can be held to a limit.
exec tools/bench/peers --rounds 1 datagram
