#!/bin/bash
# A drill over several hosts. Each is a network namespace with an sshd, a home and a config.
# shellcheck disable=SC2317  # The cases are called by name.
# shellcheck disable=SC2016  # Single-quoted text is for a shell that runs it later.
# shellcheck source=tools/cli/drill/command/harness.sh
source tools/cli/drill/command/harness.sh

over_ssh=(--hosts "one,two" --ssh "ssh -F ssh_config" --config dts.yaml --allow-commands)
marks='inject: {fault: command, break: touch broken, repair: rm broken, for: 1h}'

# start_host NAME PREFIX. Its sshd is not root, so it needs no second user to drop to.
start_host() {
  local home=$PWD/$1
  add_host "$1"
  add_link "$1" "to-$1" "$2"
  mkdir -p "$home/bin"
  ln -s "$DTS" "$home/bin/dts"
  ssh-keygen -q -t ed25519 -N '' -f "$home/host_key"
  echo "$2.2 $(<"$home/host_key.pub")" >>known_hosts
  printf '%s\n' "Host $1" "HostName $2.2" >>ssh_config

  echo "drill:*:1000:1000::$home:/bin/bash" >"$home/passwd"
  echo "Authorised use only." >"$home/banner"
  printf '%s\n' "export PATH=~/bin:\$PATH DTS_RUN_DIR=$(mktemp -d -p /run)" \
    "printf 'Welcome\\ndts-drill/ is here\\nno line break'" >"$home/.bashrc"
  printf '%s\n' "paths:" "- {name: fast, transport: tcp, address: 127.0.0.1}" \
    "- {name: spare, transport: tcp, address: $2.2}" "drills: allow" "detect_floor: 1s" \
    "first_path_wait: 30s" "connect_timeout: 60s" >"$home/dts.yaml"
  printf '%s\n' "ListenAddress $2.2:2222" "HostKey $home/host_key" "PidFile none" "UsePAM no" \
    "AuthorizedKeysFile $PWD/key.pub" "StrictModes no" "PasswordAuthentication no" \
    "Banner $home/banner" >"$home/sshd_config"
  ip netns exec "$1" sh -c 'mount --bind "$0/passwd" /etc/passwd &&
    exec unshare --map-user=1000 --map-group=1000 "$(command -v sshd)" -D -e -f "$0/sshd_config"' \
    "$home" &>"$1.log" &
  await grep -qs 'Server listening' "$1.log"
}

start_hosts() {
  PATH+=:/usr/sbin
  command -v sshd >/dev/null || exit 77
  ssh-keygen -q -t ed25519 -N '' -f key
  printf '%s\n' "User drill" "Port 2222" "IdentityFile $PWD/key" "IdentitiesOnly yes" \
    "IdentityAgent none" "UserKnownHostsFile $PWD/known_hosts" "GlobalKnownHostsFile none" \
    "KexAlgorithms curve25519-sha256" >ssh_config
  start_host one 192.0.2
  start_host two 198.51.100
}

both_are_broken() { [[ -e one/broken && -e two/broken ]]; }
both_are_whole() { [[ ! -e one/broken && ! -e two/broken ]]; }

start_long_drill() {
  scenario "$marks"
  start_drill s.yaml "${over_ssh[@]}" --json
  await both_are_broken
}

test_two_hosts_pass() {
  start_hosts
  scenario '{inject: {fault: error, path: fast, for: 3s}, expect: {path: spare, within: 10s}}'
  printf '%s\n' 'hosts: [one, two]' "name: 'a\\n \$(touch owned); b'" >>s.yaml
  drill 0 s.yaml "${over_ssh[@]:2}" --json --junit r.xml --html r.html
  report '.verdict == "pass" and [.hosts[].host] == ["one", "two"]'
  report '.hosts | all(.switch_count >= 1 and .integrity.lost == 0 and (.points | length) > 0)'
  has err 'two: a\n $(touch owned); b acts on'
  has r.xml '</testsuites>'
  has r.html '</html>'
  absent one/owned
}

test_a_dry_run_shows_each_plan() {
  start_hosts
  scenario "$marks"
  drill 0 s.yaml "${over_ssh[@]}" --dry-run --remote-dts bin/dts
  [[ $(grep 'touch broken' out | cut -d: -f1 | xargs) == 'one two' ]] || fail "not one plan each"
  has out 'would act on'
  both_are_whole
}

test_one_refusal_keeps_every_host_whole() {
  start_hosts
  scenario 'inject: {fault: command, break: touch broken, repair: "true", for: 1h}'
  sed -i 's/drills: allow/drills: deny/' two/dts.yaml
  refused 'two: drills are off' s.yaml "${over_ssh[@]}"
  [[ $(<err) != *one:* ]] || fail "the host that was ready is blamed"
  rm two/bin/dts
  refused 'dts: command not found' s.yaml "${over_ssh[@]}"
  sed -i '/^198/d' known_hosts
  refused 'Host key verification failed' s.yaml "${over_ssh[@]}"
  both_are_whole
}

