#!/usr/bin/env bash
# Instruction counts are repeatable, so this benchmark can hold its limit.
exec tools/bench/in_order
