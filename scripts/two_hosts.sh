#!/usr/bin/env bash
# Makes two hosts out of this Linux machine, as network namespaces joined by a virtual cable, and runs a
# command on the first. There, Open MPI's `mpiexec --host 10.0.0.1,10.0.0.2` sends its messages over TCP.
# Neither host can reach anything but the other.
#
#   sudo --preserve-env scripts/two_hosts.sh USER COMMAND...
set -euo pipefail
user=$1; shift
first=striate-$$-1 second=striate-$$-2 folder=$(mktemp -d)

finish() {
  echo exit 1<>"$folder/commands"
  ip netns delete "$first"
  ip netns delete "$second"
  rm -r "$folder"
}
trap finish EXIT

ip netns add "$first"
ip netns add "$second"
ip link add cable netns "$first" type veth peer name cable netns "$second"
ip -n "$first" address add 10.0.0.1/24 dev cable
ip -n "$second" address add 10.0.0.2/24 dev cable
for host in "$first" "$second"; do
  ip -n "$host" link set lo up
  ip -n "$host" link set cable up
done

# on HOST COMMAND... With a name of its own, a host shares no memory with the other, as far as MPI knows.
on() {
  ip netns exec "$1" unshare --uts sh -c 'hostname "$0" && exec "$@"' "$1" \
    setpriv --reuid "$user" --regid "$(id -g "$user")" --clear-groups "${@:2}"
}

# In place of ssh, the launcher writes its command to a pipe, from which a shell on the second host reads.
mkfifo "$folder/commands"
printf '#!/bin/sh\nshift; echo "($*) </dev/null &" >%s\n' "$folder/commands" >"$folder/remote"
chmod +x "$folder/remote"
chown -R "$user" "$folder"
export OMPI_MCA_plm_rsh_agent=$folder/remote
on "$second" sh 0<>"$folder/commands" &

on "$first" "$@"
echo "$(ip netns exec "$first" cat /sys/class/net/cable/statistics/rx_bytes) bytes came over the cable" >&2
