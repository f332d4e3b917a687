"""A real Slurm of one node, on a host of its own."""

import os

from tests.support.processes import wait_until

_CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
NodeName={host} NodeAddr=127.0.0.1 CPUs=4
PartitionName=usual Nodes=ALL Default=YES State=UP PriorityTier=1
PartitionName=urgent Nodes=ALL State=UP PriorityTier=2 PreemptMode=OFF
"""


class Slurm:
    def __init__(self, host):
        self.host, folder = host, host.folder / "slurm"
        folder.mkdir()
        (folder / "slurm.conf").write_text(_CONFIG.format(host=host.name, folder=folder))
        (folder / "munge.key").write_bytes(os.urandom(64))
        host.env["SLURM_CONF"] = str(folder / "slurm.conf")
        # With only 127.0.0.1, getaddrinfo's AI_ADDRCONFIG finds no address.
        host.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
        files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "seed")]
        host.start("munged", "--force", "--foreground", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists, "munged")
        logs = [host.start(f"/usr/sbin/{name}", "-D").output for name in ("slurmctld", "slurmd")]
        is_idle = "sinfo --noheader --format=%T 2>&1 || true"
        wait_until(lambda: "idle\n" in host.run("sh", "-c", is_idle), lambda: [x() for x in logs])

    def submit(self, line, *flags):
        script = self.host.folder / "job.sh"
        script.write_text(f"#!/bin/sh\n{line}\n")
        submit = f"sbatch --parsable {' '.join(flags)} < {script}"
        return Batch(self.host, self.host.run("sh", "-c", submit).strip())


class Batch:
    def __init__(self, host, number):
        self._host, self.number, self.path = host, number, host.folder / f"slurm-{number}.out"

    def output(self):
        return self.path.read_text() if self.path.exists() else ""

    def wait_for(self, text):
        wait_until(lambda: text in self.output(), self.output, 180)

    def wait(self):
        def is_listed():
            return self.number in self._host.run("squeue", "--noheader", "--format=%i").split()

        wait_until(lambda: not is_listed(), self.output, 180)
