#!/usr/bin/env bash
# Run a command beside a real SLURM and a real sshd:
#     sudo tests/with_servers.sh .venv/bin/pytest -m servers
# This SLURM checks no identity, so all of it lives in private namespaces, which end with the command.
set -euo pipefail

if [[ $$ != 1 ]]; then
    exec unshare --net --pid --uts --fork --mount-proc --kill-child bash "$0" "$@"
fi

hostname localhost
ip link set lo up
ip address add 127.0.0.2/8 dev lo
D=$(mktemp -d)
trap 'kill $(jobs -p); wait; rm -rf "$D"' EXIT
mkdir -p "$D/state" "$D/spool" /run/sshd

export SLURM_CONF=$D/slurm.conf
printf '%s\n' > "$SLURM_CONF" \
    ClusterName=tests 'SlurmctldHost=localhost(127.0.0.1)' SlurmctldPort=16817 SlurmdPort=16818 \
    CommunicationParameters=NoCtldInAddrAny,NoInAddrAny AuthType=auth/none CredType=cred/none \
    "StateSaveLocation=$D/state" "SlurmdSpoolDir=$D/spool" \
    "SlurmctldPidFile=$D/controller.pid" "SlurmdPidFile=$D/node.pid" \
    ProctrackType=proctrack/linuxproc SelectType=select/cons_tres SelectTypeParameters=CR_CPU \
    SlurmdParameters=config_overrides SchedulerParameters=batch_sched_delay=0 KillWait=2 \
    'NodeName=localhost NodeAddr=127.0.0.1 CPUs=32 RealMemory=64000' \
    'PartitionName=debug Nodes=localhost Default=YES MaxTime=2-0 State=UP' \
    'PartitionName=closed Nodes=localhost State=DOWN'
slurmctld -D > "$D/controller.log" 2>&1 &
slurmd -D -N localhost > "$D/node.log" 2>&1 &

for key in host client; do ssh-keygen -q -t ed25519 -N '' -f "$D/$key"; done
printf '%s\n' > "$D/sshd_config" \
    'Port 22022' 'ListenAddress 127.0.0.1' 'ListenAddress 127.0.0.2' "HostKey $D/host" \
    "AuthorizedKeysFile $D/client.pub" 'PidFile none' 'AuthenticationMethods publickey' \
    'PermitRootLogin prohibit-password' 'UsePAM no' 'StrictModes no'
/usr/sbin/sshd -D -e -f "$D/sshd_config" > "$D/sshd.log" 2>&1 &

# Two more hosts on a private bridge. Each reaches this one at 10.77.0.1, but not the other.
mkdir -p /run/netns
mount -t tmpfs tmpfs /run/netns
ip link add bridge0 type bridge
ip address add 10.77.0.1/24 dev bridge0
ip link set bridge0 up
for n in 2 3; do
    ip netns add "island$n"
    ip link add "port$n" type veth peer name eth0 netns "island$n"
    ip link set "port$n" master bridge0 up
    ip -n "island$n" address add "10.77.0.$n/24" dev eth0
    for device in lo eth0; do ip -n "island$n" link set "$device" up; done
    ip -n "island$n" route add blackhole "10.77.0.$((5 - n))"
    sed "/ListenAddress/d" "$D/sshd_config" > "$D/sshd_config$n"
    ip netns exec "island$n" /usr/sbin/sshd -D -e -f "$D/sshd_config$n" \
        -o "ListenAddress 10.77.0.$n:22022" > "$D/sshd$n.log" 2>&1 &
done

echo "[127.0.0.1]:22022,[127.0.0.2]:22022,[10.77.0.?]:22022 $(cat "$D/host.pub")" > "$D/known_hosts"
export RPDASK_TEST_SSH_CONFIG=$D/ssh_config
printf '%s\n' > "$RPDASK_TEST_SSH_CONFIG" \
    'Host node1' 'HostName 127.0.0.1' 'Host node2' 'HostName 127.0.0.2' \
    'Host island2' 'HostName 10.77.0.2' 'Host island3' 'HostName 10.77.0.3' \
    'Host *' 'Port 22022' "IdentityFile $D/client" "UserKnownHostsFile $D/known_hosts"

for _ in {1..100}; do
    [[ $(sinfo --noheader --partition=debug --format=%t 2>/dev/null) == idle ]] && break
    sleep 0.2
done
"$@"
