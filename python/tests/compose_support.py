import shutil
import subprocess
from pathlib import Path


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def busybox_root():
    """Makes the folder `root` an image."""
    write({"root/etc/passwd": "root:x:0:0::/root:/bin/sh\n", "root/etc/group": "root:x:0:\n"})
    Path("root/bin").mkdir()
    shutil.copy("/bin/busybox", "root/bin")
    for name in set(subprocess.check_output(["busybox", "--list"], text=True).split()) - {"busybox"}:
        Path("root/bin", name).symlink_to("busybox")
    return Path("root")
