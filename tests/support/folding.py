"""A filesystem that ignores case and Unicode form but keeps each name as it was made, as a Mac's does.

`python folding.py STORE MOUNT_POINT` serves it through FUSE, until it is unmounted.
"""

import os
import sys
import unicodedata

_ON_A_PATH = {"chmod": os.chmod, "chown": os.lchown, "mkdir": os.mkdir, "rmdir": os.rmdir, "unlink": os.unlink}
_ON_A_PATH |= {"open": os.open, "readlink": os.readlink}
_STAT = ("st_mode", "st_ino", "st_nlink", "st_uid", "st_gid", "st_size", "st_blocks")


def serve(store, mount_point):
    from fuse import FUSE, Operations

    def stored(path):
        found = store
        for name in filter(None, path.split("/")):
            if not os.path.lexists(f"{found}/{name}"):
                name = next((it for it in os.listdir(found) if _fold(it) == _fold(name)), name)
            found = f"{found}/{name}"
        return found

    class Folding(Operations):
        use_ns = True

        def __call__(self, operation, *args):
            if operation in _ON_A_PATH:
                return _ON_A_PATH[operation](stored(args[0]), *args[1:])
            return super().__call__(operation, *args)

        def getattr(self, path, handle=None):
            about = os.lstat(stored(path))
            times = {f"st_{kind}time": getattr(about, f"st_{kind}time_ns") for kind in "amc"}
            return {name: getattr(about, name) for name in _STAT} | times

        def readdir(self, path, handle):
            return [".", "..", *os.listdir(stored(path))]

        def create(self, path, mode):
            return os.open(stored(path), os.O_RDWR | os.O_CREAT, mode)

        def read(self, path, size, offset, handle):
            return os.pread(handle, size, offset)

        def write(self, path, data, offset, handle):
            return os.pwrite(handle, data, offset)

        def truncate(self, path, length, handle=None):
            os.truncate(stored(path), length)

        def release(self, path, handle):
            os.close(handle)

        def rename(self, old, new):
            os.rename(stored(old), stored(new))

        def link(self, new, old):
            os.link(stored(old), stored(new))

        def symlink(self, new, target):
            os.symlink(target, stored(new))

        def utimens(self, path, times=None):
            os.utime(stored(path), follow_symlinks=False, **({"ns": times} if times else {}))

    FUSE(Folding(), mount_point, foreground=True, nothreads=True, use_ino=True, entry_timeout=0, attr_timeout=0)


def _fold(name):
    return unicodedata.normalize("NFD", name).casefold()


if __name__ == "__main__":
    serve(*sys.argv[1:])