test_a_host_that_aborts_stops_the_other() {
  start_hosts
  scenario 'inject: {fault: command, for: 1h, repair: rm -f broken, break: "touch broken;
      test ! -e jammed || { until test -e ../one/broken; do sleep 0.1; done; echo jammed; false; }"}'
  touch two/jammed
  drill 3 s.yaml "${over_ssh[@]}" --json
  report '.reason | startswith("two: ") and contains("jammed")'
  report '.hosts[0].reason == "called off because two aborted"'
  both_are_whole
}

test_a_host_that_is_cut_off_repairs_itself_and_stops_the_other() {
  start_hosts
  start_long_drill
  ip link set to-two down
  await test ! -e two/broken
  drill_exits 3
  report '(.reason | startswith("two: it has been silent")) and .hosts[1].integrity == null'
  both_are_whole
}

test_an_interrupted_leader_still_gets_the_results() {
  start_hosts
  start_long_drill
  kill -INT -- "-$drill"
  drill_exits 3
  both_are_whole
  report '.reason == "interrupted by a signal" and (.hosts | all(.integrity.lost == 0))'
}

test_a_leader_that_dies_or_stops_leaves_no_fault() {
  start_hosts
  for signal in KILL STOP; do
    start_long_drill
    kill "-$signal" "$drill"
    await both_are_whole
  done
  kill -CONT "$drill"
  drill_exits 3
  report '.reason | contains("fell silent")'
}

# fake_ssh SCRIPT: it finds the host in $host.
fake_ssh() { printf '%s\n' 'host=${*: -2:1}' "$1" >fake; }

# Says that it is ready, and after the word to go gives the verdict that it is named after.
fake_agents() {
  scenario 'wait: 1ms'
  drill 0 s.yaml --json
  mv out template
  fake_ssh 'echo "dts-drill/1 ready"; echo "dts-drill/1 from-the-future"
    grep -q "^dts-drill/1 go"
    [[ $host != lost ]] || { echo "Connection reset" >&2; exit 255; }
    echo "dts-drill/1 result $(jq -c ".hosts[0] += {verdict: \"$host\", reason: \"why\"}" template)"'
}

test_the_worst_verdict_wins() {
  fake_agents
  drill 4 s.yaml --ssh 'bash fake' --json --hosts pass,inconclusive
  report '.reason == "inconclusive: why"'
  drill 3 s.yaml --ssh 'bash fake' --json --hosts aborted,inconclusive
  drill 1 s.yaml --ssh 'bash fake' --json --hosts pass,aborted,fail,lost
  report '.reason == "fail: why"'
  drill 3 s.yaml --ssh 'bash fake' --json --hosts pass,lost
  report '.reason == "lost: ssh exited with status 255: Connection reset"'
  drill 3 s.yaml --ssh 'bash fake' --json --hosts pass,nonsense
  report '.reason | startswith("nonsense: its result cannot be read")'
}

test_ssh_gets_no_text_but_the_host() {
  scenario 'wait: 1ms'
  fake_ssh 'printf "<%s>" "$@" >words'
  refused 'ssh exited with status 0' s.yaml --ssh "bash fake -i 'a b'" --hosts me@one --config 'c d'
  has words '<-i><a b><-T><-o><BatchMode=yes>'
  has words '<--><me@one><dts drill --agent>'

  rm words
  for hosts in '' ,two -oProxyCommand=x 'a b' 'a;b' '$(a)'; do
    refused 'is not a host' s.yaml --ssh 'bash fake' "--hosts=one,$hosts"
  done
  refused 'listed twice' s.yaml --ssh 'bash fake' --hosts one,one
  refused 'at most 64' s.yaml --ssh 'bash fake' --hosts "$(seq -s, -f 'h%g' 65)"
  refused --remote-dts s.yaml --ssh 'bash fake' --hosts one --remote-dts 'dts; true'
  refused --pid s.yaml --ssh 'bash fake' --hosts one,two --pid 1
  absent words
}

test_a_host_that_talks_nonsense_is_refused() {
  scenario 'wait: 1ms'
  fake_ssh 'echo "dts-drill/2 ready"'
  refused 'speaks version 2' s.yaml --ssh 'bash fake' --hosts one
  fake_ssh 'head -c 20M /dev/zero'
  refused 'over 16 MiB' s.yaml --ssh 'bash fake' --hosts one
  fake_ssh 'printf "dts-drill/1 refused \033[2Jno\n"'
  refused '[2Jno' s.yaml --ssh 'bash fake' --hosts one
  [[ $(<err) != *$'\033'* ]] || fail "a host can steer the terminal"
}

test_an_agent_refuses_an_option_that_it_does_not_know() {
  mkfifo requests
  exec 3<>requests
  printf 'dts-drill/1 %s\n' 'set only-on-fridays yes' begin >&3
  ! "$DTS" drill --agent <requests >out || fail "it ran"
  has out 'refused its dts is too old for the option'
}

run_cases "$@"
