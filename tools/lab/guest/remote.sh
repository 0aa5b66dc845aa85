# shellcheck shell=bash
# Lets guest a drive both guests from one script, over a link that no fault touches (--links 3).

# connect_guests SETUP_FILE: on b, sources the file and runs a's commands until a is done, then
# exits. On a it returns, and `on_b` works.
connect_guests() {
  if [[ $HOST == b ]]; then
    BASH_ENV=$1 exec busybox nc -l -p 7000 -e bash
  fi
  wait_for 30 open_remote_shell 2>/dev/null
}

open_remote_shell() { exec {remote_shell}<>"/dev/tcp/$PEER2/7000"; }

# on_b COMMAND...: runs it in b's one shell, and passes on its output and exit status.
on_b() {
  local line
  printf '%s 2>&1 </dev/null; echo "::status $?"\n' "${*@Q}" >&"$remote_shell"
  while IFS= read -r -u "$remote_shell" line; do
    [[ $line != *"::status "* ]] || return "${line##* }"
    echo "$line"
  done
  return 1
}

# on_both COMMAND...
on_both() { on_b "$@" && "$@"; }
