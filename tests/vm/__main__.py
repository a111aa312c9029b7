"""Checks the service under a real systemd, in a virtual machine: sudo .venv/bin/python -m tests.vm [CACHE]

It needs x86-64, root, Debian's mirror and PyPI, and the programs in NEEDED. The guest has no network.
With a CACHE directory, the Debian system is built only once.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

NEEDED = ("mmdebstrap", "qemu-system-x86_64", "mke2fs", "cpio", "chroot")
PACKAGES = (
    "systemd,systemd-sysv,udev,dbus,dbus-user-session,libpam-systemd,login,passwd,uidmap,gpg-agent,gpgconf,"
    "git,python3,python3-venv,procps,busybox-static,linux-image-cloud-amd64"
)
HERE = Path(__file__).parent

# Debian's own initrd takes minutes under emulation.
INIT = """\
#!/busybox sh
/busybox mount -t devtmpfs dev /dev
/busybox insmod /virtio_blk.ko
until /busybox mount -t ext4 /dev/vda /root; do /busybox sleep 1; done
exec /busybox switch_root /root /sbin/init
"""
CHECK_UNIT = """\
[Unit]
After=multi-user.target
[Service]
ExecStart=/usr/bin/python3 -u /opt/guest.py
ExecStopPost=/usr/bin/systemctl --no-block poweroff
StandardOutput=file:/dev/ttyS1
StandardError=inherit
[Install]
WantedBy=graphical.target
"""


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, **options)


def build_debian(base):
    if not base.exists():
        unfinished = base.with_suffix(".new")
        shutil.rmtree(unfinished, ignore_errors=True)
        run("mmdebstrap", "--quiet", "--variant=apt", f"--include={PACKAGES}", "trixie", unfinished)
        unfinished.rename(base)


def install(root, scratch):
    """The working tree's cleanupd, a user who is never logged in, and the checks."""
    pip, wheels = [sys.executable, "-m", "pip", "--quiet"], root / "opt/wheels"
    run(*pip, "wheel", "--no-deps", "--wheel-dir", scratch, HERE.parents[1])
    (wheel,) = scratch.glob("cleanupd-*.whl")
    run(*pip, "download", "--python-version=3.13", "--only-binary=:all:", "--dest", wheels, wheel)
    shutil.copy(HERE / "guest.py", root / "opt")
    (root / "etc/systemd/system/check.service").write_text(CHECK_UNIT)
    script = """
        python3 -m venv /opt/venv
        /opt/venv/bin/pip install --quiet --no-index --find-links /opt/wheels cleanupd
        useradd --create-home --uid 1000 dev
        systemctl --quiet enable check.service
    """
    run("chroot", root, "sh", "-ec", script, env={"PATH": "/usr/sbin:/usr/bin"})


def build_initrd(root, scratch):
    folder = scratch / "initrd"
    for name in ("dev", "root"):
        (folder / name).mkdir(parents=True)
    shutil.copy(root / "usr/bin/busybox", folder)
    (module,) = root.glob("usr/lib/modules/*/kernel/drivers/block/virtio_blk.ko.xz")
    (folder / "virtio_blk.ko").write_bytes(run(folder / "busybox", "xzcat", module, capture_output=True).stdout)
    (folder / "init").write_text(INIT)
    (folder / "init").chmod(0o755)
    names = "\n".join(os.listdir(folder)).encode()
    archive = run("cpio", "--quiet", "-o", "-H", "newc", cwd=folder, input=names, capture_output=True)
    (scratch / "initrd.img").write_bytes(archive.stdout)


def boot(kernel, scratch):
    """Whether every check of this boot passed."""
    results, console = scratch / "results.txt", scratch / "console.txt"
    run(
        *("qemu-system-x86_64", "-accel", "tcg", "-m", 1024, "-nic", "none", "-display", "none", "-no-reboot"),
        *("-serial", f"file:{console}", "-serial", f"file:{results}"),
        *("-kernel", kernel, "-initrd", scratch / "initrd.img", "-append", "rw console=ttyS0 panic=-1"),
        *("-drive", f"file={scratch / 'disk.img'},format=raw,if=virtio"),
        timeout=1800,
    )
    said = results.read_text(errors="replace")
    print(said or console.read_text(errors="replace")[-3000:], end="", flush=True)
    return said.rstrip().endswith("All passed.")


def main(cache=None):
    if missing := [program for program in NEEDED if not shutil.which(program)]:
        sys.exit(f"Install {', '.join(missing)} first.")
    if os.geteuid():
        sys.exit("Building the guest needs root.")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        base, root = Path(cache or scratch, "trixie"), scratch / "root"
        base.parent.mkdir(parents=True, exist_ok=True)
        build_debian(base)
        run("cp", "-a", base, root)
        install(root, scratch)
        build_initrd(root, scratch)
        run("mke2fs", "-q", "-t", "ext4", "-d", root, scratch / "disk.img", "3G", stdout=subprocess.DEVNULL)
        (kernel,) = root.glob("boot/vmlinuz-*")
        sys.exit(0 if boot(kernel, scratch) and boot(kernel, scratch) else 1)


main(*sys.argv[1:])
